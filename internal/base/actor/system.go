// Package actor is Granary's small, typed face on protoactor: mailboxes,
// lifecycle and supervision, and nothing else.
//
// It leaves out protoactor's futures and receive timeouts, which race, and its
// bounded mailboxes, which spin when full. Mailboxes here have no bound of
// their own: whoever sends counts admissions first, and a message that wants an
// answer carries its own reply slot.
package actor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	proto "github.com/asynkron/protoactor-go/actor"
)

// ErrClosed is the error of Spawn on a system that is closing or closed.
var ErrClosed = errors.New("actor system is closed")

// A System runs actors on a shared set of workers.
type System struct {
	root    *proto.RootContext
	workers *dispatcher
	log     *slog.Logger

	mu     sync.Mutex
	live   map[stopper]struct{}
	closed bool
	empty  chan struct{} // closed once the system is closed and its last actor has stopped
}

type stopper interface{ Stop() }

// NewSystem returns an empty system. A nil logger discards.
func NewSystem(log *slog.Logger) *System {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	inner := proto.NewActorSystem(proto.WithLoggerFactory(func(*proto.ActorSystem) *slog.Logger {
		return slog.New(discreet{log.Handler()})
	}))
	// The registry comes as 32,768 maps, megabytes for every collection to scan.
	// We look an actor up once in its life, so one bucket of 32 is plenty.
	registry := inner.ProcessRegistry.LocalPIDs
	registry.LocalPIDs = slices.Clone(registry.LocalPIDs[:1])
	// A panic reaches the guardian only after the actor has chosen Restart.
	root := inner.Root.Copy().WithGuardian(proto.RestartingSupervisorStrategy())
	root.Self() // protoactor makes the guardian on first use, without a lock
	return &System{
		root:    root,
		workers: new(dispatcher),
		log:     log,
		live:    make(map[stopper]struct{}),
		empty:   make(chan struct{}),
	}
}

// Close stops every actor as Ref.Stop does, and waits for them and for the
// workers. If ctx ends first they go on stopping in the background. Close may
// be called again, but not from one of the system's own actors.
func (s *System) Close(ctx context.Context) error {
	s.mu.Lock()
	var actors []stopper
	if !s.closed {
		s.closed = true
		for a := range s.live {
			actors = append(actors, a)
		}
		if len(actors) == 0 {
			close(s.empty)
		}
	}
	s.mu.Unlock()
	for _, a := range actors {
		a.Stop()
	}
	s.workers.retire()
	select {
	case <-s.empty:
	case <-ctx.Done():
		if n := s.Len(); n > 0 {
			return fmt.Errorf("%d actors are still in a handler: %w", n, ctx.Err())
		}
	}
	s.workers.wait()
	return nil
}

// Len returns the number of actors that have not yet stopped.
func (s *System) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.live)
}

func (s *System) add(a stopper) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.live[a] = struct{}{}
	}
	return !s.closed
}

func (s *System) remove(a stopper) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.live, a)
	if s.closed && len(s.live) == 0 {
		close(s.empty)
	}
}

// discreet is the handler behind protoactor's own logger. Protoactor logs whole
// messages, which are users' data, and reports routine events as Info.
type discreet struct{ slog.Handler }

func (h discreet) Handle(ctx context.Context, r slog.Record) error {
	if r.Level == slog.LevelInfo {
		r.Level = slog.LevelDebug
	}
	if !h.Enabled(ctx, r.Level) {
		return nil
	}
	out := slog.NewRecord(r.Time, r.Level, r.Message, r.PC)
	r.Attrs(func(a slog.Attr) bool {
		if a.Key == "message" {
			a = slog.String("type", fmt.Sprintf("%T", a.Value.Any()))
		}
		out.AddAttrs(a)
		return true
	})
	return h.Handler.Handle(ctx, out)
}
