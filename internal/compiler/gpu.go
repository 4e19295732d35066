package compiler

import (
	"fmt"
	"slices"

	"github.com/granary/granary/internal/compiler/emit"
	"github.com/granary/granary/internal/compiler/emit/spirv"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/opt"
)

// Emit prints the kernel for a device.
func (k *Kernel) Emit(o Options) (Code, error) {
	switch o.Dialect {
	case "", C:
		return k.emitC(o)
	case OpenCL:
		return Code{Source: emit.OpenCL(k.launch(k.inMemory)), Lanes: o.Lanes}, nil
	case CUDA:
		return Code{Source: emit.CUDA(k.launch(k.program)), Lanes: o.Lanes}, nil
	case HIP:
		return Code{Source: emit.HIP(emit.CUDA(k.launch(k.program))), Lanes: o.Lanes}, nil
	case SPIRV:
		return Code{Source: spirv.Kernel(k.launch(k.inMemory), o.Lanes), Lanes: o.Lanes}, nil
	case IR:
		return Code{Source: k.program.String()}, nil
	}
	return Code{}, fmt.Errorf("there is no dialect %q; use %s, %s, %s, %s, %s or %s", o.Dialect, C, OpenCL, CUDA, HIP, SPIRV, IR)
}

// launch keeps the checks that a CPU hoists: beside a GPU's memory traffic, a
// comparison is free.
func (k *Kernel) launch(p *ir.Program) emit.Launch {
	l := emit.Launch{Program: opt.Prove(unrolled(p)), ArgBytes: k.ArgBytes, Groups: k.UsesGroups, Relaxed: k.Relaxed}
	for _, r := range k.program.Regions {
		if r.Space == ir.Param {
			l.Slices = append(l.Slices, r)
		}
	}
	return l
}

// needs reports whether p has float64 values, and atomics on 64 bits.
func needs(p *ir.Program) (float64s, atomics64 bool) {
	isFloat64 := func(in *ir.Instr) bool { return in.Type == ir.F64 }
	for in := range ir.All(p.Body) {
		float64s = float64s || isFloat64(in) || slices.ContainsFunc(in.Args, isFloat64)
		atomics64 = atomics64 || in.Op == ir.Atomic && in.Type.Size() == 8
	}
	return float64s, atomics64
}
