package registry

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/format1"
	"github.com/granary/granary/internal/sharded/journal"
	"github.com/granary/granary/internal/sharded/schema"
)

// How long a ticket outlasts a caller that has vanished. Tests shorten them.
var (
	HoldTerm = 15 * time.Second
	// KeeperTerm is that of a temporary ring, which holds nobody up meanwhile.
	KeeperTerm = 10 * time.Minute
)

type ticket struct {
	ring, id, name string
	keeps          bool
}

func ticketOf(d *schema.Definition, name string) ticket {
	return ticket{d.Name, d.Id, name, name == d.Keeper}
}

func (t ticket) renewed() time.Time {
	if t.keeps {
		return time.Now().Add(KeeperTerm)
	}
	return time.Now().Add(HoldTerm)
}

func (g *registry) renew(t ticket) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tickets[t] = t.renewed()
}

// admit starts the term of each of a ring's tickets that has none, and has the ring tidied.
func (g *registry) admit(d *schema.Definition) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, name := range []string{d.Hold.GetTicket(), d.Keeper} {
		if t := ticketOf(d, name); name != "" && g.tickets[t].IsZero() {
			g.tickets[t] = t.renewed()
		}
	}
	g.untidy[d.Name] = true
}

// watch finishes what the last owner left, ends the tickets that run out, and deletes
// what is no longer needed. Whatever fails is tried again at its next turn.
func (g *registry) watch() {
	ctx, recovered := g.shard.Context(), false
	wait.Wake(g.news)
	wait.Every(ctx, sharded.RenewEvery, g.news, func() {
		if !recovered {
			all, err := g.definitions(ctx)
			for _, d := range all {
				g.admit(d)
			}
			recovered = err == nil
		}
		overdue, untidy := g.chores()
		for _, t := range overdue {
			if err := g.cancel(ctx, t); err == nil || errors.Is(err, ring.ErrClosed) {
				g.mu.Lock()
				delete(g.tickets, t)
				g.mu.Unlock()
			}
		}
		for _, name := range untidy {
			if done, err := g.tidy(ctx, name); !done && !journal.Lasting(err) {
				g.mu.Lock()
				g.untidy[name] = true
				g.mu.Unlock()
			}
		}
	})
}

func (g *registry) chores() (overdue []ticket, untidy []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for t, end := range g.tickets {
		if !g.shard.Lease.Held() { // nobody could have renewed
			g.tickets[t] = t.renewed()
		} else if time.Now().After(end) {
			overdue = append(overdue, t)
		}
	}
	untidy = slices.Collect(maps.Keys(g.untidy))
	clear(g.untidy)
	return overdue, untidy
}

func (g *registry) cancel(ctx context.Context, t ticket) (err error) {
	named := &schema.Ticket{Ring: t.ring, Id: t.id, Name: t.name}
	if t.keeps {
		_, err = g.remove(ctx, named)
	} else {
		_, err = g.change(ctx, &schema.Change{Ticket: named, Kind: schema.Change_CANCEL})
	}
	return err
}

// tidy deletes a ring's retired generations, and the programs and blobs that no log needs.
// It leaves a ring in format 1 until that is used.
func (g *registry) tidy(ctx context.Context, name string) (done bool, err error) {
	before, err := format1.ReadDefinition(ctx, g.Store, name)
	if err != nil || before == nil || format1.Unconverted(before) && !before.Deleted {
		return err == nil, err
	}
	for _, generation := range before.Retired {
		if err := g.Store.Purge(ctx, before.KindOf(generation)); err != nil {
			return false, err
		}
	}
	defer g.lock(name)()
	d, err := g.read(ctx, name)
	if err != nil || d == nil || d.Hold != nil || d.Id != before.Id {
		return err == nil, err // the end of a hold is a change, which has it tidied
	}
	programs, retired := len(d.Programs), len(d.Retired)
	d.Retired = slices.DeleteFunc(d.Retired, func(g uint64) bool { return slices.Contains(before.Retired, g) })
	if programs > 1 {
		heads, err := journal.Heads(ctx, g.Store, d.Kind())
		if err != nil {
			return false, err
		}
		for len(d.Programs) > 1 && len(heads) == d.Shards() && !slices.ContainsFunc(heads, func(h *schema.Head) bool { return h.Program <= d.Programs[0].Id }) {
			d.Programs = d.Programs[1:]
		}
	}
	if len(d.Programs) < programs || len(d.Retired) < retired {
		if err := g.save(ctx, d); err != nil {
			return false, err
		}
	}
	keep := map[string]bool{}
	for _, p := range d.Programs {
		for _, b := range p.Blobs() {
			keep[b.GetHash()] = true
		}
	}
	if err = g.DeleteBlobs(ctx, name, keep); err == nil && d.Format1 != nil {
		err = g.DeleteFrom(ctx, format1.ProgramID(name), nil)
	}
	return err == nil && len(d.Programs) == 1, err
}
