package host

import (
	"context"
	"slices"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/sharded"
)

const (
	// maxFeed and maxFeedBytes bound the publications that a shard holds for one subscriber.
	maxFeed, maxFeedBytes = 4096, 256 << 10
)

// A feed is a shard's publications for one subscription. The group's lock guards it.
type feed struct {
	ticket string
	// received counts those that the subscriber has. Each of the rest is a key and a value.
	received uint64
	waiting  [][]byte
	bytes    int
}

func (f *feed) end() uint64 { return f.received + uint64(len(f.waiting)) }
func (f *feed) full() bool  { return len(f.waiting) >= maxFeed || f.bytes >= maxFeedBytes }

// listen makes the engine's listeners those of a definition.
func (r *run) listen(d *sharded.Definition) {
	for ticket, cancel := range r.listeners {
		if d.Subscribed(ticket) {
			continue
		}
		cancel()
		delete(r.listeners, ticket)
		r.group.Lock()
		for s := range r.here {
			delete(s.feeds, ticket)
		}
		r.group.Unlock()
	}
	for _, sub := range d.Subscriptions {
		if r.listeners[sub.Ticket] != nil || sub.Ring < 0 || sub.Ring >= len(r.shapes) {
			continue
		}
		cancel, err := r.engine.Subscribe(sub.Ring, sub.Output, sub.Size, func(of int, key *ring.Key, value []byte, _ <-chan struct{}) {
			r.publish(sub.Ticket, of, key, value)
		})
		if err == nil { // or else a new handler has no such output, and the subscriber hears nothing
			r.listeners[sub.Ticket] = cancel
		}
	}
}

func (r *run) publish(ticket string, of int, key *ring.Key, value []byte) {
	wire, shard := wireKey(&r.shapes[of], key, len(r.states))
	c, s := r.group, r.states[shard].Load()
	c.Lock()
	defer c.Unlock()
	f := s.feeds[ticket]
	if f == nil {
		f = &feed{ticket: ticket}
	}
	if c.Until(r.life, func() bool { return !f.full() || !c.definition.Subscribed(ticket) }) == nil && c.definition.Subscribed(ticket) {
		s.feeds[ticket], f.waiting, f.bytes = f, append(f.waiting, slices.Concat(wire, value)), f.bytes+len(wire)+len(value)
		c.Signal()
	}
}

// awaitSubscribers keeps a checkpoint from covering a message whose publications
// could still be lost with the node.
func (r *run) awaitSubscribers(published map[*feed]uint64) error {
	r.group.Lock()
	defer r.group.Unlock()
	for f, end := range published {
		if err := r.group.Until(r.life, func() bool { return f.received >= end || !r.group.definition.Subscribed(f.ticket) }); err != nil {
			return err
		}
	}
	return nil
}

// awaitsSubscriber reports whether some feed is full. The group's lock is held.
func (r *run) awaitsSubscriber() bool {
	for s := range r.here {
		for _, f := range s.feeds {
			if f.full() {
				return true
			}
		}
	}
	return false
}

func (s *shard) pull(ctx context.Context, r sharded.PullRequest) (reply sharded.PullReply, err error) {
	c := s.group
	c.Lock()
	defer c.Unlock()
	// A shard that is leaving, or taking up a new handler, waits for its subscribers
	// and so must go on serving them.
	waiting := func() bool {
		if s.state == nil || s.state.feeds[r.Ticket] == nil {
			return false
		}
		f := s.state.feeds[r.Ticket]
		if r.Load == s.state.load && r.Received > f.received && r.Received <= f.end() {
			done := f.waiting[:r.Received-f.received]
			for _, p := range done {
				f.bytes -= len(p)
			}
			f.waiting, f.received = f.waiting[len(done):], r.Received
			c.Signal()
		}
		reply = sharded.PullReply{Load: s.state.load, First: f.received, Publications: f.waiting}
		return len(f.waiting) > 0
	}
	if waiting() {
		return reply, nil
	}
	_, err = s.await(ctx, 0, func(*state) bool { return waiting() })
	return reply, err
}

// takeFaults empties a ring's part of the fault queue.
func (s *shard) takeFaults(ctx context.Context, r sharded.FaultsRequest) ([]byte, error) {
	others := func(f sharded.Failure) bool { return f.Index != r.Ring }
	s.group.Lock()
	defer s.group.Unlock()
	var found []sharded.Failure
	state, err := s.await(ctx, 0, func(state *state) bool {
		found = slices.DeleteFunc(slices.Clone(state.faults), others)
		return !r.Wait || len(found) > 0
	})
	var w sharded.Writer
	if err == nil && r.Wait {
		w.Flag(len(found) > 0)
	} else if err == nil {
		state.faults = slices.DeleteFunc(state.faults, func(f sharded.Failure) bool { return !others(f) })
		state.faultsChanged = state.faultsChanged || len(found) > 0
		w.Failures(found)
	}
	return w, err
}
