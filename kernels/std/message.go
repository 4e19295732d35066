package std

import (
	"fmt"
	"math"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std/internal/tile"
	"github.com/granary/granary/memory"
)

// integer is the type of an index.
type integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// maxKeys bounds what is sorted or scattered, since places are counted in 32 bits.
const maxKeys = math.MaxInt32

// An operation is a message of this package. describe declares and checks its
// arguments, and returns its steps.
type operation struct {
	name     string
	describe func(*signature) func(*script.Run)
}

func (o operation) BindLaunch(l *kernels.Launch) {
	s := &signature{Script: script.Begin(l, "std."+o.name)}
	steps := o.describe(s)
	s.refuseOverlap()
	s.Body(func(r *script.Run) error {
		steps(r)
		return nil
	})
}

// A signature is the arguments of an operation.
type signature struct {
	script.Script
	slices []declared
	// inPlace lets a slice that is written be the very same as one that is read.
	inPlace bool
}

type declared struct {
	name    string
	region  pool.Region
	written bool
}

// An argument is a declared slice.
type argument[T any] struct {
	script.Arg[T]
	name string
}

func (a argument[T]) String() string { return a.name }

type sized interface {
	fmt.Stringer
	Len() int
}

func reads[T any](s *signature, name string, slice memory.Slice[T]) argument[T] {
	return note(s, name, slice, script.In(s.Script, name, slice), false)
}

// writes declares a slice that is written in full.
func writes[T any](s *signature, name string, slice memory.Slice[T]) argument[T] {
	return note(s, name, slice, script.Out(s.Script, name, slice), true)
}

// updates declares a slice that is read too, or written in part.
func updates[T any](s *signature, name string, slice memory.Slice[T]) argument[T] {
	return note(s, name, slice, script.InOut(s.Script, name, slice), true)
}

// result declares the slice for a single result.
func result[T any](s *signature, name string, slice memory.Slice[T]) argument[T] {
	a := writes(s, name, slice)
	if a.Len() != 1 {
		s.Refuse("%s has %d elements; give it one, for the result", name, a.Len())
	}
	return a
}

func note[T any](s *signature, name string, slice memory.Slice[T], a script.Arg[T], written bool) argument[T] {
	if !script.Unset(slice) {
		s.slices = append(s.slices, declared{name, pool.RegionOf[T](slice), written})
	}
	return argument[T]{a, name}
}

func (s *signature) sameLength(a, b sized) {
	if a.Len() != b.Len() {
		s.Refuse("%v has %d elements and %v has %d; give them one length, with a view if need be", a, a.Len(), b, b.Len())
	}
}

func (s *signature) countable(keys sized) {
	if keys.Len() > maxKeys {
		s.Refuse("%v has %d elements and the limit is %d; split them", keys, keys.Len(), maxKeys)
	}
}

func (s *signature) refuseOverlap() {
	for i, a := range s.slices {
		for _, b := range s.slices[i+1:] {
			if !a.written && !b.written || !a.region.Overlaps(&b.region) || s.inPlace && a.region.Is(&b.region) {
				continue
			}
			remedy := "give each its own"
			if s.inPlace {
				remedy += ", or both the very same"
			}
			s.Refuse("%s and %s share memory; %s", a.name, b.name, remedy)
		}
	}
}

// fits waits for a count, and reports whether dst has room for so many results.
func fits(r *script.Run, count script.Slice[int], dst sized) (n int, ok bool) {
	n, err := script.At(r, count, 0)
	if err == nil && n > dst.Len() {
		r.Fail(fmt.Errorf("%w: there are %d results and %v has %d elements; give it more", kernels.ErrMessage, n, dst, dst.Len()))
	}
	return n, r.Err() == nil
}

// inGroups reports whether the device gets the kernels in which a group of
// work-items shares a tile. A CPU does better with a tile for each work-item.
func inGroups(r *script.Run) bool { return r.Info().Features.Has(gpu.Accelerator) }

// parts returns how many parts of that size cover n elements.
func parts(n, size int) int { return (n + size - 1) / size }

// tiles returns the range that covers n tiles, on this device.
func tiles(r *script.Run, n int) kernels.Extent {
	if inGroups(r) {
		n *= tile.Group
	}
	return kernels.Range(n)
}

// launchEither launches the form of a kernel that suits the device.
func launchEither(r *script.Run, inGroup, alone kernels.Message) {
	if inGroups(r) {
		r.Launch(inGroup)
	} else {
		r.Launch(alone)
	}
}
