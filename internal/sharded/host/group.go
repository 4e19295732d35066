package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/format1"
	"github.com/granary/granary/internal/sharded/schema"
)

const (
	// refreshEvery is how often a group reads its ring's definition unasked.
	refreshEvery = time.Second
	// A device that cannot compile a ring is passed by for unfitFor, and one that
	// failed in some other way, such as for want of memory, for failedFor.
	unfitFor, failedFor = 24 * time.Hour, 30 * time.Second
	// pingEvery is how often a group calls on all shards of a ring that has no sends.
	pingEvery = 10 * time.Second
)

// A group is the shards of one ring on one device. It lasts as long as it has any.
type group struct {
	host  *Host
	id    groupID
	node  *mesh.Node
	log   *slog.Logger
	tally *tally
	life  context.Context
	end   context.CancelFunc
	// news wakes the run's loop, arrived its loader, and stale the goroutine that reads the definition.
	news, arrived, stale chan struct{}

	// The lock guards the rest, and what shards say it does. It is taken after a run's.
	wait.Monitor
	shards     map[*shard]bool
	definition *schema.Definition // nil until it has been read
	gone       error
	// changed is set when the run has yet to look at the definition, or at which shards are leaving.
	changed bool
}

func newGroup(h *Host, id groupID, node *mesh.Node) *group {
	c := &group{
		host: h, id: id, node: node, log: h.log.With("ring", schema.NameIn(id.kind), "device", id.device),
		news: make(chan struct{}, 1), arrived: make(chan struct{}, 1), stale: make(chan struct{}, 1), shards: map[*shard]bool{},
	}
	c.life, c.end = context.WithCancel(context.Background())
	return c
}

// A declined error sends shards to other devices, for a term.
type declined struct {
	error
	term time.Duration
}

func (d declined) Unwrap() error { return d.error }

// live is the group's goroutine.
func (c *group) live() {
	var watcher sync.WaitGroup
	defer watcher.Wait()
	watcher.Go(c.watch)
	for c.life.Err() == nil {
		r, err := c.begin()
		if err == nil {
			err = r.serve()
		}
		if d, ok := errors.AsType[declined](err); ok && c.life.Err() == nil {
			err = c.decline(d, nil)
		}
		if err == nil || errors.Is(err, errSpent) || c.life.Err() != nil {
			continue
		}
		c.Lock()
		gone := c.gone
		for s := range c.shards {
			s.trouble = err
		}
		c.Signal()
		c.Unlock()
		if r != nil && gone == nil && c.id.lease.Context().Err() == nil {
			c.log.Warn("ring's shards are loaded again from the store", "error", err)
		}
		_ = wait.Sleep(c.life, sharded.RetryAfter) // the loop sees the end
	}
}

// refresh returns the definition as the store has it now, or a later one.
func (c *group) refresh(ctx context.Context) (*schema.Definition, error) {
	d, err := c.host.learn(ctx, c.id.kind)
	if err == nil && format1.Unconverted(d) {
		// The registry converts a definition before it answers.
		if _, err = sharded.ChangeCall.Registry(ctx, c.node.Router, &schema.Change{Ticket: d.Ticket("")}); err == nil {
			d, err = c.host.learn(ctx, c.id.kind)
		}
	}
	c.Lock()
	defer c.Unlock()
	if isGone(err) && c.gone == nil {
		c.gone = err
		wait.Wake(c.stale)
		c.Signal()
	} else if err == nil && d.Revision > c.definition.GetRevision() {
		c.definition, c.changed = d, true
		wait.Wake(c.news)
	}
	return c.definition, err
}

func (c *group) watch() {
	var calling sync.WaitGroup
	defer calling.Wait()
	called, idle := time.Now(), make(chan struct{}, 1)
	wait.Every(c.life, refreshEvery, c.stale, func() {
		d, err := c.refresh(c.life)
		if isGone(err) {
			c.drop(err)
		}
		if err != nil || len(idle) > 0 {
			return
		}
		if urgent := d.Sends || d.Program().Wakes() || d.Hold != nil; time.Since(called) > pingEvery || urgent && time.Since(called) > sharded.RenewEvery {
			called = time.Now()
			idle <- struct{}{}
			calling.Go(func() {
				defer func() { <-idle }()
				c.ping(d)
			})
		}
	})
}

// ping has shards placed anew that nobody else may be calling. A dead node's have sends in
// their outboxes and keep its log in the store, and the registry has tickets to end.
func (c *group) ping(d *schema.Definition) {
	if c.node.Draining() {
		return
	}
	ctx, cancel := context.WithTimeout(c.life, sharded.RenewEvery)
	defer cancel()
	var all sync.WaitGroup
	if d.Hold != nil || d.Keeper != "" || len(d.Programs) > 1 || len(d.Retired) > 0 {
		all.Go(func() {
			_, _ = sharded.ChangeCall.Registry(ctx, c.node.Router, &schema.Change{Ticket: d.Ticket("")})
		})
	}
	_, _ = sharded.StatusCall.EveryShard(ctx, c.node.Router, d, new(schema.StatusRequest)) // the look-ups are all that is wanted
	all.Wait()
}

// drop lets go of a kind that is gone.
func (c *group) drop(why error) {
	c.Lock()
	all := slices.Collect(maps.Keys(c.shards))
	for _, s := range all {
		if s.state != nil {
			s.state.run.end(why)
		}
	}
	c.Unlock()
	// A shard may have been placed while the kind was being purged.
	if err := c.host.store.Purge(c.life, c.id.kind); err == nil {
		leave(all)
	}
}

func leave(shards []*shard) {
	var all sync.WaitGroup
	for _, s := range shards {
		all.Go(s.Leave)
	}
	all.Wait()
}

// decline records that this device does not take the ring, and hands on some shards, or with nil all.
func (c *group) decline(d declined, shards []*shard) error {
	c.Lock()
	if shards == nil {
		shards = slices.Collect(maps.Keys(c.shards))
	}
	record := refusal(placement.DeviceID{Instance: c.node.Instance(), Device: c.id.device}, c.definition.GetRevision(), "cannot run it: "+d.Error(), d.term)
	c.Unlock()
	if len(shards) == 0 {
		return nil
	}
	c.log.Warn("this device cannot run the ring, and is passed by", "error", d.error)
	if err := shards[0].owner().Put(c.life, record); err != nil {
		return fmt.Errorf("%w; and that could not be recorded: %w", d.error, err)
	}
	if _, err := c.refresh(c.life); err != nil {
		return err
	}
	leave(shards)
	return wait.Sleep(c.life, sharded.RetryAfter) // for them to be forgotten
}
