package grains

import (
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/messages"
)

// A Schedule says when something runs: first After from now and then, unless
// Every is 0, again and again.
type Schedule struct{ After, Every time.Duration }

// Timer runs a function between the grain's messages, like the handler of a told
// one, until it is stopped or the activation ends. Every counts from the end of a
// run. A timer does not keep its grain from being idle; for work that must
// outlast an activation, use [Method.Remind].
func (c Context) Timer(when Schedule, run func(Context) error) (stop func(), err error) {
	if run == nil {
		return nil, errors.New("the timer's function is nil")
	}
	return c.turn().Timer(when.After, when.Every, func(t contract.Turn) error { return run(Context{contract.Inside(t)}) })
}

// Remind has the method called on the handler's own grain, which must be durable,
// wherever that is by then and whether or not it is active. It replaces the
// grain's reminder of the same name, and takes effect with the grain's next save,
// at the latest when the handler returns without error.
//
// A reminder whose handler fails is tried again. Of several times that were
// missed, as while the cluster was down, one is made up.
func (m *Method[Request, Reply]) Remind(c Context, name string, when Schedule, request Request) error {
	if err := m.check(); err != nil {
		return err
	}
	record, err := m.request.Save(request)
	if err != nil {
		return err
	}
	if len(record) > contract.MaxReminder {
		return fmt.Errorf("%w: the reminder's request has %d bytes and the limit is %d", messages.ErrTooLarge, len(record), contract.MaxReminder)
	}
	return c.turn().Remind(name, m.kind.name, m.name, when.After, when.Every, record)
}

// CancelReminder removes the grain's reminder of that name, if it has one. It
// takes effect as [Method.Remind] does.
func (c Context) CancelReminder(name string) error { return c.turn().CancelReminder(name) }
