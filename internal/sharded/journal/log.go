package journal

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/schema"
)

// maxItems keeps a write within the store's limit of records.
const maxItems = 256

// logID names the record that shows that a log may have records.
func logID(log string) store.RecordID { return ringID("logs", log) }

func recordID(log string, n uint64) store.RecordID {
	return ringID("log "+log, fmt.Sprintf("%016x", n))
}

// A Log takes the entries and the heads of the shards that share a device, and writes
// them in order. Those that wait together share a write, since small records cost the
// store many times their size. So whatever a crash leaves is all up to some point.
//
// Once no head names a log, none may again: [Owner.DeleteLogs] relies on that.
type Log struct {
	ID   string
	news chan struct{}

	mu      wait.Monitor
	waiting []item
	// added and written count items, and bytes the size of those between.
	added, written Ticket
	bytes          int
	oldest         time.Time
	// The store has the records from first, up to next, and they have had so many bytes.
	first, next uint64
	total       int
}

// A Ticket stands for all that a log was given up to some moment.
type Ticket uint64

type item struct {
	Owner
	piece   *schema.LogRecord_Piece
	records []store.Record
	size    int
	added   time.Time
}

// NewLog returns a log that the store does not know yet.
func NewLog() *Log { return &Log{ID: rand.Text(), news: make(chan struct{}, 1)} }

func (l *Log) add(i item) {
	if i.added = time.Now(); l.added == l.written {
		l.oldest = i.added
	}
	l.waiting, l.added, l.bytes = append(l.waiting, i), l.added+1, l.bytes+i.size
}

// Lag returns how long the oldest of what has not been written has waited.
func (l *Log) Lag() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.added == l.written {
		return 0
	}
	return time.Since(l.oldest)
}

// Append adds an encoded entry.
func (l *Log) Append(o Owner, shard int, entry []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for at := 0; at < len(entry); at += sharded.PageBytes {
		part := entry[at:min(at+sharded.PageBytes, len(entry))]
		piece := &schema.LogRecord_Piece{Shard: uint32(shard), Entry: part, More: at+len(part) < len(entry), Continues: at > 0}
		l.add(item{Owner: o, piece: piece, size: len(part)})
	}
}

// Join adds the head with which a shard starts to use the log, which it edits to say so.
func (l *Log) Join(o Owner, h *schema.Head) {
	h.Logs = append(h.Logs, l.Place())
	l.addRecords(o, Seal(logID(l.ID), new(schema.Nothing)), Seal(headID(o.ID.Name), h))
}

// Commit adds the head of a checkpoint that has been staged.
func (l *Log) Commit(c *Checkpoint) {
	l.addRecords(c.Owner, append(c.riders, Seal(headID(c.ID.Name), c.Head))...)
}

func (l *Log) addRecords(o Owner, records ...store.Record) {
	i := item{Owner: o, records: records}
	for _, r := range records {
		i.size += len(r.Value)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.add(i)
}

// Place returns one that is no later than the record of the next entry.
func (l *Log) Place() *schema.LogPlace {
	l.mu.Lock()
	defer l.mu.Unlock()
	return &schema.LogPlace{Log: l.ID, Record: l.next}
}

// Flush has all that was added written.
func (l *Log) Flush() Ticket {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) > 0 {
		wait.Wake(l.news)
	}
	return l.added
}

// Has reports whether the store has all up to a ticket.
func (l *Log) Has(t Ticket) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.written >= t
}

// Await returns once the store has all up to a ticket.
func (l *Log) Await(ctx context.Context, t Ticket) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mu.Until(ctx, func() bool { return l.written >= t })
}

// AwaitRoom returns once no more than a write waits behind the one in progress.
func (l *Log) AwaitRoom(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mu.Until(ctx, func() bool { return l.bytes <= 2*writeBytes })
}

// Run writes until ctx ends or persist fails. That repeats a write for as long as it is worth it.
func (l *Log) Run(ctx context.Context, persist func(write func() error) error) error {
	for {
		if _, err := wait.For(ctx, l.news); err != nil {
			return err
		}
		for items, records, first := l.take(); len(items) > 0; items, records, first = l.take() {
			w, size := store.Write{Shard: items[0].ID, Epoch: items[0].Epoch}, 0
			for i, r := range records {
				w.Put = append(w.Put, Seal(recordID(l.ID, first+uint64(i)), r))
			}
			for _, i := range items {
				if w.Put, size = append(w.Put, i.records...), size+i.size; i.ID != w.Shard {
					if w.Others == nil {
						w.Others = map[string]int64{}
					}
					w.Others[i.ID.Name] = i.Epoch
				}
			}
			if err := persist(func() error { return items[0].Store.Write(ctx, w) }); err != nil {
				return err
			}
			l.mu.Lock()
			if l.written, l.bytes = l.written+Ticket(len(items)), l.bytes-size; len(l.waiting) > 0 {
				l.oldest = l.waiting[0].added
			}
			l.mu.Signal()
			l.mu.Unlock()
		}
	}
}

// take returns the items of the next write, and their pieces in records from a number.
func (l *Log) take() (items []item, records []*schema.LogRecord, first uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n, room := 0, 0
	for size, heads := 0, 0; n < len(l.waiting) && size < writeBytes && heads < maxItems; n++ {
		i := l.waiting[n]
		if size += i.size; i.piece == nil {
			heads++
			continue
		}
		if room -= i.size; room < 0 {
			records, room = append(records, new(schema.LogRecord)), sharded.PageBytes-i.size
		}
		records[len(records)-1].Pieces, l.total = append(records[len(records)-1].Pieces, i.piece), l.total+i.size
	}
	items, first = l.waiting[:n], l.next
	l.waiting, l.next = slices.Clone(l.waiting[n:]), l.next+uint64(len(records))
	return items, records, first
}

// Trim deletes the records before a number, which have been written and which no shard
// needs. It has one caller at a time.
func (l *Log) Trim(ctx context.Context, o Owner, before uint64) error {
	l.mu.Lock()
	size := l.total / int(max(l.next, 1))
	l.mu.Unlock()
	var all []store.RecordID
	for n := l.first; n < before; n++ {
		all = append(all, recordID(l.ID, n))
	}
	err := o.Delete(ctx, size, all...)
	if err == nil {
		l.first = max(l.first, before)
	}
	return err
}

// DeleteLogs deletes the logs of the shard's kind that no head names.
func (o Owner) DeleteLogs(ctx context.Context) error {
	var logs []string // first, since each was written with a head that names it
	for r, err := range Records(ctx, o.Store, o.ID.Kind, logID("")) {
		if err != nil {
			return err
		}
		logs = append(logs, r.Name)
	}
	heads, err := Heads(ctx, o.Store, o.ID.Kind)
	for _, h := range heads {
		for _, place := range h.GetLogs() {
			logs = slices.DeleteFunc(logs, func(log string) bool { return log == place.Log })
		}
	}
	for i := 0; i < len(logs) && err == nil; i++ {
		if err = o.DeleteFrom(ctx, recordID(logs[i], 0), nil); err == nil {
			err = o.Delete(ctx, 0, logID(logs[i]))
		}
	}
	return err
}

// Replay calls f with the encoded entries of some shards, each from its own record of one log. An
// entry that a crash cut short is left out, as is one whose start has been trimmed.
func Replay(ctx context.Context, s store.Store, kind, log string, from map[int]uint64, f func(shard int, entry []byte)) error {
	first, parts := ^uint64(0), map[int][]byte{}
	for _, n := range from {
		first = min(first, n)
	}
	for r, err := range Records(ctx, s, kind, recordID(log, first)) {
		var record schema.LogRecord
		if err == nil {
			err = Unseal(r, &record)
		}
		if err != nil {
			return err
		}
		n, _ := strconv.ParseUint(r.Name, 16, 64)
		for _, p := range record.Pieces {
			shard := int(p.Shard)
			if start, wanted := from[shard]; !wanted || n < start || p.Continues && parts[shard] == nil {
				continue
			}
			if p.Continues {
				p.Entry = append(parts[shard], p.Entry...)
			}
			if parts[shard] = p.Entry; !p.More {
				f(shard, p.Entry)
				parts[shard] = nil
			}
		}
	}
	return nil
}
