package ring

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/ring/layout"
)

// A Call is some messages from one sender, with their outcome. The caller fills
// in the first group of fields. It may be used again after Reset.
type Call struct {
	Ring int
	Op   layout.Op
	// The keys are in one of these.
	Numbers []uint64
	Strings []string
	// Messages holds a message for each key, and Replies takes a reply for each.
	// For OpWrite and OpRead they are one state.
	Messages, Replies []byte

	// Sent counts the messages, from the first, that have been taken.
	Sent int

	// These are under Engine.mu until done is set.
	ring, replyBytes int
	op               layout.Op
	replies          unsafe.Pointer
	state            []byte
	failures         []Failure
	pending          int
	// While sending is set, more may become pending. A call that was abandoned
	// still has tickets, and takes no more replies.
	sending, abandoned bool
	lane               *lane // of the latest message
	done               atomic.Bool
	sleeper            chan struct{}
}

// A Failure is the error of one message of a call.
type Failure struct {
	Index int
	Err   error
}

func byIndex(a, b Failure) int { return a.Index - b.Index }

// Len returns the number of messages.
func (c *Call) Len() int { return len(c.Numbers) + len(c.Strings) }

// Reset makes an ended call as new, and reports false if that cannot be.
func (c *Call) Reset() bool {
	if c.abandoned {
		return false
	}
	c.Sent, c.failures, c.sleeper = 0, nil, nil
	c.done.Store(false)
	return true
}

// Do sends a call's messages in order and waits for their replies. The error is
// about those that were not sent, or whose replies did not come in time.
func (e *Engine) Do(ctx context.Context, c *Call) ([]Failure, error) {
	if e.suitsChains(c) {
		if failures, err := e.doChained(ctx, c); !errors.Is(err, errNoChains) {
			return failures, err
		}
	}
	sendErr := e.send(ctx, c, c.Op != layout.OpTell)
	if c.Op == layout.OpTell {
		return nil, sendErr
	}
	failures, err := e.Wait(ctx, c)
	if err == nil {
		return failures, sendErr
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	c.abandoned, c.replies, c.state = true, nil, nil
	return slices.SortedFunc(slices.Values(c.failures), byIndex), err
}

// Start sends a call's messages and leaves the replies for Wait.
func (e *Engine) Start(ctx context.Context, c *Call) error { return e.send(ctx, c, false) }

// Wait returns the failures of a call, by index, once it has all its replies. If
// ctx ends first it may be called again.
func (e *Engine) Wait(ctx context.Context, c *Call) ([]Failure, error) {
	for !c.done.Load() {
		if ctx.Err() == nil && e.help(c.lane, c.Len() > 1, c.done.Load) {
			continue
		}
		e.mu.Lock()
		if c.sleeper == nil {
			c.sleeper = make(chan struct{})
		}
		done, sleeper := c.done.Load(), c.sleeper
		e.mu.Unlock()
		if done {
			break
		}
		if err := e.sleep(ctx, c.lane, c.Len() > 1, sleeper); err != nil && !c.done.Load() {
			return nil, e.unanswered(c, err)
		}
	}
	slices.SortFunc(c.failures, byIndex)
	return c.failures, nil
}

// sleep hands the work of one lane, or of all, to the runners' goroutines, and waits.
func (e *Engine) sleep(ctx context.Context, l *lane, all bool, until <-chan struct{}) error {
	if all || l == nil {
		e.kickAll()
	} else {
		wake(l.runner.kicks)
	}
	select {
	case <-until:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-e.life.Done():
		return e.err()
	}
}

// answered counts n replies to a call.
func (e *Engine) answered(c *Call, n int) {
	if c.pending -= n; n > 0 && (c.op == layout.OpRead || c.op == layout.OpWrite) {
		copy(c.state, e.mapped[e.geometry.Transfer:])
		<-e.transferring
	}
	if c.pending > 0 || c.sending {
		return
	}
	if c.sleeper != nil {
		close(c.sleeper)
	}
	c.replies, c.state = nil, nil
	c.done.Store(true)
}

// send queues a call's messages. If the caller stays, it will run the last of
// them itself, and no thread is woken for a few.
func (e *Engine) send(ctx context.Context, c *Call, stays bool) (err error) {
	shape := &e.shape.Rings[c.Ring]
	c.ring, c.op, c.replyBytes, c.sending = c.Ring, c.Op, shape.Reply, true
	if c.Op == layout.OpRead {
		c.state = c.Replies
	} else if c.Op == layout.OpAsk && shape.Reply > 0 {
		c.replies = unsafe.Pointer(unsafe.SliceData(c.Replies[:c.Len()*shape.Reply]))
	}
	err = e.specs[c.Ring].CheckKeys(c)
	if err == nil && (c.Op == layout.OpRead || c.Op == layout.OpWrite) {
		if err = e.Acquire(ctx, e.transferring); err == nil {
			defer func() {
				if c.Sent == 0 {
					<-e.transferring
				}
			}()
		}
	}
	alone := stays && e.mode == gpu.RingOnHost && c.Len() < worthAThread
	for {
		var changed <-chan struct{}
		if err == nil {
			err = ctx.Err()
		}
		e.mu.Lock()
		if err == nil {
			changed, err = e.offer(c, !alone)
		}
		finished := err != nil || c.Sent == c.Len()
		if finished {
			c.sending = false
			e.answered(c, 0)
		}
		e.mu.Unlock()
		if finished {
			break
		}
		if changed != nil && !e.help(c.lane, true, func() bool { return isClosed(changed) }) {
			err = e.sleep(ctx, nil, true, changed)
		}
	}
	if err != nil {
		return e.unsent(c, err)
	}
	return nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// CheckKeys refuses a whole call for one bad key, before any of it is sent.
func (s *Spec) CheckKeys(c *Call) error {
	if len(c.Numbers) > 0 && s.MaxKeyLen > 0 {
		return fmt.Errorf("%w: %s", ErrKey, s.misfit(true, 0))
	}
	for i, key := range c.Strings {
		if len(key) > s.MaxKeyLen || s.MaxKeyLen == 0 {
			return fmt.Errorf("%w %.20q at index %d: %s", ErrKey, key, i, s.misfit(false, len(key)))
		}
	}
	return nil
}

// Acquire puts a token in a channel, unless ctx or the engine ends first.
func (e *Engine) Acquire(ctx context.Context, lock chan struct{}) error {
	select {
	case lock <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-e.life.Done():
		return e.err()
	}
}
