package selftest

import (
	"math"
	"math/bits"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
)

// trialGroup is two of the widest wavefronts.
const trialGroup = 128

// None of these types has padding, since they are compared as bytes.
type (
	operands struct {
		Word   uint64
		Double [3]float64
		Single [4]float32
	}
	floats[T kmath.Float] struct{ Unfused, Fused, Quotient, Root T }
	outcome               struct {
		Single                        floats[float32]
		Double                        floats[float64]
		Quotient, High, GroupMax      uint64
		Narrowed, Whole               float32
		Zeros, Ones, Shuffled, Ballot uint32
	}
	totals struct {
		Sum       uint64
		Max       int64
		Denormals float32
		Count     uint32
	}
)

//granary:kernel group=128
func try(t kernels.Thread, in []operands, out []outcome, all []totals) {
	o, greatest := in[t.X()], kernels.Shared[uint64](t)
	r := alone(o)
	r.Shuffled = kernels.SubgroupShuffle(t, uint32(o.Word), (t.SubgroupLocal()+1)%t.SubgroupLen())
	r.Ballot = kernels.SubgroupBallot(t, o.Word&1 == 1)
	kernels.AtomicMax(greatest, o.Word)
	t.Barrier()
	r.GroupMax = *greatest
	out[t.X()] = r
	kernels.AtomicAdd(&all[0].Sum, o.Word)
	kernels.AtomicMax(&all[0].Max, int64(o.Word))
	kernels.AtomicAdd(&all[0].Denormals, math.SmallestNonzeroFloat32)
	kernels.AtomicAdd(&all[0].Count, 1)
}

// alone is what a work-item finds without the others.
func alone(o operands) (r outcome) {
	r.Single, r.Double = compute(o.Single[0], o.Single[1], o.Single[2]), compute(o.Double[0], o.Double[1], o.Double[2])
	r.Quotient = o.Word / (o.Word&0xffffffffff | 1)
	r.High, _ = bits.Mul64(o.Word, ^o.Word)
	r.Narrowed, r.Whole = float32(o.Double[1]*0x1p-130), float32(int32(o.Word))
	r.Zeros, r.Ones = uint32(bits.LeadingZeros64(o.Word>>(o.Word&127))), uint32(bits.OnesCount64(o.Word))
	return r
}

// The conversion keeps Go itself from fusing, as it does on arm64. A device's compiler does not see it.
func compute[T kmath.Float](a, b, c T) floats[T] {
	return floats[T]{Unfused: T(a*b) + c, Fused: kmath.FMA(a, b, c), Quotient: a / b, Root: kmath.Sqrt(kmath.Abs(a))} //nolint:unconvert // it rounds the product
}
