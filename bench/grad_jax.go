package main

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/launch/pool"
)

//go:embed jax/problems.py
var jaxProblems string

func againstJAX(ctx context.Context) (_ *contest, err error) {
	python, err := exec.LookPath("bin/jax/bin/python")
	if err != nil {
		return nil, fmt.Errorf(`%w: JAX is not in bin/jax; run "make jax"`, errNoBaseline)
	}
	dir, err := os.MkdirTemp("", "granary-jax-")
	if err != nil {
		return nil, err
	}
	d, err := actors.Open(ctx, "cpu", actors.Options{})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	all := problems()
	for _, p := range all {
		err = errors.Join(err, p.save(dir))
	}
	cmd := exec.CommandContext(ctx, python, "-c", jaxProblems, dir)
	cmd.Stderr, cmd.Env = os.Stderr, append(os.Environ(), "JAX_PLATFORMS=cpu")
	orders, errIn := cmd.StdinPipe()
	output, errOut := cmd.StdoutPipe()
	if err = errors.Join(err, errIn, errOut); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, d.Close(ctx), os.RemoveAll(dir))
	}
	answers := bufio.NewReader(output)
	var ours, theirs []sample
	for _, p := range all {
		ours, theirs = append(ours, timed(1, inTurn(d, p.gradient...))), append(theirs, func(context.Context) (ns float64, err error) {
			if _, err = fmt.Fprintln(orders, p.name); err == nil {
				_, err = fmt.Fscanln(answers, &ns)
			}
			return ns, err
		})
	}
	return &contest{
		ours: geometricMean(ours), baseline: geometricMean(theirs),
		check: func(ctx context.Context) (err error) {
			for i, p := range all {
				own, err1 := least(ctx, ours[i])
				other, err2 := least(ctx, theirs[i])
				fmt.Fprintf(details, "bench: %s with its gradient takes %.0f µs, and in JAX %.0f µs\n", p.name, own/1e3, other/1e3)
				err = errors.Join(err, err1, err2, p.compare(dir))
			}
			return err
		},
		close: func() error { return errors.Join(orders.Close(), cmd.Wait(), d.Close(ctx), os.RemoveAll(dir)) },
	}, nil
}

func (p problem) save(dir string) error {
	err := os.WriteFile(filepath.Join(dir, p.name+".weights"), pool.Bytes(p.weights), 0o600)
	for i, in := range p.inputs {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, fmt.Sprint(p.name, ".", i)), pool.Bytes(in), 0o600))
	}
	return err
}

// compare holds the output and the gradients to JAX's.
func (p problem) compare(dir string) error {
	ours := slices.Concat(append([][]float64{p.output}, p.gradients...)...)
	theirs := make([]float64, len(ours))
	text, err := os.ReadFile(filepath.Join(dir, p.name+".results"))
	if copy(pool.Bytes(theirs), text); err != nil {
		return err
	}
	for i, x := range ours {
		if !(math.Abs(x-theirs[i]) <= 1e-9*(1+math.Abs(x))) {
			return fmt.Errorf("%s: number %d of the results is %v, and in JAX %v", p.name, i, x, theirs[i])
		}
	}
	return nil
}
