package driver

import (
	"errors"
	"unsafe"
)

// A Graph is kernels with their arguments and their order, ready to launch as one.
// It has one user at a time, as the driver's graphs are not safe for threads.
type Graph uintptr

// A Node is one kernel of a graph. It starts when the earlier nodes in After have ended.
type Node struct {
	Function Function
	Launch   Launch
	After    []int
}

// kernelNode is CUDA_KERNEL_NODE_PARAMS_v2.
type kernelNode struct {
	function    Function
	grid, block [3]uint32
	sharedBytes uint32
	arguments   unsafe.Pointer
	_           [3]uintptr // extra, kern and ctx
}

// HasGraphs reports whether NewGraph may be called.
func (l *Library) HasGraphs() bool { return l.graphCreate.Present() }

// NewGraph copies the nodes' arguments. It adds the nodes one by one, since capturing
// a stream would forbid calls that other threads and libraries make meanwhile.
func (l *Library) NewGraph(nodes []Node) (g Graph, err error) {
	var draft uintptr
	if err := l.call(l.graphCreate, uintptr(unsafe.Pointer(&draft)), 0); err != nil {
		return 0, err
	}
	handles := make([]uintptr, len(nodes))
	for i := 0; i < len(nodes) && err == nil; i++ {
		n := &nodes[i]
		params := kernelNode{function: n.Function, sharedBytes: uint32(n.Launch.SharedBytes), arguments: n.Launch.arguments()}
		for axis := range 3 {
			params.grid[axis], params.block[axis] = uint32(n.Launch.Grid[axis]), uint32(n.Launch.Block[axis])
		}
		var after []uintptr
		for _, earlier := range n.After {
			after = append(after, handles[earlier])
		}
		err = l.call(l.graphAddKernel, uintptr(unsafe.Pointer(&handles[i])), draft,
			uintptr(unsafe.Pointer(unsafe.SliceData(after))), uintptr(len(after)), uintptr(unsafe.Pointer(&params)))
	}
	if err == nil {
		err = l.call(l.graphInstantiate, uintptr(unsafe.Pointer(&g)), draft, 0)
	}
	if failure := l.call(l.graphDestroy, draft); failure != nil && err == nil {
		return 0, errors.Join(failure, l.CloseGraph(g))
	}
	return g, err
}

// LaunchGraph enqueues all the kernels of a graph.
func (l *Library) LaunchGraph(s Stream, g Graph) error {
	return l.call(l.graphLaunch, uintptr(g), uintptr(s))
}

// CloseGraph destroys a graph.
func (l *Library) CloseGraph(g Graph) error { return l.call(l.graphExecDestroy, uintptr(g)) }
