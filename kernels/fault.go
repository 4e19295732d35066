package kernels

import (
	"errors"
	"fmt"

	"github.com/granary/granary/internal/launch/workitem"
)

// These errors are the caller's own: the device is unharmed, and the same
// launch would fail on any other.
var (
	// ErrFault matches every *Fault.
	ErrFault = errors.New("kernel fault")
	// ErrMessage means that a message has a bad range or argument.
	ErrMessage = errors.New("bad launch message")
	// ErrStale means that a kernel's source has changed in a way that its
	// generated code cannot follow.
	ErrStale = errors.New("generated code is stale")
	// ErrRefused means that a kernel uses Go that devices cannot run.
	ErrRefused = errors.New("kernel refused")
)

// A FaultKind says which rule a work-item broke.
type FaultKind string

// The kinds of fault.
const (
	FaultIndex   FaultKind = workitem.Index   // an index out of range
	FaultSlice   FaultKind = workitem.Slice   // a slice bound out of range, or a slice too short for an array
	FaultDivide  FaultKind = workitem.Divide  // an integer division by zero
	FaultShift   FaultKind = workitem.Shift   // a negative shift count
	FaultNil     FaultKind = workitem.Nil     // a nil pointer
	FaultPanic   FaultKind = workitem.Panic   // a call of panic
	FaultBarrier FaultKind = workitem.Barrier // on device "go", a group that did not act together
)

// A Fault is the error of a launch in which a work-item did what would panic in Go.
type Fault struct {
	Kernel string
	// File, without its folder, and Line are where it happened.
	File string
	Line int
	// Item is the work-item's index in the range.
	Item [3]int
	Kind FaultKind
	// Index and Length are the index or bound, and what it had to stay within,
	// for FaultIndex and FaultSlice.
	Index, Length int
	// Reason is the fault in words.
	Reason string
}

func (f *Fault) Error() string {
	return fmt.Sprintf("kernel %s (%s:%d): %s", f.Kernel, f.File, f.Line, f.Reason)
}

// Is makes a Fault match ErrFault.
func (f *Fault) Is(target error) bool { return target == ErrFault }
