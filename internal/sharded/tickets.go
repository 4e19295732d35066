package sharded

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/ring"
)

const (
	renewEvery       = 2 * time.Second
	keeperPrefix     = "keeper "
	maxSubscriptions = 256

	changeCall method[change, *Definition] = "change"
	renewCall  method[ticket, bool]        = "renew"
)

// ticketTerm is how long a hold or a subscription outlasts a client that has vanished.
// keeperTerm is the same for a temporary ring, which holds nobody up meanwhile. Tests shorten them.
var ticketTerm, keeperTerm = 15 * time.Second, 10 * time.Minute

var errHoldLost = errors.New("the cluster heard nothing from this caller for too long and let the ring go on, unchanged; try again")

// A ticket stands for a hold, a subscription or a temporary ring.
type ticket struct {
	Ring ringName
	ID   string
}

func (t ticket) keeps() bool { return strings.HasPrefix(t.ID, keeperPrefix) }

// renewed returns when the ticket runs out if it is renewed now.
func (t ticket) renewed() time.Time {
	if t.keeps() {
		return time.Now().Add(keeperTerm)
	}
	return time.Now().Add(ticketTerm)
}

// A change asks for one of the things that it can.
type change struct {
	Ring                  ringName
	Pause, Resume, Pardon bool
	Subscribe             *subscription
	// Hold and Cancel are tickets.
	Hold, Cancel string
}

func (g *registry) change(ctx context.Context, c change) (*Definition, error) {
	defer g.lock(c.Ring.Name)()
	d, err := g.find(ctx, c.Ring)
	switch {
	case err != nil:
		return nil, err
	case c.Pause || c.Resume:
		d.Paused = c.Pause
	case c.Pardon:
		d.Pardon = d.Version + 1
	case c.Subscribe != nil && !d.subscribed(c.Subscribe.Ticket):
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
	case d.subscribed(c.Cancel):
		d.Subscriptions = slices.DeleteFunc(d.Subscriptions, func(s subscription) bool { return s.Ticket == c.Cancel })
	default:
		return d, nil
	}
	g.admit(d) // first, since a write that fails may take effect
	return d, g.save(ctx, d)
}

// admit starts the term of each of a ring's tickets that has none.
func (g *registry) admit(d *Definition) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, id := range d.tickets() {
		if t := (ticket{d.named(), id}); g.tickets[t].IsZero() {
			g.tickets[t] = t.renewed()
		}
	}
}

// renew reports whether a ticket still stands.
func (g *registry) renew(ctx context.Context, t ticket) (bool, error) {
	d, err := g.find(ctx, t.Ring)
	if err != nil || !slices.Contains(d.tickets(), t.ID) {
		return false, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tickets[t] = t.renewed()
	return true, nil
}

// tend finishes what the last owner left, and then ends the tickets that run out.
func (g *registry) tend() {
	ctx := g.Context()
	for recovered := false; ; {
		if !recovered {
			recovered = g.recover(ctx) == nil
		}
		if sleep(ctx, renewEvery) != nil {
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

func (g *registry) cancel(ctx context.Context, t ticket) (err error) {
	if t.keeps() {
		_, err = g.remove(ctx, t.Ring)
	} else {
		_, err = g.change(ctx, change{Ring: t.Ring, Cancel: t.ID})
	}
	return err
}

func (g *registry) recover(ctx context.Context) error {
	all, err := g.definitions(ctx)
	for i := 0; i < len(all) && err == nil; i++ {
		if g.admit(&all[i]); all[i].Deleted {
			_, err = g.remove(ctx, all[i].named())
		}
	}
	return err
}

func (g *registry) overdue() (all []ticket) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for t, end := range g.tickets {
		if !g.Lease.Held() { // nobody could have renewed
			g.tickets[t] = t.renewed()
		} else if time.Now().After(end) {
			all = append(all, t)
		}
	}
	return all
}

// keep renews a ticket until ctx ends, or returns why it no longer stands.
func keep(ctx context.Context, r *route.Router, t ticket, lost error) error {
	for sleep(ctx, renewEvery) == nil {
		switch stands, err := renewCall.registry(ctx, r, t); {
		case err == nil && !stands:
			return lost
		case final(err):
			return err
		}
	}
	return ctx.Err()
}

// amend makes a change, and returns once every shard has heard of it.
func amend(ctx context.Context, r *route.Router, c change) (*Definition, error) {
	d, err := changeCall.registry(ctx, r, c)
	if err == nil {
		_, err = statusCall.everyShard(ctx, r, d, statusRequest{Version: d.Version})
	}
	return d, err
}

// holding runs f while no producer's message runs and all is in checkpoints. f is
// given the definition with the hold.
func holding(ctx context.Context, r *route.Router, n ringName, f func(context.Context, *Definition) error) (err error) {
	t := ticket{n, rand.Text()}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewEvery)
		defer cancel()
		_, _ = amend(ctx, r, change{Ring: n, Cancel: t.ID}) // or else the ticket runs out
	}()
	d, err := changeCall.registry(ctx, r, change{Ring: n, Hold: t.ID})
	if err != nil {
		return err
	}
	held, end := context.WithCancel(ctx)
	var keeper sync.WaitGroup
	defer keeper.Wait()
	defer end()
	// Without the hold a busy ring would never be quiet. Each call of f's checks it by itself.
	waiting, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	keeper.Go(func() { lose(keep(held, r, t, errHoldLost)) })
	if err := quiet(waiting, r, d, true); err != nil {
		if ctx.Err() == nil {
			err = cmp.Or(context.Cause(waiting), err)
		}
		return err
	}
	return f(ctx, d)
}
