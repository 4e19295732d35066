package protocol

import (
	"maps"
	"slices"
	"sort"

	"github.com/granary/granary/internal/sharded/schema"
)

// An Outbox is a shard's sends to one shard. Its numbers count messages from the first.
type Outbox struct {
	Shard int
	// The receiver has Acked of the End that there have been.
	Acked, End uint64
	backlog    uint64
	batches    []*schema.Batch
	changed    bool
}

// From returns the batches that the receiver may lack, from a count on. They never change.
func (o *Outbox) From(count uint64) []*schema.Batch {
	return o.batches[sort.Search(len(o.batches), func(i int) bool { return o.batches[i].End() > count }):]
}

func (o *Outbox) note(batches []*schema.Batch) *schema.Note {
	return &schema.Note{Outbox: &schema.Outbox{Shard: uint32(o.Shard), Acked: o.Acked, Backlog: o.backlog, Batches: slices.Clone(batches)}}
}

// Outbox returns the one to a shard.
func (l *Ledger) Outbox(to int) *Outbox {
	if l.outboxes[to] == nil {
		l.outboxes[to] = &Outbox{Shard: to}
	}
	return l.outboxes[to]
}

// Outboxes returns all that there are, in order of receiver.
func (l *Ledger) Outboxes() []*Outbox {
	return slices.SortedFunc(maps.Values(l.outboxes), func(a, b *Outbox) int { return a.Shard - b.Shard })
}

// Section returns one with the first batches of an outbox, up to about so many bytes.
func (l *Ledger) Section(to, bytes int) *schema.Section {
	o := l.Outbox(to)
	s := &schema.Section{Shard: uint32(to), Producer: l.name, Covered: o.Acked}
	for i := 0; i < len(o.batches) && bytes > 0; i++ {
		s.Batches, bytes = append(s.Batches, o.batches[i]), bytes-o.batches[i].Size()
	}
	return s
}

// Ack hears that a shard has so many of the sends to it. Its log must have them before
// this shard's log has its next entry.
func (l *Ledger) Ack(to int, count uint64) {
	if o := l.Outbox(to); count > o.Acked {
		if l.trim(o, min(count, o.End)); !o.changed {
			o.changed, l.acked = true, append(l.acked, o)
		}
	}
}

func (l *Ledger) trim(o *Outbox, acked uint64) {
	acked = max(o.Acked, acked)
	l.Queued, l.Sent = l.Queued-(min(acked, o.End)-o.Acked), l.Sent+max(o.End, acked)-o.End
	o.Acked, o.End = acked, max(o.End, acked)
	for len(o.batches) > 0 && o.batches[0].End() <= o.Acked {
		l.OutboxBytes -= o.batches[0].Size()
		o.batches[0], o.batches = nil, o.batches[1:]
	}
}

func (l *Ledger) takeOutbox(n *schema.Outbox) {
	o := l.Outbox(int(n.Shard))
	l.trim(o, n.Acked)
	o.backlog = max(o.backlog, n.Backlog)
	for _, b := range n.Batches {
		if b.End() > o.End {
			l.send(o, b)
		}
	}
}

func (l *Ledger) send(o *Outbox, b *schema.Batch) {
	l.Queued, l.Sent = l.Queued+b.End()-o.End, l.Sent+b.End()-o.End
	o.batches, o.End = append(o.batches, b), b.End()
	l.OutboxBytes += b.Size()
}

// behind reports whether some of the backlog has yet to run. Until it has, a later send
// of the same actor could pass it.
func (l *Ledger) behind() bool {
	o := l.outboxes[int(l.origin.Shard)]
	return o != nil && l.marks[l.name].GetCount() < o.backlog
}
