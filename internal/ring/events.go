package ring

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/ring/layout"
)

const (
	// MaxFaults bounds a ring's fault queue.
	MaxFaults = 1024
	// MaxListeners bounds the subscribers of one output.
	MaxListeners = 1024
	// maxEventBatch is how many events the pump copies under the lock.
	maxEventBatch = 256
)

// A Listener takes an event. The bytes are its own only until it returns. It may
// block until done is closed, and the lane waits for it: that is what keeps a
// slow one from growing memory.
type Listener func(ring int, key *Key, value []byte, done <-chan struct{})

// An audience is who hears of events. Engine.mu guards it.
type audience struct {
	// listeners is by output. A list is never changed in place.
	listeners              [][]*Listener
	faults                 []chan *Fault
	border                 Border
	unheard, faultsDropped [layout.MaxRings]int64
}

func newAudience(p *plan) audience {
	a := audience{listeners: make([][]*Listener, len(p.outputs))}
	for range p.specs {
		a.faults = append(a.faults, make(chan *Fault, MaxFaults))
	}
	return a
}

// Subscribe has a listener hear what a ring publishes to an output from now on.
func (e *Engine) Subscribe(ring int, name string, size int, l Listener) (cancel func(), err error) {
	code := e.specs[ring].Code
	i := slices.IndexFunc(code.Handles, func(h ir.Handle) bool { return h.Kind == ir.Output && h.Name == name && h.Size == size })
	if i < 0 {
		return nil, fmt.Errorf("%w: ring %s publishes to no output %q of that type; subscribe with the variable that its handler uses", ErrOptions, code.Name, name)
	}
	return e.listen(e.shape.Rings[ring].Links[i], &l)
}

func (e *Engine) listen(output int, l *Listener) (cancel func(), err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	list := &e.listeners[output]
	if err := e.open(); err != nil {
		return nil, err
	}
	if len(*list) == MaxListeners {
		return nil, fmt.Errorf("%w: an output has %d subscribers, which is the limit; close one", ErrOptions, MaxListeners)
	}
	*list = append(slices.Clip(*list), l)
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		*list = slices.DeleteFunc(slices.Clone(*list), func(other *Listener) bool { return other == l })
	}, nil
}

// A Life ends as a context does. An Engine has one, and so has a producer for a sharded ring.
type Life interface {
	Done() <-chan struct{}
	Err() error
}

// Receive takes from a channel that is filled during a life. What is in it comes
// before that life's end.
func Receive[T any](ctx context.Context, e Life, c <-chan T) (v T, err error) {
	select {
	case v = <-c:
		return v, nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-e.Done():
		err = e.Err()
	}
	select {
	case v = <-c:
		return v, nil
	default:
		return v, err
	}
}

// NextFault returns the next fault of a message that nobody asked about.
func (e *Engine) NextFault(ctx context.Context, ring int) (*Fault, error) {
	return Receive(ctx, e, e.faults[ring])
}

// pump is the goroutine that delivers events.
func (e *Engine) pump() {
	var batch []byte
	for {
		select {
		case <-e.eventful:
		case <-e.life.Done():
			return
		}
		for i := range e.lanes {
			batch = e.pumpLane(&e.lanes[i], batch[:0])
		}
	}
}

func (e *Engine) pumpLane(l *lane, batch []byte) []byte {
	size := e.shape.EventBytes
	e.mu.Lock()
	n := min(atomic.LoadUint32(&l.report.EventTail)-l.eventHead, maxEventBatch)
	if n == 0 {
		e.mu.Unlock()
		return batch
	}
	for i := range n {
		batch = append(batch, l.events[int(l.eventHead+i)%len(l.tickets)*size:][:size]...)
	}
	listeners, border := slices.Clone(e.listeners), e.border
	e.mu.Unlock()

	var unheard, dropped [layout.MaxRings]int64
	var key Key
	for event := range slices.Chunk(batch, size) {
		r, payload := *layout.At[layout.Record](event, 0), event[e.shape.PayloadAt:]
		ring, output := int(r.Ring), int(r.Hash)
		switch key = e.keyOf(ring, event); {
		case r.Op == layout.OpOutbox:
			border.Send(int(r.Hash), ring, &key, payload[:e.shape.Rings[ring].Message])
			continue
		case r.Op == layout.OpFault && border != nil:
			border.Fault(ring, &key, e.explain(ring, event, payload))
			continue
		case r.Op == layout.OpFault:
			select {
			case e.faults[ring] <- e.explain(ring, event, payload):
			default:
				dropped[ring]++
			}
			continue
		}
		if payload = payload[:e.outputs[output].Size]; len(listeners[output]) == 0 {
			unheard[ring]++
		}
		for _, listener := range listeners[output] {
			(*listener)(ring, &key, payload, e.life.Done())
		}
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	for ring, s := range e.specs {
		if dropped[ring] > 0 && e.faultsDropped[ring] == 0 {
			e.site.log.Warn("ring's fault queue is full, so further faults are only counted; read it with NextFault", "ring", s.Code.Name)
		}
		e.unheard[ring] += unheard[ring]
		e.faultsDropped[ring] += dropped[ring]
	}
	l.eventHead += n
	atomic.StoreUint32(&l.door.EventHead, l.eventHead)
	l.knock()
	wake(l.runner.kicks)
	wake(e.eventful)
	e.signal()
	return batch
}
