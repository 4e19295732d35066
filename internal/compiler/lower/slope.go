package lower

import (
	"go/token"
	"go/types"
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
)

func (l *lowerer) slope(value, x, k *ir.Instr) *ir.Instr {
	return l.Typed(ir.Slope, value.Type, value, x, k)
}

// bitcast notes where a float's bits are taken, since no derivative can follow them.
func (l *lowerer) bitcast(t ir.Type, x *ir.Instr, pos token.Pos) *ir.Instr {
	bits := l.Typed(ir.Bitcast, t, x)
	if !l.annotating || t.IsFloat() || x.Op == ir.Const {
		return bits
	}
	return l.slope(bits, x, l.Int(int64(l.AddSite(l.position(pos), "").ID)))
}

// ruleOf returns the function that gives the derivative of f, if there is one and it is wanted.
func (l *lowerer) ruleOf(f *function) *function {
	if !l.annotating || f.obj == nil {
		return nil
	}
	rule, err := l.unit.Rule(f.obj)
	if err != nil {
		l.refuse(f.obj.Pos(), "%v", err)
	}
	if rule == nil {
		return nil
	}
	var typeArgs []*shape
	for p := range f.obj.Signature().TypeParams().TypeParams() {
		typeArgs = append(typeArgs, l.shapeIn(p, f.env))
	}
	params := rule.Signature().TypeParams()
	if params.Len() != len(typeArgs) {
		l.refuse(rule.Pos(), "%s gives the derivative of %s, so it needs the same type parameters", rule.Name(), f.obj.Name())
	}
	return &function{obj: rule, env: newTypeEnv(params, typeArgs)}
}

// scalarTypes returns those that some parameters or results of f come down to.
func (l *lowerer) scalarTypes(f *function, list *types.Tuple) (each [][]ir.Type) {
	for v := range list.Variables() {
		s := l.shapeIn(v.Type(), f.env)
		if s.hasRef || s.kind == callable || s.large() {
			l.refuse(v.Pos(), "a derivative of your own is for numbers, bools, and small structs and arrays of them, and %s has a %s; give the rule to a helper that takes only those", f.obj.Name(), typeName(v.Type()))
		}
		var scalars []ir.Type
		for _, p := range s.layout() {
			scalars = append(scalars, p.t)
		}
		each = append(each, scalars)
	}
	return each
}

// checkRule holds a rule to its function. It takes that one's parameters and results, and returns for each
// float of the results its derivative by each float of the parameters.
func (l *lowerer) checkRule(f, rule *function) {
	own, its := f.obj.Signature(), rule.obj.Signature()
	params, results := l.scalarTypes(f, own.Params()), l.scalarTypes(f, own.Results())
	if !slices.EqualFunc(l.scalarTypes(rule, its.Params()), slices.Concat(params, results), slices.Equal) {
		l.refuse(rule.obj.Pos(), "%s gives the derivative of %s, so it must take that function's parameters and then its results", rule.obj.Name(), f.obj.Name())
	}
	floats := func(each [][]ir.Type) int {
		return len(slices.DeleteFunc(slices.Concat(each...), func(t ir.Type) bool { return !t.IsFloat() }))
	}
	if got, want := floats(l.scalarTypes(rule, its.Results())), floats(params)*floats(results); got != want {
		l.refuse(rule.obj.Pos(), "%s returns %d floats and must return %d: for each float that %s returns, its derivative by each float that it takes", rule.obj.Name(), got, want, f.obj.Name())
	}
}

// invokeWithRule inlines a function whose body is not to be differentiated.
func (l *lowerer) invokeWithRule(f, rule *function, args []value, pos token.Pos) []value {
	l.checkRule(f, rule)
	l.annotating = false
	defer func() { l.annotating = true }()
	read := func(vs []value) (copies []value, floats []*ir.Instr) {
		for _, v := range vs {
			parts := l.scalars(v, pos)
			copies = append(copies, value{shape: v.shape, parts: parts})
			floats = append(floats, slices.DeleteFunc(slices.Clone(parts), func(x *ir.Instr) bool { return !x.Type.IsFloat() })...)
		}
		return copies, floats
	}
	args, inputs := read(args)
	results, _ := read(l.invoke(f, args, pos))
	_, slopes := read(l.invoke(rule, slices.Concat(args, results), pos))
	for _, result := range results {
		for i, y := range result.parts {
			if !y.Type.IsFloat() {
				continue
			}
			sum := l.Do(ir.Neg, l.Float(y.Type, 0))
			for _, x := range inputs {
				sum, slopes = l.Do(ir.Add, sum, l.slope(l.Float(y.Type, 0), l.Convert(y.Type, x), l.Convert(y.Type, slopes[0]))), slopes[1:]
			}
			result.parts[i] = l.slope(y, sum, l.Float(y.Type, 1))
		}
	}
	return results
}
