package actor

import (
	"fmt"
	"runtime/debug"
	"sync"

	proto "github.com/asynkron/protoactor-go/actor"
)

// A Behavior is what an actor does with messages of type M. Its methods run one
// at a time and may block. Embed Defaults for the hooks that are not needed.
type Behavior[M any] interface {
	// Started runs before the first message, and again after each restart.
	Started(self *Ref[M])
	// Receive handles one message.
	Receive(message M)
	// Failed decides what follows a panic in Started or Receive. The message
	// that was being handled is not delivered again; later ones stay queued.
	Failed(failure Failure) Directive
	// Restarting runs between a Restart decision and the next Started.
	Restarting()
	// Dropped takes each message still queued after a Stop decision, so that
	// its sender can be told.
	Dropped(message M)
	// Stopped runs last, exactly once.
	Stopped()
}

// A Failure is a panic that an actor raised.
type Failure struct {
	Reason any
	Stack  []byte
}

// A Directive is the answer to a Failure.
type Directive int

const (
	// Stop ends the actor.
	Stop Directive = iota
	// Restart runs Restarting and Started, and goes on with the next message.
	Restart
)

// Defaults gives a Behavior hooks that do nothing, and stops it on a failure.
type Defaults[M any] struct{}

// Started does nothing.
func (Defaults[M]) Started(*Ref[M]) {}

// Failed answers Stop.
func (Defaults[M]) Failed(Failure) Directive { return Stop }

// Restarting does nothing.
func (Defaults[M]) Restarting() {}

// Dropped does nothing.
func (Defaults[M]) Dropped(M) {}

// Stopped does nothing.
func (Defaults[M]) Stopped() {}

// A Ref is the address of an actor. It is safe for concurrent use.
type Ref[M any] struct {
	system   *System
	behavior Behavior[M]
	failed   bool // touched only by the actor

	// mu orders each Send against Stop, so that no message lands behind the
	// stop request, where it would vanish.
	mu       sync.Mutex
	pid      *proto.PID
	stopping bool
	stopped  bool
	done     chan struct{} // made on demand: most actors are never waited for
}

// Spawn starts an actor. An idle actor holds no goroutine.
func Spawn[M any](s *System, b Behavior[M]) (*Ref[M], error) {
	r := &Ref[M]{system: s, behavior: b}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !s.add(r) {
		return nil, ErrClosed
	}
	r.pid = s.root.Spawn(proto.PropsFromProducerWithActorSystem(
		func(*proto.ActorSystem) proto.Actor { return (*receiver[M])(r) },
		proto.WithDispatcher(s.workers)))
	return r, nil
}

// Send queues a message without blocking. It reports false once the actor is
// stopping; after true, the message reaches Receive or Dropped exactly once.
// A pointer message costs no allocation.
func (r *Ref[M]) Send(message M) bool {
	boxed := any(message)
	if boxed == nil {
		panic("actor: nil message") // protoactor's mailbox would spin on it
	}
	r.mu.Lock()
	open := !r.stopping
	if open {
		r.system.root.Send(r.pid, boxed)
	}
	r.mu.Unlock()
	return open
}

// Stop refuses further messages and ends the actor after those already queued.
// It does not wait, and may be called again, also by the actor itself.
func (r *Ref[M]) Stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.stopping {
		r.stopping = true
		r.system.root.Poison(r.pid)
	}
}

// Done returns a channel that is closed once Stopped has returned.
func (r *Ref[M]) Done() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.done == nil {
		r.done = make(chan struct{})
		if r.stopped {
			close(r.done)
		}
	}
	return r.done
}

// receiver is the side of a Ref that protoactor calls.
type receiver[M any] Ref[M]

func (r *receiver[M]) Receive(c proto.Context) {
	switch m := c.Message().(type) {
	case *proto.Started:
		defer r.supervise()
		r.behavior.Started((*Ref[M])(r))
	case *proto.Restarting:
		r.hook(r.behavior.Restarting)
	case *proto.Stopping:
	case *proto.Stopped:
		defer r.finish()
		r.hook(r.behavior.Stopped)
	case M:
		if r.failed {
			r.hook(func() { r.behavior.Dropped(m) })
			return
		}
		defer r.supervise()
		r.behavior.Receive(m)
	}
}

// supervise is deferred around the methods whose panic is a Failure.
func (r *receiver[M]) supervise() {
	reason := recover()
	if reason == nil {
		return
	}
	failure := Failure{Reason: reason, Stack: debug.Stack()}
	directive := Stop
	r.hook(func() { directive = r.behavior.Failed(failure) })
	if directive == Restart {
		panic(reason) // protoactor suspends the mailbox and restarts the actor
	}
	r.report("actor failed and stops", failure)
	r.failed = true
	(*Ref[M])(r).Stop()
}

// hook runs a method whose panic must not derail a restart or a stop.
func (r *receiver[M]) hook(f func()) {
	defer func() {
		if reason := recover(); reason != nil {
			r.report("actor hook panicked", Failure{Reason: reason, Stack: debug.Stack()})
		}
	}()
	f()
}

func (r *receiver[M]) report(event string, f Failure) {
	r.system.log.Error(event, "actor", fmt.Sprintf("%T", r.behavior), "reason", fmt.Sprint(f.Reason), "stack", string(f.Stack))
}

func (r *receiver[M]) finish() {
	r.mu.Lock()
	r.stopped = true
	if r.done != nil {
		close(r.done)
	}
	r.mu.Unlock()
	r.system.remove((*Ref[M])(r))
}
