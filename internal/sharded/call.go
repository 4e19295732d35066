package sharded

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/messages"
)

const (
	// protocol is the signature of every call. It changes with the form of any.
	protocol = 1
	// maxRequests bounds the calls, other than frames, that a node is serving.
	maxRequests = 1 << 16
	// pollWait is how long a call waits for news before it answers that there is none.
	pollWait = time.Second
	// A pause before another try doubles from the first to the last.
	firstPause, lastPause = time.Millisecond, 50 * time.Millisecond
)

// A method is a call other than a frame. Each may be repeated without harm.
type method[Request, Reply any] string

func (m method[Request, Reply]) call(ctx context.Context, r *route.Router, id store.ShardID, shards int, request Request) (reply Reply, err error) {
	payload, start := toJSON(request), time.Now()
	for {
		s := transport.NewSlot()
		s.Kind, s.Method, s.Signature, s.Payload = id.Kind, string(m), protocol, append(s.Payload, payload...)
		s.Deadline, _ = ctx.Deadline()
		failure := r.CallShard(ctx, id, uint32(shards), s)
		if failure == nil {
			err = json.Unmarshal(s.Result, &reply)
		}
		s.Free()
		switch {
		case failure == nil:
			return reply, err
		case !errors.Is(failure, messages.ErrOutcomeUnknown) || ctx.Err() != nil || time.Since(start) > r.Patience():
			return reply, failure.Cause()
		}
		r.Forget(id)
		_ = sleep(ctx, lastPause) // the next try reports the end of ctx
	}
}

func (m method[Request, Reply]) registry(ctx context.Context, r *route.Router, request Request) (Reply, error) {
	return m.call(ctx, r, registryShard, 1, request)
}

func (m method[Request, Reply]) shard(ctx context.Context, r *route.Router, d *Definition, shard int, request Request) (Reply, error) {
	return m.call(ctx, r, d.shard(shard), d.Shards, request)
}

// everyShard calls all of a ring's shards at once.
func (m method[Request, Reply]) everyShard(ctx context.Context, r *route.Router, d *Definition, request Request) ([]Reply, error) {
	replies := make([]Reply, d.Shards)
	calls, ctx := errgroup.WithContext(ctx)
	for i := range replies {
		calls.Go(func() (err error) {
			replies[i], err = m.shard(ctx, r, d, i, request)
			return err
		})
	}
	return replies, calls.Wait()
}

// A handler serves a method for a T.
type handler[T any] func(T, context.Context, []byte) ([]byte, error)

func handle[T, Request, Reply any](table map[string]handler[T], m method[Request, Reply], f func(T, context.Context, Request) (Reply, error)) {
	table[string(m)] = func(on T, ctx context.Context, payload []byte) ([]byte, error) {
		var request Request
		if err := json.Unmarshal(payload, &request); err != nil {
			return nil, fmt.Errorf("%w: %w", messages.ErrBadMessage, err)
		}
		reply, err := f(on, ctx, request)
		return toJSON(reply), err
	}
}

func checkProtocol(r *transport.Request) *fault.Error {
	if r.Signature == protocol {
		return nil
	}
	return fault.Refused(fmt.Errorf("%w: the caller speaks version %d of the rings' protocol and the node version %d; upgrade the older", messages.ErrBadMessage, r.Signature, protocol))
}

// serve runs a call on a goroutine of its own. An error with no class is final.
func serve[T any](h *Host, s mesh.Shard, table map[string]handler[T], on T, r *transport.Request, to transport.Replier) *fault.Error {
	f, id, payload := table[r.Method], r.ID, transport.Keep(nil, r.Payload)
	if f == nil {
		return fault.Refused(fmt.Errorf("%w %q for a ring", messages.ErrUnknownMethod, r.Method))
	}
	if h.requests.Add(1) > maxRequests {
		h.requests.Add(-1)
		return fault.Busy(fmt.Errorf("%w: node %s has %d calls for rings in progress", messages.ErrFull, s.Node.Name(), maxRequests))
	}
	ctx, cancel := context.WithCancel(s.Context())
	to.Admitted(id, canceler(cancel))
	h.working.Go(func() {
		defer h.requests.Add(-1)
		defer cancel()
		reply, err := f(on, ctx, payload)
		classed, _ := errors.AsType[*fault.Error](err)
		switch {
		case !s.Lease.Held():
			classed = s.Lapsed()
		case err != nil && (ctx.Err() != nil || errors.Is(err, store.ErrFenced)):
			classed = fault.Moved(err)
		case err != nil && classed == nil:
			classed = fault.Refused(err)
		}
		to.Reply(id, reply, classed)
	})
	return nil
}

type canceler func()

func (c canceler) Cancel() { c() }

// passing marks the store's trouble as worth another try, unless it is in what was saved.
func passing(err error) error {
	if err == nil || errors.Is(err, messages.ErrBadState) || errors.Is(err, store.ErrFenced) {
		return err
	}
	return fault.Busy(passable(err))
}

// passable keeps an engine's end from being taken for the ring's.
func passable(err error) error {
	if final(err) {
		return errors.New(err.Error())
	}
	return err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func wake(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// A monitor is a lock on which one can wait with a context.
type monitor struct {
	sync.Mutex
	changed chan struct{} // nil if nobody waits
}

// signal is called with the lock held.
func (m *monitor) signal() {
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

// next is called with the lock held, and returns what the next signal closes.
func (m *monitor) next() <-chan struct{} {
	if m.changed == nil {
		m.changed = make(chan struct{})
	}
	return m.changed
}

// until is called with the lock held, and lets go of it while it waits.
func (m *monitor) until(ctx context.Context, ready func() bool) error {
	for !ready() {
		if err := ctx.Err(); err != nil {
			return err
		}
		changed := m.next()
		m.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		m.Lock()
	}
	return nil
}
