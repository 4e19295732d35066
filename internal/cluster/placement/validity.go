package placement

import (
	"time"

	"github.com/granary/granary/cluster/store"
)

// RenewalsPerTerm lets several renewals in a row be slow before a lease lapses.
const RenewalsPerTerm = 6

// A Validity is what a node knows of its own lease, by its own clock.
type Validity struct {
	term    time.Duration
	until   time.Time
	renewed time.Time // when the last renewal was answered
	steady  time.Time // a term after the last gap between renewals
}

// Begin returns the validity of a lease that was asked for at one time and granted
// at another.
func Begin(term time.Duration, asked, now time.Time) Validity {
	return Validity{term: term}.Renewed(asked, now)
}

// Renewed counts the new term from before the node asked, since the store may
// have answered at any moment after that. It leaves a tenth unused, for clocks
// that round or run at different rates.
func (t Validity) Renewed(asked, now time.Time) Validity {
	if t.interrupted(now) {
		t.steady = now.Add(t.term)
	}
	t.until, t.renewed = asked.Add(t.term-t.term/10), now
	return t
}

// Until returns when the validity lapses.
func (t *Validity) Until() time.Time { return t.until }

// Held reports whether no other node can have taken the lease's shards.
//
// Both of Go's clocks must agree. The monotonic one stands still while the
// machine is suspended, and the wall clock may be set back.
func (t *Validity) Held(now time.Time) bool {
	return now.Before(t.until) && now.UnixNano() < t.until.UnixNano()
}

// Recovering reports whether the node has renewed steadily for less than a term.
// Until it has, another's silence may be the store's fault. That covers a node
// that started during an outage, and one whose own lease just outlasted it.
func (t *Validity) Recovering(now time.Time) bool { return t.interrupted(now) || now.Before(t.steady) }

// interrupted is true of any gap long enough to have cost a punctual node its lease.
func (t *Validity) interrupted(now time.Time) bool {
	return t.renewed.IsZero() || now.Sub(t.renewed) > t.term-2*t.term/RenewalsPerTerm
}

// A ShardTable lists the shards that one incarnation serves. The zero ShardTable is empty.
type ShardTable[T any] struct {
	shards     map[store.ShardID]T
	departures uint64
}

// A Mark is taken before reading the store, to date what is read.
type Mark uint64

// Mark returns the present.
func (l *ShardTable[T]) Mark() Mark { return Mark(l.departures) }

// Adopt enters a shard that the store named as this incarnation's after the mark,
// and reports whether it is in the table. If any shard has left since, the
// reading may be from before this one did, and the store must be read again.
func (l *ShardTable[T]) Adopt(id store.ShardID, read Mark, open func() T) bool {
	if _, ok := l.shards[id]; ok {
		return true
	}
	if read != l.Mark() {
		return false
	}
	if l.shards == nil {
		l.shards = make(map[store.ShardID]T)
	}
	l.shards[id] = open()
	return true
}

// Drop removes a shard, once the store has confirmed that it was handed over.
// Until then its entry, which serves nothing, keeps it from being adopted again.
func (l *ShardTable[T]) Drop(id store.ShardID) {
	delete(l.shards, id)
	l.departures++
}

// Shards returns the entries. The caller must not change the map.
func (l *ShardTable[T]) Shards() map[store.ShardID]T { return l.shards }
