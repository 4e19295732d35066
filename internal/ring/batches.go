package ring

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring/layout"
)

const (
	// RoundsInFlight lets one go up, one run and one come down.
	RoundsInFlight = 3
	// A round costs about what leastRound messages do in the queues. With fewer lanes than
	// roundLanes, the host's caches hold the ends of all queues, and those are cheaper.
	leastRound, roundLanes = 4096, 64
)

// batches takes large batches to a device with many lanes, as rounds. The host only copies
// their keys and messages up, and their replies down. The device groups them by lane.
type batches struct {
	*plan
	life   *life
	kernel *kernel
	queues *queues
	editor *editor

	// free has the parts of the rounds' memory that are not in use.
	free chan *part
	// ready is set once there is that memory, which is from the first round on.
	ready, warned atomic.Bool
	// senders counts those who may touch it.
	senders sync.WaitGroup
}

func newBatches(p *plan, l *life, k *kernel, q *queues, ed *editor) *batches {
	b := &batches{plan: p, life: l, kernel: k, queues: q, editor: ed, free: make(chan *part, RoundsInFlight)}
	for i := range RoundsInFlight {
		b.free <- &part{start: i * p.roundBytes}
	}
	return b
}

func worthARound(messages, lanes int) bool {
	return lanes >= roundLanes && messages >= min(2*lanes, leastRound)
}

// suit reports whether a call should go as rounds. While the rings are paused, the queues take more.
func (b *batches) suit(c *Call) bool {
	return b.shape.Mail && c.Op <= layout.OpAsk && b.kernel.groups(c.Len(), b.sizes.Lanes) && !b.life.paused.Load()
}

// errNoRounds means that the rest of a call was not sent, and that what was has its replies.
var errNoRounds = errors.New("the device cannot take rounds")

func (b *batches) reserve(ctx context.Context) error {
	if b.ready.Load() {
		return nil
	}
	return b.editor.edit(ctx, func() error {
		if b.ready.Load() {
			return nil
		}
		err := b.kernel.allocRounds(RoundsInFlight * b.roundBytes)
		if b.ready.Store(err == nil); !errors.Is(err, gpu.ErrOutOfMemory) {
			return err
		}
		return fmt.Errorf("%w; lower RoundSize: %w", errNoRounds, err)
	})
}

// warn says once that a batch goes through the queues.
func (b *batches) warn(err error) {
	if !b.warned.Swap(true) {
		b.kernel.log.Warn("ring's large batches go through its queues, slowly", "ring", b.name(), "error", err)
	}
}

// do is Engine.Do for a call whose arrays are those. The rounds of one call are admitted in
// order, and none after one that fails.
func (b *batches) do(caller context.Context, c *Call, arrays Arrays, held pool.Hold) ([]Failure, error) {
	if err := b.queues.enterSender(&b.senders); err != nil {
		return nil, b.unsent(c, err)
	}
	defer b.queues.leaveSender(&b.senders)
	ctx, stop := context.WithCancel(caller)
	defer stop()
	defer context.AfterFunc(b.life.ctx, stop)()
	var all []*round
	var flying sync.WaitGroup
	var before *round
	count, err := (c.Len()-1)/b.sizes.RoundSize+1, b.reserve(ctx)
	for i := 0; i < count && err == nil && (before == nil || !received(before.settled) || before.admitted); i++ {
		r := &round{batches: b, call: c, arrays: arrays, held: held, before: before, first: c.Len() * i / count, settled: make(chan struct{}), done: make(chan struct{})}
		r.n = c.Len()*(i+1)/count - r.first
		if r.part, err = b.take(ctx, i == 0 && b.specs[c.Ring].Refuse); err != nil {
			break
		}
		if all, before = append(all, r), r; i+1 < count {
			flying.Go(func() { r.fly(ctx) })
		} else {
			r.fly(ctx)
		}
	}
	flying.Wait()
	var failures []Failure
	var unanswered error
	for _, r := range slices.Backward(all) {
		if r.admitted {
			c.Sent, unanswered, failures = c.Sent+r.n, cmp.Or(r.err, unanswered), append(failures, r.failures...)
		} else {
			err = cmp.Or(r.err, err)
		}
	}
	slices.SortFunc(failures, byIndex)
	if unanswered != nil {
		return failures, b.unanswered(c, cmp.Or(b.life.Err(), unanswered))
	} else if err != nil {
		return failures, b.unsent(c, cmp.Or(b.life.Err(), err))
	}
	return failures, nil
}

// take returns memory for a round.
func (b *batches) take(ctx context.Context, refuse bool) (*part, error) {
	select {
	case p := <-b.free:
		return p, nil
	default:
	}
	if refuse {
		return nil, fmt.Errorf("%w, with %d rounds in flight; send later", ErrQueueFull, RoundsInFlight)
	}
	select {
	case p := <-b.free:
		return p, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// close waits for the last sender of an engine that has ended.
func (b *batches) close() {
	b.queues.exclusively(func() {}) // a sender that was let in has been counted by now
	b.senders.Wait()
}

// enterSender counts a sender of rounds until leaveSender. The device is left to it, with no resident kernel.
func (q *queues) enterSender(senders *sync.WaitGroup) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.life.open(); err != nil {
		return err
	}
	senders.Add(1)
	if q.senders++; q.line.open {
		q.stir()
	}
	return nil
}

func (q *queues) leaveSender(senders *sync.WaitGroup) {
	q.exclusively(func() {
		q.senders--
		q.signal()
	})
	senders.Done()
}

// awaitSenders lets batches that have run fetch their replies, unless ctx or the engine ends first.
func (q *queues) awaitSenders(ctx context.Context) {
	_ = q.until(ctx, func() (bool, error) { return q.senders == 0, nil }) // the senders then fail, and say so
}
