package kernelgen

import (
	"fmt"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/source"
)

const funcSuffix = "Func"

// A function is an element function that passed the checks.
type function struct{ source.Entry }

// checkFunction reports all that is wrong with an element function, and then returns nil.
func (g *generator) checkFunction(u *source.Unit, e source.Entry, names *namer, reached reachedFiles) *function {
	name := e.Name + funcSuffix
	if names.taken[name] = true; names.declared[name] {
		g.report(source.Error{Pos: e.Pos, Msg: fmt.Sprintf("the handle of %s would be %s, which is already declared; rename one of them", e.Name, name)})
		return nil
	}
	b, err := sampleBundle(u, e)
	if err == nil {
		_, err = compiler.CompileFunc(b)
	}
	if err == nil {
		b, err = u.DerivedBundle(b.Entry, b.TypeArgs...)
	}
	if g.report(err); err != nil {
		return nil
	}
	reached.add(b)
	return &function{e}
}

// write prints the handle: a variable or, since a variable cannot be generic, a
// function. Its type follows that of the Go function.
func (fn *function) write(f *file, pkg string) {
	bind, sig, name := f.use(bindPath), fn.Func.Signature(), fn.Name+funcSuffix
	constructor := "Func"
	if n := sig.Params().Len(); n > 1 {
		constructor += fmt.Sprint(n)
	}
	kernel := fmt.Sprintf("%s.Kernel(%s)", pkg, signatureOf(fn.Entry))
	if sig.TypeParams().Len() == 0 {
		f.printf("// %s is the handle of the element function %s.", name, fn.Name)
		f.printf("var %s = %s.%s(%s, %s)\n", name, bind, constructor, kernel, fn.Name)
		return
	}
	var types []string
	for p := range sig.Params().Variables() {
		types = append(types, f.typeName(p.Type()))
	}
	types = append(types, f.typeName(sig.Results().At(0).Type()))
	declared, typeArgs, bound := f.typeParams(fn.Entry)
	variable := f.global("granary" + capitalise(fn.Name))
	f.printf("var %s = %s\n", variable, kernel)
	f.printf("// %s returns the handle of the element function %s.", name, fn.Name)
	f.printf("func %s%s() %s.%s%s {", name, brackets(declared), f.use(source.KernelsPath), constructor, brackets(types))
	f.printf("return %s.%s(%s, %s%s%s)\n}\n", bind, constructor, variable, fn.Name, brackets(typeArgs), bound)
}
