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

func TestSequencesThatRunOrRanLatelyAreKept(t *testing.T) {
	c := newGraphs()
	run := func(key string) *replay {
		r, _ := c.find([]byte(key), nil)
		return r
	}
	run("running")
	for _, key := range []string{"again", "old", "new", "again"} {
		c.finish(run(key))
	}
	if err := c.drop(nil, 2, func(*replay) bool { return true }); err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]int64{"running": 2, "again": 3, "old": 1, "new": 2} {
		if got := run(key).runs; got != want {
			t.Errorf("sequence %q is on run %d, want %d", key, got, want)
		}
	}
}
