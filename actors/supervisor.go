package actors

import (
	"fmt"
	"sync"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/actor"
)

// maxCompiles run at once, out of at most maxLoads that are asked for.
const (
	maxCompiles = 4
	maxLoads    = 1024
)

// The mailbox is bounded by its senders: a caller has one loadWanted in it and
// waits, each load ends once, so does each generation, and there is one reminder.
type (
	message interface{ deliver(*supervisor) }

	loadWanted struct {
		in    *generation
		key   moduleKey
		reply chan<- *load
	}
	loadEnded struct{ id loadID }
)

type loadID struct {
	in  *generation
	key moduleKey
}

// A load is the compilation of a kernel, which all its callers wait for.
type load struct {
	done chan struct{}
	err  error // set before done is closed
}

// A supervisor is the device's actor. It blocks only when it stops: whatever
// takes time runs beside it and ends in a message.
type supervisor struct {
	actor.Defaults[message]
	*Device
	self *actor.Ref[message]

	current  *generation
	retired  chan struct{} // made when current ends, and closed when it is released
	attempt  *attempt      // in progress
	failure  error         // the latest
	failures []time.Time
	// unreliable is set while the breaker is open.
	unreliable error
	lost       bool
	reminder   *time.Timer
	loading    map[loadID]*load
	turns      chan struct{}

	tasks sync.WaitGroup
}

func newSupervisor(d *Device) *supervisor {
	return &supervisor{Device: d, current: d.status.Load().current, loading: map[loadID]*load{}, turns: make(chan struct{}, maxCompiles)}
}

func (s *supervisor) publish(state State, err error) {
	old := s.status.Swap(&status{state: state, current: s.current, err: err, unreliable: s.unreliable, replaced: make(chan struct{})})
	close(old.replaced)
}

// remind sends the actor a message later, in place of the last such.
func (s *supervisor) remind(after time.Duration, m message) {
	if s.reminder != nil {
		s.reminder.Stop()
	}
	self := s.self
	s.reminder = time.AfterFunc(after, func() { self.Send(m) })
}

func (s *supervisor) Receive(m message) { m.deliver(s) }

func (m loadWanted) deliver(s *supervisor) {
	id := loadID{m.in, m.key}
	l := s.loading[id]
	if l == nil {
		l = s.startLoad(id)
	}
	m.reply <- l
}

func (s *supervisor) startLoad(id loadID) *load {
	l := &load{done: make(chan struct{})}
	if len(s.loading) >= maxLoads {
		l.err = fmt.Errorf("%d kernels are waiting for the compiler, which is the limit; try again later", maxLoads)
	}
	if l.err != nil || !id.in.wants(id.key) {
		close(l.done)
		return l
	}
	s.loading[id] = l
	self := s.self
	s.tasks.Go(func() {
		l.err = id.in.load(id.key, s.turns)
		self.Send(loadEnded{id}) // first, so that a caller who tries again gets a new load
		close(l.done)
	})
	return l
}

func (m loadEnded) deliver(s *supervisor) { delete(s.loading, m.id) }

func (s *supervisor) Stopped() {
	if s.reminder != nil {
		s.reminder.Stop()
	}
	s.reportLeaks(s.current)
	s.stop(s.errClosed())
	s.publish(Closed, s.errClosed())
	s.current.end(fmt.Errorf("%w: %w", gpu.ErrDeviceLost, s.errClosed()))
	s.retire()
	for _, next := range s.standbys {
		s.tasks.Go(func() { s.closed(next.close(s.errClosed())) })
	}
	s.tasks.Wait()
	s.abandon()()
}

func (d *Device) errClosed() error { return fmt.Errorf("%s: %w", d.info.ID, ErrClosed) }
