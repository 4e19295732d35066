package raw_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/raw"
	"github.com/granary/granary/memory"
)

func open(t *testing.T, name string) *actors.Device {
	d, err := actors.Open(t.Context(), name, actors.Options{})
	if err != nil {
		testenv.Missing(t, "device %s: %v", name, err)
	}
	t.Cleanup(func() {
		if failures, err := d.Stats().Failures, d.Close(context.WithoutCancel(t.Context())); failures != 0 || err != nil {
			t.Errorf("the device failed %d times, and closed with %v", failures, err)
		}
	})
	return d
}

func TestViewsOfEachKindOfMemory(t *testing.T) {
	ctx, d := t.Context(), open(t, "opencl")
	for _, kind := range []gpu.Kind{gpu.Device, gpu.Pinned, gpu.Mapped} {
		t.Run(fmt.Sprint(kind), func(t *testing.T) {
			b, err := memory.From(ctx, d, []float32{1, 2, 3, 4, 5, 6}, memory.In(kind))
			if kind == gpu.Mapped && errors.Is(err, errors.ErrUnsupported) {
				testenv.Missing(t, "an OpenCL device with mapped memory: %v", err)
			} else if err != nil {
				t.Fatal(err)
			}
			x, _ := b.View(1, 3)
			y, _ := b.View(3, 5)
			got := make([]float32, 6)
			err = d.Run(ctx, raw.Launch{Kernel: scale, Over: kernels.Range(2), Args: []raw.Arg{raw.Value[float32](10), raw.In(x), raw.InOut(y)}})
			if err = errors.Join(err, b.Read(ctx, got)); err != nil || !slices.Equal(got, []float32{1, 2, 3, 20.5, 30.5, 6}) {
				t.Errorf("%v memory holds %v after %v", kind, got, err)
			}
		})
	}
}

func TestGroupsSharedMemoryAndStructs(t *testing.T) {
	k := raw.OpenCL("mirror", `
		typedef struct { char sign; long bias; } options;
		__kernel void mirror(options o, __global long *v, __global long *kept, __local long *row) {
			size_t i = get_global_id(1) * get_global_size(0) + get_global_id(0), l = get_local_id(0);
			row[l] = v[i];
			barrier(CLK_LOCAL_MEM_FENCE);
			kept[i] = v[i] = o.sign * row[get_local_size(0) - 1 - l] + o.bias;
		}`)
	type options struct {
		Sign int8
		Bias int64
	}
	v, kept := []int64{1, 2, 3, 4, 5, 6, 7, 8}, make([]int64, 8)
	err := open(t, "opencl").Run(t.Context(), raw.Launch{
		Kernel: k, Over: kernels.Range(4, 2), Group: kernels.Range(2), SharedBytes: 16,
		Args: []raw.Arg{raw.Value(options{-1, 10}), raw.InOut(memory.Host(v)), raw.In(memory.Host(kept))},
	})
	if err != nil || !slices.Equal(v, []int64{8, 9, 6, 7, 4, 5, 2, 3}) || slices.Max(kept) != 0 {
		t.Errorf("got %v and %v; a slice passed with In came back as %v", v, err, kept)
	}
}

func TestTheCompilersLog(t *testing.T) {
	d := open(t, "opencl")
	for range 2 { // the second comes from the cache
		if log, err := raw.OpenCL("k", "#warning mind the gap\n__kernel void k() {}").Compile(t.Context(), d); err != nil || !strings.Contains(log, "mind the gap") {
			t.Errorf("got the log %q and %v", log, err)
		}
	}
	_, err := raw.OpenCL("k", "__kernel void k() {\n\tnonsense = A;\n}", "A", "B=").Compile(t.Context(), d)
	if refusal, ok := errors.AsType[*gpu.CompileError](err); !ok || !strings.Contains(refusal.Log, "nonsense") || !strings.Contains(refusal.Log, ":2:") {
		t.Errorf("got %v, want the log with line 2", err)
	}
}

func TestBadLaunchesAreRefused(t *testing.T) {
	d, v := open(t, "opencl"), make([]float32, 4)
	for want, change := range map[string]func(*raw.Launch){
		"Kernel is not set":           func(l *raw.Launch) { l.Kernel = nil },
		"not the name of a function":  func(l *raw.Launch) { l.Kernel = raw.OpenCL("a b", "x") },
		"on one line":                 func(l *raw.Launch) { l.Kernel = raw.OpenCL("k", "x", "A=1\n#error") },
		"source is empty":             func(l *raw.Launch) { l.Kernel = raw.OpenCL("k", " ") },
		"no __kernel function other":  func(l *raw.Launch) { l.Kernel = raw.OpenCL("other", "__kernel void k() {}") },
		"written in cuda-c":           func(l *raw.Launch) { l.Kernel = raw.CUDA("k", "x") },
		"written in ptx":              func(l *raw.Launch) { l.Kernel = raw.PTX("k", "x") },
		"range is not set":            func(l *raw.Launch) { l.Over = kernels.Extent{} },
		"Group is no shape":           func(l *raw.Launch) { l.Group = kernels.Range(0) },
		"do not divide":               func(l *raw.Launch) { l.Group = kernels.Range(3) },
		"use a smaller group":         func(l *raw.Launch) { l.Group = kernels.Range(1 << 20) },
		"loop inside the kernel":      func(l *raw.Launch) { l.Over = kernels.Range(1 << 40) },
		"SharedBytes is -1":           func(l *raw.Launch) { l.SharedBytes = -1 },
		"3 parameters, and got 2":     func(l *raw.Launch) { l.Args = l.Args[:2] },
		"that is __local":             func(l *raw.Launch) { l.Args, l.SharedBytes = l.Args[:2], 8 },
		"check its type's size":       func(l *raw.Launch) { l.Args[0] = raw.Value(2.0) },
		"a pointer takes a slice":     func(l *raw.Launch) { l.Args[1] = raw.Value[int64](8) },
		"int has no layout":           func(l *raw.Launch) { l.Args[0] = raw.Value(2) },
		"[]float32 has no layout":     func(l *raw.Launch) { l.Args[0] = raw.Value(v) },
		"argument 2 is not set":       func(l *raw.Launch) { l.Args[1] = raw.In[float32](nil) },
		"only if they start together": func(l *raw.Launch) { l.Args[1] = raw.In(memory.Host(v[1:])) },
	} {
		l := raw.Launch{Kernel: scale, Over: kernels.Range(4), Args: []raw.Arg{raw.Value[float32](2), raw.In(memory.Host(v)), raw.InOut(memory.Host(v))}}
		change(&l)
		if err := d.Run(t.Context(), l); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := scale.Compile(t.Context(), open(t, "go")); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("device go gave %v", err)
	}
}
