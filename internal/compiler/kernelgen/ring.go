package kernelgen

import (
	"fmt"
	"go/types"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/source"
)

// A ring is a handler that passed the checks.
type ring struct{ source.Entry }

// checkRing reports all that is wrong with a handler, and then returns nil.
func (g *generator) checkRing(u *source.Unit, e source.Entry, names *namer, reached reachedFiles) *ring {
	name := e.Name + source.RingSuffix
	if names.taken[name] = true; names.declared[name] {
		g.report(source.Error{Pos: e.Pos, Msg: fmt.Sprintf("the definition of %s would be %s, which is already declared; rename one of them", e.Name, name)})
		return nil
	}
	b, err := u.Bundle(e.Name)
	if err == nil {
		_, err = compiler.CompileRing(b)
	}
	if g.report(err); err != nil {
		return nil
	}
	reached.add(b)
	return &ring{e}
}

// write prints the definition. The function is linked in init: were it part of the
// variable's value, a handler that names its ring would be an initialisation cycle.
func (r *ring) write(f *file, pkg string) {
	ringkernel, sig := f.use(source.RingPath), r.Func.Signature()
	state := f.typeName(sig.Params().At(1).Type().Underlying().(*types.Pointer).Elem())
	message, reply, function := f.typeName(sig.Params().At(2).Type()), "struct{}", r.Name
	if sig.Results().Len() > 0 {
		reply = f.typeName(sig.Results().At(0).Type())
	} else {
		c, s, m := f.local("c"), f.local("state"), f.local("message")
		function = fmt.Sprintf("func(%s %s.Context, %s *%s, %s %s) struct{} {\n%s(%[1]s, %[3]s, %[5]s)\nreturn struct{}{}\n}", c, ringkernel, s, state, m, message, r.Name)
	}
	name := r.Name + source.RingSuffix
	f.printf("// %s is the definition of the ring whose handler is %s.", name, r.Name)
	f.printf("var %s = %s.Define[%s, %s, %s](%s.Ring(%s))\n", name, ringkernel, state, message, reply, pkg, signatureOf(r.Entry))
	f.printf("func init() {\n%s.Link(%s) // if this does not compile, run go generate\n}\n", name, function)
}
