package sharded

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/messages"
)

// subscriptionSize bounds the publications that a subscription holds.
const subscriptionSize = 1024

var errMissed = fmt.Errorf("%w: the cluster heard nothing from this subscriber for %v and let the ring go on; subscribe again", messages.ErrMissed, ticketTerm)

// A Subscription pulls an output from every shard.
type Subscription struct {
	shape *layout.Ring
	queue chan []byte
	life  context.Context
	end   context.CancelCauseFunc
	done  chan struct{}
}

// Subscribe returns once every shard keeps what it publishes to an output.
func (h *Handle) Subscribe(ctx context.Context, of int, output string, size int) (s *Subscription, err error) {
	err = h.with(func() error {
		if code := h.specs[of].Code; !slices.ContainsFunc(code.Handles, func(o ir.Handle) bool { return o.Kind == ir.Output && o.Name == output && o.Size == size }) {
			return fmt.Errorf("%w: %s publishes to no output %q of that type; subscribe with the variable that its handler uses", ring.ErrOptions, code.Name, output)
		}
		t := Ticket{h.Definition.Named(), rand.Text()}
		started := &Subscription{shape: &h.shapes[of], queue: make(chan []byte, subscriptionSize), done: make(chan struct{})}
		started.life, started.end = context.WithCancelCause(h.life)
		d, err := ChangeCall.Registry(ctx, h.router, Change{Ring: t.Ring, Subscribe: &Subscriber{t.ID, of, output, size}})
		h.Lock()
		if h.life.Err() == nil {
			stands := err == nil
			h.tasks.Go(func() { started.run(h, t, size, stands) })
		} else {
			err = h.Err()
		}
		h.Unlock()
		if err == nil {
			_, err = StatusCall.EveryShard(ctx, h.router, d, StatusRequest{Version: d.Version})
		}
		if err != nil {
			started.end(err)
			return err
		}
		s = started
		return nil
	})
	return s, err
}

func (s *Subscription) run(h *Handle, t Ticket, size int, stands bool) {
	defer close(s.done)
	var pullers sync.WaitGroup
	for shard := 0; stands && shard < h.Definition.Shards; shard++ {
		pullers.Go(func() { s.end(s.pull(h, t.ID, shard, size)) })
	}
	s.end(keep(s.life, h.router, t, errMissed))
	pullers.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), RenewEvery)
	defer cancel()
	_, _ = amend(ctx, h.router, Change{Ring: t.Ring, Cancel: t.ID}) // or else the ticket runs out
}

// pull acknowledges a publication only once it is in the queue, which is what holds
// the ring back for a slow subscriber.
func (s *Subscription) pull(h *Handle, ticket string, shard, size int) error {
	for request := (PullRequest{Ticket: ticket}); ; {
		reply, err := PullCall.shard(s.life, h.router, h.Definition, shard, request)
		if IsFinal(err) || err != nil && wait.Sleep(s.life, RetryAfter) != nil {
			return err
		}
		for _, p := range reply.Publications {
			if len(p) <= size {
				return fmt.Errorf("%w: a publication is cut short", messages.ErrBadMessage)
			}
			select {
			case s.queue <- p:
			case <-s.life.Done():
				return s.life.Err()
			}
		}
		if len(reply.Publications) > 0 {
			request.Load, request.Received = reply.Load, reply.First+uint64(len(reply.Publications))
		}
	}
}

// Done is closed when the subscription has ended.
func (s *Subscription) Done() <-chan struct{} { return s.life.Done() }

// Err says why it has.
func (s *Subscription) Err() error {
	err := context.Cause(s.life)
	if err != nil && !errors.Is(err, ring.ErrClosed) && !errors.Is(err, messages.ErrMissed) {
		err = fmt.Errorf("%w: %w", ring.ErrClosed, err)
	}
	return err
}

// Next copies the next publication into value, and returns its key.
func (s *Subscription) Next(ctx context.Context, value []byte) (key ring.Key, err error) {
	p, err := ring.Receive(ctx, s, s.queue)
	if err != nil {
		return key, err
	}
	split := len(p) - len(value)
	copy(value, p[split:])
	if s.shape.MaxKeyLen == 0 {
		key[0] = layout.NumberTag
	}
	copy(layout.Bytes(key[s.shape.FirstWord():]), p[:split])
	return key, nil
}

// Close ends the subscription, and tells the ring so.
func (s *Subscription) Close() {
	s.end(fmt.Errorf("%w to this subscription", ring.ErrClosed))
	<-s.done
}

// NextFault takes the next fault of a message that nobody asked about. It looks at
// every shard once even if ctx has ended.
func (h *Handle) NextFault(ctx context.Context, of int) (f *ring.Fault, err error) {
	for f = h.popFault(of); f == nil && err == nil; f = h.popFault(of) {
		err = h.with(func() error { return h.fetchFaults(ctx, of) })
	}
	if f != nil {
		return f, nil
	}
	return nil, err
}

func (h *Handle) popFault(of int) *ring.Fault {
	h.Lock()
	defer h.Unlock()
	if len(h.faults[of]) == 0 {
		return nil
	}
	f := h.faults[of][0]
	h.faults[of] = h.faults[of][1:]
	return f.Fault
}

// fetchFaults takes what the shards have or, if that is nothing, waits a while for one to
// have something. The two are apart so that a call that is given up takes no fault with it.
func (h *Handle) fetchFaults(ctx context.Context, of int) error {
	var found bool
	var failed error
	visit(context.WithoutCancel(ctx), h.Definition, PollWait, func(ctx context.Context, shard int) {
		reply, err := FaultsCall.shard(ctx, h.router, h.Definition, shard, FaultsRequest{Ring: of})
		in := Reader{Rest: reply}
		h.Lock()
		defer h.Unlock()
		if IsFinal(err) {
			failed = err
		} else if faults := in.Failures(layout.MaxRings); in.Err == nil && faults != nil {
			h.faults[of], found = append(h.faults[of], faults...), true
		}
	})
	if found || failed != nil {
		return failed
	}
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	visit(waiting, h.Definition, PollWait, func(ctx context.Context, shard int) {
		reply, err := FaultsCall.shard(ctx, h.router, h.Definition, shard, FaultsRequest{Ring: of, Wait: true})
		if in := (Reader{Rest: reply}); err != nil {
			<-ctx.Done()
		} else if in.Flag() {
			stop()
		}
	})
	return ctx.Err()
}
