package device

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/wait"
)

// maxCompiles run at once, out of at most maxLoads that are asked for.
const (
	maxCompiles = 4
	maxLoads    = 1024
)

// The mailbox is bounded by its senders: a caller has one loadWanted in it and
// waits, each load ends once, so does each generation, and there is one reminder.
type (
	// A Message is for a Supervisor.
	Message interface{ deliver(*Supervisor) }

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
type load = wait.Future[struct{}]

// A Spawner runs a Supervisor as an actor, which is restarted after each panic.
type Spawner func(*Supervisor, *slog.Logger) (Mailbox, error)

// A Mailbox is the way to a running Supervisor.
type Mailbox interface {
	Sender
	// Close stops the actor after the messages that are queued, and waits for that.
	Close(context.Context) error
}

// A Sender queues a message without blocking, and reports false once the actor is stopping.
type Sender interface{ Send(Message) bool }

// A Supervisor is the behaviour of the device's actor. It blocks only when it stops:
// whatever takes time runs beside it and ends in a message.
type Supervisor struct {
	*Device
	self Sender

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

func newSupervisor(d *Device) *Supervisor {
	return &Supervisor{Device: d, current: d.status.Load().current, loading: map[loadID]*load{}, turns: make(chan struct{}, maxCompiles)}
}

func (s *Supervisor) publish(state State, err error) {
	old := s.status.Swap(&status{state: state, current: s.current, err: err, unreliable: s.unreliable, replaced: make(chan struct{})})
	close(old.replaced)
}

// remind sends the actor a message later, in place of the last such.
func (s *Supervisor) remind(after time.Duration, m Message) {
	if s.reminder != nil {
		s.reminder.Stop()
	}
	self := s.self
	s.reminder = time.AfterFunc(after, func() { self.Send(m) })
}

// Receive handles one message.
func (s *Supervisor) Receive(m Message) { m.deliver(s) }

func (m loadWanted) deliver(s *Supervisor) {
	id := loadID{m.in, m.key}
	l := s.loading[id]
	if l == nil {
		l = s.startLoad(id)
	}
	m.reply <- l
}

func (s *Supervisor) startLoad(id loadID) *load {
	l := wait.NewFuture[struct{}]()
	switch self := s.self; {
	case len(s.loading) >= maxLoads:
		l.Set(struct{}{}, fmt.Errorf("%d kernels are waiting for the compiler, which is the limit; try again later", maxLoads))
	case !id.in.wants(id.key):
		l.Set(struct{}{}, nil)
	default:
		s.loading[id] = l
		s.tasks.Go(func() {
			err := id.in.load(id.key, s.turns)
			self.Send(loadEnded{id}) // first, so that a caller who tries again gets a new load
			l.Set(struct{}{}, err)
		})
	}
	return l
}

func (m loadEnded) deliver(s *Supervisor) { delete(s.loading, m.id) }

// Stopped frees all that the device holds.
func (s *Supervisor) Stopped() {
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
