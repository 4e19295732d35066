// Package host runs grains on a node: their activations, their mailboxes and
// the turn that each message gets. It deals in bytes; package grains adds the types.
package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/base/actor"
	"github.com/granary/granary/internal/base/meter"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/messages"
)

const (
	// maxMailboxBytes bounds the payloads in one mailbox, beside their number.
	maxMailboxBytes = 2 * transport.MaxPayload
	// maxActivations bounds the grains that are active on one node.
	maxActivations = 1 << 22
	// tellGrace is how long a draining node's grains may go on telling each
	// other. Without an end, a grain that tells itself would never let it close.
	tellGrace = time.Second
	// stopGrace is how long Close waits for one more grain to stop, once its time is up.
	stopGrace = time.Second
	// workerPrefix is the length of a stateless worker's number, before its key.
	workerPrefix = 4
)

// A Kind is a kind of grain with its code.
type Kind struct {
	Name    string
	Shards  uint32
	Needs   uint64
	Memory  int64
	Labels  map[string]string
	Mailbox int
	// New makes the state of an activation.
	New     func(*Turn) (any, error)
	Methods map[string]*Method

	Storage                              *Storage // nil if state lives only in memory
	OnActivate, OnDeactivate, BeforeSave Hook     // each may be nil
	// Window is how long idempotency keys are kept.
	Window time.Duration
	// IdleAfter and MaxActive are the bounds of passivation, or 0.
	IdleAfter            time.Duration
	MaxActive            int
	Reentrant, Stateless bool
	builtin              bool
}

// A Hook is a kind's code for a step in the life of a grain.
type Hook func(state any, t *Turn) error

// Movable reports whether the kind's grains lose nothing when they change nodes.
func (k *Kind) Movable() bool { return k.Storage != nil || k.Stateless }

func (k *Kind) passivates() bool { return k.IdleAfter > 0 || k.MaxActive > 0 }

// A Method is one handler.
type Method struct {
	Name      string
	Signature uint64
	// Handle decodes a request, runs the handler and appends its reply to out.
	Handle func(state any, t *Turn, request, out []byte) ([]byte, *fault.Error)
	// Revive turns the saved request of a reminder into one for Handle.
	Revive func(saved []byte) ([]byte, error)
	// Foreign calls the method with a request in JSON or protobuf.
	Foreign func(context.Context, Caller, ForeignCall) ([]byte, error)
	// chore, in one of the host's own methods, takes the whole turn.
	chore func(*Turn) *fault.Error
	meter *meter.Meter // in a host's own copy, unless it is a chore
}

// An Implementation is a Kind, or the mistake in its declaration.
type Implementation struct {
	kind *Kind
	err  error
}

// Implement wraps a Kind so that users can hold it and not look inside.
func Implement(kind *Kind, err error) Implementation {
	if err == nil && kind.Storage != nil {
		kind.Methods[remind] = &Method{Name: remind, chore: fire}
	}
	return Implementation{kind, err}
}

// Kinds are the kinds of one node.
type Kinds map[string]*Kind

var builtins = make(Kinds)

// AddBuiltin gives every node a kind, which has no reminders or idempotency keys.
// It is for package initialisation.
func AddBuiltin(i Implementation) {
	if err := builtins.Add(i); err != nil {
		panic(err)
	}
	i.kind.builtin = true
}

// Builtins returns a new set of the kinds that every node has.
func Builtins() Kinds { return maps.Clone(builtins) }

// Add checks an implementation and adds it.
func (k Kinds) Add(i Implementation) error {
	switch {
	case i.err != nil:
		return i.err
	case i.kind == nil:
		return errors.New("an implementation is empty: make it with grains.Implement")
	case k[i.kind.Name] != nil:
		return fmt.Errorf("kind %q is implemented twice: give each kind its own name", i.kind.Name)
	}
	k[i.kind.Name] = i.kind
	return nil
}

// A Host is the mesh.Host that runs grains.
type Host struct {
	kinds   Kinds
	devices map[string]*actors.Device
	inOrder []*actors.Device
	system  *actor.System
	log     *slog.Logger

	queueLimit int64

	colonies map[string]*colony
	working  context.Context // of the chores
	rest     context.CancelFunc
	chores   sync.WaitGroup

	drainFrom atomic.Pointer[time.Time]
	drained   atomic.Bool // nothing more is admitted, whoever waits for it
	backlog   atomic.Int64
	bulk      atomic.Int64 // see Queued
	active    atomic.Int64
}

// New returns a host. The devices stay the caller's to close.
func New(kinds Kinds, devices []*actors.Device, log *slog.Logger) *Host {
	h := &Host{kinds: make(Kinds), devices: make(map[string]*actors.Device), system: actor.NewSystem(log), log: log}
	h.queueLimit = DefaultQueueLimit
	h.working, h.rest = context.WithCancel(context.Background())
	h.colonies = make(map[string]*colony)
	for name, kind := range kinds {
		kind = kind.metered()
		h.kinds[name] = kind
		h.colonies[name] = &colony{kind: kind, crowded: make(chan struct{}, 1), shards: make(map[store.ShardID]*shard)}
	}
	for _, d := range devices {
		h.devices[d.Info().ID] = d
		h.inOrder = append(h.inOrder, d)
	}
	return h
}

// Describe returns the kinds as placement sees them.
func (k Kinds) Describe() []*messages.Kind {
	var kinds []*messages.Kind
	for _, name := range slices.Sorted(maps.Keys(k)) {
		kinds = append(kinds, &messages.Kind{Name: name, Shards: k[name].Shards, Needs: k[name].Needs, Memory: k[name].Memory, Labels: k[name].Labels})
	}
	return kinds
}

// Open implements mesh.Host.
func (h *Host) Open(s mesh.Shard) mesh.Resident {
	opened := &shard{Shard: s, host: h, kind: h.kinds[s.ID.Kind], device: h.devices[s.Device], grains: make(map[string]*activation)}
	opened.colony = h.colonies[s.ID.Kind]
	opened.colony.add(opened)
	context.AfterFunc(s.Context(), opened.discard)
	return opened
}

// Backlog implements mesh.Host.
func (h *Host) Backlog() int { return int(h.backlog.Load()) }

// Drain implements mesh.Host.
func (h *Host) Drain(ctx context.Context) error {
	now := time.Now()
	h.drainFrom.Store(&now)
	h.rest()
	if err := h.awaitIdle(ctx); err != nil {
		return err
	}
	var shards []*shard
	for _, c := range h.colonies {
		shards = append(shards, c.list()...)
	}
	err := errors.Join(deactivate(ctx, slices.Clone(shards)...), h.awaitIdle(ctx))
	// Until now, another draining node could have a message admitted or a grain woken.
	if h.drained.Store(true); ctx.Err() != nil && err != nil {
		return err
	}
	return errors.Join(err, h.awaitIdle(ctx), deactivate(ctx, shards...))
}

func (h *Host) awaitIdle(ctx context.Context) error {
	ticker := time.NewTicker(time.Millisecond)
	defer ticker.Stop()
	for n := h.Backlog(); n > 0; n = h.Backlog() {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return fmt.Errorf("gave up on %d unfinished messages: %w", n, ctx.Err())
		}
	}
	return nil
}

// Close ends the activations, and waits for handlers that are still running.
func (h *Host) Close(ctx context.Context) error {
	h.rest()
	left, err := h.system.Len(), h.system.Close(ctx)
	// Millions of idle grains take seconds to stop, which is no handler's fault.
	for err != nil && h.system.Len() < left {
		more, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
		left, err = h.system.Len(), h.system.Close(more)
		cancel()
	}
	if err == nil { // or else a chore may be waiting for a handler
		h.chores.Wait()
	}
	return err
}
