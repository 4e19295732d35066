package devicetest

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"time"
	"unsafe"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

var memoryCases = []testCase{
	{"new memory is zero", eachKind(checkZero)},
	{"views", eachKind(checkViews)},
	{"fill", eachKind(checkFill)},
	{"copy", eachKind(checkCopy)},
	{"alignment", eachKind(checkAlignment)},
	{"host access and advice", eachKind(checkAccess)},
	{"copy between devices", checkPeerCopy},
	{"large host slices", checkLargeHostSlice},
	{"large buffers", checkLargeBuffer},
	{"limit", checkLimit},
	{"misuse", checkMisuse},
	{"free under a kernel", checkFreeUnderKernel},
	{"cancelled launches", checkCancelledLaunches},
}

// eachKind checks the kinds that the device claims, and that it refuses the others.
func eachKind(check func(*trial, *actors.Device, gpu.Kind)) func(*trial) {
	return func(t *trial) {
		d := t.open(actors.Options{})
		for kind, needs := range []gpu.Feature{gpu.Device: 0, gpu.Pinned: 0, gpu.Mapped: gpu.MappedMemory, gpu.Unified: gpu.UnifiedMemory} {
			if kind := gpu.Kind(kind); d.Info().Features.Has(needs) {
				t.subtest(kind.String(), func(t *trial) { check(t, d, kind) })
			} else {
				_, err := memory.New[int32](t.ctx, d, 1, memory.In(kind))
				t.wantError(err, errors.ErrUnsupported, "")
			}
		}
	}
}

func addTo(n int32, v memory.Slice[int32]) kernels.Message {
	return addMsg{Over: kernels.Range(v.Len()), N: n, V: v}
}

// Over such a range each thread of a GPU takes several work-items, some side by side.
func checkLargeBuffer(t *trial) {
	d := t.open(actors.Options{})
	n := 70_001
	if d.Info().Features.Has(gpu.Accelerator) {
		n = max(n, d.Info().Units*35_001)
	}
	b := allocate[int32](t, d, n)
	t.ok(b.Write(t.ctx, ramp(0, n)), d.Run(t.ctx, addTo(5, b)))
	expect(t, "the sums", b, ramp(5, n))
	short := view(t, b, 0, n*2/3)
	err := d.Run(t.ctx, addMsg{Over: kernels.Range(n), N: 1, V: short})
	if f, ok := errors.AsType[*kernels.Fault](err); !ok || f.Index < short.Len() || f.Index != f.Item[0] || f.Length != short.Len() {
		t.Errorf("%d work-items on %d elements: %v", n, short.Len(), err)
	}
	expect(t, "what lies beyond the view", view(t, b, short.Len(), n), ramp(5, n)[short.Len():])
}

// endless is a launch that would take days.
func endless(total memory.Slice[uint32]) kernels.Message {
	return countMsg{Over: kernels.Range(1<<30, 1<<20), Total: total}
}

func checkZero(t *trial, d *actors.Device, kind gpu.Kind) {
	for _, n := range []int{0, 1, 1001, 100_000} {
		for _, source := range []string{"the driver", "the pool", "the driver again"} {
			b := allocate[int32](t, d, n, memory.In(kind))
			expect(t, "memory from "+source, b, make([]int32, n))
			t.ok(b.Write(t.ctx, ramp(1, n)), b.Free())
			if source == "the pool" {
				p, err := d.Pool(t.ctx)
				t.ok(err)
				t.ok(p.Trim())
			}
		}
	}
}

func checkViews(t *trial, d *actors.Device, kind gpu.Kind) {
	b := upload(t, d, ramp(0, 1000), memory.In(kind))
	t.ok(view(t, b, 3, 6).Write(t.ctx, []int32{-1, -2, -3}), d.Run(t.ctx, addTo(7, view(t, b, 501, 998))), d.Run(t.ctx, addTo(1, view(t, b, 1000, 1000))))
	want := slices.Concat(ramp(0, 3), []int32{-1, -2, -3}, ramp(6, 495), ramp(508, 497), ramp(998, 2))
	expect(t, "the buffer", b, want)
	expect(t, "a view", view(t, b, 499, 503), want[499:503])
	err := d.Run(t.ctx, addMsg{Over: kernels.Range(3), V: view(t, b, 1, 3)})
	t.wantError(err, kernels.ErrFault, "length 2")
}

func checkFill(t *trial, d *actors.Device, kind gpu.Kind) {
	fillWith(t, d, kind, byte(0xa5))
	fillWith(t, d, kind, int16(-2))
	fillWith(t, d, kind, [3]byte{1, 2, 3}) // drivers have calls for powers of two alone
	fillWith(t, d, kind, float32(1.5))
	fillWith(t, d, kind, uint64(0x0102030405060708))
	fillWith(t, d, kind, [37]int32{0: 1, 36: 2})
}

func fillWith[T comparable](t *trial, d *actors.Device, kind gpu.Kind, v T) {
	t.Helper()
	var zero T
	b := allocate[T](t, d, 5003, memory.In(kind))
	t.ok(view(t, b, 1, 5002).Fill(t.ctx, v), view(t, b, 7, 8).Fill(t.ctx, zero))
	want := slices.Repeat([]T{v}, 5003)
	want[0], want[7], want[5002] = zero, zero, zero
	expect(t, "after Fill", b, want)
	t.ok(b.Free())
}

func checkCopy(t *trial, d *actors.Device, kind gpu.Kind) {
	const n = 1_200_000 // more than one stage of a copy through the host
	want := ramp(0, n)
	own, b := upload(t, d, want), allocate[int32](t, d, n, memory.In(kind))
	t.ok(memory.Copy(t.ctx, b, own))
	for _, c := range [][3]int{{1, 0, n - 1}, {0, 5, n - 5}, {9, 9, 100}, {1000, 3, 17}} {
		to, from, size := c[0], c[1], c[2]
		t.ok(memory.Copy(t.ctx, view(t, b, to, to+size), view(t, b, from, from+size)))
		copy(want[to:to+size], want[from:])
		expect(t, "after a copy within a buffer", b, want)
	}
	t.ok(memory.Copy(t.ctx, own, b))
	expect(t, "after a copy back", own, want)
	t.ok(own.Free(), b.Free())
}

func checkAlignment(t *trial, d *actors.Device, kind gpu.Kind) {
	for _, align := range []int{64, 256, 8192} {
		b, err := memory.From(t.ctx, d, ramp(0, 100), memory.In(kind), memory.Aligned(align))
		if kind == gpu.Device && align > 64 && errors.Is(err, errors.ErrUnsupported) {
			continue // a driver may keep its addresses to itself
		}
		t.ok(err)
		t.ok(d.Run(t.ctx, addTo(1, b)))
		expect(t, "an aligned buffer", b, ramp(1, 100))
		if kind != gpu.Device {
			t.ok(b.Access(func(v []int32) error {
				if uintptr(unsafe.Pointer(&v[0]))%uintptr(align) != 0 {
					t.Errorf("%p is not aligned to %d", &v[0], align)
				}
				return nil
			}))
		}
	}
}

func checkAccess(t *trial, d *actors.Device, kind gpu.Kind) {
	const n = 10_000
	b := upload(t, d, ramp(0, n), memory.In(kind))
	for advice := gpu.PrefetchToDevice; advice <= gpu.ReadMostly; advice++ {
		t.ok(b.Advise(t.ctx, advice), view(t, b, 3, 5000).Advise(t.ctx, advice), d.Run(t.ctx, addTo(1, b)))
		expect(t, "after advice", b, ramp(int32(advice), n))
	}
	err := b.Access(func(v []int32) error {
		expect(t, "what the host sees", memory.Host(v), ramp(int32(gpu.ReadMostly), n))
		copy(v, ramp(100, n))
		return nil
	})
	if kind == gpu.Device {
		t.wantError(err, errors.ErrUnsupported, "device memory")
		return
	}
	t.ok(err, d.Run(t.ctx, addTo(1, b)))
	expect(t, "what a kernel made of the host's writes", b, ramp(101, n))
}

func checkPeerCopy(t *trial) {
	const n = 1_200_000
	d := t.open(actors.Options{})
	for _, other := range []*actors.Device{t.open(actors.Options{}), t.openNamed("go", actors.Options{})} {
		here, there := upload(t, d, ramp(0, n)), allocate[int32](t, other, n)
		t.ok(memory.Copy(t.ctx, view(t, there, 0, n-1), view(t, here, 1, n)))
		expect(t, "a copy to "+other.Info().ID, there, append(ramp(1, n-1), 0))
		t.ok(memory.Copy(t.ctx, view(t, here, 2, n), view(t, there, 0, n-2)))
		expect(t, "a copy from "+other.Info().ID, here, append(ramp(0, 2), ramp(1, n-2)...))
	}
}

// A driver may pass a large slice through its staging memory in parts.
func checkLargeHostSlice(t *trial) {
	const n = 3<<20 + 3
	v := ramp(0, n)
	t.ok(t.open(actors.Options{}).Run(t.ctx, addMsg{Over: kernels.Range(n - 2), N: 1, V: memory.Host(v)}))
	expect(t, "the host slice", memory.Host(v), append(ramp(1, n-2), n-2, n-1))
}

func checkLimit(t *trial) {
	const mib = 1 << 20
	d := t.open(actors.Options{MemoryLimit: 64 * mib})
	t.ok(allocate[byte](t, d, 32*mib).Free())
	b := allocate[byte](t, d, 48*mib)
	_, err := memory.New[byte](t.ctx, d, 17*mib)
	t.wantError(err, memory.ErrOutOfMemory, "17825792 more bytes, with 50331648 of its limit of 67108864")
	t.ok(b.Free())
	if s := d.Stats(); s.Generation != 1 || s.Memory.InUse != 0 || s.Memory.Cached != 48*mib || s.Memory.Peak != 48*mib {
		t.Errorf("afterwards: %+v", s)
	}
}

func checkMisuse(t *trial) {
	d := t.open(actors.Options{})
	foreign, freed := allocate[int32](t, t.open(actors.Options{}), 4), allocate[int32](t, d, 4)
	part := view(t, freed, 0, 4)
	t.ok(freed.Free())
	heir := upload(t, d, ramp(1, 4)) // has the freed memory
	t.wantError(d.Run(t.ctx, addTo(1, foreign)), memory.ErrWrongDevice, "argument v")
	for _, err := range []error{
		d.Run(t.ctx, addTo(1, part)), freed.Write(t.ctx, ramp(0, 4)), part.Fill(t.ctx, 9),
		memory.Copy(t.ctx, heir, part), memory.Copy(t.ctx, part, foreign), freed.Free(),
	} {
		t.wantError(err, memory.ErrFreed, "")
	}
	expect(t, "the next owner of freed memory", heir, ramp(1, 4))
}

func checkFreeUnderKernel(t *trial) {
	d := t.open(actors.Options{})
	total := allocate[uint32](t, d, 1)
	l := t.startEndless(d, total)
	t.ok(total.Free())
	if s := d.Stats().Memory; s.Buffers != 1 {
		t.Errorf("under the kernel: %+v", s)
	}
	l.Cancel()
	t.wantError(l.Wait(t.ctx), context.Canceled, "")
	next := allocate[uint32](t, d, 1)
	t.ok(d.Run(t.ctx, addTo(1, memory.Host(ramp(0, 1)))))
	expect(t, "memory that a stopped kernel had", next, []uint32{0})
}

// startEndless returns once the driver has the launch.
func (t *trial) startEndless(d *actors.Device, total memory.Slice[uint32]) *actors.Launch {
	t.Helper()
	before := d.Stats()
	l := d.Start(t.ctx, endless(total))
	t.eventually("the kernel runs", func() bool {
		select {
		case <-l.Done():
			t.Fatalf("an endless kernel ended, with %v", l.Wait(t.ctx))
		default:
		}
		return d.Stats().Running > before.Running
	})
	return l
}

func checkCancelledLaunches(t *trial) {
	d := t.open(actors.Options{})
	t.ok(d.Run(t.ctx, countMsg{Over: kernels.Range(1), Total: memory.Host([]uint32{0})}))
	for i := range 1000 {
		b := allocate[uint32](t, d, 1+i)
		var total memory.Slice[uint32] = b
		if i%3 == 0 {
			total = memory.Host(make([]uint32, 1+i))
		}
		l := d.Start(t.ctx, endless(total))
		t.ok(b.Free())
		// Most are stopped on their way to the driver, and some in it.
		for start := time.Now(); i%25 == 0 && d.Stats().Running == 0 && time.Since(start) < time.Second; {
			runtime.Gosched()
		}
		l.Cancel()
		t.wantError(l.Wait(t.ctx), context.Canceled, "")
	}
	if s := d.Stats(); s.Memory.InUse != 0 || s.Memory.Buffers != 0 || s.Running != 0 || s.Generation != 1 {
		t.Errorf("afterwards: %+v", s)
	}
}
