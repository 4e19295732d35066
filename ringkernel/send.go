package ringkernel

import (
	"context"
	"fmt"

	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
)

// A single is a call of one message with all its storage, so that it allocates nothing.
type single[K KeyType, M, R any] struct {
	ring.Call
	key     [1]K
	message [1]M
	reply   [1]R
}

func (r *Ring[K, S, M, R]) single(p *place, op layout.Op, key K, message M) *single[K, M, R] {
	s, _ := r.singles.Get().(*single[K, M, R])
	if s == nil {
		s = new(single[K, M, R])
		s.Ring, s.Messages, s.Replies = p.ring, pool.Bytes(s.message[:]), pool.Bytes(s.reply[:])
		ring.SetKeys(&s.Call, s.key[:])
	}
	s.Op, s.key[0], s.message[0] = op, key, message
	return s
}

// finish returns the outcome of a single, and keeps it for another.
func (r *Ring[K, S, M, R]) finish(s *single[K, M, R], failures []ring.Failure, err error) (reply R, _ error) {
	if err = firstOf(failures, err); err == nil {
		reply = s.reply[0]
	}
	if s.Reset() {
		r.singles.Put(s)
	}
	return reply, err
}

func firstOf(failures []ring.Failure, err error) error {
	if err == nil && failures != nil {
		return (*Fault)(failures[0].Err)
	}
	return err
}

func (r *Ring[K, S, M, R]) one(ctx context.Context, op layout.Op, key K, message M) (reply R, err error) {
	p, err := r.opened()
	if err != nil {
		return reply, err
	}
	s := r.single(p, op, key, message)
	failures, err := p.Do(ctx, &s.Call)
	return r.finish(s, failures, err)
}

// Ask sends a message and returns the handler's reply, or its *[Fault]. It waits
// while the queue is full. If ctx ends once the message is queued, it still runs.
func (r *Ring[K, S, M, R]) Ask(ctx context.Context, key K, message M) (R, error) {
	return r.one(ctx, layout.OpAsk, key, message)
}

// Tell returns once a message is queued, and after an error it was not. If it
// faults, that goes to [Ring.NextFault].
func (r *Ring[K, S, M, R]) Tell(ctx context.Context, key K, message M) error {
	_, err := r.one(ctx, layout.OpTell, key, message)
	return err
}

// AskBatch sends messages[i] to keys[i], in order, and puts the reply in
// replies[i]. A batch may be of any length. Where a message faults the others go
// on, and its reply is left as it was. An error other than ErrOptions is a
// *[BatchError].
func (r *Ring[K, S, M, R]) AskBatch(ctx context.Context, keys []K, messages []M, replies []R) error {
	if err := checkReplies(ring.Arrays{Keys: pool.HostRegion(keys), Messages: pool.HostRegion(messages), Replies: pool.HostRegion(replies)}); err != nil {
		return err
	}
	return r.batch(ctx, &ring.Call{Op: layout.OpAsk, Replies: pool.Bytes(replies)}, keys, messages)
}

// TellBatch is AskBatch without replies: it returns once all are queued.
func (r *Ring[K, S, M, R]) TellBatch(ctx context.Context, keys []K, messages []M) error {
	return r.batch(ctx, &ring.Call{Op: layout.OpTell}, keys, messages)
}

// TellEvents is TellBatch for a ring that keeps [EventTime], with the time of each message.
// Whether one is late depends only on the order in which they are told.
func (r *Ring[K, S, M, R]) TellEvents(ctx context.Context, times []Time, keys []K, messages []M) error {
	return r.batch(ctx, &ring.Call{Op: layout.OpTell, Times: ring.Times(times)}, keys, messages)
}

// AdvanceTime promises that no later message is before a time, so that the watermark can
// move there with none. Call it at the end of the input, with a time at which all is over.
func (r *Ring[K, S, M, R]) AdvanceTime(ctx context.Context, to Time) error {
	return r.with(func(p *place) error { return p.AdvanceTime(ctx, int64(to)) })
}

func checkMessages(keys, messages int) error {
	if messages != keys {
		return fmt.Errorf("%w: a batch has %d keys and %d messages; give one for each", ErrOptions, keys, messages)
	}
	return nil
}

func (r *Ring[K, S, M, R]) batch(ctx context.Context, c *ring.Call, keys []K, messages []M) error {
	if err := checkMessages(len(keys), len(messages)); err != nil {
		return err
	}
	p, err := r.opened()
	if err != nil {
		return batchError(0, nil, err)
	}
	c.Ring, c.Messages = p.ring, pool.Bytes(messages)
	ring.SetKeys(c, keys)
	failures, err := p.Do(ctx, c)
	return batchError(c.Sent, failures, err)
}

// Broadcast queues a message for every actor, behind what the host sent before,
// and makes none. An actor may hear from another that has had the broadcast before
// it has it itself. Faults go to [Ring.NextFault].
func (r *Ring[K, S, M, R]) Broadcast(ctx context.Context, message M) error {
	return r.with(func(p *place) error { return p.Broadcast(ctx, p.ring, layout.BytesOf(&message)) })
}

func (m *member) with(f func(*place) error) error {
	p, err := m.opened()
	if err != nil {
		return err
	}
	return f(p)
}
