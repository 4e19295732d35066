package driver_test

import (
	"errors"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/cuda/driver"
	"github.com/granary/granary/internal/driver/cuda/nvrtc"
	"github.com/granary/granary/internal/testing/standin"
)

// A rig is the bindings over a fresh stand-in, on a thread with a context. These
// tests misuse it on purpose: the back end's tests mean little unless it objects.
type rig struct {
	*testing.T
	*driver.Library
	machine *standin.Machine
	stream  driver.Stream
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, machine: standin.Install(t)}
	runtime.LockOSThread()
	t.Cleanup(runtime.UnlockOSThread)
	r.Library = must(driver.Load())
	r.ok(r.SetCurrent(must(r.Retain(0))))
	r.stream = must(r.NewStream())
	return r
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (r *rig) ok(errs ...error) {
	r.Helper()
	if err := errors.Join(errs...); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) objects(err error, words string) {
	r.Helper()
	if text := r.machine.Violations(); err == nil || !strings.Contains(text, words) {
		r.Errorf("got %v and the violations %q, want %q", err, text, words)
	}
}

// kernel compiles a body that has the parameter words. By its name, it is taken to be resident if those are mapped.
func (r *rig) kernel(body string) driver.Function {
	r.Helper()
	source := nvrtc.Source{Name: "k.cu", Text: `extern "C" __global__ void granary_ring(volatile int *words) {` + body + "}"}
	image, _, err := must(nvrtc.Find(90, r.Version)).Compile(source)
	r.ok(err)
	module, _, err := r.LoadModule(image)
	r.ok(err)
	return must(r.Function(module, "granary_ring"))
}

func (r *rig) launch(f driver.Function, blocks int, words driver.Pointer) error {
	k := driver.Launch{Grid: [3]int{blocks, 1, 1}, Block: [3]int{32, 1, 1}}
	k.AddPointer(words)
	return r.Launch(r.stream, f, &k)
}

func (r *rig) mapped() (*[64]int32, driver.Pointer) {
	host := must(r.AllocHost(256, true))
	clear(host)
	return (*[64]int32)(unsafe.Pointer(&host[0])), must(r.Mapping(host))
}

func TestACallNeedsAContextOnItsThread(t *testing.T) {
	r := newRig(t)
	failure := make(chan error)
	go func() {
		_, err := r.Alloc(4)
		failure <- err
	}()
	r.objects(<-failure, "cuMemAlloc_v2 on a thread with no context")
}

func TestTheHostCannotReadDeviceMemory(t *testing.T) {
	r := newRig(t)
	p := must(r.Alloc(4))
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if _, faulted := recover().(runtime.Error); !faulted {
			t.Error("the read did not fault")
		}
	}()
	t.Log(**(**byte)(unsafe.Pointer(&p)))
}

func TestCopiesAreChecked(t *testing.T) {
	r := newRig(t)
	p, host := must(r.Alloc(16)), must(r.AllocHost(32, false))
	r.objects(r.Upload(r.stream, p, make([]byte, 16)), "not pinned")
	r.objects(r.Download(r.stream, host, p), "outside any allocation")
	r.objects(r.Copy(r.stream, p, p+4, 8), "overlap")
	r.objects(r.Fill(r.stream, p+2, 4, []byte{1, 2, 3, 4}), "misaligned")
	r.objects(r.Upload(0, p, host[:4]), "null stream")
	r.ok(r.Free(p))
	r.objects(r.Upload(r.stream, p, host[:4]), "outside any allocation")
	r.ok(r.Release(0))
	_, err := r.Alloc(4)
	r.objects(err, "leaves 2 allocations, streams, events or modules\ncuMemAlloc_v2 in a context that was released")
}

func TestWorkStartsOnlyWhenTheHostAsks(t *testing.T) {
	r := newRig(t)
	words, p := r.mapped()
	r.ok(r.launch(r.kernel("words[0] = 1;"), 1, p))
	time.Sleep(20 * time.Millisecond) // nothing is to happen
	before := atomic.LoadInt32(&words[0])
	r.ok(r.Wait(r.stream))
	if before != 0 || words[0] != 1 {
		t.Errorf("the word was %d before the wait and %d after", before, words[0])
	}
}

func TestNothingSynchronisesBehindAResidentKernel(t *testing.T) {
	r := newRig(t)
	words, p := r.mapped()
	spare := must(r.Alloc(4))
	f := r.kernel("while (!words[0]) __nanosleep(100);")
	r.ok(r.launch(f, 1, p))
	if must(r.Done(r.stream)) {
		t.Fatal("the kernel ended by itself")
	}
	_, err := r.Alloc(4)
	r.objects(err, "cuMemAlloc_v2 behind a resident kernel")
	_, err = r.AllocHost(4, false)
	r.objects(err, "cuMemHostAlloc behind")
	r.objects(r.Free(spare), "cuMemFree_v2 behind")
	r.objects(r.GrowStack(1<<16), "cuCtxSetLimit behind")
	atomic.StoreInt32(&words[0], 1)
	r.ok(r.Wait(r.stream), r.Free(spare))
}

func TestABadKernelPoisonsTheContext(t *testing.T) {
	for name, body := range map[string]string{
		"past the end": "words[64] = 1;",
		"misaligned":   "*(volatile int *)((char *)words + 1 + words[0]) = 1;",
		"overflow":     "words[0] = 0x7fffffff; words[1] = words[0] + 1;",
		"host atomic":  "atomicAdd((int *)words, 1);",
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			_, p := r.mapped()
			r.ok(r.launch(r.kernel(body), 2, p))
			first := r.Wait(r.stream)
			if _, later := r.Alloc(4); !errors.Is(first, gpu.ErrDeviceLost) || !errors.Is(later, gpu.ErrDeviceLost) {
				t.Errorf("got %v and then %v", first, later)
			}
			if name == "host atomic" {
				r.objects(first, "read-modify-write on host memory")
			}
		})
	}
}

func TestBothFormsOfAdviceSayTheSame(t *testing.T) {
	r := newRig(t)
	p, _, err := r.AllocManaged(4096)
	r.ok(err)
	for _, l := range []*driver.Library{r.Library, r.Before()} {
		for _, place := range []driver.Device{0, driver.Host} {
			r.ok(l.Prefetch(r.stream, p, 4096, place), l.Advise(p, 4096, driver.PreferredLocation, place))
		}
	}
	for _, what := range []string{"prefetch 0", "prefetch -1", "advice 3 0", "advice 3 -1", "cuMemAdvise", "cuMemAdvise_v2", "cuMemPrefetchAsync", "cuMemPrefetchAsync_v2"} {
		if n := r.machine.Count(what); n != 2 {
			t.Errorf("%s was counted %d times, want 2", what, n)
		}
	}
	f := r.kernel("")
	if _, err := r.Before().ParameterSizes(f); !errors.Is(err, errors.ErrUnsupported) || !slices.Equal(must(r.ParameterSizes(f)), []int{8}) {
		t.Errorf("an old driver gave %v, and a new one %v", err, must(r.ParameterSizes(f)))
	}
}

func TestResultsFallIntoClasses(t *testing.T) {
	r := newRig(t)
	all := []error{gpu.ErrOutOfMemory, gpu.ErrFailed, gpu.ErrDeviceLost}
	for result, class := range map[driver.Result]error{1: nil, 701: nil, 218: nil, 2: gpu.ErrOutOfMemory, 999: gpu.ErrFailed, 201: gpu.ErrFailed, 700: gpu.ErrDeviceLost} {
		r.machine.Fail("cuMemAlloc_v2", result)
		_, err := r.Alloc(4)
		for _, other := range all {
			if !driver.Is(err, result) || errors.Is(err, other) != errors.Is(class, other) {
				t.Errorf("result %d gave %v, want the class %v", result, err, class)
			}
		}
	}
}
