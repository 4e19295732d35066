// Package kerneltest finds races in kernels.
//
// [Check] runs a launch message in an interpreter that watches every access to
// slices and shared memory. It needs no device and no C compiler, and the same
// message always gives the same report. It is far slower than a device, so give
// it thousands of work-items rather than billions.
package kerneltest

import (
	"context"
	"errors"

	"github.com/granary/granary/internal/compiler/interp"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	_ "github.com/granary/granary/kernels/kmath" // compiled kernels call it in place of package math
)

// ErrRace matches every *Race.
var ErrRace = errors.New("kernel race")

// A Race is the error of a launch in which two work-items reach one element in
// no fixed order. At least one of them writes, and at least one is not atomic.
type Race struct {
	Kernel string
	// First is the access that the interpreter came to first.
	First, Second Access
}

// An Access is one side of a Race.
type Access struct {
	// Item is the work-item's index in the range.
	Item [3]int
	// File, without its folder, and Line are where the access is.
	File string
	Line int
	// Element names what was reached, such as "bodies[3].Mass". The two sides
	// have different names for it when slices overlap.
	Element       string
	Write, Atomic bool
}

func (r *Race) Error() string {
	return (&interp.Race{Kernel: r.Kernel, First: interp.Access(r.First), Second: interp.Access(r.Second)}).Error()
}

// Is makes a Race match ErrRace.
func (r *Race) Is(target error) bool { return target == ErrRace }

// Check runs a launch and returns its first race as a *Race, or its first fault
// as a *kernels.Fault. It stops when ctx ends.
//
// If it returns nil, the message's slices and buffers hold the kernel's results,
// with the bits that a compiled device gives. After a race or a fault they are
// as they were.
//
// Of a message that stands for several launches it checks each in turn, so that
// those before a race or a fault have had their effect.
func Check(ctx context.Context, m kernels.Message) error {
	if several, err := script.Interpret(ctx, m, Check); several {
		return err
	}
	raw, commit, err := program.Detach(m)
	if err != nil {
		return err
	}
	_, err = raw.Interpret(ctx, interp.Options{Races: true})
	if r, ok := errors.AsType[*interp.Race](err); ok {
		return &Race{Kernel: r.Kernel, First: Access(r.First), Second: Access(r.Second)}
	} else if err != nil {
		return err
	}
	return commit()
}

// Runner is a kernels.Runner that checks every launch, for testing code that
// launches kernels itself.
type Runner struct{}

// Run calls Check.
func (Runner) Run(ctx context.Context, m kernels.Message) error { return Check(ctx, m) }
