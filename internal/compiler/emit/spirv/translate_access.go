package spirv

import (
	"fmt"
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
)

var atomicOps = map[ir.AtomicKind]choice{
	ir.AtomicLoad:        core(opAtomicLoad, opAtomicLoad, 0, 0),
	ir.AtomicAdd:         core(opAtomicIAdd, opAtomicIAdd, 0, 0),
	ir.AtomicMin:         core(opAtomicUMin, opAtomicSMin, 0, 0),
	ir.AtomicMax:         core(opAtomicUMax, opAtomicSMax, 0, 0),
	ir.AtomicAnd:         core(opAtomicAnd, opAtomicAnd, 0, 0),
	ir.AtomicOr:          core(opAtomicOr, opAtomicOr, 0, 0),
	ir.AtomicSwap:        core(opAtomicExchange, opAtomicExchange, 0, 0),
	ir.AtomicCompareSwap: core(opAtomicCompareExchange, opAtomicCompareExchange, 0, 0),
}

func (t *translator) access(in *ir.Instr) word {
	held := accessed(in)
	typ, cell := t.scalar(held), t.scalar(held)
	if held.Size() < 4 {
		t.capabilities[map[int64]word{1: canStore8, 2: canStore16}[held.Size()]] = true
		cell = t.typ(opTypeInt, word(held.Width()), 0)
	}
	pointer, alignment := t.pointer(in, cell), []word(nil)
	if in.Region.Space == ir.Param {
		alignment = []word{accessAligned, word(held.Size())}
	}
	if in.Op == ir.Store {
		v := t.value(in.Args[1])
		if cell != typ {
			v = t.do(opUConvert, cell, v)
		}
		t.code.add(opStore, append([]word{pointer, v}, alignment...)...)
		return 0
	}
	v := t.do(opLoad, cell, append([]word{pointer}, alignment...)...)
	if cell != typ {
		v = t.wrap(held, t.do(opUConvert, typ, v))
	}
	return v
}

func (t *translator) blockPointer(r *ir.Region, cell word) word {
	return t.typ(opTypePointer, inBuffer, t.block(cell, t.shader.marks[r]...))
}

func (t *translator) member(cell, block word) word {
	return t.do(opAccessChain, t.typ(opTypePointer, inBuffer, cell), block, t.number(0))
}

func (t *translator) pointer(in *ir.Instr, cell word) word {
	r, offset := in.Region, t.value(in.Args[0])
	if r.Space == ir.Param {
		return t.member(cell, t.do(opConvertUToPtr, t.blockPointer(r, cell), offset))
	}
	class, size, u32 := word(inFunction), accessed(in).Size(), t.scalar(ir.U32)
	if r.Space == ir.Shared {
		class = inWorkgroup
	}
	if t.arrays[r] == 0 {
		t.arrays[r] = t.variable(class, t.typ(opTypeArray, cell, t.number(word(max(1, (r.Size+size-1)/size)))))
	}
	index := t.number(word(in.Args[0].Bits / uint64(size)))
	if in.Args[0].Op != ir.Const || in.Args[0].Bits >= uint64(r.Size) { // which lies behind a failed check
		index = t.do(opUDiv, u32, t.do(opUConvert, u32, offset), t.number(word(size)))
	}
	return t.do(opAccessChain, t.typ(opTypePointer, class, cell), t.arrays[r], index)
}

func (t *translator) atomic(in *ir.Instr) word {
	r, typ, scope := in.Region, t.scalar(in.Type), t.number(scopeDevice)
	if r.Space == ir.Shared {
		scope = t.number(scopeWorkgroup)
	}
	if in.Type.Size() == 8 {
		t.capabilities[canInt64Atomics] = true
	}
	if t.shader.fenced && in.Site != nil {
		t.code.add(opMemoryBarrier, scope, t.number(orderAll))
		defer t.code.add(opMemoryBarrier, scope, t.number(orderAll))
	}
	var values []word
	for _, a := range in.Args[1:] {
		values = append(values, t.value(a))
	}
	if r.Space == ir.Shared {
		return t.atomicAt(in, t.pointer(in, typ), scope, values)
	}
	// SPIRV-Cross of 2023 knows that an atomic is in the device's memory only if its pointer is a parameter.
	block := t.blockPointer(r, typ)
	types := append([]word{block}, slices.Repeat([]word{typ}, len(values))...)
	function := t.function(fmt.Sprint(in.Bits, in.Type, block), typ, types, func(parameters []word) word {
		t.marks.add(opDecorate, parameters[0], markAliased)
		return t.atomicAt(in, t.member(typ, parameters[0]), scope, parameters[1:])
	})
	return t.do(opFunctionCall, typ, append([]word{function, t.do(opConvertUToPtr, block, t.value(in.Args[0]))}, values...)...)
}

func (t *translator) atomicAt(in *ir.Instr, pointer, scope word, values []word) word {
	operands := []word{pointer, scope, t.number(orderNone)}
	switch in.Bits {
	case ir.AtomicStore:
		t.code.add(opAtomicStore, append(operands, values...)...)
		return values[0]
	case ir.AtomicCompareSwap:
		values = []word{t.number(orderNone), values[1], values[0]}
	}
	return t.do(opcode(atomicOps[in.Bits].of(in.Type)), t.scalar(in.Type), append(operands, values...)...)
}
