package sharded

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/route"
)

const (
	// RenewEvery is how often a ticket is renewed.
	RenewEvery   = 2 * time.Second
	keeperPrefix = "keeper "
)

// ticketTerm is how long a hold or a subscription outlasts a client that has vanished.
// keeperTerm is the same for a temporary ring, which holds nobody up meanwhile. Tests shorten them.
var ticketTerm, keeperTerm = 15 * time.Second, 10 * time.Minute

// ErrHoldLost means that a hold's ticket ran out.
var ErrHoldLost = errors.New("the cluster heard nothing from this caller for too long and let the ring go on, unchanged; try again")

// A Ticket stands for a hold, a subscription or a temporary ring.
type Ticket struct {
	Ring RingName
	ID   string
}

// Keeps reports whether the ticket is that of a temporary ring.
func (t Ticket) Keeps() bool { return strings.HasPrefix(t.ID, keeperPrefix) }

// Renewed returns when the ticket runs out if it is renewed now.
func (t Ticket) Renewed() time.Time {
	if t.Keeps() {
		return time.Now().Add(keeperTerm)
	}
	return time.Now().Add(ticketTerm)
}

// keep renews a ticket until ctx ends, or returns why it no longer stands.
func keep(ctx context.Context, r *route.Router, t Ticket, lost error) error {
	for wait.Sleep(ctx, RenewEvery) == nil {
		switch stands, err := RenewCall.Registry(ctx, r, t); {
		case err == nil && !stands:
			return lost
		case IsFinal(err):
			return err
		}
	}
	return ctx.Err()
}

// amend makes a change, and returns once every shard has heard of it.
func amend(ctx context.Context, r *route.Router, c Change) (*Definition, error) {
	d, err := ChangeCall.Registry(ctx, r, c)
	if err == nil {
		_, err = StatusCall.EveryShard(ctx, r, d, StatusRequest{Version: d.Version})
	}
	return d, err
}

// holding runs f while no producer's message runs and all is in checkpoints. f is
// given the definition with the hold.
func holding(ctx context.Context, r *route.Router, n RingName, f func(context.Context, *Definition) error) (err error) {
	t := Ticket{n, rand.Text()}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), RenewEvery)
		defer cancel()
		_, _ = amend(ctx, r, Change{Ring: n, Cancel: t.ID}) // or else the ticket runs out
	}()
	d, err := ChangeCall.Registry(ctx, r, Change{Ring: n, Hold: t.ID})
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
	keeper.Go(func() { lose(keep(held, r, t, ErrHoldLost)) })
	if err := quiet(waiting, r, d, true); err != nil {
		if ctx.Err() == nil {
			err = cmp.Or(context.Cause(waiting), err)
		}
		return err
	}
	return f(ctx, d)
}
