package remote_test

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/grains/remote"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/internal/testing/conformance"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/pipeline"
	"github.com/granary/granary/kernels/raw"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/messages"
)

func open(t *testing.T, from grains.Caller, address, device string) *remote.Device {
	t.Helper()
	d, err := remote.Open(t.Context(), from, address, device)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := d.Close(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return d
}

// lend starts a node with one device, and has a client borrow that.
func lend(t *testing.T, device string) (*granarytest.Cluster, *actors.Device, *remote.Device) {
	t.Helper()
	if device == "cpu" {
		testenv.Program(t, "cc")
	}
	c := granarytest.Start(t, 0)
	node := c.Add(granary.Config{Devices: []string{device}})
	return c, node.Devices()[0], open(t, c.Client(), node.Address(), "auto")
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t *testing.T, err error, wants ...error) {
	t.Helper()
	for _, want := range wants {
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never happened that %s", what)
		}
	}
}

func TestConformanceAcrossTheNetwork(t *testing.T) {
	_, local, d := lend(t, "go")
	cases := conformance.Cases()
	// The other cases differ only in what the kernel computes.
	for _, name := range []string{"values", "names", "ranges", "overlap", "faults", "structs of slices", "overlap within a struct"} {
		i := slices.IndexFunc(cases, func(c conformance.Case) bool { return c.Name == name })
		if i < 0 {
			t.Fatalf("there is no case %q", name)
		}
		c := cases[i]
		want, err := c.Reference(t.Context(), local)
		ok(t, err)
		got, err := c.Run(t.Context(), d, 0)
		if err = errors.Join(err, got.Compare(want)); err != nil {
			t.Errorf("%s: %v", c.Name, err)
		}
	}
}

func TestHostSlicesOfAnySizeOverlapAsTheyDoHere(t *testing.T) {
	_, local, d := lend(t, "go")
	for _, n := range []int{0, 5, 1 << 16, 1<<16 + 1, 600_001} {
		for _, gap := range []int{1, n} {
			got := make([]int32, n+gap+2)
			for i := range got {
				got[i] = int32(i * 7)
			}
			want := slices.Clone(got)
			shift := func(s []int32) kernels.Message {
				return ShiftMsg{Over: kernels.Range(n), From: memory.Host(s[1:][:n]), To: memory.Host(s[1+gap:][:n])}
			}
			ok(t, errors.Join(d.Run(t.Context(), shift(got)), local.Run(t.Context(), shift(want))))
			if !slices.Equal(got, want) {
				t.Errorf("%d elements, %d apart: the results differ", n, gap)
			}
		}
	}
	eventually(t, "the copies were freed", func() bool { return local.Stats().Memory.Buffers == 0 })
}

func TestAFaultComesBackWithItsLine(t *testing.T) {
	_, local, d := lend(t, "cpu")
	m := SaxpyMsg{Over: kernels.Range(3), X: memory.Host(make([]float32, 3)), Y: memory.Host(make([]float32, 2))}
	want, _ := errors.AsType[*kernels.Fault](local.Run(t.Context(), m))
	err := d.Run(t.Context(), m)
	if got, _ := errors.AsType[*kernels.Fault](err); got == nil || *got != *want || got.Line != 19 || err.Error() != want.Error() {
		t.Errorf("got %v, want %v", err, want)
	}
	m.Over = kernels.Range(1<<40, 1<<40)
	is(t, d.Run(t.Context(), m), kernels.ErrMessage)
	is(t, d.Run(t.Context(), nil), kernels.ErrMessage)
	err = d.Run(t.Context(), raw.Launch{Kernel: raw.OpenCL("k", "__kernel void k() {}"), Over: kernels.Range(1)})
	if is(t, err, kernels.ErrRefused); !strings.Contains(err.Error(), "--allow-raw") {
		t.Errorf("raw code: %v", err)
	}
}

func TestRawCodeRunsWhereItIsAllowed(t *testing.T) {
	ctx := t.Context()
	probe, err := actors.Open(ctx, "opencl", actors.Options{})
	if err != nil {
		testenv.Missing(t, "device opencl: %v", err)
	}
	ok(t, probe.Close(ctx))
	c := granarytest.Start(t, 0)
	node := c.Add(granary.Config{Devices: []string{"opencl", "go"}, AllowRaw: true})
	d := open(t, c.Client(), node.Address(), "opencl")
	mirror := raw.OpenCL("mirror", `#warning mind the gap
		__kernel void mirror(int by, __global const int *x, __global int *y, __local int *row) {
			size_t i = get_global_id(0), l = get_local_id(0);
			row[l] = x[i];
			barrier(CLK_LOCAL_MEM_FENCE);
			y[i] = by * row[get_local_size(0) - 1 - l] + BIAS;
		}`, "BIAS=5")
	x, y := must(memory.From(ctx, d, []int32{0, 1, 2, 3, 4})), make([]int32, 4)
	m := raw.Launch{
		Kernel: mirror, Over: kernels.Range(4), Group: kernels.Range(2), SharedBytes: 8,
		Args: []raw.Arg{raw.Value[int32](10), raw.In(must(x.View(1, 5))), raw.InOut(memory.Host(y))},
	}
	if ok(t, d.Run(ctx, m)); !slices.Equal(y, []int32{25, 15, 45, 35}) {
		t.Errorf("got %v", y)
	}
	if log, err := mirror.Compile(ctx, d); err != nil || !strings.Contains(log, "mind the gap") {
		t.Errorf("got the log %q and %v", log, err)
	}
	_, err = raw.OpenCL("k", "__kernel void k() { nonsense; }").Compile(ctx, d)
	if refusal, _ := errors.AsType[*gpu.CompileError](err); refusal == nil || !strings.Contains(refusal.Log, "nonsense") {
		t.Errorf("got %v, want the compiler's log", err)
	}
	m.Args[1] = raw.In(memory.Host(y))
	is(t, open(t, node, node.Address(), "go").Run(ctx, m), messages.ErrUnmetNeed)
}

func TestAKernelStopsWithItsCaller(t *testing.T) {
	_, local, d := lend(t, "cpu")
	count := must(memory.New[int](t.Context(), d, 1))
	ok(t, d.Run(t.Context(), SpinMsg{Over: kernels.Range(0), N: count}))
	spin := func(ctx context.Context, stop func()) error {
		done := make(chan error)
		go func() { done <- d.Run(ctx, SpinMsg{Over: kernels.Range(1), N: count}) }()
		eventually(t, "it ran", func() bool { return local.Stats().Running == 1 })
		stop()
		return <-done
	}
	ctx, cancel := context.WithCancel(t.Context())
	is(t, spin(ctx, cancel), context.Canceled)
	var before, after [1]int
	ok(t, errors.Join(count.Read(t.Context(), before[:]), count.Read(t.Context(), after[:])))
	if before != after || local.Stats().Running != 0 {
		t.Errorf("the count went on from %v to %v", before, after)
	}

	ctx, cancel = context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	is(t, d.Run(ctx, SpinMsg{Over: kernels.Range(1), N: count}), context.DeadlineExceeded)
	eventually(t, "it stopped", func() bool { return local.Stats().Running == 0 })

	is(t, spin(t.Context(), func() { ok(t, d.Close(t.Context())) }), actors.ErrClosed)
	if s := local.Stats(); s.Running != 0 || s.Memory.Buffers != 0 {
		t.Errorf("after Close: %+v", s)
	}
}

func TestSourceIsSentOnceAndMustBeRunnable(t *testing.T) {
	testenv.Program(t, "cc")
	var log testenv.Transcript
	c := granarytest.Start(t, 0)
	node := c.Add(granary.Config{Devices: []string{"cpu", "go"}, Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	square := func(s []int64) kernels.Message { return pipeline.Map(memory.Host(s), SquareFunc, memory.Host(s)) }
	var all sync.WaitGroup
	for range 4 {
		d := open(t, c.Client(), node.Address(), "cpu")
		all.Go(func() {
			s := []int64{2, -3}
			if err := d.Run(t.Context(), square(s)); err != nil || !slices.Equal(s, []int64{4, 9}) {
				t.Errorf("got %v, %v", s, err)
			}
		})
	}
	all.Wait()
	if n := log.Count("msg=compiling"); n != 1 {
		t.Errorf("it was compiled %d times", n)
	}
	is(t, open(t, node, node.Address(), "go").Run(t.Context(), square([]int64{1})), messages.ErrUnmetNeed)
	_, err := remote.Open(t.Context(), node, node.Address(), "cuda")
	is(t, err, messages.ErrUnmetNeed)
	_, err = remote.OpenAll(t.Context(), node, gpu.Accelerator)
	is(t, err, messages.ErrUnmetNeed)
}

func TestAMessageOfSeveralLaunches(t *testing.T) {
	_, local, d := lend(t, "go")
	random := rand.New(rand.NewPCG(1, 2))
	keys := make([]uint32, 5000)
	for i := range keys {
		keys[i] = random.Uint32()
	}
	want := slices.Sorted(slices.Values(keys))
	ok(t, d.Run(t.Context(), std.Sort(memory.Host(keys))))
	if !slices.Equal(keys, want) {
		t.Error("the keys are not sorted")
	}
	eventually(t, "the scratch memory was freed", func() bool { return local.Stats().Memory.Buffers == 0 })
}

func TestAnArrayOverThreeNodes(t *testing.T) {
	c, ctx := granarytest.Start(t, 0), t.Context()
	for range 3 {
		c.Add(granary.Config{Devices: []string{"go"}})
	}
	devices := must(remote.OpenAll(ctx, c.Client(), gpu.Float64))
	var y *remote.Array[float32]
	for _, n := range []int{0, 2, 1000} {
		values, got := make([]float32, n), make([]float32, n)
		for i := range values {
			values[i] = float32(i)
		}
		x := must(remote.ArrayFrom(ctx, devices, values))
		y = must(remote.NewArray[float32](ctx, devices, n))
		ok(t, y.Run(ctx, func(p remote.Part[float32]) kernels.Message {
			return SaxpyMsg{Over: kernels.Range(p.Buffer.Len()), A: 1, X: x.Part(p.Index).Buffer, Y: p.Buffer}
		}))
		if ok(t, y.Read(ctx, got)); !slices.Equal(got, values) {
			t.Errorf("%d elements came back changed", n)
		}
		is(t, y.Read(ctx, make([]float32, n+1)), memory.ErrRange)
		ok(t, x.Free())
		is(t, x.Free(), memory.ErrFreed)
	}
	for _, node := range c.Nodes {
		if node.Devices()[0].Stats().Launches == 0 {
			t.Errorf("%s ran nothing", node.Name())
		}
	}
	_, err := remote.NewArray[int](ctx, nil, 1)
	is(t, err, memory.ErrRange)

	ok(t, c.Nodes[0].Drain(ctx))
	_, err = remote.Open(ctx, c.Nodes[1], c.Nodes[0].Address(), "go")
	is(t, err, messages.ErrNodeLost)
	ok(t, y.Read(ctx, make([]float32, y.Len()))) // what it has lent stays until it closes
	c.Stop(c.Nodes[0])
	is(t, y.Read(ctx, make([]float32, y.Len())), messages.ErrNodeLost, memory.ErrDeviceLost)
}
