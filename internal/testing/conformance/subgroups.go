package conformance

import (
	"slices"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// A mixture has a field of each way in which a value is cut into words.
type mixture struct {
	odd   bool
	small int8
	wide  int64
	exact float64
}

func mix(v int32) mixture { return mixture{v&1 != 0, int8(v), int64(v)<<33 + 1, float64(v) / 7} }

// tenth has one rounding on any device, and sums of it show their order.
func tenth(v int32) float32 { return float32(float32(v) * 0.1) } // the conversion keeps Go from fusing

type exchanged struct {
	subgroup, local, length int
	shuffled                mixture
	ballot, match           uint32
	some, all               bool
	least                   int8
	composed, partial       affine
	sum, groupSum           float32
}

// subgroups has rows that do not end where subgroups do.
//
//granary:kernel group=12x6
func subgroups(t kernels.Thread, in []int32, out []exchanged) {
	v := in[flat(t)]
	f := affine{v | 1, int32(t.Local())}
	out[flat(t)] = exchanged{
		t.Subgroup(), t.SubgroupLocal(), t.SubgroupLen(), kernels.SubgroupShuffle(t, mix(v), int(v)/2),
		kernels.SubgroupBallot(t, v > 0), kernels.SubgroupMatch(t, int8(v)&-125), kernels.SubgroupAny(t, v > 95), kernels.SubgroupAll(t, v < 97),
		kernels.SubgroupMin(t, int8(v)), kernels.SubgroupReduce(t, f, compose), kernels.SubgroupScan(t, f, compose),
		kernels.SubgroupSum(t, tenth(v)), kernels.GroupSum(t, tenth(v)),
	}
}

// pairwise adds in the order that GroupReduce promises.
func pairwise(values []int32) float32 {
	half := 1
	for 2*half < len(values) {
		half *= 2
	}
	if len(values) == 1 {
		return tenth(values[0])
	}
	return pairwise(values[:half]) + pairwise(values[half:])
}

// exchangedIn works out the results of one group without package kernels.
func exchangedIn(group []int32) (want []exchanged) {
	for subgroup := range slices.Chunk(group, 32) {
		common := exchanged{
			subgroup: len(want) / 32, length: len(subgroup), some: slices.Max(subgroup) > 95, all: slices.Max(subgroup) < 97,
			least: int8(slices.Min(subgroup)), composed: affine{1, 0}, sum: pairwise(subgroup), groupSum: pairwise(group),
		}
		var partials []affine
		for i, v := range subgroup {
			common.ballot |= truth[uint32](v > 0) << i
			common.composed = compose(common.composed, affine{v | 1, int32(len(want) + i)})
			partials = append(partials, common.composed)
		}
		for i, v := range subgroup {
			e := common
			if e.local, e.partial, e.shuffled = i, partials[i], mix(v); 0 <= v/2 && int(v/2) < len(subgroup) {
				e.shuffled = mix(subgroup[v/2])
			}
			for j, other := range subgroup {
				e.match |= truth[uint32](int8(other)&-125 == int8(v)&-125) << j
			}
			want = append(want, e)
		}
	}
	return want
}

// neighbours shuffles a value that is too large for registers, for as long as a vote says. A vote
// may steer a group that is one subgroup.
//
//granary:kernel group=32
func neighbours(t kernels.Thread, from []int, in []int32, out [][2]int32) {
	var large [40]int16
	large[t.SubgroupLocal()], large[39] = 1, int16(in[from[t.X()]])
	rounds := int32(0)
	for kernels.SubgroupAny(t, rounds < in[from[t.X()]]/25) {
		large = kernels.SubgroupShuffle(t, large, t.SubgroupLocal()+1)
		rounds++
	}
	out[t.X()] = [2]int32{int32(slices.Index(large[:], 1)), int32(large[39])}
}

func observeSubgroups(s *session) {
	for _, size := range [][2]int{{1, 1}, {12, 6}, {11, 3}, {8, 4}, {29, 9}} {
		over := kernels.Range(size[0], size[1])
		in, out := scattered[int32](over.Len()), make([]exchanged, over.Len())
		s.run(subgroupsMsg{Over: over, In: memory.Host(in), Out: memory.Host(out)}, out)
		if size[0] <= 12 && !slices.Equal(out, exchangedIn(in)) {
			s.fail("a group of %v gave %v, want %v", size, out, exchangedIn(in))
		}
	}
	from, out := make([]int, ragged), make([][2]int32, ragged)
	for i := range from {
		from[i] = i
	}
	m := neighboursMsg{Over: kernels.Range(ragged), From: memory.Host(from), In: memory.Host(scattered[int32](ragged)), Out: memory.Host(out)}
	for _, item := range []int{0, 63, ragged - 1} { // the others must not wait for one that has faulted
		from[item] = ragged
		s.fault(m, kernels.FaultIndex)
		from[item] = item
	}
	s.run(m, out)
}
