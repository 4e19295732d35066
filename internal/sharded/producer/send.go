package producer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/granary/granary/internal/base/spans"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/protocol"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/messages"
)

// maxOpenBytes and maxOpenMessages are the size up to which single tells share a batch.
const maxOpenBytes, maxOpenMessages = 64 << 10, 4096

// ErrRepeat is the cause of the fault of a message that an earlier run of its producer had sent.
var ErrRepeat = errors.New("message is a repeat")

// A Call is some messages from one goroutine, with their outcome. The caller fills
// in the exported fields, which no engine ever sees.
type Call struct {
	ring.Call
	// Positions, unless nil, has each message's in the producer's source.
	Positions []int64
	// Report has the shards publish what comes of each message that is told, with its position.
	Report bool
	// Combined, unless nil, says which events the messages stand for.
	Combined *Combined
	trace    spans.Parent // set before anything is sent

	// These are under the sender's lock until done is closed. While sending is set,
	// more may become pending. A call that was abandoned takes no more replies.
	failures           []ring.Failure
	pending            int
	sending, abandoned bool
	done               chan struct{}
}

// Do sends a call's messages in order and waits for their replies. The error is
// about those that were not sent, or whose replies did not come in time.
func (h *Handle) Do(ctx context.Context, c *Call) ([]ring.Failure, error) {
	if !spans.Within(ctx) {
		return h.do(ctx, c)
	}
	ctx, span := spans.Start(ctx, spans.Client, "ring "+h.name)
	span.Text("ring", h.name).Number("messages", int64(c.Len()))
	c.trace = spans.ParentOf(ctx)
	failures, err := h.do(ctx, c)
	span.Number("faults", int64(len(failures))).End(err)
	return failures, err
}

func (h *Handle) do(ctx context.Context, c *Call) ([]ring.Failure, error) {
	sendErr := h.Start(ctx, c)
	if !schema.HasReply(c.Op) {
		return nil, sendErr
	}
	failures, err := h.Wait(ctx, c)
	if err == nil {
		return failures, sendErr
	}
	h.mu.Lock()
	defer h.mu.Unlock()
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
		return nil, fmt.Errorf("ring %q: no reply, so what was sent may or may not take effect: %w", h.name, err)
	}
}

// Start queues a call's messages, and leaves the replies for Wait.
func (h *Handle) Start(ctx context.Context, c *Call) error {
	shape, m := &h.shapes[c.Ring], &h.members[c.Ring]
	size, _ := schema.MessageBytes(shape, c.Op)
	if c.Op == layout.OpAside {
		size = len(c.Messages)
	} else if schema.HasReply(c.Op) {
		c.sending, c.done = true, make(chan struct{})
		defer func() {
			h.mu.Lock()
			defer h.mu.Unlock()
			c.sending = false
			c.settle(0)
		}()
	}
	err := cmp.Or(c.CheckKeys(m.Handler, shape.MaxKeyLen), c.CheckTimes(h.clock.Clock))
	if err == nil && c.Op <= layout.OpBroadcast {
		err = h.variables.Check()
	}
	if err == nil && c.Positions != nil {
		err = h.checkPositions(c.Positions)
	} else if err == nil && c.Op == layout.OpWrite && m.view != nil {
		err = fmt.Errorf("%w: to write a state takes the ring's own, which is %s", sharded.ErrLayout, m.State)
	}
	step := h.step(c.Ring, size)
	for err == nil && c.Sent < c.Len() {
		n := min(step, c.Len()-c.Sent)
		if c.Len() == 1 && c.Positions == nil && c.Times == nil {
			err = h.enqueue(ctx, c.Ring, func() error { return h.one(c, size) })
		} else {
			err = h.many(ctx, c, n, size)
		}
		if err == nil {
			c.Sent += n
		}
	}
	if err != nil {
		return fmt.Errorf("ring %q: %d of %d messages were not sent: %w", h.name, c.Len()-c.Sent, c.Len(), err)
	}
	return nil
}

func (c *Call) settle(n int) {
	if c.pending -= n; c.pending == 0 && !c.sending {
		close(c.done)
	}
}

// enqueue runs add under the lock, once there is room.
func (h *Handle) enqueue(ctx context.Context, of int, add func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.totals.Bytes >= h.limit && h.members[of].refuse && h.usable() == nil {
		return fmt.Errorf("%w, with %d bytes that the ring's log lacks; send later, or raise ReplayBytes", ring.ErrQueueFull, h.totals.Bytes)
	}
	if err := h.await(ctx, func() bool { return h.totals.Bytes < h.limit && !h.swapping || h.closed != nil }); err != nil {
		return err
	}
	if err := h.usable(); err != nil {
		return err
	} else if h.positions.diverged != nil {
		return h.positions.diverged
	}
	h.sequence++
	err := add()
	if errors.Is(err, protocol.ErrDiverged) {
		h.positions.diverged = err
	}
	return err
}

func (h *Handle) newItem(of int, op layout.Op, n int) *item {
	return &item{Batch: &schema.Batch{Count: uint32(n), Op: uint32(op), Ring: uint32(of), Layout: h.members[of].layouts[op]}}
}

func (h *Handle) post(q *Queue, i *item) {
	if i.Sequence = h.sequence; i.Call != nil {
		i.Call.pending++
	}
	if len(q.Items) == 0 {
		q.heard = time.Now().Round(0)
	}
	if r := h.positions.resume; r != nil {
		i.Stamp = r.Stamp()
	}
	q.Add(i)
	h.schedule(q)
	h.stayPresent()
}

var onlyIndex = []int32{0}

func (h *Handle) one(c *Call, size int) (err error) {
	var room [1 + layout.MaxKeyLen]byte
	var hash [4]byte
	key, message, trail := c.AppendKey(room[:0], 0), c.Messages[:size], hash[:0]
	point := h.shapes[c.Ring].PointOf(key)
	if r := h.positions.resume; r != nil {
		trail = binary.LittleEndian.AppendUint32(trail, r.Next(c.Op, c.Ring, key, h.normal(c.Ring, c.Op, message)))
		if repeat, err := r.Repeat(point); repeat || err != nil {
			h.repeated(c, 0)
			return err
		}
	}
	q := h.queues[schema.ShardOf(point, len(h.queues))]
	if open := q.Open(); c.Op == layout.OpTell && open != nil && open.Operation() == c.Op && int(open.Ring) == c.Ring && open.Origins == nil &&
		open.Count < maxOpenMessages && open.Size() < maxOpenBytes && len(open.Trail) == int(open.Count)*len(trail) {
		if q.Grow(key, message, trail); len(trail) > 0 {
			open.Stamp = h.positions.resume.Stamp()
		}
		return nil
	}
	i := h.newItem(c.Ring, c.Op, 1)
	if i.Keys, i.Messages, i.Trail = bytes.Clone(key), bytes.Clone(message), bytes.Clone(trail); schema.HasReply(c.Op) {
		i.Call, i.Indexes = c, onlyIndex
	}
	h.post(q, i)
	return nil
}

// repeated gives a message that has run before its fault.
func (h *Handle) repeated(c *Call, at int) {
	if !schema.HasReply(c.Op) {
		return
	}
	c.failures = append(c.failures, ring.Failure{Index: at, Err: &ring.Fault{
		Ring: h.members[c.Ring].Handler, Key: h.shapes[c.Ring].Spell(c.AppendKey(nil, at)), Err: ErrRepeat,
		Reason: "an earlier run of this producer sent the message, so it did not run again, and its reply is gone",
	}})
}

// Broadcast queues a message for every shard, at one point in the producer's order.
func (h *Handle) Broadcast(ctx context.Context, of int, message []byte) error {
	whole := &schema.Batch{Count: 1, Op: uint32(layout.OpBroadcast), Ring: uint32(of), Layout: h.members[of].layouts[layout.OpBroadcast], Messages: bytes.Clone(message)}
	err := h.enqueue(ctx, of, func() (err error) {
		if err := h.variables.Check(); err != nil {
			return err
		}
		fresh := []*schema.Range{schema.RangeOf(0, 1)}
		if r := h.positions.resume; r != nil {
			whole.Trail = binary.LittleEndian.AppendUint32(nil, r.Next(layout.OpBroadcast, of, nil, h.normal(of, layout.OpBroadcast, message)))
			fresh, err = r.Broadcast()
		}
		for _, keys := range fresh {
			parts, _ := protocol.Divide(whole, keys, nil, len(h.queues))
			for shard, part := range parts {
				h.post(h.queues[shard], &item{Batch: part})
			}
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("ring %q: the broadcast was not sent: %w", h.name, err)
	}
	return nil
}

// deliver gives an item's answer to its call.
func (s *Sender) deliver(i *item, a *schema.Answer) {
	c, size := i.Call, 0
	if i.Operation() == layout.OpAsk {
		size = s.shapes[i.Ring].Reply
	}
	if a.Count != i.Count || len(a.Replies) != int(a.Count)*size || slices.ContainsFunc(a.Failures, func(f *schema.Failure) bool { return f.Index >= a.Count }) {
		s.end(fmt.Errorf("%w: a node's answer does not fit its messages", messages.ErrBadMessage))
		return
	} else if c.abandoned {
		return
	}
	defer c.settle(1)
	for _, f := range a.Failures {
		c.failures = append(c.failures, ring.Failure{Index: i.Base + int(i.Indexes[f.Index]), Err: f.Fault()})
	}
	replies, failures := c.Replies[i.Base*size:], a.Failures
	if size == 8 && len(failures) == 0 {
		from, to := elements[[8]byte](a.Replies), elements[[8]byte](replies)
		for j, at := range i.Indexes {
			to[at] = from[j]
		}
		return
	}
	for j, at := range i.Indexes {
		if len(failures) > 0 && int(failures[0].Index) == j {
			failures = failures[1:]
		} else {
			copy(replies[int(at)*size:][:size], a.Replies[j*size:])
		}
	}
}
