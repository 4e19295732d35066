package ringkernel

import (
	"fmt"
	"maps"
	"slices"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/kernels"
)

// The errors of a call. Nothing that they are about was sent or changed.
var (
	// ErrOptions means that an option, a binding or an argument is not possible.
	ErrOptions = ring.ErrOptions
	// ErrClosed means that the ring is not open.
	ErrClosed = ring.ErrClosed
	// ErrQueueFull is the answer of a full queue under Options.RefuseWhenFull.
	ErrQueueFull = ring.ErrQueueFull
	// ErrSnapshot means that a snapshot is damaged, or of another sort of ring.
	ErrSnapshot = ring.ErrSnapshot
)

// The causes of a [Fault].
var (
	// ErrFault means that the handler did what would panic in Go.
	ErrFault = kernels.ErrFault
	// ErrBudget means that the handler used up Options.StepBudget.
	ErrBudget = ring.ErrBudget
	// ErrOverflow means that the handler's sends and publications did not fit in
	// the spill area.
	ErrOverflow = ring.ErrOverflow
	// ErrTableFull means that a new key is past Options.MaxKeys, or that there is
	// no memory for it.
	ErrTableFull = ring.ErrTableFull
	// ErrKey means that a key is too long for its ring, or of the other type. The
	// host gets it at once, and not in a Fault.
	ErrKey = ring.ErrKey
	// ErrNoActor is the answer to reading or expiring a key that has no actor.
	ErrNoActor = ring.ErrNoActor
)

// A Fault is the error of one message. The message had no effect.
type Fault struct {
	// Ring is the handler's name, and Key the actor's key as text.
	Ring, Key string
	// File, without its folder, and Line are where it happened. Line is 0 if the
	// handler did not run.
	File string
	Line int
	// Reason is the fault in words.
	Reason string
	// Err is the cause, for errors.Is.
	Err error
}

func (f *Fault) Error() string { return (*ring.Fault)(f).Error() }

// Unwrap returns the cause.
func (f *Fault) Unwrap() error { return f.Err }

// A BatchError says which messages of a batch did not succeed. errors.Is and
// errors.As see Err and each fault.
type BatchError struct {
	// Sent counts the messages, from the first, that the ring took.
	Sent int
	// Faults has the faults among those, by index in the batch.
	Faults map[int]*Fault
	// Err says why the rest were not sent, or why the replies did not all come.
	Err error
}

func batchError(sent int, failures []ring.Failure, err error) error {
	if err == nil && failures == nil {
		return nil
	}
	b := &BatchError{Sent: sent, Faults: map[int]*Fault{}, Err: err}
	for _, f := range failures {
		b.Faults[f.Index] = (*Fault)(f.Err)
	}
	return b
}

func (b *BatchError) Error() string {
	switch {
	case b.Err != nil:
		return b.Err.Error()
	case len(b.Faults) == 0:
		return "a batch failed"
	}
	return fmt.Sprintf("%d of %d messages failed; the first: %v", len(b.Faults), b.Sent, b.Unwrap()[0])
}

// Unwrap returns Err, if there is one, and the faults in order.
func (b *BatchError) Unwrap() (all []error) {
	if b.Err != nil {
		all = append(all, b.Err)
	}
	for _, i := range slices.Sorted(maps.Keys(b.Faults)) {
		all = append(all, b.Faults[i])
	}
	return all
}
