package lower

import (
	"go/ast"
	"go/token"
	"go/types"

	"github.com/granary/granary/internal/compiler/ir"
)

// shortLoop is the most trips that an innermost loop makes without a Poll.
const shortLoop = 1024

// loop builds the loop at pos. body returns the Counter that bounds it, or nil.
func (l *lowerer) loop(pos token.Pos, body func(exit *ir.Label) *ir.Instr) {
	l.loops++
	number := l.loops
	l.Loop(l.site(pos), func(exit *ir.Label) {
		counter := body(exit)
		if long := l.loops != number || !isShort(counter); l.ring != nil {
			l.spendStep(long)
		} else if long && l.trusted == nil {
			l.Emit(ir.Instr{Op: ir.Poll})
		}
	})
}

func isShort(counter *ir.Instr) bool {
	if counter == nil || counter.Op != ir.Counter {
		return false
	}
	t, first, bound, step := counter.Type, counter.Args[1], counter.Args[2], counter.Args[3]
	if first.Op != ir.Const || bound.Op != ir.Const || !step.Is(1) {
		return false
	}
	// A loop up to and including its type's last value wraps round for ever.
	least, greatest := t.Limits()
	if counter.Bits == ir.UpTo && bound.Bits == greatest || counter.Bits == ir.DownTo && bound.Bits == least {
		return false
	}
	from, to := t.Float(first.Bits), t.Float(bound.Bits)
	return max(from, to, -from, -to) < 1<<52 && max(to-from, from-to) <= shortLoop
}

func (l *lowerer) leaveUnless(cond *ir.Instr, exit *ir.Label) {
	l.If(l.Do(ir.Not, cond), func() { l.Break(exit) }, nil)
}

func (l *lowerer) counter(direction ir.Direction, value, first, bound, step *ir.Instr) *ir.Instr {
	return l.Emit(ir.Instr{Op: ir.Counter, Type: value.Type, Bits: direction, Args: []*ir.Instr{value, first, bound, step}})
}

// repeat runs body for each i from 0 up to n.
func (l *lowerer) repeat(pos token.Pos, n *ir.Instr, body func(i *ir.Instr, exit *ir.Label)) {
	v, zero, one := &ir.Var{Type: n.Type}, l.Const(n.Type, 0), l.Const(n.Type, 1)
	l.Set(v, zero)
	l.loop(pos, func(exit *ir.Label) *ir.Instr {
		i := l.Get(v)
		l.leaveUnless(l.Do(ir.Lt, i, n), exit)
		counter := l.counter(ir.Below, i, zero, n, one)
		body(counter, exit)
		l.Set(v, l.Do(ir.Add, i, one))
		return counter
	})
}

// iteration lowers a loop's body, which continue leaves.
func (l *lowerer) iteration(label string, exit *ir.Label, body *ast.BlockStmt) {
	l.Construct(ir.Block, func(next *ir.Label) {
		l.inside(target{label, exit, next}, func() { l.stmts(body.List) })
	})
}

func (l *lowerer) enterScope() (leave func()) {
	outer := l.scope
	l.scope = &ir.Scope{Parent: outer}
	return func() { l.scope = outer }
}

func (l *lowerer) rangeStmt(s *ast.RangeStmt, label string) {
	defer l.enterLoop(s.For)()
	l.sequence(s.X)
	var n *ir.Instr
	var seq value
	over := l.shapeOf(s.X)
	switch {
	case over.kind == scalar:
		n = l.expr(s.X).one()
	case over.kind != slice && isBlank(s.Value): // Go does not evaluate the array
		n = l.length("len", value{shape: over}, s.For)
	default:
		seq = l.view(l.expr(s.X), s.X.Pos())
		n = seq.len()
	}
	if over.kind != scalar {
		over = l.shape(types.Typ[types.Int])
	}
	defer l.enterScope()()
	l.repeat(s.For, n, func(i *ir.Instr, exit *ir.Label) {
		values := []value{scalarValue(over, i), {}}
		if !isBlank(s.Value) {
			values[1] = l.read(l.element(seq.target(), seq.elem(), i), s.X.Pos())
		}
		l.sequence(s.Key, s.Value)
		l.assign([]ast.Expr{s.Key, s.Value}, values)
		l.iteration(label, exit, s.Body)
	})
}

func (l *lowerer) forStmt(s *ast.ForStmt, label string) {
	defer l.enterLoop(s.For)()
	outer := l.scope
	l.stmt(s.Init, "")
	defer l.enterScope()()
	if init, ok := s.Init.(*ast.AssignStmt); ok {
		// Each iteration has variables of its own, which start as copies.
		for _, e := range init.Lhs {
			id, _ := e.(*ast.Ident)
			if v := l.frame.vars[l.info.Defs[id]]; v.at != nil && !l.readOnly(v) {
				r := l.RegionOf(v.at.ref)
				r.Scope, r.Holder = l.scope, outer
			}
		}
	}
	c := l.counted(s)
	l.loop(s.For, func(exit *ir.Label) *ir.Instr {
		var counter *ir.Instr
		if s.Cond != nil {
			l.leaveUnless(l.whole(s.Cond).one(), exit)
		}
		if c != nil {
			stored := l.frame.vars[c.obj]
			counter = l.counter(c.direction, l.read(stored, s.For).one(), c.first, l.whole(c.bound).one(), c.step)
			l.frame.vars[c.obj] = scalarValue(stored.shape, counter)
			l.iteration(label, exit, s.Body)
			l.frame.vars[c.obj] = stored
		} else {
			l.iteration(label, exit, s.Body)
		}
		l.stmt(s.Post, "")
		return counter
	})
}

// countedLoop is a three-clause loop whose variable only its last clause moves.
type countedLoop struct {
	obj         types.Object
	direction   ir.Direction
	first, step *ir.Instr
	bound       ast.Expr
}

// counted recognises a counted loop, whose first clause has been lowered.
func (l *lowerer) counted(s *ast.ForStmt) *countedLoop {
	var moved, by ast.Expr
	var up bool
	switch post := s.Post.(type) {
	case *ast.IncDecStmt:
		moved, up = post.X, post.Tok == token.INC
	case *ast.AssignStmt:
		if post.Tok == token.ADD_ASSIGN || post.Tok == token.SUB_ASSIGN {
			moved, by, up = post.Lhs[0], post.Rhs[0], post.Tok == token.ADD_ASSIGN
		}
	}
	id, _ := moved.(*ast.Ident)
	obj := l.info.Uses[id]
	init, _ := s.Init.(*ast.AssignStmt)
	if obj == nil || init == nil || len(init.Lhs) != 1 || obj.Pos() != init.Pos() || !l.shape(obj.Type()).scalar.IsInt() {
		return nil
	}
	if s.Cond == nil || !l.isQuiet(s.Cond) || by != nil && !l.isFixed(by) || l.changedIn(s.Body)[obj] {
		return nil
	}
	c := &countedLoop{obj: obj}
	if !l.findBound(c, s.Cond, up) {
		return nil
	}
	c.first = l.read(l.frame.vars[obj], s.For).one()
	if c.step = l.Const(c.first.Type, 1); by != nil {
		c.step = l.whole(by).one()
	}
	return c
}

// findBound looks through a condition, and its && operands, for i < bound.
func (l *lowerer) findBound(c *countedLoop, cond ast.Expr, up bool) bool {
	e, ok := ast.Unparen(cond).(*ast.BinaryExpr)
	if !ok {
		return false
	}
	if e.Op == token.LAND {
		return l.findBound(c, e.X, up) || l.findBound(c, e.Y, up)
	}
	directions := map[token.Token]ir.Direction{token.GTR: ir.Above, token.GEQ: ir.DownTo}
	if up {
		directions = map[token.Token]ir.Direction{token.LSS: ir.Below, token.LEQ: ir.UpTo}
	}
	id, _ := e.X.(*ast.Ident)
	c.direction, ok = directions[e.Op]
	c.bound = e.Y
	return ok && l.info.Uses[id] == c.obj && l.isLocal(e.Y)
}
