package ring

import (
	"context"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/internal/ring/layout"
)

// worthAThread is the smallest batch that takes longer than waking a thread.
const worthAThread = 1024

// input is the sender's side of a call: it queues the messages, and then runs the
// kernel itself or sleeps until they are answered. It has no state and no lock.
type input struct {
	*plan
	life    *life
	queues  *queues
	runners *runners
	// variables are those that were compiled in. The Go functions read them as they are.
	variables program.Variables
}

// checkVariables refuses to run a handler on values that are no longer current.
func (in *input) checkVariables(op layout.Op) error {
	if in.variables == nil || op > layout.OpBroadcast {
		return nil
	}
	return in.variables.Check()
}

// doQueued is Engine.Do through the lanes' queues.
func (in *input) doQueued(ctx context.Context, c *Call) ([]Failure, error) {
	sendErr := in.send(ctx, c, c.Op != layout.OpTell)
	if c.Op == layout.OpTell {
		return nil, sendErr
	}
	failures, err := in.Wait(ctx, c)
	if err != nil {
		return in.queues.abandon(c), err
	}
	return failures, sendErr
}

// Start sends a call's messages and leaves the replies for Wait.
func (in *input) Start(ctx context.Context, c *Call) error { return in.send(ctx, c, false) }

// Wait returns the failures of a call, by index, once it has all its replies. If
// ctx ends first it may be called again.
func (in *input) Wait(ctx context.Context, c *Call) ([]Failure, error) {
	for !c.done.Load() {
		if ctx.Err() == nil && in.runners.help(c.lane, c.Len() > 1, c.done.Load) {
			continue
		}
		answered := in.queues.whenAnswered(c)
		if answered == nil {
			break
		}
		if err := in.sleep(ctx, c.lane, c.Len() > 1, answered); err != nil && !c.done.Load() {
			return nil, in.unanswered(c, err)
		}
	}
	slices.SortFunc(c.failures, byIndex)
	return c.failures, nil
}

// send queues a call's messages. If the caller stays, it will run the last of
// them itself, and no thread is woken for a few.
func (in *input) send(ctx context.Context, c *Call, stays bool) error {
	shape := &in.shape.Rings[c.Ring]
	c.ring, c.op, c.replyBytes, c.sending = c.Ring, c.Op, shape.Reply, true
	if c.Op == layout.OpRead {
		c.state = c.Replies
	} else if c.Op == layout.OpAsk && shape.Reply > 0 {
		c.replies = unsafe.Pointer(unsafe.SliceData(c.Replies[:c.Len()*shape.Reply]))
	}
	err := in.specs[c.Ring].CheckKeys(c)
	if err == nil {
		err = in.checkVariables(c.Op)
	}
	if err == nil && transfers(c.Op) {
		if err = in.life.Acquire(ctx, in.queues.transfer); err == nil {
			defer func() {
				if c.Sent == 0 {
					<-in.queues.transfer
				}
			}()
		}
	}
	alone := stays && c.Len() < worthAThread
	if in.shape.Mail { // where only the line needs no launch
		alone = stays && c.Len() == 1 && c.Op == layout.OpAsk
	}
	for {
		if err == nil {
			err = ctx.Err()
		}
		over, changed, failed := in.queues.submit(c, err, !alone)
		switch {
		case failed != nil:
			return in.unsent(c, failed)
		case over:
			return nil
		case changed != nil && !in.runners.help(c.lane, true, func() bool { return received(changed) }):
			err = in.sleep(ctx, nil, true, changed)
		}
	}
}

// sleep hands the work of one lane, or of all, to the runners' goroutines, and waits.
func (in *input) sleep(ctx context.Context, l *lane, all bool, until <-chan struct{}) error {
	if all || l == nil {
		in.queues.kickAll()
	} else {
		wake(l.group.kicks)
	}
	select {
	case <-until:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-in.life.Done():
		return in.life.Err()
	}
}

// Broadcast queues a message for every actor of a ring, behind what was sent before.
func (in *input) Broadcast(ctx context.Context, ring int, message []byte) error {
	err := in.checkVariables(layout.OpBroadcast)
	if err == nil {
		err = in.queues.gated(ctx, func() error { return in.queues.broadcast(ctx, ring, message) })
	}
	if err != nil {
		return fmt.Errorf("ring %s: the broadcast was not sent: %w", in.specs[ring].Code.Name, err)
	}
	return nil
}

// Deadline returns the message of an OpExpire, for an actor that is to expire
// after d or, if d is 0, not at a set time.
func (in *input) Deadline(d time.Duration) ([]byte, error) {
	if err := CheckExpiry(d); err != nil {
		return nil, err
	}
	var deadline uint32
	if d > 0 {
		deadline = in.queues.clock.now() + TicksAfter(d)
	}
	in.queues.expectDeadlines()
	return layout.BytesOf(&deadline), nil
}
