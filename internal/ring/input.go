package ring

import (
	"context"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/granary/granary/internal/ring/layout"
)

const (
	// maxOffer is how many messages go in under one hold of the lock, so that other
	// senders get a turn and the device starts early.
	maxOffer = 1024
	// worthAThread is the smallest batch that takes longer than waking a thread.
	worthAThread = 1024
)

// open says why no input may be added, or is nil.
func (e *Engine) open() error {
	if err := e.err(); err != nil || !e.closing {
		return err
	}
	return ErrClosed
}

// offer queues some of a call's messages. If it must wait, it returns for what.
func (e *Engine) offer(c *Call, kick bool) (changed <-chan struct{}, err error) {
	if err := e.open(); err != nil {
		return nil, err
	}
	if e.gate {
		return e.nextChange(), nil
	}
	e.tick()
	first := c.Sent
	blocked := e.scatter(c, min(c.Len(), first+maxOffer))
	for _, l := range e.touched {
		l.publish()
		if kick {
			wake(l.runner.kicks)
		}
	}
	e.touched = e.touched[:0]
	if blocked == nil {
		return nil, nil
	}
	if e.collect(blocked); !blocked.full() {
		return nil, nil
	}
	return e.nextChange(), e.refusal(c.Ring)
}

func (l *lane) publish() {
	l.published = l.tail
	atomic.StoreUint32(&l.door.Tail, l.tail)
	l.knock()
}

// scatter deals messages to their lanes, up to end or to one whose lane is full,
// which it returns.
func (e *Engine) scatter(c *Call, end int) (blocked *lane) {
	shape, seed, lanes := &e.shape.Rings[c.Ring], e.geometry.Seed, e.lanes
	mask, stride, payloadAt := e.geometry.Queue-1, e.shape.RecordBytes, e.shape.PayloadAt
	size, messages := shape.Message, unsafe.Pointer(unsafe.SliceData(c.Messages))
	switch c.Op {
	case layout.OpTell, layout.OpAsk:
		_ = c.Messages[:end*size]
	case layout.OpWrite:
		copy(e.mapped[e.geometry.Transfer:], c.Messages[:shape.State])
		size = 0
	default:
		size = len(c.Messages)
	}
	owner, op, ring := c, c.Op, uint16(c.Ring)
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
			e.touched = append(e.touched, l)
		}
		at := int(l.tail & mask)
		l.tail++
		l.tickets[at] = ticket{owner, i}
		record := unsafe.Pointer(&l.inputs[at*stride])
		*(*layout.Record)(record) = layout.Record{Hash: uint32(hash), Op: op, Ring: ring}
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

// Broadcast queues a message for every actor of a ring, behind what was sent before.
func (e *Engine) Broadcast(ctx context.Context, ring int, message []byte) error {
	err := e.gated(ctx, func() error {
		return e.until(ctx, func() (bool, error) { return e.offerToAll(&Call{Ring: ring, op: layout.OpBroadcast}, message, nil) })
	})
	if err != nil {
		return fmt.Errorf("ring %s: the broadcast was not sent: %w", e.specs[ring].Code.Name, err)
	}
	return nil
}

// offerToAll queues a broadcast in every lane, or a chain in every lane that has a
// first message; or else nothing.
func (e *Engine) offerToAll(c *Call, message []byte, firsts []uint32) (done bool, err error) {
	if err := e.open(); err != nil {
		return false, err
	}
	for i := range e.lanes {
		if l := &e.lanes[i]; l.full() {
			if e.collect(l); l.full() {
				return false, e.refusal(c.Ring)
			}
		}
	}
	e.tick()
	for i := range e.lanes {
		header, whose := layout.Record{Op: c.op, Ring: uint16(c.Ring)}, ticket{}
		if firsts != nil {
			if header.Hash, whose.call = firsts[i], c; firsts[i] == 0 {
				continue
			}
			c.pending++
		}
		l := &e.lanes[i]
		at := int(l.tail & (e.geometry.Queue - 1))
		record := l.inputs[at*e.shape.RecordBytes:]
		*layout.At[layout.Record](record, 0), l.tickets[at] = header, whose
		copy(record[e.shape.PayloadAt:], message)
		l.tail++
		l.publish()
	}
	e.kickAll()
	return true, nil
}

// refusal is a ring's answer to a full queue, or nil if its senders wait.
func (e *Engine) refusal(ring int) error {
	if !e.specs[ring].Refuse {
		return nil
	}
	return fmt.Errorf("%w, with %d messages; send later, or raise QueueSize", ErrQueueFull, e.sizes.QueueSize)
}

// gated keeps other senders waiting during f.
func (e *Engine) gated(ctx context.Context, f func() error) error {
	if err := e.until(ctx, func() (taken bool, _ error) {
		taken, e.gate = !e.gate, true
		return taken, nil
	}); err != nil {
		return err
	}
	defer func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.gate = false
		e.signal()
	}()
	return f()
}

// until tries a step under the lock, at first and after each change, until it is done.
func (e *Engine) until(ctx context.Context, step func() (done bool, err error)) error {
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		e.mu.Lock()
		done, err := false, e.err()
		if err == nil {
			done, err = step()
		}
		if done || err != nil {
			e.mu.Unlock()
			return err
		}
		changed := e.nextChange()
		e.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		case <-e.life.Done():
		}
	}
}
