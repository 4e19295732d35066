package meter

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
)

const (
	// MaxNames bounds the names that a Table tells apart.
	MaxNames = 128
	// MaxNameBytes is the length to which a name is cut.
	MaxNameBytes = 128
	// Other stands for every name that came after the table was full.
	Other = "(other)"
)

// A Table keeps a value for each name, for good. Clients choose the names, so
// it bounds their number and length. Its zero value is ready for any goroutine.
type Table[V any] struct {
	mu   sync.RWMutex
	rows map[string]*V
}

// Label returns the name under which a name is kept, and keeps it if there is room.
func (t *Table[V]) Label(name string) string {
	label, _ := t.row(name)
	return label
}

// Row returns the value of a name.
func (t *Table[V]) Row(name string) *V {
	_, v := t.row(name)
	return v
}

func (t *Table[V]) row(name string) (string, *V) {
	name = Text(name, MaxNameBytes)
	t.mu.RLock()
	v := t.rows[name]
	t.mu.RUnlock()
	if v != nil {
		return name, v
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.rows == nil {
		t.rows = make(map[string]*V)
	}
	if t.rows[name] == nil && len(t.rows) >= MaxNames {
		name = Other
	}
	if t.rows[name] == nil {
		t.rows[strings.Clone(name)] = new(V)
	}
	return name, t.rows[name]
}

// All yields the rows in the order of their names.
func (t *Table[V]) All() iter.Seq2[string, *V] {
	return func(yield func(string, *V) bool) {
		t.mu.RLock()
		rows := maps.Clone(t.rows)
		t.mu.RUnlock()
		for _, name := range slices.Sorted(maps.Keys(rows)) {
			if !yield(name, rows[name]) {
				return
			}
		}
	}
}

// Text cuts s to a number of bytes and replaces what is not UTF-8. Prometheus and
// OTLP each refuse a whole batch over one such string.
func Text(s string, limit int) string {
	return strings.ToValidUTF8(s[:min(len(s), limit)], "?")
}
