package pipeline

import (
	"fmt"
	"math"
	"reflect"

	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// A store is memory that stages work on.
type store struct {
	name string
	kind storeKind
	// index is its place among the stores of its builder, and of a run.
	index int
	// region is all of it: in a placeholder, unless the store is fixed.
	region pool.Region
}

type storeKind uint8

const (
	// A temporary is an Array, which has memory only while stages need it.
	temporary storeKind = iota
	// A result is an Array in zeroed memory of the caller's, who reads it afterwards.
	result
	// A parameter is a Param.
	parameter
	// A fixed store is a buffer or a host slice in the message of a stage.
	fixed
)

// blank reports whether the store holds nothing until a stage writes it.
func (s *store) blank() bool { return s.kind <= result }

// locate returns a part of the store, given where all of it is in one run.
func (s *store) locate(part pool.Region, memory []pool.Region) pool.Region {
	if s.kind == fixed {
		return memory[s.index].Part(0, part.Len, part.Bytes/part.Len)
	}
	return memory[s.index].Part(part.Offset, part.Len, part.Bytes/part.Len)
}

type typed[T any] = pool.Typed[T]

// An Array is a slice between stages. It is a memory.Slice, for the messages of
// one builder's stages and for nothing else. In each run it starts as zeros, and
// has memory on the device from the first stage that uses it to the last.
type Array[T any] struct{ typed[T] }

// NewArray declares an array of n elements. Its name appears in errors and plans.
func NewArray[T any](b *Builder, name string, n int) Array[T] {
	return declare[T](b, name, n, temporary)
}

func declare[T any](b *Builder, name string, n int, kind storeKind) Array[T] {
	size := pool.SizeOf[T]()
	if err := pool.CheckElement(reflect.TypeFor[T]()); err != nil {
		b.fail("array "+name, err)
	}
	if n < 0 || size > 0 && n > math.MaxInt/size {
		b.fail("array "+name, fmt.Errorf("%w: it cannot have %d elements", memory.ErrRange, n))
		n = 0
	}
	block := pool.Placeholder(fmt.Errorf("%w: %s is an array of pipeline %s, and has no memory outside it; use a buffer", kernels.ErrMessage, name, b.name))
	s := b.addStore(name, kind, pool.Region{Block: block, Bytes: n * size, Len: n})
	b.arrays[block] = s
	return Array[T]{pool.Wrap[T](s.region)}
}

// Len returns the number of elements.
func (a Array[T]) Len() int { return pool.RegionOf[T](a).Len }

// View returns the elements [from, to).
func (a Array[T]) View(from, to int) (Array[T], error) {
	part, err := pool.View[T](pool.RegionOf[T](a), from, to)
	return Array[T]{pool.Wrap[T](part)}, err
}

// A Param is an Array that each run is given: an input, an output or both.
type Param[T any] struct{ Array[T] }

// NewParam declares a parameter of n elements.
func NewParam[T any](b *Builder, name string, n int) Param[T] {
	return Param[T]{declare[T](b, name, n, parameter)}
}

// An Arg is the slice for one Param, in [Pipeline.With].
type Arg struct {
	param  *pool.Block
	region pool.Region
	unset  bool
}

// Is says that the parameter is s, which must have its length.
func (p Param[T]) Is(s memory.Slice[T]) Arg {
	a := Arg{param: pool.RegionOf[T](p).Block, unset: script.Unset(s)}
	if !a.unset {
		a.region = pool.RegionOf[T](s)
	}
	return a
}
