package workitem_test

import (
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/granary/granary/internal/launch/workitem"
	"github.com/granary/granary/kernels"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func runGroup(stop *int32, body func(kernels.Thread)) (bool, *workitem.Fault) {
	shape := [3]int{3, 1, 1}
	return workitem.RunGroups(func(h workitem.Handle) { body(kernels.Thread(h)) }, shape, workitem.Span{Size: shape, End: 1, Stop: stop})
}

func TestABarrierOrdersItsGroup(t *testing.T) {
	var order []int
	done, fault := runGroup(new(int32), func(th kernels.Thread) {
		order = append(order, th.X())
		th.Barrier()
		order = append(order, 10+th.X())
	})
	if !done || fault != nil || !slices.Equal(order, []int{0, 1, 2, 10, 11, 12}) {
		t.Errorf("got %v, %v, %v", order, done, fault)
	}
}

// The compiler refuses such kernels; as plain Go they must fault and not hang.
func TestAGroupThatDoesNotActTogether(t *testing.T) {
	for name, body := range map[string]func(kernels.Thread){
		"barrier": func(th kernels.Thread) {
			if th.X() == 1 {
				th.Barrier()
			}
		},
		"shared": func(th kernels.Thread) {
			if th.X() == 0 {
				kernels.Shared[int](th)
			}
			kernels.Shared[bool](th)
		},
	} {
		done, fault := runGroup(new(int32), body)
		if done || fault == nil || fault.Kind != workitem.Barrier || fault.Item[0] != 1 || fault.File != "group_test.go" {
			t.Errorf("%s: got %v, %#v", name, done, fault)
		}
	}
}

func TestAStopUnwindsThoseWhoWait(t *testing.T) {
	var stop int32
	done, fault := runGroup(&stop, func(th kernels.Thread) {
		stop = int32(th.X())
		th.Barrier()
		t.Error("a work-item passed the barrier")
	})
	if done || fault != nil {
		t.Errorf("got %v, %v", done, fault)
	}
}
