package ring

import (
	"context"
	"fmt"
	"unsafe"

	"github.com/granary/granary/internal/ring/layout"
)

// maxOffer is how many messages go in under one hold of the lock, so that other
// senders get a turn and the device starts early.
const maxOffer = 1024

// submit is one step of sending a call: it queues some more of its messages, unless
// its sender has failed. It reports whether the sending is over, as it is after an
// error. If the sender must wait before the next step, it returns for what.
func (q *queues) submit(c *Call, failed error, kick bool) (over bool, changed <-chan struct{}, err error) {
	q.mu.Lock()
	if err = failed; err == nil {
		changed, err = q.offer(c, kick)
	}
	if over = err != nil || c.Sent == c.Len(); over {
		c.sending = false
		q.answered(c, 0)
	}
	q.mu.Unlock()
	return over, changed, err
}

// offer queues some of a call's messages, under the lock. If it must wait, it returns for what.
func (q *queues) offer(c *Call, kick bool) (changed <-chan struct{}, err error) {
	if err := q.life.open(); err != nil {
		return nil, err
	}
	if q.gate {
		return q.nextChange(), nil
	}
	q.tick()
	first := c.Sent
	blocked := q.scatter(c, min(c.Len(), first+maxOffer))
	for _, l := range q.touched {
		if l.publish(); kick {
			wake(l.group.kicks)
		}
	}
	if q.mail != nil && len(q.touched) > 0 && (kick || !q.offerLine()) {
		q.stir()
	}
	q.touched = q.touched[:0]
	if blocked == nil {
		return nil, nil
	}
	if q.collect(blocked); !blocked.full() {
		return nil, nil
	}
	return q.nextChange(), q.refusal(c.Ring)
}

// scatter puts messages in their lanes, up to end or to one whose lane is full,
// which it returns.
func (q *queues) scatter(c *Call, end int) (blocked *lane) {
	shape, seed, lanes := &q.shape.Rings[c.Ring], q.geometry.Seed, q.lanes
	mask, stride, payloadAt := q.geometry.Queue-1, q.shape.RecordBytes, q.shape.PayloadAt
	size, messages := shape.Message, unsafe.Pointer(unsafe.SliceData(c.Messages))
	switch c.Op {
	case layout.OpTell, layout.OpAsk:
		_ = c.Messages[:end*size]
	case layout.OpWrite:
		copy(q.memory[q.geometry.Transfer:], c.Messages[:shape.State])
		size = 0
	default:
		size = len(c.Messages)
	}
	owner, op, ring := c, c.Op, uint8(c.Ring)
	round := uint8(q.control.Admitted)
	if op == layout.OpTell {
		owner = nil
	}
	var key Key
	var l *lane
	i := c.Sent
	for ; i < end; i++ {
		var hash uint64
		if c.Strings == nil {
			key[0] = c.Numbers[i]
			hash = layout.Mix(seed, key[0])
		} else {
			layout.PutString(key[:shape.KeyWords], c.Strings[i])
			hash = shape.Hash(seed, key[:])
		}
		if l = &lanes[layout.Scale(uint32(hash>>32), uint32(len(lanes)))]; l.tail-l.head > mask {
			blocked = l
			break
		}
		if l.tail == l.published {
			q.touched = append(q.touched, l)
		}
		at := int(l.tail & mask)
		l.tail++
		l.tickets[at] = ticket{owner, i}
		record := unsafe.Pointer(&l.inputs[at*stride])
		*(*layout.Record)(record) = layout.Record{Hash: uint32(hash), Op: op, Ring: ring, Round: round}
		if words := (*uint64)(unsafe.Add(record, layout.Header)); c.Strings == nil {
			*words = key[0]
		} else {
			copy(unsafe.Slice(words, shape.KeyWords), key[:])
		}
		if size > 0 {
			move(unsafe.Add(record, payloadAt), unsafe.Add(messages, i*size), size)
		}
	}
	if l != nil {
		c.lane = l
	}
	if owner != nil {
		c.pending += i - c.Sent
	}
	c.Sent = i
	return blocked
}

// broadcast queues a message in every lane at once. The caller has the gate.
func (q *queues) broadcast(ctx context.Context, ring int, message []byte) error {
	return q.until(ctx, func() (bool, error) { return q.offerToAll(ring, message) })
}

// offerToAll queues a broadcast in every lane, or in none. It is called under the lock.
func (q *queues) offerToAll(ring int, message []byte) (done bool, err error) {
	if err := q.life.open(); err != nil {
		return false, err
	}
	for i := range q.lanes {
		if l := &q.lanes[i]; l.full() {
			if q.collect(l); l.full() {
				return false, q.refusal(ring)
			}
		}
	}
	q.tick()
	header := layout.Record{Op: layout.OpBroadcast, Ring: uint8(ring), Round: uint8(q.control.Admitted)}
	for i := range q.lanes {
		l := &q.lanes[i]
		at := int(l.tail & (q.geometry.Queue - 1))
		record := l.inputs[at*q.shape.RecordBytes:]
		*layout.At[layout.Record](record, 0), l.tickets[at] = header, ticket{}
		copy(record[q.shape.PayloadAt:], message)
		l.tail++
		l.publish()
	}
	q.line.open = false
	q.kickAll()
	return true, nil
}

// refusal is a ring's answer to a full queue, or nil if its senders wait.
func (q *queues) refusal(ring int) error {
	if !q.specs[ring].Refuse {
		return nil
	}
	return fmt.Errorf("%w, with %d messages; send later, or raise QueueSize", ErrQueueFull, q.sizes.QueueSize)
}
