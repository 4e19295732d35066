package main

import (
	"context"
	_ "embed" // for the C baselines
	"errors"
	"reflect"
	"runtime"
	"slices"

	"github.com/ebitengine/purego"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/gpu/cpu"
	"github.com/granary/granary/internal/launch/pool"
)

//go:embed c/loops.c
var loopsSource string

var cLoopNames = []string{"saxpy", "black_scholes", "mandelbrot", "nbody", "stencil"}

// cLoops is c/loops.c, compiled and loaded.
type cLoops struct {
	addresses []uint64
	close     func() error
}

// compileLoops has the driver of device cpu compile the C, so that it gets the very
// compiler and flags that our kernels get. The loops are then called directly.
func compileLoops(ctx context.Context) (cLoops, error) {
	driver, err := cpu.Compiled().Open(ctx, "cpu", gpu.Options{Threads: 1})
	if err != nil {
		return cLoops{}, err
	}
	module, err := driver.Load(ctx, gpu.Code{Name: "loops", Source: loopsSource, Params: []gpu.Param{{Slice: true, Size: 8, Written: true}}, ArgBytes: 16})
	if err != nil {
		return cLoops{}, errors.Join(err, driver.Close())
	}
	c := cLoops{make([]uint64, len(cLoopNames)), func() error { return errors.Join(module.Close(), driver.Close()) }}
	if err := module.Launch(ctx, &gpu.Launch{Size: [3]int{1, 1, 1}, Args: []gpu.Arg{{Host: pool.Bytes(c.addresses), Len: len(c.addresses)}}}); err != nil {
		return cLoops{}, errors.Join(err, c.close())
	}
	return c, nil
}

// bind returns a call of the job's C loop. Its arguments are on Go's heap,
// which does not move.
func (c cLoops) bind(j job) func() error {
	loop := uintptr(c.addresses[slices.Index(cLoopNames, j.cLoop)])
	words := make([]uintptr, len(j.cArgs))
	for i, arg := range j.cArgs {
		if n, ok := arg.(int); ok {
			words[i] = uintptr(n)
		} else {
			words[i] = reflect.ValueOf(arg).Pointer()
		}
	}
	return func() error {
		purego.SyscallN(loop, words...)
		runtime.KeepAlive(j.cArgs)
		return nil
	}
}
