package accel

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/emit/spirv"
	"github.com/granary/granary/internal/compiler/ir"
)

// The probe sets word 0, waits for the host to answer in word 1, and reports in
// word 2. Its deadline is a count, since nothing else could end it.
const probeBody = `
	words[0] = 1;
	FENCE;
	for (unsigned i = 0; i < patience; i++)
		if (words[1]) { words[2] = 1; return; }
}`

var probeHeads = map[gpu.Dialect]string{
	gpu.OpenCLC: "#define FENCE mem_fence(CLK_GLOBAL_MEM_FENCE)\n__kernel void probe(__global volatile int *words, unsigned patience) {",
	gpu.CUDAC:   cudaProbeHead,
	gpu.HIPC:    cudaProbeHead,
}

const cudaProbeHead = "#define FENCE __threadfence_system()\nextern \"C\" __global__ void probe(volatile int *words, unsigned patience) {"

func probeText(d gpu.Dialect) string {
	if d != gpu.SPIRV {
		return probeHeads[d] + probeBody
	}
	b, words, left := ir.NewBuilder(new(ir.Program)), &ir.Region{Size: 1}, &ir.Var{Type: ir.U32}
	b.AddRegion(words)
	no, yes := b.Const(ir.U32, 0), b.Const(ir.U32, 1)
	word := func(i int64, kind ir.AtomicKind, operands ...*ir.Instr) *ir.Instr {
		return b.Emit(ir.Instr{Op: ir.Atomic, Type: ir.U32, Bits: kind, Region: words, Args: append([]*ir.Instr{b.Int(4 * i)}, operands...)})
	}
	word(0, ir.AtomicStore, yes)
	b.Set(left, b.Leaf(ir.Arg, ir.U32, 0))
	b.Loop(new(ir.Site), func(end *ir.Label) {
		b.If(b.Do(ir.Ne, word(1, ir.AtomicLoad), no), func() {
			word(2, ir.AtomicStore, yes)
			b.Break(end)
		}, nil)
		b.Set(left, b.Do(ir.Sub, b.Get(left), yes))
		b.If(b.Do(ir.Eq, b.Get(left), no), func() { b.Break(end) }, nil)
	})
	return spirv.Bare(b.Program(), []*ir.Region{words}, 1, false)
}

const (
	// Either is under a second: a read across the bus takes a microsecond, and one
	// from a core's own cache less than a nanosecond.
	busPatience  = 1 << 19
	corePatience = 1 << 31
	// probeTries allows for a host that was not scheduled in time.
	probeTries = 3
)

// seesHost reports whether host and kernel see each other's writes to mapped
// memory while the kernel runs. A driver's word is not enough for that: under
// some hypervisors they do not.
func (d *driver) seesHost(ctx context.Context) (bool, error) {
	if !d.info.Features.Has(gpu.MappedMemory) {
		return false, nil
	}
	d.probing.Lock()
	defer d.probing.Unlock()
	if d.seen != nil {
		return *d.seen, nil
	}
	f, err := d.function(ctx, Source{Name: "probe", Entry: "probe", Text: probeText(d.info.Dialect), Dialect: d.info.Dialect, Raw: true})
	if err != nil {
		return false, err
	}
	seen := false
	words, err := d.alloc(3*4, gpu.Mapped)
	for try := 0; try < probeTries && err == nil && !seen; try++ {
		err = d.use(ctx, d.transfers, func(q *queue) (err error) {
			seen, err = q.probe(f, words)
			return err
		})
	}
	if err = errors.Join(err, d.free(words), d.unload(f)); err != nil {
		return false, err
	}
	d.seen = &seen
	return seen, nil
}

func (q *queue) probe(f *function, b *Buffer) (bool, error) {
	words := (*[3]int32)(unsafe.Pointer(&b.Host[0]))
	*words = [3]int32{}
	patience := uint32(corePatience)
	if q.info.Features.Has(gpu.Accelerator) {
		patience = busPatience
	}
	err := q.stream.Launch(f.Function, Shape{Groups: one, Group: one}, []Value{{Buffer: b}, {Bytes: bytesOf(&patience)}})
	for done := false; err == nil && !done && atomic.LoadInt32(&words[0]) == 0; runtime.Gosched() {
		done, err = q.stream.Done()
	}
	atomic.StoreInt32(&words[1], 1)
	if err == nil {
		err = q.flush()
	}
	return atomic.LoadInt32(&words[2]) == 1, err
}
