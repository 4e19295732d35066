package program

import (
	"fmt"
	"go/types"
	"maps"
	"slices"
	"strings"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/workitem"
	"github.com/granary/granary/kernels"
)

// bundle cuts a kernel out of the source that the program embeds. kernelgen
// accepted that source, so whatever is wrong with it now is a later change.
func bundle(in *launch.Instance, derived bool) (*source.Bundle, error) {
	b, err := currentBundle(in, derived)
	if err != nil {
		return nil, fmt.Errorf("%w; run go generate in %s:\n%w", kernels.ErrStale, in.Package.Path, err)
	}
	return b, nil
}

func currentBundle(in *launch.Instance, derived bool) (*source.Bundle, error) {
	root, err := source.ReadPackage(in.Package.Path, in.Package.Files)
	if err != nil {
		return nil, err
	}
	root.GoVersion = in.Package.GoVersion
	u := source.Open(root, func(path string) (source.Package, error) { return load(in.Package, path) })
	e, err := u.Entry(in.Name)
	if err != nil {
		return nil, err
	}
	if now := Directive(e); now != in.Directive {
		return nil, fmt.Errorf("%s: the directive was %q and is now %q", e.Pos, in.Directive, now)
	}
	if now := ParamNames(e); !slices.Equal(now, in.Params) {
		return nil, fmt.Errorf("%s: the parameters were %v and are now %v", e.Pos, in.Params, now)
	}
	if derived {
		return u.DerivedBundle(in.Name, in.TypeArgs.Names()...)
	}
	return u.Bundle(in.Name, in.TypeArgs.Names()...)
}

// Directive spells an entry's directive in full, for comparison.
func Directive(e source.Entry) string {
	text := fmt.Sprintf("%s group=%dx%dx%d", e.Kind, e.Group[0], e.Group[1], e.Group[2])
	if e.Fast {
		text += " fast"
	}
	if e.Existing {
		text += " existing"
	}
	if e.Timer != nil {
		text += " timer=" + e.Timer.Name
	}
	for _, h := range e.Others {
		if text += " message=" + h.Name; h.Existing {
			text += ",existing"
		}
	}
	return text
}

// ParamNames returns the names of an entry's parameters after the first, or of their parts. Those
// of an element function go by position, so it has none.
func ParamNames(e source.Entry) (names []string) {
	if e.Kind == source.Func {
		return nil
	}
	for _, p := range source.Parts(e.Func.Signature()) {
		names = append(names, p.Name)
	}
	return names
}

func load(root *launch.Package, path string) (source.Package, error) {
	for _, c := range root.Copies {
		if c.Path != path {
			continue
		}
		p := source.Package{Path: path, GoVersion: c.GoVersion}
		for _, name := range slices.Sorted(maps.Keys(c.Files)) {
			p.Files = append(p.Files, source.File{Name: name, Text: c.Files[name]})
		}
		return p, checkVersion(c)
	}
	p, err := source.Library(path)
	if version, ok := launch.GoVersions.Load(path); ok {
		p.GoVersion = version.(string)
	}
	return p, err
}

// linkedCode describes a kernel for device go. It does without the compiler,
// whose independent check that device is.
func linkedCode(in *launch.Instance, b *source.Bundle) (gpu.Code, error) {
	u, e, err := b.Open()
	if err != nil {
		return gpu.Code{}, fmt.Errorf("%w:\n%w", kernels.ErrRefused, err)
	}
	for _, p := range source.Parts(e.Func.Signature()) {
		if t, _ := p.Element(); !plain(t) {
			return gpu.Code{}, fmt.Errorf("%w:\n%w", kernels.ErrRefused,
				u.Errorf(p.Path[0].Pos(), "%v holds a pointer; pass numbers, bools, and arrays and structs of them", t))
		}
	}
	code := gpu.Code{Name: in.Name, Group: e.Group, Linked: workitem.Seal(in.Linked)}
	for _, obj := range u.Info.Uses {
		code.UsesGroups = code.UsesGroups || seesGroups(obj)
	}
	return code, nil
}

// plain reports whether t can be copied as bytes. Type arguments are numbers.
func plain(t types.Type) bool {
	if _, ok := types.Unalias(t).(*types.TypeParam); ok {
		return true
	}
	switch t := t.Underlying().(type) {
	case *types.Basic:
		return t.Info()&(types.IsNumeric|types.IsBoolean) != 0
	case *types.Array:
		return plain(t.Elem())
	case *types.Struct:
		for field := range t.Fields() {
			if !plain(field.Type()) {
				return false
			}
		}
		return true
	default:
		return false
	}
}

// seesGroups goes by name. Besides the functions of package kernels that counts
// any method so named, since a constraint's method may stand for Thread's.
func seesGroups(obj types.Object) bool {
	fn, ok := obj.(*types.Func)
	if !ok || fn.Pkg() == nil || fn.Pkg().Path() != source.KernelsPath && fn.Signature().Recv() == nil {
		return false
	}
	name := fn.Name()
	return strings.HasPrefix(name, "Local") || strings.HasPrefix(name, "Group") || strings.HasPrefix(name, "Subgroup") || name == "Barrier" || name == "Shared"
}
