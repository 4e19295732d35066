package selftest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// trials is several whole groups and a smaller one, whose last subgroup is short.
const trials = 8*trialGroup + 77

// Bits compares a driver that claims gpu.Exact, gpu.Float64 and gpu.Atomics64 with
// this processor, in what compilers and cards get wrong without a word: fusing, rounding,
// denormals, subgroups, barriers and atomics. A difference matches gpu.ErrFailed.
func Bits(ctx context.Context, driver gpu.Driver) (err error) {
	module, err := load(ctx, driver, tryMsg{In: memory.Host[operands](nil), Out: memory.Host[outcome](nil), All: memory.Host[totals](nil)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, module.Close()) }()
	in, got, all := someOperands(), make([]outcome, trials), make([]totals, 1)
	err = run(ctx, module, trials, gpu.Arg{Host: pool.Bytes(in), Len: trials}, gpu.Arg{Host: pool.Bytes(got), Len: trials}, gpu.Arg{Host: pool.Bytes(all), Len: 1})
	if err != nil {
		return err
	}
	want, wantAll := expected(in)
	for i := range want {
		if !bytes.Equal(pool.Bytes(got[i:i+1]), pool.Bytes(want[i:i+1])) {
			return fmt.Errorf("%w: of %+v, work-item %d made %+v, and the CPU makes %+v", gpu.ErrFailed, in[i], i, got[i], want[i])
		}
	}
	if all[0] != wantAll {
		return fmt.Errorf("%w: its atomics made %+v, and the CPU makes %+v", gpu.ErrFailed, all[0], wantAll)
	}
	return nil
}

// someOperands are finite and not 0, so no result is a NaN, whose bits are not promised.
// In every other trial the exponents are so low that operands and results are denormal.
func someOperands() []operands {
	r, in := rand.New(rand.NewPCG(1, 2)), make([]operands, trials)
	for i := range in {
		in[i].Word = r.Uint64()
		for j := range 3 {
			x, tiny := math.Copysign(1+3*r.Float64(), r.NormFloat64()), i%2*(1-j%2)
			in[i].Single[j], in[i].Double[j] = float32(math.Ldexp(x, -130*tiny)), math.Ldexp(x, -1030*tiny)
		}
	}
	return in
}

// expected does what the kernel does, one work-item after another.
func expected(in []operands) (out []outcome, all totals) {
	out = make([]outcome, len(in))
	for i, o := range in {
		out[i] = alone(o)
		first := i &^ (kernels.SubgroupSize - 1)
		subgroup := in[first:min(first+kernels.SubgroupSize, len(in))]
		out[i].Shuffled = uint32(subgroup[(i+1-first)%len(subgroup)].Word)
		for lane, other := range subgroup {
			out[i].Ballot |= uint32(other.Word&1) << lane
		}
		first = i &^ (trialGroup - 1)
		for _, other := range in[first:min(first+trialGroup, len(in))] {
			out[i].GroupMax = max(out[i].GroupMax, other.Word)
		}
		all.Sum, all.Max = all.Sum+o.Word, max(all.Max, int64(o.Word))
		all.Denormals += math.SmallestNonzeroFloat32
		all.Count++
	}
	return out, all
}
