package events

import (
	"maps"
	"slices"
	"time"
)

const (
	// A shard that moves within moveSpell of another from the same lease is part of the same event.
	moveSpell = time.Minute
	// maxMoves bounds those of one event, and maxNumbers the shards that one names.
	maxMoves, maxNumbers = 32, 32
)

// A Move is some shards of one kind that went to one node.
type Move struct {
	Kind string `json:"kind"`
	// To is the node's name, or empty if that is not known.
	To     string `json:"to"`
	Shards int    `json:"shards"`
	// Numbers has those of the first few. A kind with a shard for each key has none, since keys are users' data.
	Numbers []int `json:"numbers,omitempty"`
}

// Move records that this node has given shards of a lease to another.
func (l *Log) Move(from Member, orphans bool, m Move) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.Now()
	stale := func(_ int64, id string) bool { return now.Sub(l.entries[id].Time) > moveSpell }
	e := l.entries[l.moving[from.Lease]].Event
	if stale(from.Lease, e.ID) || len(e.Moves) == maxMoves || e.Orphans != orphans {
		maps.DeleteFunc(l.moving, stale)
		e = Event{Kind: Moved, Member: from, Orphans: orphans}
	}
	e.Revision, e.Time, e.Moves = e.Revision+1, now, Join(e.Moves, m)
	if l.moving == nil {
		l.moving = make(map[int64]string)
	}
	l.moving[from.Lease] = l.add(e)
}

// Join returns the sum of some moves, and changes none of them.
func Join(moves []Move, more ...Move) []Move {
	moves = slices.Clone(moves)
	for _, m := range more {
		i := slices.IndexFunc(moves, func(other Move) bool { return other.Kind == m.Kind && other.To == m.To })
		if i < 0 {
			moves = append(moves, m)
			continue
		}
		numbers := slices.Compact(slices.Sorted(slices.Values(slices.Concat(moves[i].Numbers, m.Numbers))))
		twice := len(moves[i].Numbers) + len(m.Numbers) - len(numbers)
		moves[i].Shards, moves[i].Numbers = moves[i].Shards+m.Shards-twice, numbers[:min(len(numbers), maxNumbers)]
	}
	return moves
}
