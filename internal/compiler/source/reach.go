package source

import (
	"go/ast"
	"go/types"
	"strconv"
	"strings"
)

// reach is all that some entries refer to, directly or not.
type reach struct {
	u     *Unit
	decls []*Decl
	seen  map[*Decl]bool
	// wanted has the packages referred to, each with a place that does so.
	wanted map[string]ast.Node
	// named and methods meet in a generic call: any method that a constraint
	// names may be called on any type that is reached.
	named   []*types.Named
	methods map[string]bool
	// derived is set if a function reaches the rule of its derivative.
	derived bool
}

// Reached returns the declaration of e and all those that it refers to.
func (u *Unit) Reached(e Entry) []*Decl { return u.reach(e).decls }

func (u *Unit) reach(entries ...Entry) *reach {
	r := &reach{u: u, seen: map[*Decl]bool{}, wanted: map[string]ast.Node{}, methods: map[string]bool{}}
	for _, e := range entries {
		r.derived = r.derived || e.Derived
		for _, h := range e.functions() {
			if h.Func != nil {
				r.add(h.Func)
			}
		}
		if e.Func != nil && e.Others != nil {
			r.add(e.Func.Pkg().Scope().Lookup(e.Name + MessageSuffix))
		}
	}
	for next := 0; next < len(r.decls); {
		for ; next < len(r.decls); next++ {
			d := r.decls[next]
			r.walk(d.file, d.Node)
			if d.repeats != nil {
				r.walk(d.file, d.repeats)
			}
		}
		for _, t := range r.named {
			for m := range t.Methods() {
				if r.methods[m.Name()] {
					r.add(m)
				}
			}
		}
	}
	return r
}

func (r *reach) add(obj types.Object) {
	d := r.u.Decl(obj)
	if d == nil || r.seen[d] {
		return
	}
	r.seen[d] = true
	r.decls = append(r.decls, d)
	if fn, ok := obj.(*types.Func); ok && r.derived {
		if rule, _ := r.u.Rule(fn); rule != nil {
			r.add(rule)
		}
	}
	if name, ok := obj.(*types.TypeName); ok {
		if t, ok := name.Type().(*types.Named); ok {
			r.named = append(r.named, t)
		}
	}
}

func (r *reach) walk(f *file, root ast.Node) {
	info := r.u.Info
	ast.Inspect(root, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.InterfaceType:
			for _, m := range n.Methods.List {
				for _, name := range m.Names {
					r.methods[name.Name] = true
				}
			}
		case *ast.Ident:
			switch obj := info.Uses[n].(type) {
			case nil:
				if _, defines := info.Defs[n]; !defines {
					r.guessImport(f, n)
				}
			case *types.PkgName:
				r.want(obj.Imported().Path(), n)
			default:
				if obj == types.Universe.Lookup("error") {
					r.methods["Error"] = true
				}
				r.add(obj)
				r.addKmath(obj, n)
			}
		}
		return true
	})
}

func (r *reach) want(path string, at ast.Node) {
	if r.wanted[path] == nil && path != "unsafe" {
		r.wanted[path] = at
	}
}

// guessImport looks for the package behind an unresolved name. Until a
// package is loaded its name is unknown: "example.com/go-vec/v2" may be vec.
func (r *reach) guessImport(f *file, id *ast.Ident) {
	for _, spec := range f.syntax.Imports {
		path, _ := strconv.Unquote(spec.Path.Value)
		dotted := spec.Name != nil && spec.Name.Name == "."
		odd := spec.Name == nil && !isStandard(path, f.pkg.Path) && f.mentions(id) && strings.Contains(strings.ReplaceAll(path, "-", ""), id.Name)
		versioned := spec.Name == nil && f.mentions(id) && strings.HasSuffix(path, "/"+id.Name+"/v2") // as math/rand/v2 is
		if dotted || odd || versioned {
			r.want(path, id)
		}
	}
}

// mentions reports whether id is followed by a dot, as a package's name is.
func (f *file) mentions(id *ast.Ident) bool {
	return strings.HasPrefix(f.Text[id.End()-f.syntax.FileStart:], ".")
}

func (r *reach) addKmath(obj types.Object, at ast.Node) {
	if fn, ok := obj.(*types.Func); ok && r.u.isKmathStub(fn) {
		r.want(KmathPath, at)
		if twin := r.u.KmathTwin(fn); twin != nil {
			r.add(twin)
		}
	}
}

// isKmathStub reports whether fn is a function of package math that kmath
// implements. The built-in declarations mark those with a comment.
func (u *Unit) isKmathStub(fn *types.Func) bool {
	d := u.Decl(fn)
	if d == nil || !d.Builtin() {
		return false
	}
	doc := d.Node.(*ast.FuncDecl).Doc
	return doc.Text() == "kmath\n"
}

// KmathTwin returns the generic function of kmath that stands in for a
// function of package math, or nil.
func (u *Unit) KmathTwin(fn *types.Func) *types.Func {
	kmath := u.Types(KmathPath)
	if kmath == nil || !u.isKmathStub(fn) {
		return nil
	}
	twin, _ := kmath.Scope().Lookup(fn.Name()).(*types.Func)
	if twin == nil {
		return nil
	}
	// A bundle brings its own kmath, and the type checker has not seen this call.
	signature, err := twin.Type(), error(nil)
	if twin.Signature().TypeParams().Len() > 0 {
		signature, err = types.Instantiate(nil, signature, []types.Type{types.Typ[types.Float64]}, true)
	}
	if err != nil || !types.Identical(signature, fn.Type()) {
		return nil
	}
	return twin
}
