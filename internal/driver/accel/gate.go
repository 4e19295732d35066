package accel

import (
	"sync"
	"sync/atomic"
)

// gates has one gate for each back end. The drivers of a process share their
// card's context, and pinning host memory reaches into every context.
var gates sync.Map

func gateOf(backend string) *gate {
	g, _ := gates.LoadOrStore(backend, new(gate))
	return g.(*gate)
}

// Quiet makes a call while no resident kernel of a back end runs in this process.
// It is for a back end's own Open: the calls of a Context are so already.
func Quiet(backend string, call func() error) error {
	g := gateOf(backend)
	g.shut()
	defer g.open()
	return call()
}

// A gate keeps resident kernels apart from the calls that may wait for the whole
// device. Any number of either kind may be inside at once. The two kinds take
// turns, so that a stream of allocations cannot starve a ring.
type gate struct {
	// working has a counter for each card, by its ID.
	working sync.Map

	mu      sync.Mutex
	changed sync.Cond
	// residents maps each running kernel to the function that asks it to return.
	residents map[*queue]func()
	calls     int
	// held counts the kernels that wait to start.
	held int
}

// workOn returns the count of the queues that are in use on a card, those of resident kernels among them.
func (g *gate) workOn(id string) *atomic.Int64 {
	n, _ := g.working.LoadOrStore(id, new(atomic.Int64))
	return n.(*atomic.Int64)
}

func (g *gate) wait() {
	if g.changed.L == nil {
		g.changed.L = &g.mu
	}
	g.changed.Wait()
}

// shut returns when no resident kernel runs. None starts until open.
func (g *gate) shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.held > 0 {
		g.wait()
	}
	g.calls++
	for _, park := range g.residents {
		park()
	}
	for len(g.residents) > 0 {
		g.wait()
	}
}

func (g *gate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.calls--; g.calls == 0 {
		g.changed.Broadcast()
	}
}

// enter waits until q may launch a resident kernel. park must not block.
func (g *gate) enter(q *queue, park func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.held++
	for g.calls > 0 {
		g.wait()
	}
	g.held--
	if g.residents == nil {
		g.residents = map[*queue]func(){}
	}
	g.residents[q] = park
	g.changed.Broadcast()
}

// leave follows the return of q's kernel.
func (g *gate) leave(q *queue) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.residents, q)
	g.changed.Broadcast()
}
