package main

import (
	"context"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
)

// A lister writes lines much like those of Go's own api files.
type lister struct {
	module string
	lines  []string
	// aliases has the public name of each hidden type that has one.
	aliases map[*types.TypeName]*types.TypeName
	// reached has the other hidden types that signatures mention. Users cannot name
	// them, and yet may use their fields and methods.
	reached []*types.TypeName
	in      *types.Package
}

// listPackages lists the public packages of the module in dir.
func listPackages(ctx context.Context, dir string) ([]string, error) {
	module, err := output(ctx, dir, "go", "list", "-m")
	if err != nil {
		return nil, err
	}
	l := &lister{module: strings.TrimSpace(module), aliases: map[*types.TypeName]*types.TypeName{}}
	packages, err := l.load(ctx, dir)
	if err != nil {
		return nil, err
	}
	var objects []types.Object
	for _, pkg := range packages {
		for _, name := range pkg.Scope().Names() {
			if o := pkg.Scope().Lookup(name); o.Exported() {
				objects = append(objects, o)
				if hidden := l.behind(o); hidden != nil && l.aliases[hidden.Obj()] == nil {
					l.aliases[hidden.Obj()] = o.(*types.TypeName)
				}
			}
		}
	}
	for _, o := range objects {
		l.object(o)
	}
	for i := 0; i < len(l.reached); i++ { //nolint:intrange // it grows
		l.object(l.reached[i])
	}
	return l.lines, nil
}

func (l *lister) load(ctx context.Context, dir string) (packages []*types.Package, err error) {
	all, err := output(ctx, dir, "go", "list", "-f", `{{if and (ne .Name "main") .GoFiles}}{{.ImportPath}}{{end}}`, "./...")
	if err != nil {
		return nil, err
	}
	paths := slices.DeleteFunc(strings.Fields(all), l.isPrivate)
	compiled, err := output(ctx, dir, "go", append([]string{"list", "-export", "-f", "{{.ImportPath}} {{.Export}}"}, paths...)...)
	if err != nil {
		return nil, err
	}
	files := map[string]string{}
	for line := range strings.Lines(compiled) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		files[path] = file
	}
	imports := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(files[path]) })
	for _, path := range paths {
		pkg, err := imports.Import(path)
		if err != nil {
			return nil, err
		}
		packages = append(packages, pkg)
	}
	return packages, nil
}

func (l *lister) isOurs(path string) bool { return strings.HasPrefix(path+"/", l.module+"/") }

func (l *lister) isPrivate(path string) bool {
	return l.isOurs(path) && (strings.Contains(path+"/", "/internal/") || strings.HasPrefix(path+"/", l.module+"/examples/"))
}

func (l *lister) isHidden(name *types.TypeName) bool {
	return name.Pkg() != nil && l.isOurs(name.Pkg().Path()) && (!name.Exported() || l.isPrivate(name.Pkg().Path()))
}

// behind returns the hidden type, if any, of which o is an alias.
func (l *lister) behind(o types.Object) *types.Named {
	if name, ok := o.(*types.TypeName); ok && name.IsAlias() {
		if named, ok := types.Unalias(o.Type()).(*types.Named); ok && l.isHidden(named.Obj()) {
			return named
		}
	}
	return nil
}

func (l *lister) add(format string, args ...any) {
	path := l.in.Name()
	if l.in.Path() != l.module {
		path = strings.TrimPrefix(l.in.Path(), l.module+"/")
	}
	l.lines = append(l.lines, "pkg "+path+", "+fmt.Sprintf(format, args...))
}

func (l *lister) object(o types.Object) {
	l.in = o.Pkg()
	switch o := o.(type) {
	case *types.Const:
		l.add("const %s %s = %s", o.Name(), l.spell(o.Type()), o.Val().ExactString())
	case *types.Var:
		l.add("var %s %s", o.Name(), l.spell(o.Type()))
	case *types.Func:
		l.add("func %s%s%s", o.Name(), l.typeParams(o.Signature().TypeParams()), l.signature(o.Signature()))
	case *types.TypeName:
		head := "type " + o.Name()
		if generic, ok := o.Type().(interface{ TypeParams() *types.TypeParamList }); ok {
			head += l.typeParams(generic.TypeParams())
		}
		hidden := l.behind(o)
		if o.IsAlias() && (hidden == nil || l.aliases[hidden.Obj()] != o) {
			l.add("%s = %s", head, l.spell(types.Unalias(o.Type())))
			// What a second name of one of our own types offers is promised under that name too.
			if named, ok := types.Unalias(o.Type()).(*types.Named); !ok || hidden != nil || named.Obj().Pkg() == nil || !l.isOurs(named.Obj().Pkg().Path()) {
				return
			}
		}
		l.members(head, o.Name(), types.Unalias(o.Type()))
	}
}

func (l *lister) members(head, name string, t types.Type) {
	switch under := t.Underlying().(type) {
	case *types.Interface:
		l.methodsOfInterface(head, under)
		return
	case *types.Struct:
		l.add("%s struct", head)
		if types.Comparable(t) {
			l.add("%s struct, comparable", head)
		}
		l.fields(head, t, under, map[*types.Struct]bool{})
	default:
		l.add("%s %s", head, l.spell(under))
	}
	// A method of the value is the pointer's too, so moving it there only adds a line.
	for receiver, t := range map[string]types.Type{name: t, "*" + name: types.NewPointer(t)} {
		for method := range types.NewMethodSet(t).Methods() {
			if method.Obj().Exported() {
				l.add("method (%s) %s%s", receiver, method.Obj().Name(), l.signature(method.Type().(*types.Signature)))
			}
		}
	}
}

// fields includes those that embedding promotes to t.
func (l *lister) fields(head string, t types.Type, s *types.Struct, seen map[*types.Struct]bool) {
	seen[s] = true
	for i := range s.NumFields() {
		f := s.Field(i)
		if found, path, _ := types.LookupFieldOrMethod(t, true, nil, f.Name()); f.Exported() && found == f {
			promoted := ""
			if len(path) > 1 { // a literal cannot set it
				promoted = "promoted "
			}
			l.add("%s struct, %s%s %s", head, promoted, f.Name(), l.spell(f.Type()))
			tag := reflect.StructTag(s.Tag(i))
			if key, _, _ := strings.Cut(tag.Get("json"), ","); key != "" && key != "-" && tag.Get("protobuf") == "" {
				l.add("%s struct, %s in JSON %q", head, f.Name(), key)
			}
		}
		inner := f.Type().Underlying()
		if pointer, ok := inner.(*types.Pointer); ok {
			inner = pointer.Elem().Underlying()
		}
		if inner, ok := inner.(*types.Struct); ok && f.Embedded() && !seen[inner] {
			l.fields(head, t, inner, seen)
		}
	}
}

// methodsOfInterface names all the methods on one line if users can implement the
// interface, so that adding one breaks that line.
func (l *lister) methodsOfInterface(head string, i *types.Interface) {
	var names []string
	sealed := false
	for method := range i.Methods() {
		if sealed = sealed || !method.Exported(); method.Exported() {
			names = append(names, method.Name())
			l.add("%s interface, %s%s", head, method.Name(), l.signature(method.Signature()))
		}
	}
	switch {
	case !i.IsMethodSet():
		l.add("%s %s", head, l.spell(i))
	case sealed:
		l.add("%s interface, unexported methods", head)
	default:
		l.add("%s interface { %s }", head, strings.Join(names, ", "))
	}
}
