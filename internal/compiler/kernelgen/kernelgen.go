// Package kernelgen checks the kernels of Go packages and writes their messages.
//
// It reads source alone and never builds it, so it works while its own output
// is missing or stale. The output holds no translation of a kernel: it embeds the
// files that the kernel reaches, and those are compiled when the program runs.
package kernelgen

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/granary/granary/internal/compiler/source"
)

// The files that kernelgen owns.
const (
	mainOutput     = "granary_gen.go"
	testOutput     = "granary_gen_test.go"
	externalOutput = "granary_gen_ext_test.go"
	// sourceOutput registers a package's source for the kernels of others.
	sourceOutput = "granary_source.go"
)

// Options say what to generate.
type Options struct {
	// Dir is where patterns and the paths in errors count from.
	Dir string
	// Patterns name packages as the go command does; none means ".".
	Patterns []string
	// Check writes nothing, and fails if anything would change.
	Check bool
}

type generator struct {
	dir      string
	packages map[string]*listed // by import path
	outputs  outputs
	errs     source.Errors
	others   []error // those with no position
}

// Run generates the code. If anything is wrong it changes no file, and its error
// lists all of it, one line each.
func Run(ctx context.Context, o Options) error {
	dir, err := filepath.Abs(o.Dir)
	if err != nil {
		return err
	}
	g := &generator{dir: dir, packages: map[string]*listed{}, outputs: outputs{}}
	roots, err := g.list(ctx, o.Patterns...)
	if err != nil {
		return err
	}
	for _, p := range roots {
		g.report(g.generate(ctx, p))
	}
	if err := errors.Join(append(g.others, g.errs.Err())...); err != nil {
		return err
	}
	return g.outputs.apply(o.Check, g.relative)
}

func (g *generator) report(err error) {
	if list, ok := errors.AsType[source.Errors](err); ok {
		g.errs = append(g.errs, list...)
	} else if one, ok := errors.AsType[source.Error](err); ok {
		g.errs = append(g.errs, one)
	} else if err != nil {
		g.others = append(g.others, err)
	}
}

// relative shortens a path for a message.
func (g *generator) relative(path string) string {
	if rel, err := filepath.Rel(g.dir, path); err == nil && len(rel) < len(path) {
		return rel
	}
	return path
}

// A variant is one of the three packages that a folder builds into.
type variant struct {
	output, path string
	// own holds the files whose kernels it generates, and seen the rest.
	own, seen []source.File
	names     *namer
}

func (g *generator) generate(ctx context.Context, p *listed) error {
	if !p.writable() {
		return fmt.Errorf("package %s is not in a module that you can edit", p.ImportPath)
	}
	plain, err1 := g.read(p, slices.Concat(p.GoFiles, p.CgoFiles))
	tests, err2 := g.read(p, p.TestGoFiles)
	external, err3 := g.read(p, p.XTestGoFiles)
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	names := newNamer(slices.Concat(plain, tests))
	for _, v := range []variant{
		{mainOutput, p.ImportPath, plain, nil, names},
		{testOutput, p.ImportPath, tests, plain, names},
		{externalOutput, p.ImportPath + "_test", external, nil, newNamer(external)},
	} {
		var text []byte
		if slices.ContainsFunc(v.own, func(f source.File) bool { return strings.Contains(f.Text, "granary:") }) {
			text = g.generateVariant(ctx, p, v)
		}
		g.outputs[filepath.Join(p.Dir, v.output)] = text
	}
	if p.registers() { // for kernels elsewhere, so only keep it current
		return g.register(p)
	}
	return nil
}

// read returns those of the named files that kernelgen did not write.
func (g *generator) read(p *listed, names []string) (files []source.File, err error) {
	for _, name := range slices.Sorted(slices.Values(names)) {
		path := filepath.Join(p.Dir, name)
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if !slices.Contains([]string{mainOutput, testOutput, externalOutput, sourceOutput}, name) || !isOutput(text) {
			files = append(files, source.File{Name: g.relative(path), Text: string(text)})
		}
	}
	return files, nil
}

// generateVariant returns nil if there are no kernels, or errors.
func (g *generator) generateVariant(ctx context.Context, p *listed, v variant) []byte {
	root := source.Package{Path: v.path, GoVersion: p.goVersion(), Files: slices.Concat(v.seen, v.own)}
	u := source.Open(root, func(path string) (source.Package, error) { return g.load(ctx, path) })
	if len(u.Entries()) == 0 {
		g.report(u.Err())
	}
	var kernels []*kernel
	var others []definition
	var own []source.Entry
	reached := reachedFiles{}
	for _, e := range u.Entries() {
		if !slices.ContainsFunc(v.own, func(f source.File) bool { return f.Name == e.Pos.Filename }) {
			continue
		}
		e.Derived = e.Kind != source.Ring // for the variables that rules read
		own = append(own, e)
		switch e.Kind {
		case source.Kernel:
			if k := g.checkKernel(u, e, v.names, reached); k != nil {
				kernels = append(kernels, k)
			}
		case source.Ring:
			if r := g.checkRing(u, e, v.names, reached); r != nil {
				others = append(others, r)
			}
		case source.Func:
			if fn := g.checkFunction(u, e, v.names, reached); fn != nil {
				others = append(others, fn)
			}
		}
	}
	if kernels == nil && others == nil {
		return nil
	}
	f := newFile(u.Types(v.path).Name(), v.path, v.names)
	g.report(g.carrySource(f, root, reached, u.Variables(own...), kernels, others))
	for _, k := range kernels {
		k.write(f)
	}
	link(f, kernels)
	text, err := f.format()
	g.report(err)
	return text
}
