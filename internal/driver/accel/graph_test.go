package accel

import (
	"slices"
	"testing"

	"github.com/granary/granary/gpu"
)

func TestANodeWaitsForNoneThatItsElderDoes(t *testing.T) {
	writer := &module{code: gpu.Code{Params: []gpu.Param{{Slice: true, Written: true, Size: 1}}}}
	on := new(memory)
	var steps []Step
	var nodes []Node
	for i, bytes := range [][2]int{{0, 2}, {0, 2}, {0, 1}, {1, 1}, {0, 2}, {0, 2}} {
		steps = append(steps, Step{writer, &gpu.Launch{Args: []gpu.Arg{{Memory: on, Offset: bytes[0], Len: bytes[1]}}}})
		nodes = append(nodes, Node{step: i})
	}
	link(steps, nodes)
	for i, want := range [][]int{nil, {0}, {1}, {1}, {3, 2}, {4}} {
		if !slices.Equal(nodes[i].After, want) {
			t.Errorf("node %d waits for %v, want %v", i, nodes[i].After, want)
		}
	}
}
