package pipeline_test

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/testing/standin"
	"github.com/granary/granary/internal/testing/testdevice"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/pipeline"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/ringkernel"
)

// fan returns a pipeline of eight branches that meet, which adds 8*by to total[0].
func fan(total memory.Slice[int32], by int32) *pipeline.Pipeline {
	b := pipeline.New("fan")
	for i := range 8 {
		part := pipeline.NewArray[int32](b, fmt.Sprint("part", i), 1)
		b.Stage(fmt.Sprint("make", i), pipeline.Map2(part, plusFunc[int32](), part, pipeline.Const(by)))
		b.Stage(fmt.Sprint("tally", i), tallyMsg{Over: kernels.Range(1), Total: total, X: part})
	}
	return must(b.Build())
}

func TestGraphsReplayBesideARing(t *testing.T) {
	var card *standin.Machine
	if *deviceName == "" {
		card = standin.Install(t)
	} else if !strings.HasPrefix(*deviceName, "cuda") {
		t.Skip("only CUDA has graphs")
	}
	d := testdevice.Open(t, cmp.Or(*deviceName, "cuda"), actors.Options{})
	ring := must(ringkernel.Open[uint64](t.Context(), d, countRing, ringkernel.Options{}))
	defer func() { ok(t, ring.Close(t.Context())) }()
	total := buffer(t, d, []int32{0})
	p := fan(total, 1)
	const runs = 20
	for i := range runs {
		if n, err := ring.Ask(t.Context(), 0, 1); n != int64(i+1) || err != nil {
			t.Fatalf("the ring gave %d and %v", n, err)
		}
		ok(t, d.Run(t.Context(), p))
	}
	if got := contents(t, total)[0]; got != 8*runs {
		t.Errorf("the total is %d", got)
	}
	if card != nil {
		if made, launched := card.Count("cuGraphInstantiateWithFlags"), card.Count("cuGraphLaunch"); made == 0 || made > 3 || launched < runs/2 {
			t.Errorf("%d runs made %d graphs and launched %d", runs, made, launched)
		}
	}
}

func TestManyCallersAndMoreGraphsThanAreKept(t *testing.T) {
	d := testdevice.Open(t, cmp.Or(*deviceName, testdevice.StandIn), actors.Options{})
	var callers sync.WaitGroup
	for range 4 {
		total := buffer(t, d, []int32{0})
		callers.Go(func() {
			want := int32(0)
			for by := range int32(70) {
				b := pipeline.New("pair")
				b.Repeat("twice", 2, func() { b.Stage("add", pipeline.Map2(total, plusFunc[int32](), total, pipeline.Const(by))) })
				for p, run := must(b.Build()), 0; run < 4; run++ {
					if want += 2 * by; d.Run(t.Context(), p) != nil {
						t.Errorf("run %d of pipeline %d failed", run, by)
					}
				}
			}
			if got := []int32{0}; total.Read(t.Context(), got) != nil || got[0] != want {
				t.Errorf("the total is %d, want %d", got[0], want)
			}
		})
	}
	callers.Wait()
}
