package actors

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func openDevice(t testing.TB, name string, opts Options) *Device {
	t.Helper()
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	d, err := Open(t.Context(), name, opts)
	if errors.Is(err, ErrNoDevice) {
		testenv.Missing(t, "%v", err)
	}
	if err != nil {
		t.Fatal(err)
	}
	closeAtEnd(t, d)
	return d
}

func closeAtEnd(t testing.TB, d *Device) {
	t.Cleanup(func() {
		if err := d.Close(context.Background()); err != nil {
			t.Error(err)
		}
		if s := d.Stats(); s.Memory.InUse != 0 || s.Memory.Cached != 0 || s.Running != 0 {
			t.Errorf("after Close: %+v", s)
		}
	})
}

// onEachDevice has more threads than the machine may have cores, so that chunks
// run at once everywhere.
func onEachDevice(t *testing.T, test func(*testing.T, *Device)) {
	for _, name := range []string{"go", "cpu"} {
		t.Run(name, func(t *testing.T) { test(t, openDevice(t, name, Options{Threads: 4})) })
	}
}

func mustRun(t testing.TB, d *Device, m kernels.Message) {
	t.Helper()
	if err := d.Run(t.Context(), m); err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, target error, text string) {
	t.Helper()
	if !errors.Is(err, target) || !strings.Contains(fmt.Sprint(err), text) {
		t.Errorf("got error %v, want %q with %q", err, target, text)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func contents[T any](t *testing.T, b *memory.Buffer[T]) []T {
	t.Helper()
	s := make([]T, b.Len())
	if err := b.Read(t.Context(), s); err != nil {
		t.Fatal(err)
	}
	return s
}

// A spinner is a launch that does not end until it is released.
type spinner struct {
	flag []int32
	done chan error
}

func startSpinner(ctx context.Context, t *testing.T, d *Device) *spinner {
	t.Helper()
	flag := make([]int32, 1)
	return &spinner{flag, spinOn(ctx, t, d, memory.Host(flag))}
}

// spinOn returns once the kernel is running.
func spinOn(ctx context.Context, t *testing.T, d *Device, flag memory.Slice[int32]) chan error {
	t.Helper()
	done, started := make(chan error, 1), make([]int32, 1)
	go func() { done <- d.Run(ctx, spinMsg{Over: kernels.Range(8), Started: memory.Host(started), Flag: flag}) }()
	eventually(t, "the kernel runs", func() bool { return atomic.LoadInt32(&started[0]) > 0 || len(done) > 0 })
	if len(done) > 0 {
		t.Fatalf("the kernel ended by itself, with %v", <-done)
	}
	return done
}

func (s *spinner) release() error {
	atomic.StoreInt32(&s.flag[0], 1)
	return <-s.done
}

func TestBuffersViewsAndHostSlicesAreArguments(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d *Device) {
		for _, n := range []int{0, 1, 63, 1000, 300_001} {
			x, want := make([]float32, n), make([]float32, n+2)
			for i := range x {
				x[i], want[i+1] = float32(i), 2*float32(i)
			}
			y := must(memory.New[float32](t.Context(), d, n+2))
			mustRun(t, d, saxpyMsg{Over: kernels.Range(n), A: 2, X: memory.Host(x), Y: must(y.View(1, n+1))})
			if !slices.Equal(contents(t, y), want) {
				t.Errorf("wrong result for %d items", n)
			}
		}
		if s := d.Stats(); s.Loads != 1 || s.Launches != 4 || s.Memory.Buffers != 5 {
			t.Errorf("stats: %+v", s)
		}
	})
}

func TestWorkItemsKnowTheirPlace(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d *Device) {
		const nx, ny, nz = 9, 7, 3
		out := make([][14]int, nx*ny*nz)
		mustRun(t, d, placeMsg{Over: kernels.Range(nx, ny, nz), Out: memory.Host(out)})
		for i, got := range out {
			x, y, z := i%nx, i/nx%ny, i/nx/ny
			w, h, depth := min(4, nx-x/4*4), min(3, ny-y/3*3), min(2, nz-z/2*2)
			want := [14]int{x, y, z, nx, ny, nz, x % 4, y % 3, z % 2, x / 4, y / 3, z / 2, x%4 + w*(y%3+h*(z%2)), w * h * depth}
			if got != want {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
	})
}

func TestValuesKeepTheirLayout(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d *Device) {
		out := make([]mixed, 2)
		mustRun(t, d, layoutMsg{Over: kernels.Range(2), Small: 200, In: mixed{true, 6.25, [3]int16{1, 2, 3}}, Half: -1000, Out: memory.Host(out)})
		if want := []mixed{{true, 2.5, [3]int16{-799, 2, 3}}, {true, 2.5, [3]int16{1, -798, 3}}}; !slices.Equal(out, want) {
			t.Errorf("got %v, want %v", out, want)
		}
	})
}

func TestGenericKernels(t *testing.T) {
	type metres float32
	onEachDevice(t, func(t *testing.T, d *Device) {
		bytes, floats, named := []uint8{1, 200}, []float32{1.5}, []metres{-4}
		mustRun(t, d, doubleMsg[uint8]{Over: kernels.Range(2), V: memory.Host(bytes)})
		mustRun(t, d, doubleMsg[float32]{Over: kernels.Range(1), V: memory.Host(floats)})
		mustRun(t, d, doubleMsg[metres]{Over: kernels.Range(1), V: memory.Host(named)})
		if got := fmt.Sprintf("%d %v %v %d", bytes, floats, named, d.Stats().Loads); got != "[2 144] [3] [-8] 2" {
			t.Errorf("got %s", got)
		}
	})
}

func TestCollectivesKeepTheOrderOfWorkItems(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d *Device) {
		for n := 25; n <= 48; n++ { // every length of the last group
			in, out := make([]int64, n), make([]totals, n)
			for i := range in {
				in[i] = int64((i*7+n)%10 - 3)
			}
			mustRun(t, d, collectMsg{Over: kernels.Range(n), In: memory.Host(in), Out: memory.Host(out)})
			for i, got := range out {
				group := in[i/24*24 : min(n, i/24*24+24)]
				want := totals{Min: slices.Min(group), Max: slices.Max(group)}
				for j, v := range group {
					want.Sum, want.Digits = want.Sum+v, want.Digits*10+v
					if j == i%24 {
						want.Prefix = want.Digits
					}
				}
				if got != want {
					t.Fatalf("item %d of %d: got %+v, want %+v", i, n, got, want)
				}
			}
		}
	})
}

func TestSharedMemoryIsFresh(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d *Device) {
		in, bins := make([]uint8, 1001), make([]uint32, 4)
		for i := range in {
			in[i] = uint8(i % 4)
		}
		mustRun(t, d, histogramMsg{Over: kernels.Range(len(in)), Rounds: 3, In: memory.Host(in), Bins: memory.Host(bins)})
		if want := []uint32{753, 750, 750, 750}; !slices.Equal(bins, want) {
			t.Errorf("got %v, want %v", bins, want)
		}
	})
}

func TestOverlappingArgumentsRunInIndexOrder(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d *Device) {
		const n = 500_000
		host, buffer := make([]int64, n+1), must(memory.New[int64](t.Context(), d, n+1))
		mustRun(t, d, shiftMsg{Over: kernels.Range(n), From: memory.Host(host), To: memory.Host(host[1:])})
		mustRun(t, d, shiftMsg{Over: kernels.Range(n), From: buffer, To: must(buffer.View(1, n+1))})
		for i, v := range contents(t, buffer) {
			if v != int64(i) || host[i] != int64(i) {
				t.Fatalf("element %d is %d in the buffer and %d on the host", i, v, host[i])
			}
		}
	})
}

func lineOf(mark string) int {
	before, _, _ := strings.Cut(string(must(os.ReadFile("kernels_test.go"))), "// line:"+mark)
	return 1 + strings.Count(before, "\n")
}

func TestFaults(t *testing.T) {
	index := make([]int, 200_000)
	for i := 70_001; i < len(index); i += 9000 {
		index[i] = i
	}
	one, roomy := kernels.Range(1), memory.Host(make([]int, 2, 100))
	gathering := func(index []int) kernels.Message {
		return gatherMsg{Over: kernels.Range(len(index)), Index: memory.Host(index), From: memory.Host(make([]int32, 5)), To: memory.Host(make([]int32, len(index)))}
	}
	cases := []struct {
		message kernels.Message
		line    string
		want    kernels.Fault
	}{
		{gathering(index), "index", kernels.Fault{Kernel: "gather", Kind: kernels.FaultIndex, Item: [3]int{70_001}, Index: 70_001, Length: 5, Reason: "index 70001 out of range"}},
		{gathering([]int{0, -3}), "index", kernels.Fault{Kernel: "gather", Kind: kernels.FaultIndex, Item: [3]int{1}, Index: -3, Length: 5, Reason: "length 5"}},
		{misbehaveMsg{Over: one, How: 0, V: roomy}, "divide", kernels.Fault{Kernel: "misbehave", Kind: kernels.FaultDivide, Reason: "integer divide by zero"}},
		{misbehaveMsg{Over: one, How: 1, N: -1, V: roomy}, "shift", kernels.Fault{Kernel: "misbehave", Kind: kernels.FaultShift, Reason: "negative shift amount"}},
		{misbehaveMsg{Over: one, How: 2, N: 3, V: roomy}, "slice", kernels.Fault{Kernel: "misbehave", Kind: kernels.FaultSlice, Index: 3, Length: 2, Reason: "slice bound 3 out of range"}},
		{misbehaveMsg{Over: one, How: 3, V: roomy}, "panic", kernels.Fault{Kernel: "misbehave", Kind: kernels.FaultPanic, Reason: "panic: no such way"}},
		{
			histogramMsg{Over: kernels.Range(3), Rounds: 1, In: memory.Host([]uint8{0, 9, 0}), Bins: memory.Host(make([]uint32, 4))},
			"barrier", kernels.Fault{Kernel: "histogram", Kind: kernels.FaultIndex, Item: [3]int{1}, Index: 9, Length: 4, Reason: "length 4"},
		},
	}
	onEachDevice(t, func(t *testing.T, d *Device) {
		for _, c := range cases {
			err, want := d.Run(t.Context(), c.message), c.want
			want.File, want.Line = "kernels_test.go", lineOf(c.line)
			wantError(t, err, kernels.ErrFault, want.Reason)
			wantError(t, err, kernels.ErrFault, fmt.Sprintf("kernel %s (kernels_test.go:%d): ", want.Kernel, want.Line))
			if got, ok := errors.AsType[*kernels.Fault](err); ok {
				if want.Reason = got.Reason; *got != want {
					t.Errorf("got %#v, want %#v", *got, want)
				}
			}
		}
		mustRun(t, d, gathering([]int{4}))
		if s := d.Stats(); s.Generation != 1 || s.Faults != int64(len(cases)) {
			t.Errorf("stats: %+v", s)
		}
	})
}

type homemade struct{}

func (homemade) BindLaunch(*kernels.Launch) {}

func TestBadMessages(t *testing.T) {
	d, other := openDevice(t, "go", Options{}), openDevice(t, "go", Options{})
	one, x := kernels.Range(1), memory.Host([]float32{1})
	freed, foreign := must(memory.New[float32](t.Context(), d, 1)), must(memory.New[float32](t.Context(), other, 1))
	view := must(freed.View(0, 1))
	if err := freed.Free(); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		message kernels.Message
		target  error
		text    string
	}{
		{nil, kernels.ErrMessage, "nil"},
		{homemade{}, kernels.ErrMessage, "homemade names no kernel"},
		{saxpyMsg{X: x, Y: x}, kernels.ErrMessage, "kernel saxpy: bad launch message: the range is not set"},
		{saxpyMsg{Over: kernels.Range(-1), X: x, Y: x}, kernels.ErrMessage, "negative"},
		{saxpyMsg{Over: one, X: x}, kernels.ErrMessage, "Y is not set"},
		{saxpyMsg{Over: one, X: (*memory.Buffer[float32])(nil), Y: x}, kernels.ErrMessage, "X is not set"},
		{saxpyMsg{Over: one, X: x, Y: freed}, memory.ErrFreed, "argument y"},
		{saxpyMsg{Over: one, X: view, Y: x}, memory.ErrFreed, "argument x"},
		{saxpyMsg{Over: one, X: x, Y: foreign}, memory.ErrWrongDevice, "argument y"},
	} {
		wantError(t, d.Run(t.Context(), c.message), c.target, c.text)
	}
	if d.State() != Ready || d.Stats().Generation != 1 {
		t.Errorf("a user's error left the device %s, with %+v", d.State(), d.Stats())
	}
}

func TestALongKernelHoldsUpNothingAndStopsWithItsContext(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d *Device) {
		ctx, cancel := context.WithCancel(t.Context())
		s := startSpinner(ctx, t, d)
		v := must(memory.From(t.Context(), d, []int{21}))
		mustRun(t, d, doubleMsg[int]{Over: kernels.Range(1), V: v})
		if got := contents(t, v); got[0] != 42 {
			t.Errorf("got %v", got)
		}
		cancel()
		wantError(t, <-s.done, context.Canceled, "kernel spin")

		mustRun(t, d, emptyMsg{Over: kernels.Range(1)})
		ctx, cancel = context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		wantError(t, d.Run(ctx, emptyMsg{Over: kernels.Range(1<<31, 1<<31)}), context.DeadlineExceeded, "kernel empty")
	})
}

func TestNothingIsFreedUnderAKernel(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d *Device) {
		flag := must(memory.New[int32](t.Context(), d, 1<<20))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		done := spinOn(ctx, t, d, flag)
		if err := errors.Join(flag.Free(), must(d.Pool(ctx)).Trim()); err != nil {
			t.Fatal(err)
		}
		during := d.Stats().Memory.InUse
		cancel()
		wantError(t, <-done, context.Canceled, "")
		if after := d.Stats().Memory.InUse; during != 4<<20 || after != 0 {
			t.Errorf("%d bytes were in use under the kernel and %d after it", during, after)
		}
	})
}

func TestAdmissionIsBounded(t *testing.T) {
	d := openDevice(t, "go", Options{MaxLaunches: 1})
	s, done := startSpinner(t.Context(), t, d), make(chan error)
	ctx, cancel := context.WithCancel(t.Context())
	for _, ctx := range []context.Context{ctx, t.Context()} {
		go func() { done <- d.Run(ctx, emptyMsg{Over: kernels.Range(1)}) }()
	}
	eventually(t, "both wait", func() bool { return d.Stats().Waiting == 2 })
	cancel()
	wantError(t, <-done, context.Canceled, "waiting behind 1 running launches")
	if err := errors.Join(s.release(), <-done); err != nil {
		t.Error(err)
	}
}

func TestCloseStopsLaunches(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d *Device) {
		b, s := must(memory.New[int](t.Context(), d, 1)), startSpinner(t.Context(), t, d)
		if err := d.Close(t.Context()); err != nil || d.State() != Closed {
			t.Fatalf("Close gave %v and state %s", err, d.State())
		}
		wantError(t, <-s.done, ErrClosed, "kernel spin")
		wantError(t, d.Run(t.Context(), emptyMsg{Over: kernels.Range(1)}), ErrClosed, "")
		wantError(t, b.Read(t.Context(), make([]int, 1)), memory.ErrDeviceLost, "closed")
		if err := b.Free(); err != nil {
			t.Error(err)
		}
	})
}

func BenchmarkLaunch(b *testing.B) {
	x, y := make([]float32, 16<<10), make([]float32, 16<<10)
	for _, name := range []string{"go", "cpu"} {
		d := openDevice(b, name, Options{Threads: 1})
		for kernel, m := range map[string]kernels.Message{
			"empty": emptyMsg{Over: kernels.Range(1)},
			"saxpy": saxpyMsg{Over: kernels.Range(len(x)), A: 2, X: must(memory.From(b.Context(), d, x)), Y: must(memory.From(b.Context(), d, y))},
		} {
			b.Run(name+"/"+kernel, func(b *testing.B) {
				mustRun(b, d, m)
				for ctx := b.Context(); b.Loop(); {
					if err := d.Run(ctx, m); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

// Lanes may run a work-item twice to fill a vector or to align its stores, which
// is wrong once the input is the output.
func TestInPlaceEachWorkItemRunsOnce(t *testing.T) {
	d := openDevice(t, "cpu", Options{})
	for _, n := range []int{17, 100, 1003} {
		v := make([]int64, n+1)[1:] // off the cache line
		mustRun(t, d, shiftMsg{Over: kernels.Range(n), From: memory.Host(v), To: memory.Host(v)})
		if i := slices.IndexFunc(v, func(x int64) bool { return x != 1 }); i >= 0 {
			t.Errorf("of %d work-items, number %d ran %d times", n, i, v[i])
		}
	}
}
