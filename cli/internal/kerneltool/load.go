// Package kerneltool is what the kernel commands do: it makes a launch from a
// source file and JSON, and checks and verifies one.
package kerneltool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/granary/granary/internal/base/utf"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/kernelfile"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/compiler/typedjson"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/kernels"
)

const (
	// MaxSliceBytes bounds all the slices of a launch together.
	MaxSliceBytes = 1<<31 - 1
	// MaxArgsText bounds the JSON.
	MaxArgsText = 1 << 30
)

// A Request is a launch as a command line spells it.
type Request struct {
	File string
	// Name may have type arguments, as in "Sum[float32]".
	Name string
	// Over is "N", "N,N" or "N,N,N".
	Over string
	// Args is JSON, "@" and a file's name, or "@-" for Stdin.
	Args  string
	Stdin io.Reader
	// Adjoints, unless nil, is like Args, and has the weights for a gradient.
	Adjoints *string
}

// A Launch is a kernel with its range and arguments.
type Launch struct {
	program.Raw
	params  []typedjson.Param
	weights [][]byte
}

// Load compiles the kernel and reads its arguments.
func (r Request) Load(ctx context.Context) (*Launch, error) {
	over, err := parseRange(r.Over)
	if err != nil {
		return nil, err
	}
	if r.Adjoints != nil && *r.Adjoints == "" {
		return nil, errNoAdjoints
	} else if r.Adjoints != nil && *r.Adjoints == "@-" && r.Args == "@-" {
		return nil, errors.New("--args and --adjoints cannot both be the standard input; put one in a file")
	}
	unit, err := kernelfile.Open(ctx, r.File)
	if err != nil {
		return nil, err
	}
	k, err := compile(unit, r.Name, r.Adjoints != nil)
	if err != nil {
		return nil, err
	}
	l := &Launch{Raw: program.Raw{Kernel: k, Over: over}}
	for _, p := range k.Params {
		t, err := typedjson.For(p.Type)
		if err != nil {
			return nil, fmt.Errorf("parameter %s: %w", p.Name, err)
		}
		l.params = append(l.params, typedjson.Param{Name: p.Name, Type: t, Slice: p.Slice, Path: p.Path})
	}
	// A read of a terminal or a pipe cannot be interrupted, so it is left behind.
	done := make(chan error, 1)
	go func() { done <- r.readArgs(l) }()
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (r Request) readArgs(l *Launch) error {
	err := r.readJSON("--args", r.Args, func(text []byte) (err error) {
		l.Args, err = typedjson.DecodeArgs(text, l.params, MaxSliceBytes)
		return err
	})
	if err != nil || r.Adjoints == nil {
		return err
	}
	return r.readJSON("--adjoints", *r.Adjoints, func(text []byte) (err error) {
		l.weights, err = typedjson.DecodeWeights(text, l.params, l.Args, MaxSliceBytes)
		return err
	})
}

// readJSON hands decode the text that a flag's value stands for.
func (r Request) readJSON(flag, value string, decode func([]byte) error) error {
	path, fromFile := strings.CutPrefix(value, "@")
	in := io.Reader(strings.NewReader(value))
	if fromFile && path == "-" {
		in = r.Stdin
	} else if fromFile {
		f, err := os.Open(path)
		if err != nil {
			return fmt.Errorf("%s: %w", flag, err)
		}
		defer f.Close()
		if info, err := f.Stat(); err == nil && info.Size() > MaxArgsText {
			return fmt.Errorf("%s: %w", flag, errArgsText)
		}
		in = f
	}
	text, err := io.ReadAll(io.LimitReader(utf.NewReader(in), MaxArgsText+1))
	if err == nil && len(text) > MaxArgsText {
		err = errArgsText
	} else if err == nil {
		err = decode(text)
	}
	if bad, ok := errors.AsType[*typedjson.Error](err); ok && fromFile {
		return fmt.Errorf("%s %s, line %d: %w", flag, value, bad.Line, err)
	} else if ok && strings.HasSuffix(value, ".json") {
		return fmt.Errorf("%s: %w; to read a file, write @%s", flag, err, value)
	} else if err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return nil
}

var errArgsText = fmt.Errorf(`the JSON is over the limit of %d bytes; write {"len": N} for slices of zeros`, MaxArgsText)

// WriteSlices writes the slices' present contents as JSON.
func (l *Launch) WriteSlices(ctx context.Context, w io.Writer) error {
	return typedjson.WriteSlices(stoppable{ctx, w}, l.params, l.Args)
}

// A stoppable writer fails once its context has ended: printing a gigabyte
// takes longer than most kernels.
type stoppable struct {
	ctx context.Context
	w   io.Writer
}

func (s stoppable) Write(p []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	return s.w.Write(p)
}

func parseRange(text string) (kernels.Extent, error) {
	if text == "" {
		return kernels.Extent{}, errors.New("--over is missing; give the number of work-items, as in --over 1000 or --over 640,480")
	}
	var sizes []int
	for part := range strings.SplitSeq(text, ",") {
		part = strings.TrimSpace(part)
		n, err := strconv.Atoi(part)
		// 1,000 would be a range of 1 by 0, which runs nothing.
		if err != nil || len(part) > 1 && part[0] == '0' {
			return kernels.Extent{}, fmt.Errorf("--over %s: %q is not a size; give one to three plain numbers, as in 1000000 or 640,480", text, part)
		}
		sizes = append(sizes, n)
	}
	over := kernels.Range(sizes...)
	if err := over.Err(); err != nil {
		return over, fmt.Errorf("--over %s: %w", text, err)
	}
	return over, nil
}

// Compile compiles one kernel of a file.
func Compile(ctx context.Context, file, name string) (*compiler.Kernel, error) {
	unit, err := kernelfile.Open(ctx, file)
	if err != nil {
		return nil, err
	}
	return compile(unit, name, false)
}

func compile(unit *source.Unit, name string, derived bool) (*compiler.Kernel, error) {
	name, typeArgs := source.SplitName(name)
	entry, err := unit.Entry(name)
	if err != nil {
		return nil, err
	}
	if isGeneric(entry) && typeArgs == nil {
		return nil, unit.Errorf(entry.Func.Pos(), "%s is generic; name it with its type arguments, as in '%[1]s[float32]'", name)
	}
	cut := unit.Bundle
	if derived {
		cut = unit.DerivedBundle
	}
	bundle, err := cut(name, typeArgs...)
	if err != nil {
		return nil, err
	}
	if entry.Kind == source.Func {
		return compiler.CompileFunc(bundle)
	}
	return compiler.Compile(bundle)
}

func isGeneric(e source.Entry) bool {
	return e.Func != nil && e.Func.Signature().TypeParams().Len() > 0
}
