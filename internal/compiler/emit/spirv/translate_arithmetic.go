package spirv

import "github.com/granary/granary/internal/compiler/ir"

// A choice has an operation's instruction for each class of its first argument.
type choice struct{ unsigned, signed, float, boolean word }

func (c choice) of(t ir.Type) word {
	switch {
	case t == ir.Bool:
		return c.boolean
	case t.IsFloat():
		return c.float
	case t.IsSigned():
		return c.signed
	}
	return c.unsigned
}

func core(unsigned, signed, float, boolean opcode) choice {
	return choice{word(unsigned), word(signed), word(float), word(boolean)}
}

var coreOps = map[ir.Op]choice{
	ir.Add:       core(opIAdd, opIAdd, opFAdd, 0),
	ir.Sub:       core(opISub, opISub, opFSub, 0),
	ir.Mul:       core(opIMul, opIMul, opFMul, 0),
	ir.Div:       core(opUDiv, opSDiv, opFDiv, 0),
	ir.Neg:       core(0, 0, opFNegate, 0),
	ir.And:       core(opBitwiseAnd, opBitwiseAnd, 0, opLogicalAnd),
	ir.Or:        core(opBitwiseOr, opBitwiseOr, 0, opLogicalOr),
	ir.Xor:       core(opBitwiseXor, opBitwiseXor, 0, opLogicalNotEqual),
	ir.Not:       core(opNot, opNot, 0, opLogicalNot),
	ir.Shl:       core(opShiftLeftLogical, opShiftLeftLogical, 0, 0),
	ir.Shr:       core(opShiftRightLogical, opShiftRightArithmetic, 0, 0),
	ir.Eq:        core(opIEqual, opIEqual, opFOrdEqual, opLogicalEqual),
	ir.Ne:        core(opINotEqual, opINotEqual, opFUnordNotEqual, opLogicalNotEqual),
	ir.Lt:        core(opULessThan, opSLessThan, opFOrdLessThan, 0),
	ir.Le:        core(opULessThanEqual, opSLessThanEqual, opFOrdLessThanEqual, 0),
	ir.Select:    core(0, 0, 0, opSelect),
	ir.Bitcast:   core(opBitcast, opBitcast, opBitcast, 0),
	ir.OnesCount: core(opBitCount, 0, 0, 0),
}

var glslOps = map[ir.Op]choice{
	ir.Min: {unsigned: glslUMin, signed: glslSMin}, ir.Max: {unsigned: glslUMax, signed: glslSMax}, ir.LeadingZeros: {unsigned: glslHighestBit},
	ir.Sqrt: {float: glslSqrt}, ir.Abs: {float: glslAbs}, ir.FMA: {float: glslFMA},
	ir.Floor: {float: glslFloor}, ir.Ceil: {float: glslCeil}, ir.Trunc: {float: glslTrunc}, ir.RoundEven: {float: glslRoundEven},
}

// arithmetic marks all that rounds. Unmarked, drivers fuse and reorder it, and even drop a conversion to float32 and back.
func (t *translator) arithmetic(in *ir.Instr) word {
	if in.Op == ir.Hardware {
		return t.do(opExtInst, t.scalar(ir.F32), t.glsl, glslHardware[ir.HardwareFunctions[in.Args[0].Bits]], t.value(in.Args[1]))
	}
	result := t.operation(in)
	if in.Op != ir.Select && in.Op != ir.Bitcast && (in.Type.IsFloat() || in.Op == ir.Convert && in.Args[0].Type.IsFloat()) {
		t.marks.add(opDecorate, result, markNoContraction)
	}
	return result
}

func (t *translator) operation(in *ir.Instr) word {
	typ, from, args := t.scalar(in.Type), in.Args[0].Type, make([]word, len(in.Args))
	for i, a := range in.Args {
		args[i] = t.value(a)
	}
	var result word
	switch op := opcode(coreOps[in.Op].of(from)); {
	case in.Op == ir.Convert:
		return t.convert(in.Type, from, args[0])
	case in.Op == ir.Neg && from.IsInt():
		result = t.do(opISub, typ, t.constant(from, 0), args[0])
	case op != 0:
		result = t.do(op, typ, args...)
	case glslOps[in.Op].of(from) != 0:
		result = t.do(opExtInst, typ, append([]word{t.glsl, glslOps[in.Op].of(from)}, args...)...)
	default:
		panic("spirv: no instruction for " + in.Op.String() + " of " + from.String())
	}
	switch in.Op {
	case ir.LeadingZeros: // the highest bit of 0 is -1
		return t.do(opISub, typ, t.number(31), result)
	case ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Neg, ir.Not, ir.Shl:
		return t.wrap(in.Type, result)
	}
	return result
}

// wrap extends a short integer from its low bits.
func (t *translator) wrap(to ir.Type, v word) word {
	if !to.IsInt() || to.Size() >= 4 {
		return v
	}
	typ, spare := t.scalar(to), t.number(32-word(to.Width()))
	if to.IsSigned() {
		return t.do(opShiftRightArithmetic, typ, t.do(opShiftLeftLogical, typ, v, spare), spare)
	}
	return t.do(opBitwiseAnd, typ, v, t.number(1<<to.Width()-1))
}

// convert takes a float only if it fits the integer.
func (t *translator) convert(to, from ir.Type, v word) word {
	typ := t.scalar(to)
	switch {
	case from == ir.Bool && to.IsFloat():
		return t.do(opSelect, typ, v, t.constant(to, to.FloatBits(1)), t.constant(to, 0))
	case from == ir.Bool:
		return t.do(opSelect, typ, v, t.constant(to, 1), t.constant(to, 0))
	case to == ir.Bool:
		return t.do(opcode(coreOps[ir.Ne].of(from)), typ, v, t.constant(from, 0))
	case to.IsFloat():
		return t.do(opcode(core(opConvertUToF, opConvertSToF, opFConvert, 0).of(from)), typ, v)
	case from.IsFloat():
		return t.do(opcode(core(opConvertFToU, opConvertFToS, 0, 0).of(to)), typ, v)
	case typ != t.scalar(from):
		v = t.do(opcode(core(opUConvert, opSConvert, 0, 0).of(from)), typ, v)
	}
	return t.wrap(to, v)
}
