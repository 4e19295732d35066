package kernelgen

import (
	"fmt"
	"go/token"
	"go/types"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/launch"
)

// A kernel is a function that passed the checks.
type kernel struct {
	source.Entry
	// message is the name of its type, and variable that of its *bind.Kernel.
	message, variable string
	params            []param
	floats            []floatPart
}

type param struct {
	source.Part
	field string
}

// checkKernel reports all that is wrong with a kernel, and then returns nil.
func (g *generator) checkKernel(u *source.Unit, e source.Entry, names *namer, reached reachedFiles) *kernel {
	if _, err := u.Entry(e.Name); err != nil {
		g.report(err)
		return nil
	}
	k := &kernel{Entry: e, message: e.Name + "Msg"}
	errs := k.nameFields(u, names)
	if names.declared[k.message] {
		errs = append(errs, source.Error{Pos: e.Pos, Msg: fmt.Sprintf("the message of %s would be %s, which is already declared; rename one of them", e.Name, k.message)})
	}
	if names.taken[k.message] = true; e.Grad {
		errs = append(errs, k.nameFloats(u, names)...)
	}
	g.report(errs.Err())
	b, err := sampleBundle(u, e)
	if err == nil {
		_, err = compiler.Compile(b)
	}
	if err == nil { // any kernel may be on a tape
		b, err = u.DerivedBundle(b.Entry, b.TypeArgs...)
	}
	if err == nil && e.Grad {
		err = checkDerivative(b)
	}
	if g.report(err); err != nil || errs != nil {
		return nil
	}
	reached.add(b)
	return k
}

// nameFields refuses a collision: any rule for renaming would make it easy to
// swap the two arguments.
func (k *kernel) nameFields(u *source.Unit, names *namer) (errs source.Errors) {
	owners := map[string]string{"Over": "the launch's range", "BindLaunch": "the message's method"}
	params := k.Func.Signature().Params()
	for i := 1; i < params.Len(); i++ {
		p := param{source.Whole(params.At(i)), fieldName(params.At(i).Name(), i)}
		if owner, taken := owners[p.field]; taken {
			errs = append(errs, u.Errorf(params.At(i).Pos(), "parameter %s would be %s.%s, and so is %s; rename the parameter", p.Name, k.message, p.field, owner))
		}
		owners[p.field] = "parameter " + p.Name
		k.params, errs = append(k.params, p), append(errs, k.checkTwins(u, p.Part, names)...)
	}
	return errs
}

func fieldName(name string, position int) string {
	if name == "" || name == "_" {
		return fmt.Sprint("Arg", position)
	}
	if upper := capitalise(name); token.IsExported(upper) {
		return upper
	}
	return "Arg" + name
}

func capitalise(name string) string {
	first, size := utf8.DecodeRuneInString(name)
	return string(unicode.ToUpper(first)) + name[size:]
}

var numbers = []types.BasicKind{
	types.Float64, types.Int64, types.Uint64, types.Float32, types.Int32, types.Uint32,
	types.Int, types.Uint, types.Int16, types.Uint16, types.Int8, types.Uint8, types.Complex128, types.Complex64,
}

func sampleBundle(u *source.Unit, e source.Entry) (*source.Bundle, error) {
	if _, err := u.Entry(e.Name); err != nil {
		return nil, err
	}
	typeArgs, err := sampleTypeArgs(u, e)
	if err != nil {
		return nil, err
	}
	return u.Bundle(e.Name, typeArgs...)
}

// sampleTypeArgs picks one instance of a generic kernel to check. The others are
// checked when they are first launched.
func sampleTypeArgs(u *source.Unit, e source.Entry) (names []string, err error) {
	var errs source.Errors
	for p := range e.Func.Signature().TypeParams().TypeParams() {
		constraint, _ := p.Constraint().Underlying().(*types.Interface)
		i := slices.IndexFunc(numbers, func(kind types.BasicKind) bool { return types.Satisfies(types.Typ[kind], constraint) })
		switch obj := p.Obj(); {
		case p.Index() == launch.MaxTypeArgs:
			errs = append(errs, u.Errorf(obj.Pos(), "a kernel has at most %d type parameters", launch.MaxTypeArgs))
		case obj.Name() == "_":
			errs = append(errs, u.Errorf(obj.Pos(), "a kernel's type parameter needs a name"))
		case i < 0:
			errs = append(errs, u.Errorf(obj.Pos(), "no number satisfies the constraint of %s, and a kernel takes no other type arguments; call a generic helper from a plain kernel", obj.Name()))
		default:
			names = append(names, types.Typ[numbers[i]].Name())
		}
	}
	return names, errs.Err()
}
