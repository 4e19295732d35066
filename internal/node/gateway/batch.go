package gateway

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/internal/base/ram"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded/producer"
	"github.com/granary/granary/messages"
)

const (
	// maxBatchMessages and maxBatchBytes bound a batch. Its replies count too.
	maxBatchMessages, maxBatchBytes = 1 << 20, 32 << 20
	// maxRunningBytes bounds all the batches that are running. More wait. One ring's have only
	// maxRingBytes, so that a ring that is paused or stuck does not hold up the others.
	maxRunningBytes, maxRingBytes = 256 << 20, 64 << 20
	// batchBytes and messageBytes are what a running batch and each of its messages count for, besides their contents.
	batchBytes, messageBytes = 16 << 10, 24
	// maxFaults bounds the faults that an answer explains.
	maxFaults = 100
)

// maxRemembered bounds the batches that callers may yet repeat, and maxKept the answers to those. Tests lower them.
var maxRemembered, maxKept = 1 << 18, 128 << 20

// A batch is one that has been taken. The lock of the producers guards it.
type batch struct {
	// sum tells a repeat from another batch with the same sequence.
	sum uint64
	// answer is nil if there was no room to keep it, and otherwise counts for so many bytes.
	answer *answer
	bytes  int
}

type answer = wait.Future[*wire.RingReplies]

func (g *gateway) Ask(ctx context.Context, r *wire.RingBatch) (*wire.RingReplies, error) {
	return g.producers.send(ctx, layout.OpAsk, r)
}

func (g *gateway) Tell(ctx context.Context, r *wire.RingBatch) (*wire.RingReplies, error) {
	return g.producers.send(ctx, layout.OpTell, r)
}

func (p *producers) send(ctx context.Context, op layout.Op, r *wire.RingBatch) (*wire.RingReplies, error) {
	s, done, err := p.use(r.Handle)
	if err != nil {
		return nil, refusal(err)
	}
	defer done()
	a, err := p.take(ctx, s, op, r)
	if err != nil {
		return nil, statusOf(err)
	}
	if _, err := wait.For(ctx, a.Done()); err != nil {
		return nil, statusOf(fault.Unknown(err))
	}
	replies, err := a.Result()
	return replies, statusOf(err)
}

// take starts a batch unless it is a repeat, and returns its answer.
func (p *producers) take(ctx context.Context, s *session, op layout.Op, r *wire.RingBatch) (*answer, error) {
	cost, err := s.measure(op, r)
	if err != nil {
		return nil, fault.Refused(err)
	}
	sum := sumOf(op, r)
	p.mu.Lock()
	a, err := p.recall(s, r, sum)
	p.mu.Unlock()
	if a != nil || err != nil {
		return a, err
	}
	release, err := p.admit(ctx, s, cost)
	if err != nil {
		return nil, fault.Refused(fmt.Errorf("waiting behind other batches: %w", err))
	}
	c, err := s.decode(ctx, op, r, cost)
	if err != nil {
		release()
		return nil, fault.Refused(err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if a, err := p.recall(s, r, sum); a != nil || err != nil { // it may have come twice meanwhile
		release()
		return a, err
	}
	a = wait.NewFuture[*wire.RingReplies]()
	b := &batch{sum: sum, answer: a}
	s.batches[r.Sequence] = b
	p.remembered, s.running = p.remembered+1, s.running+1
	p.working.Go(func() {
		defer release()
		replies, err := s.run(context.WithoutCancel(ctx), c, r.Watermark)
		p.keep(s, r.Sequence, proto.Size(replies))
		a.Set(replies, err)
	})
	return a, nil
}

// admit waits until the ring and the node have room for a batch.
func (p *producers) admit(ctx context.Context, s *session, cost int64) (release func(), _ error) {
	if err := s.room.Acquire(ctx, cost); err != nil {
		return nil, err
	} else if err := p.room.Acquire(ctx, cost); err != nil {
		s.room.Release(cost)
		return nil, err
	}
	return func() { s.room.Release(cost); p.room.Release(cost) }, nil
}

func sumOf(op layout.Op, r *wire.RingBatch) uint64 {
	sum := layout.Mix(uint64(op), uint64(r.GetWatermark()))
	for _, part := range [][]byte{r.Keys.GetData(), r.Keys.GetLengths(), r.Messages, r.Times, r.Positions} {
		sum = layout.Mix(sum, xxhash.Sum64(part))
	}
	return sum
}

var errForgotten = errors.New("the node no longer has the answer to this batch, and does not run it again")

// recall returns the answer to a repeat, or nothing for a batch that may be taken. The lock is held.
func (p *producers) recall(s *session, r *wire.RingBatch, sum uint64) (*answer, error) {
	p.forgetBefore(s, r.Oldest)
	switch b := s.batches[r.Sequence]; {
	case b != nil && b.sum != sum:
		return nil, fault.Refused(fmt.Errorf("%w: another batch had the sequence %d; give each its own", messages.ErrBadMessage, r.Sequence))
	case b != nil && b.answer != nil:
		return b.answer, nil
	case b != nil || r.Sequence < s.oldest || s.batches == nil:
		return nil, fault.Unknown(errForgotten)
	case s.Err() != nil:
		return nil, fault.Refused(fmt.Errorf("%w any more: %w", errNoHandle, s.Err()))
	case s.named && s.running > 0: // it could overtake that one, whose positions would then pass for repeats
		return nil, fault.Refused(errors.New("an earlier batch of this named producer is still running; wait for it, or open the ring again"))
	case p.remembered >= maxRemembered:
		return nil, fault.Refused(fmt.Errorf("%w: the node remembers its limit of %d batches; raise oldest as the answers come", messages.ErrFull, maxRemembered))
	}
	return nil, nil
}

// keep ends a batch. It counts its answer, or drops it if there is no room.
func (p *producers) keep(s *session, sequence uint64, bytes int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.running--
	if b := s.batches[sequence]; b != nil && p.kept+bytes > maxKept {
		b.answer = nil
	} else if b != nil {
		b.bytes, p.kept = bytes, p.kept+bytes
	}
}

// forgetBefore counts up to oldest or looks at each batch, whichever is less work. The lock is held.
func (p *producers) forgetBefore(s *session, oldest uint64) {
	if oldest > s.oldest && oldest-s.oldest > uint64(len(s.batches)) {
		for sequence := range s.batches {
			if sequence < oldest {
				p.forget(s, sequence)
			}
		}
		s.oldest = oldest
	}
	for ; s.oldest < oldest; s.oldest++ {
		p.forget(s, s.oldest)
	}
}

// forget is called with the lock held.
func (p *producers) forget(s *session, sequence uint64) {
	if b := s.batches[sequence]; b != nil {
		p.remembered, p.kept = p.remembered-1, p.kept-b.bytes
		delete(s.batches, sequence)
	}
}

// measure checks a batch's sizes, and returns what it counts for while it runs.
func (s *session) measure(op layout.Op, r *wire.RingBatch) (cost int64, _ error) {
	n, err := s.countKeys(r.Keys)
	if err != nil {
		return 0, err
	}
	bytes := len(r.Keys.GetData()) + len(r.Keys.GetLengths()) + len(r.Messages) + len(r.Times) + len(r.Positions)
	if op == layout.OpAsk {
		bytes += n * int(s.form.ReplyBytes)
	}
	switch timed := len(r.Times) > 0 || r.Watermark != nil; {
	case n > maxBatchMessages || bytes > maxBatchBytes:
		return 0, fmt.Errorf("%w: the batch has %d messages, and %d bytes with its replies; the limits are %d and %d, so send it in parts", messages.ErrTooLarge, n, bytes, maxBatchMessages, maxBatchBytes)
	case r.Sequence == 0:
		err = errors.New("it has no sequence; number the batches of a handle from 1")
	case len(r.Messages) != n*int(s.form.MessageBytes):
		err = fmt.Errorf("it has %d keys, and %d bytes of messages that take %d each", n, len(r.Messages), s.form.MessageBytes)
	case op == layout.OpAsk && (timed || s.named):
		err = errors.New("only a tell can have times, or come from a named producer")
	case timed && !s.form.EventTime:
		err = errors.New("it has times, and the ring goes by the wall clock")
	case len(r.Times) > 0 && len(r.Times) != 8*n:
		err = fmt.Errorf("it has %d keys and %d bytes of times; give 8 for each", n, len(r.Times))
	case s.named && len(r.Positions) != 8*n || !s.named && len(r.Positions) > 0:
		err = errors.New("a named producer gives a position for each message, and any other gives none")
	case s.named && r.Oldest != r.Sequence:
		err = errors.New("a named producer sends one at a time, so that its positions rise; wait for each answer, and set oldest to the sequence")
	}
	if err != nil {
		return 0, fmt.Errorf("%w: the batch: %w", messages.ErrBadMessage, err)
	}
	return int64(batchBytes + n*messageBytes + bytes), nil
}

// decode waits until the process has room for a batch that has been measured, and for the producer's copy.
func (s *session) decode(ctx context.Context, op layout.Op, r *wire.RingBatch, cost int64) (*producer.Call, error) {
	release, err := ram.Reserve(ctx, 2*cost, false)
	if err != nil {
		return nil, fmt.Errorf("waiting for memory: %w", err)
	}
	defer release() // the shards reserve too, so it must not be held while they are waited for
	c := &producer.Call{Call: ring.Call{Op: op, Messages: r.Messages, Times: words[int64](r.Times)}, Positions: words[int64](r.Positions)}
	if s.address(&c.Call, r.Keys); op == layout.OpAsk {
		c.Replies = make([]byte, c.Len()*int(s.form.ReplyBytes))
	}
	for i, position := range c.Positions {
		if position < 0 || i > 0 && position <= c.Positions[i-1] {
			return nil, fmt.Errorf("%w: message %d has the position %d; positions start at 0 or later, and always rise", ring.ErrOptions, i, position)
		}
	}
	if s.named { // the producer itself leaves out only the repeats from its saved position on
		saved, _ := s.Position()
		had, _ := slices.BinarySearch(c.Positions, saved)
		c.Numbers, c.Strings, c.Times, c.Positions = after(c.Numbers, had), after(c.Strings, had), after(c.Times, had), after(c.Positions, had)
		c.Messages = c.Messages[had*int(s.form.MessageBytes):]
	}
	return c, nil
}

// after returns nil if nothing is left.
func after[T any](all []T, n int) []T {
	if n >= len(all) {
		return nil
	}
	return all[n:]
}

// words returns nil for no bytes.
func words[T int64 | uint64](bytes []byte) (all []T) {
	all = slices.Grow(all, len(bytes)/8)
	for ; len(bytes) >= 8; bytes = bytes[8:] {
		all = append(all, T(binary.LittleEndian.Uint64(bytes)))
	}
	return all
}

// run returns once the log has a call's messages.
func (s *session) run(ctx context.Context, c *producer.Call, watermark *int64) (*wire.RingReplies, error) {
	failures, err := s.Do(ctx, c)
	if err != nil && c.Sent == 0 {
		return nil, fault.Refused(err)
	}
	if err == nil && watermark != nil {
		err = s.AdvanceTime(ctx, *watermark, false)
	}
	if err == nil && c.Positions != nil {
		err = s.Advance(c.Positions[len(c.Positions)-1]+1, nil)
	}
	if err == nil && c.Op == layout.OpTell {
		err = s.Checkpoint(ctx)
	}
	if err != nil {
		return nil, fault.Unknown(err)
	}
	replies := &wire.RingReplies{Replies: c.Replies}
	for i, f := range failures {
		if replies.Failed = append(replies.Failed, uint32(f.Index)); i < maxFaults {
			replies.Faults = append(replies.Faults, &wire.RingReplies_Fault{
				Index: uint32(f.Index), File: strings.ToValidUTF8(f.Err.File, "\uFFFD"), Line: int32(f.Err.Line), Reason: strings.ToValidUTF8(f.Err.Reason, "\uFFFD"),
			})
		}
	}
	return replies, nil
}
