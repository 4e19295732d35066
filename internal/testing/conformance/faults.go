package conformance

import (
	"context"
	"errors"
	"math"
	"math/bits"
	"time"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

func element(s []int32, i int) int32 {
	return s[i]
}

// faults breaks the chosen rule where bad is not 0.
//
//granary:kernel
func faults(t kernels.Thread, rule int, bad []int, in, out []int32) {
	i := t.X()
	b, local := bad[i], [4]int32{1, 2, 3, 4}
	p := &local[0]
	switch rule {
	case 0:
		*p = in[b]
	case 1:
		*p = element(in, -b)
	case 2:
		local[uint64(-b)] = 5
	case 3:
		_ = in[b]
	case 4:
		*p = int32(len(in[:b]))
	case 5:
		*p = int32(len(in[b:2]))
	case 6:
		*p = int32(len(local[: 1 : b+1]))
	case 7:
		local = [4]int32(in[:4-min(b, 1)])
	case 8:
		*p /= int32(1 - min(b, 1))
	case 9:
		*p = int32(uint64(i) % uint64(1-min(b, 1)))
	case 10:
		*p <<= -b
	case 11:
		if b != 0 {
			p = nil
		}
		*p++
	case 12:
		if b != 0 {
			panic("on purpose")
		}
	case 13:
		q, _ := bits.Div32(0, 9, uint32(1-min(b, 1)))
		*p = int32(q)
	case 14:
		for j := range b + 1 {
			*p += in[j]
		}
	}
	out[i] = local[0]
}

// shifted has only checks that can be made ahead of the launch.
//
//granary:kernel
func shifted(t kernels.Thread, scale, by int, in, out []int32) {
	out[t.X()] = in[t.X()*scale+by]
}

func observeFaults(s *session) {
	in, out, bad := memory.Host(scattered[int32](ragged)), make([]int32, ragged), make([]int, ragged)
	for rule, kind := range []kernels.FaultKind{
		kernels.FaultIndex, kernels.FaultIndex, kernels.FaultIndex, kernels.FaultIndex,
		kernels.FaultSlice, kernels.FaultSlice, kernels.FaultSlice, kernels.FaultSlice,
		kernels.FaultDivide, kernels.FaultDivide, kernels.FaultShift, kernels.FaultNil, kernels.FaultPanic,
		kernels.FaultDivide, kernels.FaultIndex,
	} {
		m := faultsMsg{Over: kernels.Range(ragged), Rule: rule, Bad: memory.Host(bad), In: in, Out: memory.Host(out)}
		for _, item := range []int{0, 77, ragged - 1} {
			bad[item] = ragged + 1
			s.fault(m, kind)
			bad[item] = 0
		}
		s.run(m, out)
	}
	for _, m := range []shiftedMsg{
		{Scale: 1, By: 1}, {Scale: 1, By: -1}, {Scale: -1, By: ragged - 2}, {Scale: -1, By: ragged},
	} {
		m.Over, m.In, m.Out = kernels.Range(ragged), in, memory.Host(out)
		s.fault(m, kernels.FaultIndex)
	}
	// The index wraps round to 0 in every work-item but the second.
	s.fault(shiftedMsg{Over: kernels.Range(3), Scale: math.MinInt, In: in, Out: memory.Host(out)}, kernels.FaultIndex)
	s.fault(shiftedMsg{Over: kernels.Range(ragged), Scale: 1, In: in, Out: memory.Host(out[1:])}, kernels.FaultIndex)
	s.run(shiftedMsg{Over: kernels.Range(ragged), Scale: -1, By: ragged - 1, In: in, Out: memory.Host(out)}, out)
}

//granary:kernel group=16
func gather(t kernels.Thread, from []int, in, out []int32) {
	v := in[from[t.X()]]
	t.Barrier()
	out[t.X()] = kernels.GroupSum(t, v)
}

func observeBarrierFault(s *session) {
	from, out := make([]int, ragged), make([]int32, ragged)
	m := gatherMsg{Over: kernels.Range(ragged), From: memory.Host(from), In: memory.Host([]int32{3}), Out: memory.Host(out)}
	for _, item := range []int{0, 23, ragged - 1} {
		from[item] = 1
		s.fault(m, kernels.FaultIndex)
		from[item] = 0
	}
	s.run(m, out)
}

// endless has loops that end only if the loop numbered stuck is another.
//
//granary:kernel
func endless(t kernels.Thread, stuck int, out []int32) {
	x := int32(t.X())
	for stuck == 0 { //nolint:revive,staticcheck // a loop with no effect must not vanish
	}
	for stuck == 1 && x%2 == 1 {
		x += 2
	}
	if stuck == 2 {
		for i := uint8(0); i <= 255; i++ { //nolint:staticcheck,intrange // it wraps round
			x++
		}
	}
again:
	for stuck == 3 {
		for range 2 {
			if x++; x != 7 {
				continue again
			}
		}
	}
	out[t.X()] = x
}

//granary:kernel group=8
func endlessGroup(t kernels.Thread, stuck int, out []int32) {
	for stuck == 0 {
		t.Barrier()
	}
	for stuck > 0 && t.Local() == stuck { //nolint:revive // likewise
	}
	out[t.X()] = kernels.GroupSum(t, int32(1))
}

// observeEndless leaves the loops out of the reference: nothing can stop plain Go.
func observeEndless(s *session) {
	out := make([]int32, ragged)
	for _, message := range []func(endlessMsg) kernels.Message{
		func(m endlessMsg) kernels.Message { return m },
		func(m endlessMsg) kernels.Message { return endlessGroupMsg(m) },
	} {
		m := endlessMsg{Over: kernels.Range(ragged), Stuck: -1, Out: memory.Host(out)}
		finite := message(m)
		s.run(finite) // so that the deadlines are not spent compiling
		for m.Stuck = 0; m.Stuck < 4 && !s.reference; m.Stuck++ {
			ctx, cancel := context.WithTimeout(s.ctx, 20*time.Millisecond)
			if err := s.try(ctx, message(m)); !errors.Is(err, context.DeadlineExceeded) {
				s.fail("loop %d of %T gave %w, want the context's error", m.Stuck, finite, err)
			}
			cancel()
		}
		s.run(finite, out)
	}
}
