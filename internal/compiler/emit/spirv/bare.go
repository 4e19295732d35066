package spirv

import (
	"unsafe"

	"github.com/granary/granary/internal/compiler/abi"
	"github.com/granary/granary/internal/compiler/ir"
)

// Bare returns a module that runs a program with no Check, Poll or barrier, in work-groups of up to so
// many threads along x. Its parameters are a pointer for each of memory, and then the argument block.
// An access with no Region is through a Ref to one of those.
func Bare(p *ir.Program, memory []*ir.Region, threads int, fenced bool) string {
	s := newShader(p)
	s.fenced = fenced
	next := unsafe.Sizeof(abi.Root{})
	for _, r := range memory {
		s.put(r, s.coherent, s.fromRoot(ir.I64, next))
		next += 8
	}
	s.ref = func(bits uint64) *ir.Instr {
		if bits == 0 {
			return s.Int(0)
		}
		return s.places[p.Regions[bits-1]].address
	}
	s.readArguments(p, s.at(s.root, next))
	thread, width := s.Leaf(ir.LocalIndex, ir.I64, 0), s.Convert(ir.I64, s.fromRoot(ir.U32, unsafe.Offsetof(abi.Root{}.Group)))
	s.leaves[leaf{ir.Global, ir.I64, 0}] = s.Do(ir.Add, s.Do(ir.Mul, s.Leaf(ir.Group, ir.I64, 0), width), thread)
	s.If(s.Do(ir.Lt, thread, width), func() { s.Body(p.Body) }, nil)
	return translate(s, threads)
}
