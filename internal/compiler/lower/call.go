package lower

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/source"
)

// function is a function value, which is always known at compile time.
type function struct {
	// It is declared, as obj, or it is a literal written in frame outer.
	obj   *types.Func
	lit   *ast.FuncLit
	outer *frame
	env   *typeEnv
	// receiver is set for x.M, and unbound is T for T.M.
	receiver *value
	unbound  *shape
	// written is the call of it that is being lowered, if the source has one.
	written *ast.CallExpr
}

func functionValue(f *function) value { return value{shape: &shape{kind: callable}, fn: f} }

// method binds a method to its receiver. It looks the name up again, since in
// generic code only the instance knows which method is meant.
func (l *lowerer) method(recv value, named *types.Func, pos token.Pos) *function {
	t := recv.goType
	if recv.kind == pointer {
		t = recv.elem().goType
	}
	obj, path, _ := types.LookupFieldOrMethod(t, true, named.Pkg(), named.Name())
	fn := obj.(*types.Func).Origin()
	recv = l.follow(recv, path[:len(path)-1], pos)
	_, byPointer := fn.Signature().Recv().Type().Underlying().(*types.Pointer)
	base := recv.shape
	if recv.kind == pointer {
		base = recv.elem()
	}
	switch {
	case byPointer && recv.kind != pointer:
		s := pointerShape(nil, func() *shape { return base })
		recv = pointerValue(&s, *l.inMemory(recv, pos).at)
	case !byPointer && recv.kind == pointer:
		recv = l.deref(recv, pos)
	}
	recv = l.read(recv, pos)
	recv.temporary = false // a method value may be called again
	return &function{obj: fn, env: newTypeEnv(fn.Signature().RecvTypeParams(), base.typeArgs), receiver: &recv}
}

// call evaluates a call that is not an operator.
func (l *lowerer) call(e *ast.CallExpr) []value {
	if name := l.builtinName(e); name != "" {
		return l.builtin(name, e)
	}
	l.sequence(e.Fun)
	l.sequence(e.Args...)
	f := l.locate(e.Fun).fn
	args := l.list(e.Args)
	callee := l.shapeOf(e.Fun)
	sig := callee.goType.Underlying().(*types.Signature)
	if f == nil {
		l.check(l.Bool(false), e.Lparen, ir.FaultNil, nil)
		return l.zeroResults(sig, callee.env, e.Lparen)
	}
	if sig.Variadic() && !e.Ellipsis.IsValid() {
		last := sig.Params().Len() - 1
		args = append(args[:last:last], l.pack(l.shapeIn(sig.Params().At(last).Type(), callee.env), args[last:], e.Lparen))
	}
	if f.unbound != nil {
		f, args = l.method(l.as(f.unbound, args[0], e.Lparen), f.obj, e.Lparen), args[1:]
	}
	called := *f
	called.written = e
	return l.approximable(f, args, l.invoke(&called, args, e.Lparen))
}

// spellings returns the caller's words for the receiver and the parameters of f.
func (l *lowerer) spellings(f *function) map[types.Object]string {
	e, sig, words := f.written, f.obj.Signature(), map[types.Object]string{}
	if e == nil || len(e.Args) != sig.Params().Len() {
		return nil
	}
	if sel, ok := e.Fun.(*ast.SelectorExpr); ok && sig.Recv() != nil {
		words[sig.Recv()] = l.spell(sel.X)
	}
	for i, arg := range e.Args {
		words[sig.Params().At(i)] = l.spell(arg)
	}
	return words
}

// zeroResults stands in for the results of a call that never returns.
func (l *lowerer) zeroResults(sig *types.Signature, env *typeEnv, pos token.Pos) (results []value) {
	for r := range sig.Results().Variables() {
		results = append(results, l.zero(l.shapeIn(r.Type(), env), pos))
	}
	return results
}

// pack gathers variadic arguments into a slice.
func (l *lowerer) pack(s *shape, args []value, pos token.Pos) value {
	n := int64(len(args))
	store := l.allocate(arrayShape(s.elem(), n), "the argument list", pos)
	for i, arg := range args {
		l.write(l.element(*store.at, s.elem(), l.Int(int64(i))), arg, pos)
	}
	return sliceValue(s, *store.at, l.Int(n), l.Int(n))
}

// invoke inlines a function.
func (l *lowerer) invoke(f *function, args []value, pos token.Pos) []value {
	if rule := l.ruleOf(f); rule != nil {
		return l.invokeWithRule(f, rule, args, pos)
	}
	caller, callee := l.frame, newFrame(f.env)
	callee.outer, callee.depth = f.outer, caller.depth+1
	if callee.depth > MaxCallDepth {
		l.giveUp(pos, "calls nest more than %d deep, or recurse; use a loop, with an array as the stack", MaxCallDepth)
	}
	var sig *types.Signature
	var body *ast.BlockStmt
	if f.lit != nil {
		sig, body, callee.blame = l.info.TypeOf(f.lit).(*types.Signature), f.lit.Body, f.outer.blame
	} else {
		if twin := l.unit.KmathTwin(f.obj); twin != nil {
			env := newTypeEnv(twin.Signature().TypeParams(), []*shape{l.shape(types.Typ[types.Float64])})
			return l.invoke(&function{obj: twin, env: env}, args, pos)
		}
		d := l.unit.Decl(f.obj)
		sig, body = f.obj.Signature(), d.Node.(*ast.FuncDecl).Body
		if source.IsOurs(d.Path()) {
			if callee.blame = caller.blame; !callee.blame.IsValid() {
				callee.blame = pos
			}
			callee.spelled = l.spellings(f)
			callee.pairing, callee.scope = f.obj.FullName() == source.KernelsPath+".pairUp", l.scope
		}
	}
	l.frame = callee
	defer func() { l.frame = caller }()
	if f.obj != nil && l.isLoopIntrinsic(f.obj) {
		return l.loopIntrinsic(f.obj, args, pos)
	}
	if f.obj != nil && (body == nil || isReplaced(f.obj)) {
		return l.intrinsic(f.obj, args, pos)
	}
	if f.receiver != nil {
		l.declare(sig.Recv(), *f.receiver)
	}
	for i, arg := range args {
		l.declare(sig.Params().At(i), arg)
	}
	return l.body(sig, body)
}

func (l *lowerer) body(sig *types.Signature, body *ast.BlockStmt) []value {
	f, stmts := l.frame, body.List
	named := sig.Results().Len() > 0 && sig.Results().At(0).Name() != ""

	// The results of a function that returns only at its end need no memory,
	// so constants and functions pass through it.
	if n := len(stmts) - 1; n >= 0 && !named && !slices.ContainsFunc(stmts[:n], returns) {
		if last, ok := stmts[n].(*ast.ReturnStmt); ok {
			if l.stmts(stmts[:n]); l.Unreachable() {
				return l.zeroResults(sig, f.env, last.Pos())
			}
			l.sequence(last.Results...)
			results := slices.Clone(l.list(last.Results))
			for i, v := range results {
				results[i] = l.as(l.shape(sig.Results().At(i).Type()), v, last.Pos())
			}
			return results
		}
	}
	for r := range sig.Results().Variables() {
		v := l.allocate(l.shape(r.Type()), "the result", r.Pos())
		l.writeZero(v, r.Pos())
		v.temporary = false
		f.vars[r], f.results = v, append(f.results, v)
	}
	l.Construct(ir.Block, func(exit *ir.Label) {
		f.exit = exit
		l.stmts(stmts)
	})
	results := make([]value, len(f.results))
	for i, v := range f.results {
		v.temporary = !named
		results[i] = l.read(v, body.Rbrace)
	}
	return results
}

// returns reports whether s holds a return of its own function.
func returns(s ast.Stmt) (found bool) {
	ast.Inspect(s, func(n ast.Node) bool {
		_, isReturn := n.(*ast.ReturnStmt)
		_, isExpr := n.(ast.Expr)
		found = found || isReturn
		return !found && !isExpr
	})
	return found
}

func (l *lowerer) returnStmt(s *ast.ReturnStmt) {
	l.sequence(s.Results...)
	for i, v := range l.list(s.Results) {
		l.write(l.frame.results[i], v, s.Pos())
	}
	l.Break(l.frame.exit)
}
