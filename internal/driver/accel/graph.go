package accel

import (
	"encoding/binary"
	"errors"
	"math"
	"sync"
	"unsafe"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// maxGraphs bounds the sequences that a driver remembers.
	maxGraphs = 256
	// graphAfter is the run of a sequence that makes a graph of it. That costs as much
	// as many runs and parks the rings, which is wasted on one that does not come again.
	graphAfter = 3
)

// A GraphContext can make one launch of many. Its kernels must heed abi.Grid.Step.
type GraphContext interface {
	// NewGraph does not keep nodes. It may wait for the whole device, and so may
	// the graph's first Launch and its Close.
	NewGraph(nodes []Node) (Graph, error)
}

// A Node is one launch of a graph. It starts when the earlier nodes in After have ended.
type Node struct {
	Function Function
	Shape    Shape
	Args     []Value
	After    []int

	step int
}

// A Graph has one caller at a time, and is closed before its functions are.
type Graph interface {
	Launch(Stream) error
	Close() error
}

// graphs remembers sequences by all that is launched. That includes the addresses of
// their queue's control words, so none is found by two queues.
type graphs struct {
	mu sync.Mutex
	// byKey evicts nothing itself: a sequence may be running, and closing a graph parks the rings.
	byKey *simplelru.LRU[string, *replay]
	// closing is held while graphs are closed, which their functions must wait for.
	closing sync.Mutex
}

func newGraphs() *graphs {
	byKey, _ := simplelru.NewLRU[string, *replay](math.MaxInt, nil) // it refuses only a size below 1
	return &graphs{byKey: byKey}
}

type replay struct {
	modules []*module
	// graph is nil until the sequence has come often enough.
	graph   Graph
	runs    int64
	running bool
}

// start enqueues nodes, as a graph if they have come before. Its result goes to finish
// once they have ended.
func (c *graphs) start(q *queue, steps []Step, nodes []Node) (r *replay, err error) {
	if len(nodes) > 1 {
		var full bool
		if r, full = c.find(q.keyOf(steps, nodes), steps); full {
			// The older half goes, so that this is rare.
			err = c.drop(q.driver, maxGraphs/2, func(*replay) bool { return true })
		}
	}
	switch {
	case err != nil:
	case r != nil && r.graph != nil:
		err = r.graph.Launch(q.stream)
	case r != nil && r.runs >= graphAfter:
		link(steps, nodes)
		err = q.parked(func() (err error) {
			if r.graph, err = q.context.(GraphContext).NewGraph(nodes); err != nil {
				return err
			}
			return r.graph.Launch(q.stream)
		})
	default:
		for i := 0; i < len(nodes) && err == nil; i++ {
			err = q.stream.Launch(nodes[i].Function, nodes[i].Shape, nodes[i].Args)
		}
	}
	return r, err
}

func (q *queue) keyOf(steps []Step, nodes []Node) []byte {
	key, word := q.key[:0], binary.NativeEndian.AppendUint64
	for i := range nodes {
		n := &nodes[i]
		// A replay keeps its modules, so no other can come to lie at the same address.
		key = word(key, uint64(uintptr(unsafe.Pointer(steps[n.step].Module.(*module)))))
		key = append(append(key, bytesOf(&n.Shape.Groups)...), bytesOf(&n.Shape.Group)...)
		for _, v := range n.Args {
			if key = append(key, v.Bytes...); v.Buffer != nil {
				key = word(key, uint64(v.Buffer.Handle))
			} else {
				key = word(key, 0)
			}
		}
	}
	q.key = key
	return key
}

func (c *graphs) find(key []byte, steps []Step) (r *replay, full bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r, _ = c.byKey.Get(unsafe.String(&key[0], len(key))); r == nil { // Get keeps no key, so this needs no copy
		r = new(replay)
		for _, s := range steps {
			r.modules = append(r.modules, s.Module.(*module))
		}
		c.byKey.Add(string(key), r)
	}
	r.runs, r.running = r.runs+1, true
	return r, c.byKey.Len() > maxGraphs
}

func (c *graphs) finish(r *replay) {
	if r != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		r.running = false
	}
}

// drop forgets the sequences that are not running and that match, but keeps that many
// of the most recently used.
func (c *graphs) drop(d *driver, keep int, match func(*replay) bool) (err error) {
	c.closing.Lock()
	defer c.closing.Unlock()
	var dropped []Graph
	c.mu.Lock()
	keys := c.byKey.Keys()
	for _, key := range keys[:max(0, len(keys)-keep)] {
		if r, _ := c.byKey.Peek(key); !r.running && match(r) {
			if c.byKey.Remove(key); r.graph != nil {
				dropped = append(dropped, r.graph)
			}
		}
	}
	c.mu.Unlock()
	for _, g := range dropped {
		err = errors.Join(err, d.parked(g.Close))
	}
	return err
}

// link lets each node wait for just those that it must, so that others run beside it.
func link(steps []Step, nodes []Node) {
	waits := make([][]bool, len(nodes)) // for which nodes, directly or not
	for i := range nodes {
		n := &nodes[i]
		waits[i] = make([]bool, i)
		for j := i - 1; j >= 0; j-- {
			if !waits[i][j] && nodes[j].step != n.step && conflict(steps[nodes[j].step], steps[n.step]) {
				n.After, waits[i][j] = append(n.After, j), true
				for k, waited := range waits[j] {
					waits[i][k] = waits[i][k] || waited
				}
			}
		}
	}
}
