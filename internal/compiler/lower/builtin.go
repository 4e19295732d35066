package lower

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/source"
)

// builtinName returns the name of the built-in function that e calls, or "".
func (l *lowerer) builtinName(e *ast.CallExpr) string {
	fun := ast.Unparen(e.Fun)
	if sel, ok := fun.(*ast.SelectorExpr); ok {
		fun = sel.Sel
	}
	if id, ok := fun.(*ast.Ident); ok {
		if b, ok := l.info.Uses[id].(*types.Builtin); ok {
			return b.Name()
		}
	}
	return ""
}

// noRoom returns the arguments of a call of ringkernel.NoRoom, or nil if e is none.
func (l *lowerer) noRoom(e ast.Expr) (limit, what ast.Expr) {
	if call, ok := ast.Unparen(e).(*ast.CallExpr); ok && len(call.Args) == 2 {
		if sel, ok := call.Fun.(*ast.SelectorExpr); ok {
			if fn, ok := l.info.Uses[sel.Sel].(*types.Func); ok && fn.FullName() == source.RingPath+".NoRoom" {
				return call.Args[0], call.Args[1]
			}
		}
	}
	return nil, nil
}

// isOperator reports whether e only looks like a call, and so is evaluated
// with the operands around it.
func (l *lowerer) isOperator(e *ast.CallExpr) bool { return l.info.Types[e.Fun].IsType() }

func (l *lowerer) operatorCall(e *ast.CallExpr) value {
	if l.builtinName(e) == "Sizeof" { // of a type parameter; otherwise it is a constant
		s := l.shapeOf(e.Args[0])
		if s.hasRef || s.kind == callable {
			l.refuse(e.Pos(), "unsafe.Sizeof of a type with pointers differs on a device; use it on numbers, structs and arrays")
		}
		return scalarValue(l.shapeOf(e), l.Const(ir.U64, uint64(s.size)))
	}
	return l.conversion(e)
}

func (l *lowerer) builtin(name string, e *ast.CallExpr) []value {
	pos := e.Lparen
	if name == "panic" {
		kind, text, operands := ir.FaultPanic, e.Args[0], []*ir.Instr(nil)
		if limit, what := l.noRoom(text); limit != nil {
			kind, text, operands = ir.FaultNoRoom, what, []*ir.Instr{l.whole(limit).one()}
		}
		l.Check(l.Bool(false), ir.Site{Kind: kind, Pos: l.position(pos), Text: constant.StringVal(l.info.Types[text].Value)}, operands...)
		return nil
	}
	l.sequence(e.Args...)
	var result *ir.Instr
	switch name {
	case "len", "cap":
		result = l.length(name, l.locate(e.Args[0]), pos)
	case "min", "max":
		op := map[string]ir.Op{"min": ir.Min, "max": ir.Max}[name]
		args := l.list(e.Args)
		result = args[0].one()
		for _, v := range args[1:] {
			result = l.extreme(op, result, v.one())
		}
	case "real":
		result = l.expr(e.Args[0]).parts[0]
	case "imag":
		result = l.expr(e.Args[0]).parts[1]
	case "complex":
		args := l.list(e.Args)
		return []value{complexValue(l.shapeOf(e), args[0].one(), args[1].one())}
	case "copy":
		args := l.list(e.Args)
		result = l.copy(args[0], args[1], pos)
	case "print", "println":
		if !l.entry.Derived { // a derivative may run its work-items several times
			l.print(name, e)
		}
		return nil
	case "clear":
		s := l.expr(e.Args[0])
		l.repeat(pos, s.len(), func(i *ir.Instr, _ *ir.Label) { l.writeZero(l.element(s.target(), s.elem(), i), pos) })
		return nil
	}
	return []value{scalarValue(l.shapeOf(e), result)}
}

func (l *lowerer) length(name string, v value, pos token.Pos) *ir.Instr {
	switch {
	case v.kind == array:
		return l.Int(v.length)
	case v.kind == pointer:
		return l.Int(v.elem().length)
	case name == "cap":
		return l.read(v, pos).cap()
	}
	return l.read(v, pos).len()
}

// copy goes backwards when dst lies after src, since the two may overlap.
func (l *lowerer) copy(dst, src value, pos token.Pos) *ir.Instr {
	n := l.Do(ir.Min, dst.len(), src.len())
	backwards := l.Bool(false)
	if l.mayOverlap(dst.one(), src.one()) {
		backwards = l.Do(ir.Lt, l.address(src.target()), l.address(dst.target()))
	}
	last := l.Do(ir.Sub, n, l.Int(1))
	l.repeat(pos, n, func(i *ir.Instr, _ *ir.Label) {
		i = l.Do(ir.Select, backwards, l.Do(ir.Sub, last, i), i)
		l.write(l.element(dst.target(), dst.elem(), i), l.element(src.target(), src.elem(), i), pos)
	})
	return n
}

// mayOverlap reports whether two Refs may name the same memory.
func (l *lowerer) mayOverlap(a, b *ir.Instr) bool {
	ra, rb := l.RegionOf(a), l.RegionOf(b)
	return ra == nil || rb == nil || ra == rb || ra.Space == ir.Param && rb.Space == ir.Param
}

// address orders places that may overlap: those of one region, and those of
// slice arguments, which the caller may have cut from one buffer.
func (l *lowerer) address(p place) *ir.Instr {
	base := l.Int(0)
	for _, r := range l.params {
		base = l.Do(ir.Select, l.Do(ir.Eq, p.ref, l.Ref(r)), l.Leaf(ir.Arg, ir.I64, uint64(r.Offset)), base)
	}
	return l.Do(ir.Add, base, p.offset)
}
