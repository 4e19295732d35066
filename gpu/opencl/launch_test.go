package opencl_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/gpu/opencl"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/raw"
	"github.com/granary/granary/memory"
)

func TestHostSlicesAreStreamedBesideTheKernel(t *testing.T) {
	const n, spare = 1_500_001, 7
	d, table := open(t, "discrete"), []int32{10, 20, 30}
	x, y, want := make([]int32, n), make([]int32, n+spare), make([]int32, n+spare)
	for i := range y {
		y[i], want[i] = int32(i), int32(i)
		if i < n {
			x[i] = int32(i % 3)
			want[i] += table[x[i]]
		}
	}
	m := blendMsg{Over: kernels.Range(n), Table: memory.Host(table), X: memory.Host(x), Y: memory.Host(y)}
	if must(t, d.Run(t.Context(), m)); !slices.Equal(y, want) {
		t.Error("the results are wrong")
	}
	for _, bad := range []int{0, n / 2, n - 1} { // on either queue, and each works afterwards
		x[bad] = 3
		if f, ok := errors.AsType[*kernels.Fault](d.Run(t.Context(), m)); !ok || f.Item[0] != bad || f.Index != 3 {
			t.Errorf("got the fault %+v, want one of work-item %d", f, bad)
		}
		x[bad] = 0
		must(t, d.Run(t.Context(), m))
	}
}

func TestRangesBeyondTheGridAreCutUp(t *testing.T) {
	d, plain := open(t, "cramped"), open(t, "go")
	for _, size := range [][]int{{5000}, {1000, 3}, {1, 1500}, {3, 70, 50}, {17, 9, 7}, {16, 8, 8}} {
		over := kernels.Range(size...)
		var seen [2][]int32
		for i, device := range []*actors.Device{d, plain} {
			seen[i] = make([]int32, over.Len())
			m := visitMsg{Over: over, Seen: memory.Host(seen[i])}
			must(t, device.Run(t.Context(), m), device.Run(t.Context(), visitInGroupsMsg(m)))
		}
		if !slices.Equal(seen[0], seen[1]) {
			t.Errorf("the range %v differs from device go's", size)
		}
	}
}

func TestFloat64NeedsTheFeature(t *testing.T) {
	err := open(t, "cramped").Run(t.Context(), halveMsg{Over: kernels.Range(1), V: memory.Host([]float64{1})})
	if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "kernel halve") || !strings.Contains(err.Error(), "float64, which cramped") {
		t.Errorf("got %v", err)
	}
}

func TestABudgetEndsWhatNoFlagCan(t *testing.T) {
	t.Setenv("GRANARY_LOOP_STEPS", "100000")
	d := open(t, "discrete")
	count := func(from uint64) error {
		return d.Run(t.Context(), countDownMsg{Over: kernels.Range(1), Step: 2, Left: memory.Host([]uint64{from})})
	}
	if err := count(1); !errors.Is(err, gpu.ErrBudget) || !strings.Contains(err.Error(), "GRANARY_LOOP_STEPS") {
		t.Errorf("an endless loop gave %v", err)
	}
	must(t, count(100_000))
	t.Setenv("GRANARY_LOOP_STEPS", "many")
	if _, err := actors.Open(t.Context(), "discrete", actors.Options{}); !strings.Contains(fmt.Sprint(err), `"many"`) {
		t.Errorf("a bad budget gave %v", err)
	}
}

func TestAFlagStopsManyWorkItemsSoon(t *testing.T) {
	d, left := open(t, "opencl"), slices.Repeat([]uint64{1}, 4<<20)
	if !d.Info().Features.Has(gpu.MappedMemory) {
		testenv.Missing(t, "this needs an OpenCL device with mapped memory, and %s has none", d.Info().Name)
	}
	m := countDownMsg{Over: kernels.Range(len(left)), Step: 1, Left: memory.Host(left)}
	must(t, d.Run(t.Context(), m))
	for i := range left {
		left[i] = 1
	}
	m.Step = 2
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if err := d.Run(ctx, m); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("endless loops gave %v", err)
	}
}

func TestEventsTimeTheKernelAlone(t *testing.T) {
	d, seen := open(t, "opencl"), make([]int32, 1<<20)
	var elapsed time.Duration
	start := time.Now()
	must(t, d.Run(t.Context(), program.Tuned{Message: visitMsg{Over: kernels.Range(len(seen)), Seen: memory.Host(seen)}, Lanes: 32, Elapsed: &elapsed}))
	if whole := time.Since(start); elapsed < time.Microsecond || elapsed > whole || slices.Min(seen) != 1 {
		t.Errorf("the kernel took %v of %v", elapsed, whole)
	}
}

func TestADamagedCacheIsRebuilt(t *testing.T) {
	root := t.TempDir()
	t.Setenv("GRANARY_CACHE_DIR", root)
	run := func() {
		v := []float64{3}
		if must(t, open(t, "opencl").Run(t.Context(), halveMsg{Over: kernels.Range(1), V: memory.Host(v)})); v[0] != 1.5 {
			t.Errorf("got %v", v)
		}
	}
	run()
	entries, err := filepath.Glob(filepath.Join(root, "opencl", "*.kernel"))
	if err != nil || len(entries) == 0 {
		t.Fatalf("the cache has %v (%v)", entries, err)
	}
	for _, entry := range entries {
		must(t, os.Truncate(entry, 100))
	}
	run()
	if !slices.ContainsFunc(entries, func(entry string) bool { info, err := os.Stat(entry); return err == nil && info.Size() > 100 }) {
		t.Error("no entry was written again")
	}
	for _, entry := range entries { // now none can be written
		must(t, errors.Join(os.Remove(entry), os.MkdirAll(entry+"/in-the-way", 0o700)))
	}
	run()
}

func TestLocalArraysStayWithinAThreadsStack(t *testing.T) {
	d, out := open(t, "opencl"), make([]int, 1024)
	line := hoardMsg{Over: kernels.Range(len(out)), Out: memory.Host(out)}
	plane := hoardMsg{Over: kernels.Range(len(out), 3), Out: line.Out}
	for _, m := range []kernels.Message{line, plane, program.Tuned{Message: line, Lanes: 512}, hoardInFoursMsg(line)} {
		clear(out)
		must(t, d.Run(t.Context(), m))
		for i, got := range out {
			if got != 4*i+6 {
				t.Fatalf("%T: element %d is %d, want %d", m, i, got, 4*i+6)
			}
		}
	}
	const refusal = "a group of 1024 work-items with 122880 bytes of local arrays each does not fit"
	if err := d.Run(t.Context(), hoardInCrowdsMsg(line)); !d.Info().Features.Has(gpu.Accelerator) && (err == nil || !strings.Contains(err.Error(), refusal)) {
		t.Errorf("got %v, want %q", err, refusal)
	}
}

// The driver would take the number for a memory object, and follow it.
func TestArgumentsAreCheckedThoughABinaryTellsNothing(t *testing.T) {
	need(t)
	defer opencl.ForgetArguments()()
	k := raw.OpenCL("k", "__kernel void k(__global int *v) { *v = 1; }")
	for range 2 { // the second comes from the cache
		err := open(t, "opencl").Run(t.Context(), raw.Launch{Kernel: k, Over: kernels.Range(1), Args: []raw.Arg{raw.Value[int64](8)}})
		if !strings.Contains(fmt.Sprint(err), "a pointer takes a slice") {
			t.Errorf("got %v", err)
		}
	}
}

// A CPU's caches are coherent, so no result here could show too narrow a fence.
func TestAtomicsReachTheWholeDevice(t *testing.T) {
	for _, name := range []string{"opencl", "discrete"} {
		total := []int64{0}
		m := handOverMsg{Over: kernels.Range(4096), Parts: memory.Host(make([]int64, 4096)), Ended: memory.Host([]int32{0}), Total: memory.Host(total)}
		if must(t, open(t, name).Run(t.Context(), m)); total[0] != 4096*4095/2 {
			t.Errorf("%s has the total %d", name, total[0])
		}
	}
	d, err := opencl.Backend().Open(t.Context(), "opencl:0", gpu.Options{})
	must(t, err)
	defer d.Close()
	var sealed launch.Sealed
	handOverMsg{}.BindLaunch((*kernels.Launch)(&sealed))
	_, code, err := program.Prepare(sealed.Call().Kernel, d.Info(), 0)
	must(t, err)
	code.Source = "#undef mem_fence\n#define mem_fence reaches_only_the_group\n" + code.Source
	m, err := d.Load(t.Context(), code)
	must(t, err)
	must(t, m.Close())
}
