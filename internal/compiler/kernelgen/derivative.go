package kernelgen

import (
	"fmt"
	"go/types"
	"slices"
	"strings"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/derive"
	"github.com/granary/granary/internal/compiler/source"
)

const derivativePath = bindPath + "/derivative"

// The suffixes of what a kernel with the option grad has besides its message.
const floatsSuffix, gradSuffix, tangentSuffix = "Floats", "GradMsg", "TangentMsg"

// A floatPart is an argument of a launch that may hold floats.
type floatPart struct {
	source.Part
	index int
	field string
}

// mayHoldFloats takes a type parameter for one that does.
func mayHoldFloats(t types.Type) bool {
	if _, ok := types.Unalias(t).(*types.TypeParam); ok {
		return true
	}
	switch t := t.Underlying().(type) {
	case *types.Basic:
		return t.Info()&(types.IsFloat|types.IsComplex) != 0
	case *types.Array:
		return mayHoldFloats(t.Elem())
	case *types.Struct:
		return slices.ContainsFunc(slices.Collect(t.Fields()), func(f *types.Var) bool { return mayHoldFloats(f.Type()) })
	}
	return false
}

// nameFloats finds the fields of the kernel's Floats. One for a struct's slice has the names that lead to it, joined.
func (k *kernel) nameFloats(u *source.Unit, names *namer) (errs source.Errors) {
	for _, suffix := range []string{floatsSuffix, gradSuffix, tangentSuffix} {
		if names.taken[k.Name+suffix] = true; names.declared[k.Name+suffix] {
			errs = append(errs, u.Errorf(k.Func.Pos(), "the derivatives of %s need the name %[1]s%s, which is already declared; rename one of them", k.Name, suffix))
		}
	}
	for i, p := range source.Parts(k.Func.Signature()) {
		if t, _ := p.Element(); !mayHoldFloats(t) || p.Name == "" || p.Name == "_" {
			continue
		}
		var field string
		for depth, v := range p.Path {
			if depth == 0 || source.MatrixElement(p.Path[depth-1].Type()) == nil {
				field += fieldName(v.Name(), 0)
			}
		}
		if j := slices.IndexFunc(k.floats, func(other floatPart) bool { return other.field == field }); j >= 0 {
			errs = append(errs, u.Errorf(p.Path[0].Pos(), "%s and %s would both be %s%s.%s; rename one of them", k.floats[j].Name, p.Name, k.Name, floatsSuffix, field))
		}
		k.floats = append(k.floats, floatPart{p, i, field})
	}
	return errs
}

// checkDerivative refuses a kernel whose results have no derivative by what it reads.
func checkDerivative(derived *source.Bundle) error {
	k, err := compiler.Compile(derived)
	if err != nil {
		return err
	}
	spec := derive.Spec{Mode: derive.Reverse, Roles: make([]derive.Role, len(k.Params)+1)}
	for i, p := range k.Params {
		if spec.Roles[i] = derive.In; p.Written {
			spec.Roles[i] |= derive.Out
		}
	}
	_, err = k.Derive(spec)
	return err
}

// writeDerivatives prints the kernel's Floats, and its two messages that have them.
func (k *kernel) writeDerivatives(f *file) {
	kernels, derivative := f.use(source.KernelsPath), f.use(derivativePath)
	declared, typeArgs, _ := f.typeParams(k.Entry)
	var fields strings.Builder
	for _, p := range k.floats {
		element, _ := p.Element()
		fmt.Fprintf(&fields, "%s %s.Slice[%s]\n", p.field, f.use(memoryPath), f.typeName(element))
	}
	floats, m, l := k.Name+floatsSuffix, f.local("m"), f.local("l")
	f.printf("// %s has a slice for each parameter of %s that holds floats, with its length. For one\n// that is not a slice it has one element. Any may be left out.", floats, k.Name)
	f.printf("type %s%s struct {\n%s}\n", floats, brackets(declared), &fields)
	f.printf("func (%s %s%s) fields() []%s.Field {\nreturn []%[4]s.Field{", m, floats, brackets(typeArgs), derivative)
	for _, p := range k.floats {
		f.printf("%s.Of(%d, %q, %s.%[3]s),", derivative, p.index, p.field, m)
	}
	f.printf("}\n}\n")
	for _, d := range []struct{ suffix, mode, what, seeds, seedsAre, results, resultsAre string }{
		{
			gradSuffix, "Reverse", "the gradient of a weighted sum of its results",
			"Weights", "are those of the slices' final contents. The rest weigh 0",
			"Gradients", "take the sum's derivatives by the floats as they were before the launch",
		},
		{
			tangentSuffix, "Forward", "the derivative of its results in one direction",
			"Directions", "say how fast the floats move that the launch starts with. The rest stand still",
			"Tangents", "take how fast the slices' final contents then move",
		},
	} {
		f.printf("// %s%s is a launch of %[1]s that also finds %[3]s.", k.Name, d.suffix, d.what)
		f.printf("type %s%s%s struct {\nLaunch %s%s", k.Name, d.suffix, brackets(declared), k.message, brackets(typeArgs))
		f.printf("// %s %s.\n%[1]s %[3]s%s", d.seeds, d.seedsAre, floats, brackets(typeArgs))
		f.printf("// %s %s.\n%[1]s %[3]s%s\n}\n", d.results, d.resultsAre, floats, brackets(typeArgs))
		f.printf("// BindLaunch makes %s%s a kernels.Message.", k.Name, d.suffix)
		f.printf("func (%s %s%s%s) BindLaunch(%s *%s.Launch) {", m, k.Name, d.suffix, brackets(typeArgs), l, kernels)
		f.printf("%s.%s(%s, %s.Launch, %[4]s.%s.fields(), %[4]s.%[6]s.fields())\n}\n", derivative, d.mode, l, m, d.seeds, d.results)
	}
}
