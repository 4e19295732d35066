package ringkernel_test

import (
	"runtime"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/ringkernel"
)

func TestCloseLetsALargeBatchHaveItsReplies(t *testing.T) {
	for _, name := range []string{"cpu-resident", "cpu-batch"} {
		r := newRig(t, name, actors.Options{})
		const n = 100_000
		sums := open[uint64](r, sumRing, ringkernel.Options{Lanes: 64}) // enough for rounds
		replies, ended := make([]int64, n), make(chan error, 1)
		go func() { ended <- sums.AskBatch(r.ctx, make([]uint64, n), ones(n), replies) }()
		for sums.Stats().Messages == 0 && len(ended) == 0 {
			runtime.Gosched()
		}
		r.must(sums.Close(r.ctx))
		if r.must(<-ended); replies[n-1] != n {
			r.Errorf("on %s the last reply is %d", name, replies[n-1])
		}
	}
}
