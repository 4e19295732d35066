package lower

import (
	"go/ast"
	"go/constant"
	"go/token"

	"github.com/granary/granary/internal/compiler/ir"
)

func (l *lowerer) unary(e *ast.UnaryExpr) value {
	s := l.shapeOf(e)
	if e.Op == token.AND {
		v := l.locate(e.X)
		if _, fresh := ast.Unparen(e.X).(*ast.CompositeLit); fresh && !v.temporary {
			v = l.duplicate(v, "this literal", e.Pos())
		}
		return pointerValue(s, *l.inMemory(v, e.Pos()).at)
	}
	return eachPart(s, l.expr(e.X), func(x *ir.Instr) *ir.Instr {
		switch e.Op {
		case token.SUB:
			return l.Do(ir.Neg, x)
		case token.NOT, token.XOR:
			return l.Do(ir.Not, x)
		}
		return x
	})
}

// eachPart applies f to a number or a bool, or to both parts of a complex number.
func eachPart(s *shape, v value, f func(*ir.Instr) *ir.Instr) value {
	out := value{shape: s}
	for _, x := range v.parts {
		out.parts = append(out.parts, f(x))
	}
	return out
}

func (l *lowerer) logical(e *ast.BinaryExpr) value {
	left := l.whole(e.X).one()
	undecided := left
	if e.Op == token.LOR {
		undecided = l.Do(ir.Not, left)
	}
	switch {
	case undecided.Is(0):
		return scalarValue(l.shapeOf(e), left)
	case undecided.Is(1):
		return scalarValue(l.shapeOf(e), l.whole(e.Y).one())
	}
	result := &ir.Var{Type: ir.Bool}
	l.Set(result, left)
	l.If(undecided, func() { l.Set(result, l.whole(e.Y).one()) }, nil)
	return scalarValue(l.shapeOf(e), l.Get(result))
}

func (l *lowerer) binary(e *ast.BinaryExpr) value {
	s := l.shapeOf(e)
	switch e.Op {
	case token.EQL:
		return scalarValue(s, l.equal(l.locate(e.X), l.locate(e.Y), e.OpPos))
	case token.NEQ:
		return scalarValue(s, l.Do(ir.Not, l.equal(l.locate(e.X), l.locate(e.Y), e.OpPos)))
	}
	return l.operate(s, e.Op, e.OpPos, l.expr(e.X), e.X, e.Y)
}

// operate is arithmetic for any number, with a result of shape s.
func (l *lowerer) operate(s *shape, op token.Token, pos token.Pos, x value, left, right ast.Expr) value {
	if s.isComplex {
		return l.complexArithmetic(op, x, l.expr(right))
	}
	return scalarValue(s, l.arithmetic(op, pos, x.one(), left, right))
}

var operators = map[token.Token]ir.Op{
	token.ADD: ir.Add, token.SUB: ir.Sub, token.MUL: ir.Mul, token.QUO: ir.Div, token.REM: ir.Rem,
	token.AND: ir.And, token.OR: ir.Or, token.XOR: ir.Xor, token.LSS: ir.Lt, token.LEQ: ir.Le,
}

// arithmetic applies an operator to x, the value of left, and to right.
func (l *lowerer) arithmetic(op token.Token, pos token.Pos, x *ir.Instr, left, right ast.Expr) *ir.Instr {
	if op == token.SHL || op == token.SHR {
		return l.shift(op, pos, x, right)
	}
	y := l.expr(right).one()
	if l.entry.Fast && x.Type.IsFloat() && !l.frame.blame.IsValid() {
		if fused := l.relaxed(op, x, y, left, right); fused != nil {
			return fused
		}
	}
	switch op {
	case token.GTR:
		return l.Do(ir.Lt, y, x)
	case token.GEQ:
		return l.Do(ir.Le, y, x)
	case token.AND_NOT:
		return l.Do(ir.And, x, l.Do(ir.Not, y))
	case token.QUO, token.REM:
		if x.Type.IsInt() {
			l.check(l.Do(ir.Ne, y, l.Const(y.Type, 0)), pos, ir.FaultDivide, nil)
		}
	}
	return l.Do(operators[op], x, y)
}

// shift spells out what Go does with a count of the type's width or more.
func (l *lowerer) shift(op token.Token, pos token.Pos, x *ir.Instr, by ast.Expr) *ir.Instr {
	t, width := x.Type, x.Type.Width()
	var count *ir.Instr
	if c := l.info.Types[by].Value; c != nil {
		n, exact := constant.Uint64Val(constant.ToInt(c))
		if !exact {
			n = width
		}
		count = l.Const(ir.U64, n)
	} else if count = l.expr(by).one(); count.Type.IsSigned() {
		l.check(l.Do(ir.Le, l.Const(count.Type, 0), count), pos, ir.FaultShift, nil, count)
		count = l.Convert(count.Type.Unsigned(), count)
	}
	fits := l.Do(ir.Lt, count, l.Const(count.Type, width))
	n := l.Do(ir.And, l.Convert(t, count), l.Const(t, width-1))
	switch {
	case op == token.SHL:
		return l.Do(ir.Select, fits, l.Do(ir.Shl, x, n), l.Const(t, 0))
	case t.IsSigned():
		return l.Do(ir.Shr, x, l.Do(ir.Select, fits, n, l.Const(t, width-1)))
	}
	return l.Do(ir.Select, fits, l.Do(ir.Shr, x, n), l.Const(t, 0))
}

func (l *lowerer) equal(x, y value, pos token.Pos) *ir.Instr {
	if x.kind == untypedNil {
		x, y = y, x
	}
	switch {
	case y.kind == untypedNil && x.kind == pointer:
		return l.Do(ir.Eq, l.read(x, pos).one(), l.Const(ir.Ref, 0))
	case y.kind == untypedNil && x.kind == callable:
		return l.Bool(x.fn == nil)
	case y.kind == untypedNil:
		l.refuse(pos, "a device cannot tell a nil slice from an empty one; compare its len with 0")
	case x.hasRef:
		l.refuse(pos, "pointers can be compared only with nil in a kernel; compare indexes instead")
	}
	same := func(vs []value) *ir.Instr {
		a, b, all := l.read(vs[0], pos), l.read(vs[1], pos), l.Bool(true)
		for i, p := range a.layout() {
			if !p.blank {
				all = l.Do(ir.And, all, l.Do(ir.Eq, a.parts[i], b.parts[i]))
			}
		}
		return all
	}
	if !x.large() {
		return same([]value{x, y})
	}
	all := &ir.Var{Type: ir.Bool}
	l.Set(all, l.Bool(true))
	l.pieces([]value{x, y}, pos, func(vs []value) { l.Set(all, l.Do(ir.And, l.Get(all), same(vs))) })
	return l.Get(all)
}

// extreme is Go's min or max. For floats, NaN wins and -0 is less than +0:
// taking the lesser both ways round and or-ing the bits gives just that.
func (l *lowerer) extreme(op ir.Op, x, y *ir.Instr) *ir.Instr {
	switch t := x.Type; {
	case t.IsInt():
		return l.Do(op, x, y)
	case isPlainLimit(x) && !isPlainLimit(y):
		return l.extreme(op, y, x)
	case isPlainLimit(y) && op == ir.Min:
		return l.Do(ir.Select, l.Do(ir.Lt, y, x), y, x)
	case isPlainLimit(y) && y.Is(0): // the sum turns -0 into 0
		return l.Do(ir.Add, l.Do(ir.Select, l.Do(ir.Lt, x, y), y, x), y)
	case isPlainLimit(y):
		return l.Do(ir.Select, l.Do(ir.Lt, x, y), y, x)
	case op == ir.Max:
		return l.Do(ir.Neg, l.extreme(ir.Min, l.Do(ir.Neg, x), l.Do(ir.Neg, y)))
	default:
		lesser := func(a, b *ir.Instr) *ir.Instr {
			return l.Typed(ir.Bitcast, t.Unsigned(), l.Do(ir.Select, l.Do(ir.Lt, a, b), a, b))
		}
		least := l.Typed(ir.Bitcast, t, l.Do(ir.Or, lesser(x, y), lesser(y, x)))
		if !l.annotating {
			return least
		}
		return l.slope(least, l.Do(ir.Select, l.Do(ir.Lt, y, x), y, x), l.Float(t, 1))
	}
}

// isPlainLimit reports whether x is a constant float other than NaN and -0.
func isPlainLimit(x *ir.Instr) bool {
	f := x.Type.Float(x.Bits)
	return x.Op == ir.Const && (x.Bits == 0 || f < 0 || f > 0)
}

func (l *lowerer) conversion(e *ast.CallExpr) value {
	s, arg := l.shapeOf(e), e.Args[0]
	if c := l.info.Types[arg].Value; c != nil { // to a type parameter
		return l.constant(s, c)
	}
	v := l.expr(arg)
	switch {
	case s.kind == scalar:
		return scalarValue(s, l.Convert(s.scalar, v.one()))
	case s.isComplex:
		return eachPart(s, v, func(x *ir.Instr) *ir.Instr { return l.Convert(s.fields[0].scalar, x) })
	case v.kind == slice && s.kind == array:
		l.within(l.Int(s.length), ir.Le, v.len(), e.Lparen, ir.FaultLength, arg)
		at := v.target()
		return l.read(value{shape: s, at: &at}, e.Lparen)
	case v.kind == slice && s.kind == pointer:
		l.within(l.Int(s.elem().length), ir.Le, v.len(), e.Lparen, ir.FaultLength, arg)
		return pointerValue(s, v.target())
	}
	return l.as(s, v, e.Pos())
}
