// Package project finds every kernel and ring of this repository, for the tests that put them all through a vendor's compiler.
package project

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/testing/testenv"
)

// Directives returns the Go files of the project that mark a kernel or a ring,
// with the number of marks in each. Bad programs live in testdata and in strings.
func Directives(t *testing.T, without ...string) map[string]int {
	root, files := testenv.Root(t), map[string]int{}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && slices.Contains(append(without, ".git", "bin", "dist", "testdata"), entry.Name()) {
			return fs.SkipDir
		}
		if !strings.HasSuffix(path, ".go") {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, group := range file.Comments {
			for _, c := range group.List {
				if strings.HasPrefix(c.Text, "//granary:kernel") || strings.HasPrefix(c.Text, "//granary:ring") {
					files[path]++
				}
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// Bundles returns an entry, or if it is generic, its instances for the first
// two of a few types that it allows.
func Bundles(unit *source.Unit, e source.Entry) (found []*source.Bundle, err error) {
	if e, err = unit.Entry(e.Name); err != nil {
		return nil, err
	}
	n := e.Func.Signature().TypeParams().Len()
	for _, typ := range []string{"float32", "float64", "int64", "uint32", "uint8", "complex64", "complex128"} {
		b, refusal := unit.Bundle(e.Name, slices.Repeat([]string{typ}, n)...)
		if refusal == nil && n > 0 {
			_, refusal = compiler.Compile(b)
		}
		if err = refusal; err == nil {
			found = append(found, b)
		}
		if n == 0 || len(found) == 2 {
			break
		}
	}
	if found != nil {
		return found, nil
	}
	return nil, err
}

// Emit gives a ring queues and keys that are numbers in one turn, and passes and strings in the
// other. A ring that keeps time always runs in passes.
func Emit(d compiler.Dialect, e source.Entry, b *source.Bundle, turn int) (string, error) {
	if e.Kind == source.Ring {
		return emitRing(d, b, 63*turn)
	}
	k, err := compiler.Compile(b)
	if err != nil {
		return "", err
	}
	code, err := k.Emit(compiler.Options{Dialect: d})
	return code.Source, err
}

// emitRing gives a ring a kernel of its own, in which it is the target of all its sends.
func emitRing(d compiler.Dialect, b *source.Bundle, maxKeyLen int) (string, error) {
	r, err := compiler.CompileRing(b)
	if err != nil {
		return "", err
	}
	size, post := source.Sizes.Sizeof, -1
	for _, h := range r.Handles {
		if h.Kind != ir.Buffer {
			post = max(post, h.Size)
		}
	}
	shape := layout.NewShape([]layout.Ring{{
		MaxKeyLen: maxKeyLen, State: int(size(r.StateType)), Message: int(size(r.MessageType)), Reply: int(size(r.ReplyType)),
		Links: make([]int, len(r.Handles)),
	}}, post)
	shape.Mail = true
	if shape.Passes = maxKeyLen > 0 || r.Timed; r.Timed {
		shape.KeepTime()
	}
	return compiler.EmitRings(d, shape, []*compiler.Ring{r}), nil
}
