// Package script lets one kernels.Message stand for several launches.
//
// Such a message declares its slices in BindLaunch, and gives a body:
//
//	func (m sortMsg[T]) BindLaunch(l *kernels.Launch) {
//		s := script.Begin(l, "std.Sort")
//		keys := script.InOut(s, "keys", m.keys)
//		s.Body(func(r *script.Run) error {
//			spare := script.Scratch[T](r, keys.Len())
//			r.Launch(passMsg[T]{Over: kernels.Range(keys.Len()), From: keys.On(r), To: spare})
//			script.Copy(r, keys.On(r), spare)
//			return nil
//		})
//	}
//
// The body runs on the caller's goroutine, and once more if the work moves to
// another device; a job may run it twice at once. Its steps take effect in order, but perhaps only at the next
// Read or at its end. The first error sticks: later steps do nothing, Read
// returns it, and so does the message.
package script

import (
	"fmt"

	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// A Script is a message that is being described.
type Script struct {
	call   *launch.Call
	script *launch.Script
}

// Begin makes l a script. Its errors begin with the name.
func Begin(l *kernels.Launch, name string) Script {
	s := Script{(*launch.Sealed)(l).Call(), new(launch.Script)}
	s.call.Kernel, s.call.Name = s.script, name
	return s
}

// Body says what the script does. It is not called if the message is refused.
func (s Script) Body(body func(*Run) error) { s.script.Body = body }

// Transparent lets a derivative follow the script's launches.
func (s Script) Transparent() { s.script.Transparent = true }

// A Rule is the derivative of a script that writes one slice in full, from others that it only reads.
// Its functions take the script's arguments after it has run, and a slice of the same shape for each.
type Rule struct {
	// Size is that of the floats.
	Size int
	// Forward fills in the result's slice from the others'. Reverse fills in those of the others that are not empty, from the result's.
	Forward, Reverse func(r *Run, args, derivatives []pool.Region)
}

// Rule gives the script a derivative.
func (s Script) Rule(rule *Rule) { s.script.Rule = rule }

// Refuse records what is wrong with the message, as a kernels.ErrMessage. The
// first reason counts.
func (s Script) Refuse(format string, args ...any) {
	s.call.Fail(fmt.Errorf("%w: %w", kernels.ErrMessage, fmt.Errorf(format, args...)))
}

// Declare adds a slice of any type, and returns its index for Run.Arg.
func (s Script) Declare(p launch.ScriptParam, region pool.Region) int {
	s.script.Params, s.call.Args = append(s.script.Params, p), append(s.call.Args, region)
	return len(s.call.Args) - 1
}

// An Arg is a slice that a script has declared. A buffer is held until the script
// ends. A host slice goes to a GPU once, before the body, and comes back after it.
type Arg[T any] struct{ index, n int }

// In declares a slice that the script only reads. One that is nil is refused.
func In[T any](s Script, name string, slice memory.Slice[T]) Arg[T] {
	return declare(s, launch.ScriptParam{Name: name, Read: true}, slice)
}

// Out declares a slice of which the script writes every element before it reads it.
func Out[T any](s Script, name string, slice memory.Slice[T]) Arg[T] {
	return declare(s, launch.ScriptParam{Name: name, Written: true}, slice)
}

// InOut declares a slice that the script changes, or writes in part.
func InOut[T any](s Script, name string, slice memory.Slice[T]) Arg[T] {
	return declare(s, launch.ScriptParam{Name: name, Read: true, Written: true}, slice)
}

func declare[T any](s Script, p launch.ScriptParam, slice memory.Slice[T]) Arg[T] {
	var region pool.Region
	if Unset(slice) {
		s.Refuse("%s is not set; give it a buffer, a view or memory.Host(slice)", p.Name)
	} else {
		region = pool.RegionOf[T](slice)
	}
	return Arg[T]{s.Declare(p, region), region.Len}
}

// Unset reports whether a slice is nil, or a nil buffer.
func Unset[T any](slice memory.Slice[T]) bool {
	b, isBuffer := slice.(*memory.Buffer[T])
	return slice == nil || isBuffer && b == nil
}

// Len returns the number of elements.
func (a Arg[T]) Len() int { return a.n }

// On returns the slice as the body's steps are to be given it.
func (a Arg[T]) On(r *Run) Slice[T] { return Of[T](r.Arg(a.index)) }
