package sharded

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/granary/granary/internal/base/spans"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/messages"
)

// ErrRepeat is the cause of the fault of a message that an earlier run of its producer had sent.
var ErrRepeat = errors.New("message is a repeat")

// A Call is some messages from one goroutine, with their outcome. The caller fills
// in the exported fields of the ring.Call, which no engine ever sees.
type Call struct {
	ring.Call
	trace spans.Parent // set before anything is sent

	// These are under the sender's lock until done is closed. While sending is set,
	// more may become pending. A call that was abandoned takes no more replies.
	failures           []ring.Failure
	pending            int
	sending, abandoned bool
	done               chan struct{}
}

func (h *Handle) do(ctx context.Context, c *Call) ([]ring.Failure, error) {
	sendErr := h.Start(ctx, c)
	if !HasReply(c.Op) {
		return nil, sendErr
	}
	failures, err := h.Wait(ctx, c)
	if err == nil {
		return failures, sendErr
	}
	h.Lock()
	defer h.Unlock()
	c.abandoned = true
	return c.sorted(), err
}

func (c *Call) sorted() []ring.Failure {
	slices.SortFunc(c.failures, func(a, b ring.Failure) int { return a.Index - b.Index })
	return c.failures
}

// Wait returns the failures of a call once it has all its replies. If ctx ends first
// it may be called again.
func (h *Handle) Wait(ctx context.Context, c *Call) ([]ring.Failure, error) {
	err := h.block(ctx, c.done)
	select {
	case <-c.done:
		return c.sorted(), nil
	default:
		return nil, fmt.Errorf("ring %q: no reply, so what was sent may or may not take effect: %w", h.Definition.Name, err)
	}
}

// Start queues a call's messages, and leaves the replies for Wait.
func (h *Handle) Start(ctx context.Context, c *Call) error {
	shape := &h.shapes[c.Ring]
	size, _ := MessageBytes(shape, c.Op)
	if HasReply(c.Op) {
		c.sending, c.done = true, make(chan struct{})
		defer func() {
			h.Lock()
			defer h.Unlock()
			c.sending = false
			c.settle(0)
		}()
	}
	step := min(maxStep, max(min(MaxStepBytes, h.limit/4)/(8*shape.KeyWords+max(size, shape.Reply)), 1))
	err := h.specs[c.Ring].CheckKeys(&c.Call)
	for err == nil && c.Sent < c.Len() {
		n := min(step, c.Len()-c.Sent)
		if c.Len() == 1 {
			err = h.one(ctx, c, size)
		} else {
			batches := h.split(c, n, size)
			err = h.enqueue(ctx, c.Ring, func() {
				for shard, p := range batches {
					if p != nil {
						h.post(h.queues[shard], p)
					}
				}
			})
		}
		if err == nil {
			c.Sent += n
		}
	}
	if err != nil {
		return fmt.Errorf("ring %q: %d of %d messages were not sent: %w", h.Definition.Name, c.Len()-c.Sent, c.Len(), err)
	}
	return nil
}

func (c *Call) settle(n int) {
	if c.pending -= n; c.pending == 0 && !c.sending {
		close(c.done)
	}
}

// enqueue runs add under the lock, once there is room.
func (h *Handle) enqueue(ctx context.Context, of int, add func()) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	h.Lock()
	defer h.Unlock()
	if h.Bytes >= h.limit && h.specs[of].Refuse && h.usable() == nil {
		return fmt.Errorf("%w, with %d bytes that no checkpoint covers yet; send later, or raise ReplayBytes", ring.ErrQueueFull, h.Bytes)
	}
	if err := h.await(ctx, func() bool { return h.Bytes < h.limit || h.closing }); err != nil {
		return err
	}
	if err := h.usable(); err != nil {
		return err
	}
	add()
	return nil
}

func (h *Handle) post(q *Queue, p *Batch) {
	if p.call != nil {
		p.call.pending++
	}
	h.add(q, p)
	h.Schedule(q)
}

// keyOf appends the only key of a call as it travels, and returns its queue.
func (h *Handle) keyOf(c *ring.Call, room []byte) ([]byte, *Queue) {
	shards := uint32(len(h.queues))
	if c.Strings == nil {
		return append(room, layout.Bytes(c.Numbers)...), h.queues[ShardOfNumber(c.Numbers[0], shards)]
	}
	key := c.Strings[0]
	return append(append(room, byte(len(key))), key...), h.queues[ShardOfString(&h.shapes[c.Ring], key, shards)]
}

var onlyIndex = []int32{0}

func (h *Handle) one(ctx context.Context, c *Call, size int) error {
	var room [1 + layout.MaxKeyLen]byte
	key, q := h.keyOf(&c.Call, room[:0])
	return h.enqueue(ctx, c.Ring, func() {
		if c.Op == layout.OpTell {
			h.Tell(q, c.Ring, key, c.Messages[:size])
			h.Schedule(q)
			return
		}
		both := slices.Concat(key, c.Messages[:size])
		h.post(q, &Batch{N: 1, Op: c.Op, Ring: c.Ring, Keys: both[:len(key)], Messages: both[len(key):], call: c, indexes: onlyIndex})
	})
}

// split splits the next n messages of a call into batches, by shard. Each has memory of
// its own, so that one that must be kept long keeps no other's.
func (h *Handle) split(c *Call, n, size int) []*Batch {
	shards, first := uint32(len(h.queues)), c.Sent
	homes, counts, keyBytes := make([]uint16, n), make([]int, shards), make([]int, shards)
	if c.Strings == nil {
		for i, key := range c.Numbers[first:][:n] {
			shard := ShardOfNumber(key, shards)
			homes[i] = uint16(shard)
			counts[shard]++
		}
	} else {
		for i, key := range c.Strings[first:][:n] {
			shard := ShardOfString(&h.shapes[c.Ring], key, shards)
			homes[i], keyBytes[shard] = uint16(shard), keyBytes[shard]+1+len(key)
			counts[shard]++
		}
	}
	batches, order, ends := make([]*Batch, shards), make([]int32, n), make([]int, shards)
	for shard := 1; shard < len(ends); shard++ {
		ends[shard] = ends[shard-1] + counts[shard-1]
	}
	for i, shard := range homes {
		order[ends[shard]] = int32(i)
		ends[shard]++
	}
	for shard, count := range counts {
		if count == 0 {
			continue
		}
		indexes := order[ends[shard]-count : ends[shard]]
		p := &Batch{N: count, Op: c.Op, Ring: c.Ring, Messages: pick(c.Messages[first*size:], indexes, size)}
		if c.Strings == nil {
			p.Keys = pick(layout.Bytes(c.Numbers[first:]), indexes, 8)
		} else {
			p.Keys = make([]byte, 0, keyBytes[shard])
			for _, i := range indexes {
				key := c.Strings[first+int(i)]
				p.Keys = append(append(p.Keys, byte(len(key))), key...)
			}
		}
		if batches[shard] = p; HasReply(c.Op) {
			p.call, p.indexes, p.base = c, slices.Clone(indexes), first
		}
	}
	return batches
}

// pick copies some elements out of a slice.
func pick(from []byte, indexes []int32, size int) []byte {
	to := make([]byte, len(indexes)*size)
	if size == 8 {
		from, to := words(from), words(to)
		for i, at := range indexes {
			to[i] = from[at]
		}
	}
	for i := 0; size != 8 && i < len(indexes); i++ {
		copy(to[i*size:][:size], from[int(indexes[i])*size:])
	}
	return to
}

// words views elements of the usual size, which are too short to be worth a call to copy.
func words(b []byte) [][8]byte {
	return unsafe.Slice((*[8]byte)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/8)
}

// deliver gives a batch's answer to its call.
func (s *Sender) deliver(p *Batch, a *Answer) {
	c, size := p.call, 0
	if p.Op == layout.OpAsk {
		size = s.shapes[p.Ring].Reply
	}
	if a.N != p.N || len(a.Replies) != (a.N-a.Repeats)*size {
		s.end(fmt.Errorf("%w: a node's answer does not fit its messages", messages.ErrBadMessage))
		return
	}
	indexes := p.indexes
	p.call, p.indexes = nil, nil
	if c.abandoned {
		return
	}
	defer c.settle(1)
	for _, i := range indexes[:a.Repeats] {
		at := p.base + int(i)
		f := &ring.Fault{Ring: s.Definition.Forms[p.Ring].Handler, Err: ErrRepeat, Reason: "an earlier run of this producer sent the message, so it did not run again, and its reply is gone"}
		if c.Strings == nil {
			f.Key = fmt.Sprint(c.Numbers[at])
		} else {
			f.Key = c.Strings[at]
		}
		c.failures = append(c.failures, ring.Failure{Index: at, Err: f})
	}
	for _, f := range a.Failures {
		c.failures = append(c.failures, ring.Failure{Index: p.base + int(indexes[f.Index]), Err: f.Fault})
	}
	replies, failures := c.Replies[p.base*size:], a.Failures
	if size == 8 && len(failures) == 0 {
		from, to := words(a.Replies), words(replies)
		for i, at := range indexes[a.Repeats:] {
			to[at] = from[i]
		}
		return
	}
	for i := a.Repeats; i < a.N; i++ {
		if len(failures) > 0 && failures[0].Index == i {
			failures = failures[1:]
		} else {
			copy(replies[int(indexes[i])*size:][:size], a.Replies[(i-a.Repeats)*size:])
		}
	}
}

// Broadcast queues a message for every shard, at one point in the producer's order.
func (h *Handle) Broadcast(ctx context.Context, of int, message []byte) error {
	message = bytes.Clone(message)
	err := h.enqueue(ctx, of, func() {
		for _, q := range h.queues {
			h.post(q, &Batch{N: 1, Op: layout.OpBroadcast, Ring: of, Messages: message})
		}
	})
	if err != nil {
		return fmt.Errorf("ring %q: the broadcast was not sent: %w", h.Definition.Name, err)
	}
	return nil
}

// Read copies the state of a call's only key to its Replies. A read changes nothing, so
// it has no number: it waits until the shard has had the messages before it.
func (h *Handle) Read(ctx context.Context, c *ring.Call) error {
	return h.with(func() error {
		if err := h.specs[c.Ring].CheckKeys(c); err != nil {
			return err
		}
		key, q := h.keyOf(c, nil)
		h.Lock()
		after := q.End
		err := h.await(ctx, func() bool { return max(q.taken, q.Covered) >= after })
		if q.Covered >= after {
			after = 0
		}
		h.Unlock()
		if err != nil {
			return err
		}
		reply, err := ReadCall.shard(ctx, h.router, h.Definition, q.Shard, ReadRequest{h.Definition.Version, h.signature, c.Ring, key, q.Producer, after})
		if copy(c.Replies, reply.State); err == nil && !reply.Found {
			f := &ring.Fault{Ring: h.Definition.Forms[c.Ring].Handler, Reason: "there is no such actor", Err: ring.ErrNoActor, Key: string(key[1:])}
			if c.Strings == nil {
				f.Key = fmt.Sprint(c.Numbers[0])
			}
			return f
		}
		return err
	})
}
