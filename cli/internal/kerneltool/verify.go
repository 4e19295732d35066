package kerneltool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/interp"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/device/profile"
	"github.com/granary/granary/internal/launch/program"
)

// maxReferenceSteps bounds the interpreter's run to a few seconds.
var maxReferenceSteps int64 = 200_000_000

// An outcome is the arguments after one run, and who ran it.
type outcome struct {
	args [][]byte
	by   string
}

// Verify runs the launch in the interpreter and, repeats times over, on each
// device at several lane counts, and writes a line for each. It fails on a
// fault, a race, or a result that differs where the same bits are promised.
func (l *Launch) Verify(ctx context.Context, w io.Writer, devices []profile.Device, repeats int) error {
	if repeats < 1 {
		return fmt.Errorf("cannot verify with %d runs; --repeat takes 1 or more", repeats)
	}
	reference, err := l.interpret(ctx, w)
	if err != nil {
		return err
	}
	for _, device := range devices {
		counts, err := program.LaneCounts(l.Kernel, device.Info())
		if err != nil {
			return err
		}
		for _, lanes := range counts {
			got, err := l.repeat(ctx, device, lanes, repeats)
			if err != nil {
				return err
			}
			exact := device.Info().Features.Has(gpu.Exact)
			verdict := "taken as the reference"
			if reference == nil && exact {
				reference = got
			} else if reference == nil {
				verdict = "no reference to compare with"
			} else if difference := l.firstDifference(reference, got); difference == "" {
				verdict = "same as " + reference.by
			} else if exact && !l.Kernel.Fast {
				return l.mismatch("results differ", difference)
			} else {
				verdict = "differs, as a fast kernel or an inexact device may: " + difference
			}
			fmt.Fprintf(w, "%s: %d of %[2]d runs alike; %s\n", got.by, repeats, verdict)
		}
	}
	return nil
}

// fresh returns the launch on copies of the slices that it writes.
func (l *Launch) fresh() program.Raw {
	raw := l.Raw
	raw.Args = slices.Clone(raw.Args)
	for i, p := range raw.Kernel.Params {
		if p.Written {
			raw.Args[i] = append(make([]byte, 0, len(l.Args[i])+16), l.Args[i]...) // never packed, so aligned
		}
	}
	return raw
}

// interpret returns nil if the launch is too large.
func (l *Launch) interpret(ctx context.Context, w io.Writer) (*outcome, error) {
	raw := l.fresh()
	_, err := raw.Interpret(ctx, interp.Options{Races: true, MaxSteps: maxReferenceSteps})
	if errors.Is(err, interp.ErrTooLarge) {
		fmt.Fprintln(w, "interpreter: skipped, so races may be missed; verify a smaller launch too")
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	fmt.Fprintln(w, "interpreter: no race; taken as the reference")
	return &outcome{raw.Args, "the interpreter"}, nil
}

func (l *Launch) repeat(ctx context.Context, device profile.Device, lanes, repeats int) (first *outcome, err error) {
	by := fmt.Sprintf("%s (lanes: %d)", device.Info().ID, lanes)
	for run := 1; run <= repeats; run++ {
		raw := l.fresh()
		if err := device.Run(ctx, program.Tuned{Message: raw, Lanes: lanes}); err != nil {
			return nil, fmt.Errorf("%s: %w", by, err)
		}
		if first == nil {
			first = &outcome{raw.Args, by}
		} else if difference := l.firstDifference(&outcome{first.args, "run 1"}, &outcome{raw.Args, fmt.Sprint("run ", run)}); difference != "" {
			return nil, l.mismatch(by+" is not deterministic", difference)
		}
	}
	return first, nil
}

func (l *Launch) mismatch(what, difference string) error {
	cause := "look for a race with kernel check, and if there is none, report a bug in Granary"
	if ir.Contains(l.Kernel.Program().Body, func(in *ir.Instr) bool { return in.Op == ir.Atomic }) {
		cause = "the kernel uses atomics, whose order is not fixed"
	} else if l.Kernel.Fast {
		cause = "the kernel is fast, so its rounding is not fixed"
	}
	return fmt.Errorf("kernel %s: %s: %s; %s", l.Kernel.Name, what, difference, cause)
}

// firstDifference compares values as JSON, which tells all bits apart except
// those of padding and of a NaN.
func (l *Launch) firstDifference(a, b *outcome) string {
	for i, p := range l.params {
		x, y, size := a.args[i], b.args[i], p.Type.Size()
		if bytes.Equal(x, y) {
			continue
		}
		for at := range x {
			if x[at] == y[at] {
				continue
			}
			path, leaf := p.Type.At(at % size)
			if leaf == nil {
				continue
			}
			start := at - at%leaf.Size()
			if one, other := leaf.Append(nil, x[start:]), leaf.Append(nil, y[start:]); !bytes.Equal(one, other) {
				return fmt.Sprintf("%s[%d]%s is %s from %s and %s from %s", p.Name, at/size, path, one, a.by, other, b.by)
			}
		}
	}
	return ""
}
