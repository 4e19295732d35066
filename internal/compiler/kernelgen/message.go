package kernelgen

import (
	"fmt"
	"strings"

	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/launch/program"
)

// declare records what the message depends on that the Go compiler cannot check.
func (k *kernel) declare(f *file, pkg string) {
	k.variable = f.global("granary" + capitalise(k.Name))
	f.printf("var %s = %s.Kernel(%s)\n", k.variable, pkg, signatureOf(k.Entry))
}

// signatureOf spells the arguments that name an entry to package bind.
func signatureOf(e source.Entry) string {
	args := fmt.Sprintf("%q, %q", e.Name, program.Directive(e))
	for _, name := range program.ParamNames(e) {
		args += fmt.Sprintf(", %q", name)
	}
	return args
}

// write prints the message's type and its method.
func (k *kernel) write(f *file) {
	kernels, bind := f.use(source.KernelsPath), f.use(bindPath)
	declared, typeArgs, bound := f.typeParams(k.Entry)
	signature := []string{kernels + ".Thread"}
	var fields strings.Builder
	for _, p := range k.params {
		fmt.Fprintf(&fields, "%s %s\n", p.field, f.argumentType(p.Type()))
		signature = append(signature, f.typeName(p.Type()))
	}
	f.printf("// %s is a launch of the kernel %s.\ntype %[1]s%[3]s struct {", k.message, k.Name, brackets(declared))
	f.printf("// Over is the range of work-items.\nOver %s.Extent\n%s}\n", kernels, &fields)

	m, l, a, t := f.local("m"), f.local("l"), f.local("args"), f.local("t")
	function := k.Name + brackets(typeArgs)
	f.printf("// BindLaunch makes %s a kernels.Message.", k.message)
	f.printf("func (%s %s%s) BindLaunch(%s *%s.Launch) {", m, k.message, brackets(typeArgs), l, kernels)
	f.printf("var _ func(%s) = %s // if this does not compile, run go generate", strings.Join(signature, ", "), function)
	f.printf("%s.Start(%s, %s, %s.Over, func(%s %[1]s.Args) func(%[6]s.Thread) {", bind, l, k.variable, m, a, kernels)
	call, next := []string{t}, 0
	for i, p := range k.params {
		name := f.local(fmt.Sprint("p", i))
		if source.HoldsSlices(p.Type()) {
			f.printf("var %s %s", name, f.typeName(p.Type()))
		}
		call, next = append(call, name), f.fetchPart(p.Part, name, ":=", a, next)
	}
	f.printf("return func(%s %s.Thread) { %s(%s) }\n}%s)", t, kernels, function, strings.Join(call, ", "), bound)
	for _, p := range k.params {
		f.bindPart(p.Part, l, m, p.field)
	}
	if f.printf("}\n"); k.Grad {
		k.writeDerivatives(f)
	}
}

// link has the program announce its kernels, so that as a node it can run them for
// callers on device go. A generic one has no code until it is used.
func link(f *file, kernels []*kernel) {
	var messages string
	for _, k := range kernels {
		if k.Func.Signature().TypeParams().Len() == 0 {
			messages += k.message + "{},\n"
		}
	}
	if messages != "" {
		f.printf("func init() {\n%s.Link(\n%s)\n}", f.use(bindPath), messages)
	}
}

func brackets(list []string) string {
	if list == nil {
		return ""
	}
	return "[" + strings.Join(list, ", ") + "]"
}

// typeParams spells an entry's type parameters: as declared, by name, and as
// further arguments for package bind.
func (f *file) typeParams(e source.Entry) (declared, names []string, bound string) {
	for p := range e.Func.Signature().TypeParams().TypeParams() {
		name := p.Obj().Name()
		declared, names = append(declared, name+" "+f.typeName(p.Constraint())), append(names, name)
		bound += fmt.Sprintf(", %s.Type[%s]()", f.use(bindPath), name)
	}
	return declared, names, bound
}
