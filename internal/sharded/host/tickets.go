package host

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/sharded"
)

const maxSubscriptions = 256

func (g *registry) change(ctx context.Context, c sharded.Change) (*sharded.Definition, error) {
	defer g.lock(c.Ring.Name)()
	d, err := g.find(ctx, c.Ring)
	switch {
	case err != nil:
		return nil, err
	case c.Pause || c.Resume:
		d.Paused = c.Pause
	case c.Pardon:
		d.Pardon = d.Version + 1
	case c.Subscribe != nil && !d.Subscribed(c.Subscribe.Ticket):
		if len(d.Subscriptions) == maxSubscriptions {
			return nil, fmt.Errorf("%w: the ring has %d subscriptions, which is the limit; close one", ring.ErrOptions, maxSubscriptions)
		}
		d.Subscriptions = append(d.Subscriptions, *c.Subscribe)
	case c.Hold != "" && d.Holder == "":
		d.Holder, d.Hold = c.Hold, d.Version+1
	case c.Hold != "" && d.Holder != c.Hold:
		return nil, fault.Busy(errors.New("another caller's snapshot, restore or migration is under way"))
	case c.Cancel == d.Holder && c.Cancel != "":
		d.Holder, d.Hold = "", 0
	case d.Subscribed(c.Cancel):
		d.Subscriptions = slices.DeleteFunc(d.Subscriptions, func(s sharded.Subscriber) bool { return s.Ticket == c.Cancel })
	default:
		return d, nil
	}
	g.admit(d) // first, since a write that fails may take effect
	return d, g.save(ctx, d)
}

// admit starts the term of each of a ring's tickets that has none.
func (g *registry) admit(d *sharded.Definition) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, id := range d.Tickets() {
		if t := (sharded.Ticket{Ring: d.Named(), ID: id}); g.tickets[t].IsZero() {
			g.tickets[t] = t.Renewed()
		}
	}
}

// renew reports whether a ticket still stands.
func (g *registry) renew(ctx context.Context, t sharded.Ticket) (bool, error) {
	d, err := g.find(ctx, t.Ring)
	if err != nil || !slices.Contains(d.Tickets(), t.ID) {
		return false, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tickets[t] = t.Renewed()
	return true, nil
}

// expireTickets finishes what the last owner left, and then ends the tickets that run out.
func (g *registry) expireTickets() {
	ctx := g.Context()
	for recovered := false; ; {
		if !recovered {
			recovered = g.recover(ctx) == nil
		}
		if wait.Sleep(ctx, sharded.RenewEvery) != nil {
			return
		}
		for _, t := range g.overdue() {
			if err := g.cancel(ctx, t); err == nil || errors.Is(err, ring.ErrClosed) {
				g.mu.Lock()
				delete(g.tickets, t)
				g.mu.Unlock()
			}
		}
	}
}

func (g *registry) cancel(ctx context.Context, t sharded.Ticket) (err error) {
	if t.Keeps() {
		_, err = g.remove(ctx, t.Ring)
	} else {
		_, err = g.change(ctx, sharded.Change{Ring: t.Ring, Cancel: t.ID})
	}
	return err
}

func (g *registry) recover(ctx context.Context) error {
	all, err := g.definitions(ctx)
	for i := 0; i < len(all) && err == nil; i++ {
		if g.admit(&all[i]); all[i].Deleted {
			_, err = g.remove(ctx, all[i].Named())
		}
	}
	return err
}

func (g *registry) overdue() (all []sharded.Ticket) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for t, end := range g.tickets {
		if !g.Lease.Held() { // nobody could have renewed
			g.tickets[t] = t.Renewed()
		} else if time.Now().After(end) {
			all = append(all, t)
		}
	}
	return all
}
