package ring

import (
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/ring/timeline"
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

	// Arrays, unless nil, stands for Numbers, Messages and Replies in a call of Do.
	Arrays *Arrays

	// Times, unless nil, has the time of each message of OpTell.
	Times []int64
	// Pending is for whoever takes the call, if that is no Engine.
	Pending any
	// Sent counts the messages, from the first, that have been taken.
	Sent int

	// These are under queues.mu until done is set.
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

// A Failure says which message of a call had a fault.
type Failure struct {
	Index int
	Err   *Fault
}

func byIndex(a, b Failure) int { return a.Index - b.Index }

// Len returns the number of messages.
func (c *Call) Len() int {
	if c.Arrays != nil {
		return c.Arrays.Keys.Len
	}
	return len(c.Numbers) + len(c.Strings)
}

// Reset makes an ended call as new, and reports false if that cannot be.
func (c *Call) Reset() bool {
	if c.abandoned {
		return false
	}
	c.Sent, c.failures, c.sleeper = 0, nil, nil
	c.done.Store(false)
	return true
}

// CheckKeys refuses a whole call for one bad key, before any of it is sent.
func (s *Spec) CheckKeys(c *Call) error { return c.CheckKeys(s.Code.Name, s.MaxKeyLen) }

// CheckKeys is Spec.CheckKeys for one who has no spec.
func (c *Call) CheckKeys(ring string, maxKeyLen int) error {
	if len(c.Numbers) > 0 && maxKeyLen > 0 {
		return fmt.Errorf("%w: %s", ErrKey, misfit(ring, maxKeyLen, true, 0))
	}
	for i, key := range c.Strings {
		if len(key) > maxKeyLen || maxKeyLen == 0 {
			return fmt.Errorf("%w %.20q at index %d: %s", ErrKey, key, i, misfit(ring, maxKeyLen, false, len(key)))
		}
	}
	return nil
}

// CheckTimes refuses a whole call for one bad time, or for having any under the wall clock.
func (c *Call) CheckTimes(clock timeline.Clock) (err error) {
	if c.Times == nil {
		return nil
	} else if err = timeline.ErrWallClock; clock.Event {
		err = timeline.CheckTimes(c.Times, c.Len())
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrOptions, err)
	}
	return nil
}

// AppendKey appends one of the call's keys, packed.
func (c *Call) AppendKey(to []byte, i int) []byte {
	if c.Strings == nil {
		return binary.LittleEndian.AppendUint64(to, c.Numbers[i])
	}
	return append(append(to, byte(len(c.Strings[i]))), c.Strings[i]...)
}

// transfers reports whether an operation passes a state through the transfer area.
func transfers(op layout.Op) bool { return op == layout.OpRead || op == layout.OpWrite }

func (p *plan) unsent(c *Call, cause error) error {
	return fmt.Errorf("ring %s: %d of %d messages were not sent: %w", p.specs[c.Ring].Code.Name, c.Len()-c.Sent, c.Len(), cause)
}

func (p *plan) unanswered(c *Call, cause error) error {
	if left := c.Len() - c.Sent; left > 0 {
		cause = fmt.Errorf("%d of %d messages were not sent: %w", left, c.Len(), cause)
	}
	return fmt.Errorf("ring %s: no reply, so what was sent may or may not take effect: %w", p.specs[c.Ring].Code.Name, cause)
}
