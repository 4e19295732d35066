package conformance

import (
	"math"
	"sync/atomic"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

//granary:kernel group=4x3x2
func tiles(t kernels.Thread, rounds int, out [][12]int) {
	tile, arrived := kernels.Shared[[24]int](t), kernels.Shared[int32](t)
	me, n := t.Local(), t.GroupLen()
	kept := [3]int{me, tile[23-me]}
	t.Barrier()
	carried := flat(t)
	for round := range rounds + t.GroupX()%2 {
		tile[me] = carried
		fresh := kernels.Shared[[2]int](t)
		if me == n-1 {
			fresh[round&1] += 1000
		}
		t.Barrier()
		for range me % 3 {
			kept[me%3]++
		}
		carried = tile[(me+1)%n] + fresh[0]
		t.Barrier()
	}
	if me%2 == 0 {
		kernels.AtomicAdd(arrived, 1)
	}
	t.Barrier()
	if me == 5 {
		return
	}
	out[flat(t)] = [12]int{t.LocalX(), t.LocalY(), t.LocalZ(), t.GroupX(), t.GroupY(), t.GroupZ(), me, n, carried, int(*arrived), kept[1], kept[2]}
}

func observeGroups(s *session) {
	for _, size := range [][]int{{1}, {4, 3, 2}, {13}, {9, 7}, {10, 4, 5}} {
		over := kernels.Range(size...)
		out := make([][12]int, over.Len())
		s.run(tilesMsg{Over: over, Rounds: 3, Out: memory.Host(out)}, out)
	}
}

type affine struct{ scale, shift int32 }

// compose does not commute.
func compose(f, g affine) affine { return affine{f.scale * g.scale, f.shift*g.scale + g.shift} }

type collected struct {
	sum, prefix       float32
	least, most       int8
	composed, partial affine
}

//granary:kernel
func collectives(t kernels.Thread, in []float32, out []collected) {
	x := in[t.X()]
	f := affine{int32(x) | 1, int32(t.X())}
	out[t.X()] = collected{
		kernels.GroupSum(t, x/7), kernels.GroupScan(t, x/7, func(a, b float32) float32 { return a + b }),
		kernels.GroupMin(t, int8(x)), kernels.GroupMax(t, int8(x)),
		kernels.GroupReduce(t, f, compose), kernels.GroupScan(t, f, compose),
	}
}

func observeCollectives(s *session) {
	for _, n := range []int{1, 64, 65, ragged} {
		out := make([]collected, n)
		s.run(collectivesMsg{Over: kernels.Range(n), In: memory.Host(scattered[float32](n)), Out: memory.Host(out)}, out)
	}
}

type word interface {
	int32 | uint32 | int64 | uint64
}

// contend uses cells that all work-items share, in ways that commute.
func contend[T word](cells *[6]T, v T) {
	kernels.AtomicAdd(&cells[0], v)
	kernels.AtomicMin(&cells[1], v)
	kernels.AtomicMax(&cells[2], v)
	kernels.AtomicAnd(&cells[3], v|0x55)
	kernels.AtomicOr(&cells[4], v&0x55)
	for old := T(0); !kernels.AtomicCompareAndSwap(&cells[5], old, old+v); {
		old = kernels.AtomicLoad(&cells[5])
	}
}

// returned records what each operation returns, on a cell of the work-item's own.
func returned[T word](o *[10]T, v T) {
	p := &o[0]
	kernels.AtomicStore(p, v)
	o[1], o[2], o[3] = kernels.AtomicAdd(p, 3), kernels.AtomicMin(p, 9), kernels.AtomicMax(p, ^v)
	o[4], o[5], o[6] = kernels.AtomicAnd(p, 0x7e), kernels.AtomicOr(p, 0x11), kernels.AtomicSwap(p, v&3)
	o[7], o[8] = truth[T](kernels.AtomicCompareAndSwap(p, 1, 50)), kernels.AtomicLoad(p)
}

func floatAtomics[T float32 | float64](cells *[3]T, o *[4]T, whole, edge T) {
	kernels.AtomicAdd(&cells[0], whole)
	kernels.AtomicMin(&cells[1], whole)
	kernels.AtomicMax(&cells[2], whole)
	kernels.AtomicStore(&o[0], -edge)
	o[1], o[2] = kernels.AtomicMin(&o[0], edge), kernels.AtomicMax(&o[0], 0)
	o[3] = kernels.AtomicAdd(&o[0], 0.5) + kernels.AtomicLoad(&o[0])
}

type sharedCells struct {
	i32 [6]int32
	u32 [6]uint32
	i64 [6]int64
	u64 [6]uint64
	f32 [3]float32
	f64 [3]float64
}

type ownCells struct {
	i32 [10]int32
	u32 [10]uint32
	i64 [10]int64
	u64 [10]uint64
	f32 [4]float32
	f64 [4]float64
}

//granary:kernel
func contended(t kernels.Thread, in []int64, cells []sharedCells) {
	v, c := in[t.X()], &cells[0]
	contend(&c.i32, int32(v))
	contend(&c.u32, uint32(v))
	contend(&c.i64, v<<20)
	contend(&c.u64, uint64(v))
}

//granary:kernel
func atomics(t kernels.Thread, in []int64, edges []float64, cells []sharedCells, out []ownCells) {
	v, edge, o := in[t.X()], edges[t.X()%len(edges)], &out[t.X()]
	if v%7 == 0 {
		return
	}
	returned(&o.i32, int32(v))
	returned(&o.u32, uint32(v))
	returned(&o.i64, v)
	returned(&o.u64, uint64(v))
	floatAtomics(&cells[0].f32, &o.f32, float32(v), float32(edge))
	floatAtomics(&cells[0].f64, &o.f64, float64(v), edge)

	var local int32
	atomic.StoreInt32(&local, int32(v))
	o.i32[9] = atomic.AddInt32(&local, 2) + atomic.SwapInt32(&local, 7) + atomic.LoadInt32(&local)
	o.u32[9] = atomic.OrUint32(&o.u32[0], 0x100) + atomic.AndUint32(&o.u32[0], 0x10f)
	o.i64[9] = truth[int64](atomic.CompareAndSwapInt64(&o.i64[0], 50, v))
	o.u64[9] = atomic.AddUint64(&o.u64[0], math.MaxUint64)
}

func observeAtomics(s *session) {
	const n = 2003
	in, out := memory.Host(scattered[int64](n)), make([]ownCells, n)
	cells := []sharedCells{{i32: [6]int32{3: -1}, u32: [6]uint32{1: 99, 3: 0xffff}, i64: [6]int64{3: -1}, u64: [6]uint64{1: 99, 3: 0xffff}}}
	s.run(contendedMsg{Over: kernels.Range(n), In: in, Cells: memory.Host(cells)})
	s.run(atomicsMsg{Over: kernels.Range(n), In: in, Edges: memory.Host(floatEdges()), Cells: memory.Host(cells), Out: memory.Host(out)}, cells, out)
}
