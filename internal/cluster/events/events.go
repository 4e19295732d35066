// Package events keeps what has lately happened in a cluster, for its operators. Nothing
// acts on an event, so one may be lost with the nodes that knew of it.
//
// An event is made where it happens, and nodes pass their logs on to each other. Accounts of one
// thing have the same ID, so logs agree whatever the order in which they are merged.
package events

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/base/meter"
)

const (
	// MaxAge is how long an event is kept.
	MaxAge = 24 * time.Hour
	// MaxEach bounds the events of each Kind, so that a flood of one drives out no other.
	MaxEach = 256
	// maxDetail is the length to which an error's text is cut.
	maxDetail = 512
)

// A Kind is a sort of event.
type Kind string

// The kinds. Left, Died and Evicted each end a lease.
const (
	Joined Kind = "joined"
	Left   Kind = "left"
	// Died is all that the others can tell of a node that stops renewing.
	Died Kind = "died"
	// Evicted is a running node's loss of its lease.
	Evicted    Kind = "evicted"
	Paused     Kind = "paused"
	Resumed    Kind = "resumed"
	Moved      Kind = "moved"
	Device     Kind = "device"
	DeviceLost Kind = "device_lost"
	Ring       Kind = "ring"
)

// An Event is one thing that happened.
type Event struct {
	ID string `json:"id"`
	// Of two with one ID, that of the higher Revision counts, or else the later.
	Revision int `json:"revision"`
	// Time is on the store's clock.
	Time time.Time `json:"time"`
	Kind Kind      `json:"kind"`
	// Maker is the instance that made it. It is empty if every node could see it in the store.
	Maker string `json:"maker,omitempty"`
	// Text is a sentence, and Detail the error behind it, if any.
	Text   string `json:"text"`
	Detail string `json:"detail,omitempty"`
	// Ring is the name of the one that it is about, and Halts is set if that was paused or stopped.
	Ring  string `json:"ring,omitempty"`
	Halts bool   `json:"halts,omitempty"`

	// Member is the one that it is about: for Moved, the one that had the shards.
	Member
	// Held has the shards that a lease had at its end, by kind.
	Held  map[string]int `json:"held,omitempty"`
	Moves []Move         `json:"moves,omitempty"`
	// Orphans is set if the shards moved because the lease had ended, and not because its node gave them.
	Orphans bool `json:"orphans,omitempty"`
}

// A Member is a node under one of its leases.
type Member struct {
	Node     string `json:"node,omitempty"`
	Instance string `json:"instance,omitempty"`
	Address  string `json:"address,omitempty"`
	Lease    int64  `json:"lease,omitempty"`
}

// EndID is the ID of all accounts of a lease's end.
func EndID(lease int64) string { return fmt.Sprint("end ", lease) }

// Ends reports whether the event is the end of a lease.
func (e *Event) Ends() bool { return e.Kind == Left || e.Kind == Died || e.Kind == Evicted }

// A Log is one node's. Its zero value is ready for any goroutine, once Maker is set.
type Log struct {
	// Maker is the node's instance.
	Maker string

	skew atomic.Int64

	mu      sync.Mutex
	entries map[string]entry
	changes uint64
	// moving has the ID of the latest Moved that this node made for each lease.
	moving map[int64]string
}

type entry struct {
	Event
	change uint64
}

// Now is the time on the store's clock, to which all nodes can agree.
func (l *Log) Now() time.Time { return time.Now().Add(time.Duration(l.skew.Load())).UTC() }

// SetClock takes a reading of the store's clock, which was made between two times on this node's.
func (l *Log) SetClock(reading, asked, answered time.Time) {
	// The skew changes only as far as it must, since a slow answer says little.
	least, most := reading.Sub(answered), reading.Sub(asked)+time.Millisecond
	l.skew.Store(int64(min(max(time.Duration(l.skew.Load()), least), most)))
}

// Add records something that this node has just seen or done.
func (l *Log) Add(e Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.add(e)
}

func (l *Log) add(e Event) (id string) {
	e.ID, e.Maker, e.Detail = cmp.Or(e.ID, fmt.Sprint(l.Maker, " ", l.changes)), l.Maker, meter.Text(e.Detail, maxDetail)
	if e.Time.IsZero() {
		e.Time = l.Now()
	}
	l.merge(e)
	return e.ID
}

// Merge takes events as they are. It keeps their slices and maps, which nobody may change.
func (l *Log) Merge(events ...Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range events {
		l.merge(e)
	}
}

func (l *Log) merge(e Event) {
	old, known := l.entries[e.ID]
	if known && cmp.Or(cmp.Compare(e.Revision, old.Revision), e.Time.Compare(old.Time)) <= 0 || l.Now().Sub(e.Time) > MaxAge {
		return
	}
	if l.entries == nil {
		l.entries = make(map[string]entry)
	}
	l.changes++
	if l.entries[e.ID] = (entry{e, l.changes}); known && old.Kind == e.Kind {
		return
	}
	alike, oldest := 0, e.ID
	for id, other := range l.entries {
		if other.Kind == e.Kind {
			if alike++; before(other.Event, l.entries[oldest].Event) < 0 {
				oldest = id
			}
		}
	}
	if alike > MaxEach {
		delete(l.entries, oldest)
	}
}

func before(a, b Event) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.ID, b.ID)) }

// Find returns the event of an ID.
func (l *Log) Find(id string) (Event, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e, known := l.entries[id]
	return e.Event, known
}

// Since returns, oldest first, the events that have come or changed since an earlier
// call returned a cursor, or with 0 all.
func (l *Log) Since(cursor uint64) (found []Event, next uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if cursor == l.changes {
		return nil, cursor
	}
	now := l.Now()
	for _, e := range l.entries {
		if e.change > cursor && now.Sub(e.Time) <= MaxAge {
			found = append(found, e.Event)
		}
	}
	slices.SortFunc(found, before)
	return found, l.changes
}
