// Package compiler turns a kernel's Go source into source for a device.
//
// The stages are packages of their own: source parses and type-checks, lower
// builds the typed IR of package ir, opt rewrites it, and emit prints it in a
// dialect of C.
package compiler

import (
	"go/token"
	"go/types"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/printing"
	"github.com/granary/granary/internal/compiler/source"
)

// Kernel is a compiled kernel, not yet tied to a device. It never changes, so
// goroutines may share it.
type Kernel struct {
	source.Directive
	Name string
	// Params are the parameters after the Thread.
	Params []Param
	// ArgBytes is the size of the argument block, a multiple of 8.
	ArgBytes int
	// PrivateBytes is the size of one work-item's local arrays.
	PrivateBytes int
	// UsesGroups is set when the kernel can tell how work-items are grouped.
	// A unit of the launch is then a group of shape Group, not a work-item.
	UsesGroups bool
	// Loops is set when the kernel has a loop.
	Loops bool
	// Float64 and Atomics64 are set when the kernel needs those of a device.
	Float64, Atomics64 bool
	// Instructions counts the IR: without Loops, a measure of an item's work.
	Instructions int
	// Prints are its calls of print and println. If there are any, a launch has the
	// log as one more slice after Params, at LogOffset in the argument block.
	Prints    []printing.Call
	LogOffset int
	// Variables are the package variables whose initial values it has.
	Variables []ir.Variable
	// Bundle is the source, for sending to another node.
	Bundle *source.Bundle
	// Fusion stands in the place of Bundle in a kernel made of element functions.
	Fusion *Fusion

	// Derivative is set in a kernel that Derive made. Bundle or Fusion is then that of the one that it came from.
	Derivative *Derivative

	// derivatives is set in a kernel whose bundles are Derived.
	derivatives *derivatives

	// firstSites has, for each call of a Fusion, the ID at which its sites begin.
	firstSites []int

	// program is for hardware with subgroups, inMemory for other GPUs, and inTurn for a CPU.
	// They are one unless the kernel asks ir.HasSubgroups or ir.InTurn.
	program, inMemory, inTurn *ir.Program

	inPlace [][2]int
	pos     token.Position
}

// Param is one parameter of a kernel or, of a struct that holds slices, one field.
type Param struct {
	Name string
	// Path is that of its source.Part. It is nil in a Fusion.
	Path []*types.Var
	// Type is the parameter's type or, for a slice, its element's. Size is
	// that type's size in bytes.
	Type  types.Type
	Size  int
	Slice bool
	// Offset is its place in the argument block.
	Offset int
	// Read and Written say what the kernel may do to a slice's elements.
	Read, Written bool

	region *ir.Region
}

// Dialect is a language that a device takes.
type Dialect string

// The dialects. The zero value means C.
const (
	C      Dialect = "c"
	OpenCL Dialect = "opencl"
	CUDA   Dialect = "cuda"
	HIP    Dialect = "hip"
	// SPIRV is binary, and for Vulkan.
	SPIRV Dialect = "spirv"
	// IR is for people: no device takes it.
	IR Dialect = "ir"
)

// Options choose among translations that give the same results.
type Options struct {
	Dialect Dialect
	// Lanes is how many work-items the CPU runs in lock step: 1 for none, a
	// power of two up to 64, or 0 to let the compiler choose. On a GPU it is
	// passed through, as the work-group size. A kernel that uses groups ignores it.
	Lanes int
	// Width is how many numbers of 32 bits fit in the CPU's vectors, or 0 for this processor's.
	Width int
}

// Code is a kernel's source in a dialect, with the calling convention of package abi.
type Code struct {
	Source string
	// ScratchBytes is the size of the scratch area that each call needs.
	ScratchBytes int
	// Lanes is the number of work-items that run in lock step.
	Lanes int

	translation *translation
}
