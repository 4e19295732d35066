package host

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/grains/codec"
	"github.com/granary/granary/messages"
)

// An instance is a grain's state from its making to its end. Messages that are
// still in the mailbox when it ends go to a new one, so none is turned away.
// Only the turn that holds the grain touches it.
type instance struct {
	state  any
	device deviceScope
	timers map[*timer]struct{}
	saved  digest // of the state in the store, or zero
	size   int32  // of its latest record
	ended  error  // why it may no longer save or reply
	// unknown has the saved fields that this build lacks, or is nil.
	unknown *codec.Unknown
	// doubtful means that it ended by a fault of the store, and not of its own.
	doubtful bool
}

var errDeactivated = errors.New("the grain was deactivated")

// wake gives a turn the grain's instance, first making one if there is none.
func (a *activation) wake(t *Turn) (failure *fault.Error) {
	if t.instance = a.live; t.instance != nil {
		return nil
	}
	kind := a.shard.kind
	var saved *store.Record
	if kind.Storage != nil {
		saved, failure = a.savedState()
	} else {
		failure = t.needRoom()
	}
	if failure != nil {
		return failure
	}
	in := new(instance)
	t.instance = in
	defer func() {
		if a.live != in { // an error, a panic or Goexit
			a.end(in, errDeactivated)
		}
	}()
	var err error
	in.state, err = kind.New(t)
	if err == nil && kind.Storage != nil {
		err = t.restore(saved)
	}
	if t.extra != nil {
		t.extra.savable = true
	}
	if err == nil && kind.OnActivate != nil {
		err = kind.OnActivate(in.state, t)
	}
	if err == nil && t.extra != nil && len(t.extra.reminders) > 0 {
		err = t.Save()
	}
	switch {
	case in.doubtful:
		return fault.Busy(fmt.Errorf("activating: %w", in.ended))
	case in.ended != nil:
		return fault.Grain(fmt.Errorf("activating: %w", in.ended))
	case err != nil:
		return fault.Grain(fmt.Errorf("activating: %w", err))
	}
	a.live = in
	return nil
}

// end discards an instance, with its timers and buffers.
func (a *activation) end(in *instance, why error) {
	if in == nil || in.ended != nil {
		return
	}
	in.ended = why
	for timer := range in.timers {
		timer.stop()
	}
	in.device.close()
	if a.live == in {
		a.live = nil
	}
}

// panicked reports a panic of the grain's code, and returns the turn's failure.
func (t *Turn) panicked(reason any) *fault.Error {
	t.grain.report(t, "a grain panicked", "panic", fmt.Sprint(reason), "stack", string(debug.Stack()))
	return fault.Grain(fmt.Errorf("%w: %v", messages.ErrPanic, reason))
}

// guard runs the grain's code, for a caller that has more to do after a panic.
func (t *Turn) guard(code func() *fault.Error) (failure *fault.Error) {
	defer func() {
		if reason := recover(); reason != nil {
			failure = t.panicked(reason)
		}
	}()
	return code()
}
