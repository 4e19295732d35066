package accel_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/gpu/cuda"
	"github.com/granary/granary/gpu/opencl"
	"github.com/granary/granary/internal/base/trial"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/cuda/nvrtc"
	"github.com/granary/granary/internal/testing/standin"
	"github.com/granary/granary/internal/testing/testdevice"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/raw"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/messages"
)

// kernelFor returns a kernel that stores a value, after some other text.
func kernelFor(d *actors.Device, before string, value int) *raw.Kernel {
	if d.Info().Dialect == gpu.CUDAC {
		return raw.CUDA("k", fmt.Sprintf("%s\nextern \"C\" __global__ void k(int *v) { *v = %d; }", before, value))
	}
	return raw.OpenCL("k", fmt.Sprintf("%s\n__kernel void k(__global int *v) { *v = %d; }", before, value))
}

// The compiler waits for a header that is a pipe, which also shows when it has gone.
func TestAStuckCompilerHoldsUpNothingAndEndsWithItsDevice(t *testing.T) {
	testdevice.Each(t, []string{testdevice.StandIn, "opencl"}, func(t *testing.T, d *actors.Device) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		header := filepath.Join(t.TempDir(), "endless.h")
		if err := syscall.Mkfifo(header, 0o600); err != nil {
			t.Fatal(err)
		}
		t.Setenv("TMPDIR", t.TempDir()) // a killed compiler leaves its files
		stuck := make(chan error, 1)
		go func() {
			_, err := kernelFor(d, `#include "`+header+`"`, 0).Compile(ctx, d)
			stuck <- err
		}()
		pipe, err := os.OpenFile(header, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		for ; err != nil && ctx.Err() == nil; time.Sleep(time.Millisecond) {
			pipe, err = os.OpenFile(header, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		}
		if err != nil {
			t.Fatal(err)
		}
		defer pipe.Close()

		v, fresh := []int32{0}, kernelFor(d, "// "+header, 7)
		if err := d.Run(ctx, raw.Launch{Kernel: fresh, Over: kernels.Range(1), Args: []raw.Arg{raw.InOut(memory.Host(v))}}); err != nil || v[0] != 7 {
			t.Errorf("another kernel gave %d and %v", v[0], err)
		}
		if err := d.Close(ctx); err != nil {
			t.Error(err)
		}
		if err := <-stuck; !errors.Is(err, actors.ErrClosed) {
			t.Errorf("the caller got %v", err)
		}
		for ; err == nil && ctx.Err() == nil; time.Sleep(time.Millisecond) {
			_, err = pipe.WriteString(" ")
		}
		if !errors.Is(err, syscall.EPIPE) {
			t.Errorf("the compiler is still reading: %v", err)
		}
	})
}

func TestARealCompilerIsHeldToItsLimits(t *testing.T) {
	bomb := "#define A0 1,\n"
	for i := range 40 {
		bomb += fmt.Sprintf("#define A%d A%d A%[2]d\n", i+1, i)
	}
	defer func(before trial.Limits) { accel.CompileLimits = before }(accel.CompileLimits)
	for _, backend := range []gpu.Backend{cuda.Backend(), opencl.Backend()} {
		t.Run(backend.Name(), func(t *testing.T) {
			if backend.Name() == "cuda" {
				standin.Install(t)
				t.Setenv(nvrtc.Variable, standin.FindToolkit(t, 13).Root)
			}
			testenv.Backend(t, backend)
			d, err := backend.Open(t.Context(), backend.Name()+":0", gpu.Options{})
			if err != nil {
				t.Fatal(err)
			}
			defer d.Close()
			for words, limits := range map[string]trial.Limits{
				"limit of 500ms":  {Time: 500 * time.Millisecond, Memory: 2 << 30},
				"limit of 96 MiB": {Time: time.Minute, Memory: 96 << 20},
			} {
				accel.CompileLimits = limits
				code := gpu.Code{Name: "k", Source: bomb + "__attribute__((used)) const int v[] = {A40}; // " + words, Raw: &gpu.Raw{Dialect: d.Info().Dialect}}
				_, err := d.Load(t.Context(), code)
				if _, refused := errors.AsType[*gpu.CompileError](err); !refused || !errors.Is(err, messages.ErrTooLarge) || !strings.Contains(err.Error(), words) {
					t.Errorf("got %v, want %q", err, words)
				}
				if _, again := d.Load(t.Context(), code); !errors.Is(again, err) {
					t.Errorf("it was tried again: %v", again)
				}
			}
		})
	}
}
