package rounds

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
)

// A Pass is one operation on N keys, in order for each key.
type Pass struct {
	Op layout.Op
	N  int
	// Keys are packed. Messages has one for each key, but a broadcast has only one.
	// That of OpWrite is a state, and that of OpExpire a time.Duration.
	Keys, Messages []byte
	// Fresh is how many actors the pass may add. Room is how many bytes its handlers may
	// send and publish, give or take the size of the spill area.
	Fresh, Room int
	// Unlimited lifts the step budget, for messages that are known to have finished before.
	Unlimited bool

	// Replies has one for each message of OpAsk. That of a failure is zero.
	Replies []byte
	// Failures are in order of index.
	Failures []ring.Failure
	// Outgoing is in order of cause.
	Outgoing []Outgoing
	// Verdict is set if some message failed for want of room or time, and so might not fail again.
	Verdict bool

	// taken is the tick from which the deadlines of OpLoad count. Its Messages are actors.
	taken int64
	// quiet leaves absent actors out of Failures.
	quiet bool
	// starts has the offset of each string in Keys.
	starts []int32
	// sent has the bytes of Outgoing.
	sent []byte
}

// An Outgoing is a send to a ring, or a publication of one.
type Outgoing struct {
	cause, at int32
	Ring      uint8
	keyBytes  uint8 // less one
	// Output is the number of a publication's output, or Send.
	Output int16
}

// Send is the Output of a send.
const Send = -1

// Open returns the packed key of one of the pass's outgoing messages, and what follows it.
func (pass *Pass) Open(o Outgoing) (key, value []byte) {
	rest, size := pass.sent[o.at:], int(o.keyBytes)+1
	return rest[:size], rest[size:]
}

func (pass *Pass) key(shape *layout.Ring, i int) []byte {
	switch {
	case pass.Op == layout.OpLoad:
		return shape.Packed(shape.KeyOf(pass.Messages[i*shape.SlotBytes:]))
	case pass.starts == nil:
		return pass.Keys[8*i:][:8]
	}
	return pass.Keys[pass.starts[i]:pass.starts[i+1]]
}

// Run runs a pass at the table's time. After an error it may have run in part.
func (p *Program) Run(ctx context.Context, t *Table, pass *Pass) error {
	if pass.N == 0 {
		return nil
	}
	if t.Shape.MaxKeyLen > 0 && pass.Op != layout.OpLoad {
		pass.starts = make([]int32, pass.N+1)
		for i := range pass.N {
			pass.starts[i+1] = pass.starts[i] + 1 + int32(pass.Keys[pass.starts[i]])
		}
	}
	w := p.machine.take()
	defer p.machine.give(w)
	l := newLaunch(p, t, pass, w)
	pass.Replies = make([]byte, pass.N*l.resultBytes)
	// again has the messages before next that a launch did not reach.
	var again []int32
	next, most, shuffled := 0, l.most, false
	for len(again) > 0 || next < pass.N {
		if err := ctx.Err(); err != nil {
			return err
		}
		n := min(len(again), most)
		l.indexes, again = append(l.indexes[:0], again[:n]...), again[n:]
		for ; len(l.indexes) < most && next < pass.N; next++ {
			l.indexes = append(l.indexes, int32(next))
		}
		shuffled = shuffled || t.laneBits > 0
		left, err := l.run()
		if err != nil {
			return err
		}
		stuck := len(left) == len(l.indexes)
		again, most, l.refusing = append(left, again...), l.most, false
		switch {
		case l.crowded:
			if err := p.grow(ctx, t); errors.Is(err, gpu.ErrOutOfMemory) || errors.Is(err, ring.ErrTableFull) {
				l.final = true
			} else if err != nil {
				return err
			}
		case !l.overflowed || w.widen(p) || !stuck:
		case len(l.indexes) > 1: // the lanes may have taken each other's room
			most = 1
		default:
			most, l.refusing = 1, true
		}
	}
	if w.indexes = l.indexes; shuffled {
		slices.SortFunc(pass.Failures, func(a, b ring.Failure) int { return a.Index - b.Index })
		slices.SortStableFunc(pass.Outgoing, func(a, b Outgoing) int { return cmp.Compare(a.cause, b.cause) })
	}
	return nil
}
