package kerneltool

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/interp"
	"github.com/granary/granary/internal/compiler/kernelfile"
	"github.com/granary/granary/internal/compiler/source"
)

// CheckSource compiles the named kernels and rings of a file, or all of them, and writes a
// line for each that is sound, with notes on how it runs on a CPU. The error lists all that is wrong with the others.
func CheckSource(ctx context.Context, w io.Writer, file string, names ...string) error {
	unit, err := kernelfile.Open(ctx, file)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		if err := unit.Err(); err != nil {
			return err
		}
		if len(unit.Entries()) == 0 {
			return fmt.Errorf("%s has no kernel; write //granary:kernel directly above one", file)
		}
		for _, e := range unit.Entries() {
			if isGeneric(e) {
				fmt.Fprintf(w, "%s: type-checked only; to compile it give type arguments, as in '%[1]s[float32]'\n", e.Name)
			} else {
				names = append(names, e.Name)
			}
		}
	}
	var refusals source.Errors
	for _, name := range names {
		notes, err := check(unit, name)
		if list, ok := errors.AsType[source.Errors](err); ok {
			refusals = append(refusals, list...)
		} else if err != nil {
			return err
		} else {
			fmt.Fprintf(w, "%s: ok\n", name)
			for _, n := range notes {
				fmt.Fprintf(w, "  %v\n", n)
			}
		}
	}
	return refusals.Err()
}

func check(unit *source.Unit, name string) ([]compiler.Note, error) {
	if e, err := unit.Entry(name); err == nil && e.Kind == source.Ring {
		bundle, err := unit.Bundle(name)
		if err == nil {
			_, err = compiler.CompileRing(bundle)
		}
		return nil, err
	}
	k, err := compile(unit, name, false)
	if err != nil {
		return nil, err
	}
	code, err := k.Emit(compiler.Options{})
	return code.Notes(false), err
}

// CheckRaces interprets the launch, and returns its first race or fault.
func (l *Launch) CheckRaces(ctx context.Context, w io.Writer) error {
	if _, err := l.Interpret(ctx, interp.Options{Races: true}); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "%s: no race or fault in %d work-items\n", l.Kernel.Name, l.Over.Len())
	return err
}
