package source

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

// Sizes is the layout of every device: that of Go on a 64-bit machine.
var Sizes = types.SizesFor("gc", "amd64")

// Unit is a package that holds kernels, with all that they reach.
type Unit struct {
	// Info describes the syntax of every package in the unit.
	Info *types.Info

	fset     *token.FileSet
	load     Loader
	root     *pkg
	packages map[string]*pkg
	absent   map[string]error
	decls    map[types.Object]*Decl
	entries  []Entry
	errs     Errors
}

type pkg struct {
	Package
	files []*file

	types    *types.Package
	typeErrs []types.Error
	checking bool
	// partial is set when an import was not loaded, here or further down, so
	// that loading another package may change the types.
	partial bool
}

type file struct {
	File
	pkg     *pkg
	syntax  *ast.File
	builtin bool
}

// Open parses and checks root. What is wrong with it is reported by Err and
// by Bundle.
func Open(root Package, load Loader) *Unit {
	u := &Unit{
		Info: &types.Info{
			Types:      map[ast.Expr]types.TypeAndValue{},
			Defs:       map[*ast.Ident]types.Object{},
			Uses:       map[*ast.Ident]types.Object{},
			Instances:  map[*ast.Ident]types.Instance{},
			Selections: map[*ast.SelectorExpr]*types.Selection{},
		},
		fset: token.NewFileSet(), load: load,
		packages: map[string]*pkg{}, absent: map[string]error{}, decls: map[types.Object]*Decl{},
	}
	if u.root, u.errs = u.parse(root); u.errs != nil {
		return u
	}
	u.packages[root.Path] = u.root
	u.findEntries()
	for more := len(u.entries) > 0; more; {
		more = u.checkAndLoad()
	}
	return u
}

// checkAndLoad type-checks what is loaded, then loads the packages that the
// entries turn out to need. It reports whether there were any.
func (u *Unit) checkAndLoad() (more bool) {
	for _, p := range u.packages {
		if p.partial {
			p.types = nil
		}
	}
	for _, p := range u.packages {
		u.check(p)
	}
	for i := range u.entries {
		for _, e := range u.entries[i].functions() {
			e.Func, _ = u.Info.Defs[e.decl.Name].(*types.Func)
		}
	}
	for path := range u.reach(append([]Entry{{Derived: true}}, u.entries...)...).wanted { // rules too
		if _, tried := u.absent[path]; !tried && u.packages[path] == nil {
			u.add(path)
			more = true
		}
	}
	return more
}

func (u *Unit) add(path string) {
	src, err := Package{Path: path}, error(nil)
	switch {
	case path == KernelsPath:
		// Its loaded part is optional: a kernel may need only the intrinsics.
		if loaded, err := u.load(path); err == nil {
			src = loaded
		}
	case builtinNames[path] != nil:
	case isStandard(path, u.root.Path):
		err = refusedPackage(path)
	default:
		src, err = u.load(path)
	}
	if err != nil {
		u.absent[path] = err
		return
	}
	src.Path = path
	p, errs := u.parse(src)
	if errs != nil {
		u.absent[path] = errs
		return
	}
	u.packages[path] = p
}

func (u *Unit) parse(src Package) (*pkg, Errors) {
	p := &pkg{Package: src}
	for _, f := range builtinFiles(src.Path) {
		p.files = append(p.files, &file{File: f, pkg: p, builtin: true})
	}
	for _, f := range src.Files {
		p.files = append(p.files, &file{File: f, pkg: p})
	}
	var errs Errors
	for _, f := range p.files {
		start := token.Position{Filename: f.Name, Line: 1, Column: 1}
		if len(f.Text) > MaxBytes && (len(p.files) == 1 || strings.Contains(f.Text, directivePrefix)) {
			errs = append(errs, Error{Pos: start, Msg: fmt.Sprintf("the file has %d bytes and the limit is %d; pass large tables as slices", len(f.Text), MaxBytes)})
			continue
		}
		var err error
		var list scanner.ErrorList
		f.syntax, err = parser.ParseFile(u.fset, f.Name, f.Text, parser.ParseComments|parser.SkipObjectResolution)
		switch {
		case errors.As(err, &list):
			for _, e := range list {
				errs = append(errs, Error{Pos: e.Pos, Msg: e.Msg})
			}
		case err != nil:
			errs = append(errs, Error{Pos: start, Msg: err.Error()})
		default:
			errs = append(errs, u.checkShape(f)...)
		}
	}
	if errs == nil {
		errs = u.checkExpansion(p)
	}
	return p, errs
}

func (u *Unit) check(p *pkg) {
	if p.types != nil {
		return
	}
	p.checking, p.partial, p.typeErrs = true, false, nil
	conf := types.Config{
		GoVersion: p.GoVersion,
		Sizes:     Sizes,
		Importer:  importer{u, p},
		Error: func(err error) {
			var e types.Error
			// An intrinsic has no body, which Go allows only if it is not generic.
			if errors.As(err, &e) && !p.isBuiltin(e.Pos) {
				p.typeErrs = append(p.typeErrs, e)
			}
		},
	}
	var syntax []*ast.File
	for _, f := range p.files {
		syntax = append(syntax, f.syntax)
	}
	p.types, _ = conf.Check(p.Path, u.fset, syntax, u.Info)
	p.checking = false
	for _, f := range p.files {
		u.index(f)
	}
}

func (p *pkg) isBuiltin(pos token.Pos) bool {
	return slices.ContainsFunc(p.files, func(f *file) bool { return f.builtin && contains(f.syntax, pos) })
}

type importer struct {
	u    *Unit
	from *pkg
}

func (im importer) Import(path string) (*types.Package, error) {
	if path == "unsafe" {
		return types.Unsafe, nil
	}
	p := im.u.packages[path]
	if p != nil && p.checking {
		im.u.absent[path] = fmt.Errorf("package %s imports itself, directly or through others", path)
	}
	if p == nil || p.checking {
		im.from.partial = true
		return nil, errors.New("not loaded")
	}
	im.u.check(p)
	im.from.partial = im.from.partial || p.partial
	return p.types, nil
}

// Err reports syntax errors, bad directives, and what is wrong with the
// declarations that any entry reaches.
func (u *Unit) Err() error {
	return slices.Concat(u.errs, u.problems(u.reach(u.entries...))).Err()
}

// Entries returns the functions that bear a directive, in source order.
func (u *Unit) Entries() []Entry { return u.entries }

// Types returns a loaded package, or nil.
func (u *Unit) Types(importPath string) *types.Package {
	if p := u.packages[importPath]; p != nil {
		return p.types
	}
	return nil
}

// Position ignores //line comments, so that it always names a real line.
func (u *Unit) Position(pos token.Pos) token.Position { return u.fset.PositionFor(pos, false) }

// Errorf makes an error at a position.
func (u *Unit) Errorf(pos token.Pos, format string, args ...any) Error {
	return Error{Pos: u.Position(pos), Msg: fmt.Sprintf(format, args...)}
}
