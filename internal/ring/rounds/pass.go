package rounds

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/ring/timeline"
)

// A Pass is one operation on N keys, in order for each key.
type Pass struct {
	Op layout.Op
	N  int
	// Keys are packed. Messages has one for each key, but a broadcast has only one.
	// That of OpWrite is a state, and that of OpExpire a time.Duration.
	Keys, Messages []byte
	// At is the moment of each message of a timed ring, but for what Times and Watermarks have.
	At                layout.Moment
	Times, Watermarks []int64
	// Fresh is how many actors the pass may add. Room is how many bytes its handlers may
	// send and publish, give or take the size of the spill area.
	Fresh, Room int
	// Unlimited lifts the step budget, for messages that are known to have finished before.
	Unlimited bool

	// Replies has one for each message of OpAsk. That of a failure is zero.
	Replies []byte
	// Failures are in order of index.
	Failures []ring.Failure
	// TimerFailures are those of the timers that fired before each message.
	TimerFailures []ring.Failure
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

// PassOf returns the pass that tells some events, each with its own watermark or with nil at its time.
func PassOf(e *timeline.Events, watermarks []int64) *Pass {
	if watermarks == nil {
		watermarks = e.Times
	}
	return &Pass{Op: layout.OpTell, N: e.Len(), Keys: e.Keys, Messages: e.Messages, Times: e.Times, Watermarks: watermarks}
}

// Counts returns how many messages a pass took to handlers, and how many of those and of their timers faulted.
func (pass *Pass) Counts() (messages, faults int64) {
	if pass.Op > layout.OpBroadcast && pass.Op != layout.OpWake {
		return 0, 0
	}
	for _, f := range pass.Failures {
		if !errors.Is(f.Err, ring.ErrNoActor) {
			faults++
		}
	}
	if pass.Op != layout.OpWake {
		messages = int64(pass.N)
	}
	return messages, faults + int64(len(pass.TimerFailures))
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

// Cause returns that of a send of a timed ring.
func (pass *Pass) Cause(o Outgoing) layout.Cause {
	b := pass.sent[int(o.at)-layout.SizeOf[layout.Cause]():]
	return layout.Cause{Time: int64(binary.LittleEndian.Uint64(b)), Origin: binary.LittleEndian.Uint64(b[8:])}
}

// Key returns the packed key of a message, once the pass has run.
func (pass *Pass) Key(shape *layout.Ring, i int) []byte {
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
		if l.first, l.n = next, n; n == 0 {
			l.n = min(most, pass.N-next)
			next += l.n
		}
		shuffled = shuffled || t.laneBits > 0
		sent := len(pass.sent) + len(pass.TimerFailures)
		left, err := l.run()
		if err != nil {
			return err
		}
		stuck := len(left) == l.n && sent == len(pass.sent)+len(pass.TimerFailures)
		again, most, l.refusing = append(left, again...), l.most, false
		switch {
		case l.crowded:
			if err := p.grow(ctx, t); errors.Is(err, gpu.ErrOutOfMemory) || errors.Is(err, ring.ErrTableFull) {
				l.final = true
			} else if err != nil {
				return err
			}
		case !l.overflowed || w.widen(p) || !stuck:
		case l.n > 1: // the lanes may have taken each other's room
			most = 1
		default:
			most, l.refusing = 1, true
		}
	}
	if w.indexes = l.indexes; shuffled {
		slices.SortFunc(pass.Failures, func(a, b ring.Failure) int { return a.Index - b.Index })
		slices.SortStableFunc(pass.TimerFailures, func(a, b ring.Failure) int { return a.Index - b.Index })
		slices.SortStableFunc(pass.Outgoing, func(a, b Outgoing) int { return cmp.Compare(a.cause, b.cause) })
	}
	if pass.Op == layout.OpLoad {
		return nil
	}
	return t.pruneAlarms(ctx)
}
