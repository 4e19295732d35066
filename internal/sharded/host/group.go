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
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/messages"
)

const (
	// lastCheckpointWait is how long an old handler has for its last checkpoint. One
	// whose actors never stop sending would otherwise keep its own mending out.
	lastCheckpointWait = 10 * time.Second
	// A device that cannot compile a ring is passed by for unfitFor, and one that
	// failed in some other way, such as for want of memory, for failedFor.
	unfitFor, failedFor = 24 * time.Hour, 30 * time.Second
)

// A group is the shards of one ring on one device. It lasts as long as it has any.
type group struct {
	host *Host
	id   groupID
	node *mesh.Node
	log  *slog.Logger
	life context.Context
	end  context.CancelFunc
	// news wakes the run, and stale the goroutine that reads the definition.
	news, stale chan struct{}

	// The lock guards the rest, and what shards and runs say it does. It is taken after a sender's.
	wait.Monitor
	shards     map[*shard]bool
	definition *sharded.Definition // nil until it has been read
	gone       bool
}

func newGroup(h *Host, id groupID, node *mesh.Node) *group {
	c := &group{
		host: h, id: id, node: node, log: h.log.With("ring", sharded.NameIn(id.kind), "device", id.device),
		news: make(chan struct{}, 1), stale: make(chan struct{}, 1), shards: map[*shard]bool{},
	}
	c.life, c.end = context.WithCancel(context.Background())
	return c
}

// A declined error sends some shards, or with none all, to other devices.
type declined struct {
	error
	shards []*shard
	term   time.Duration
}

var errNewDefinition = errors.New("the ring has a new handler or new actors")

// live is the group's goroutine. Each run starts from the store alone.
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
			err = c.decline(d)
		}
		if err == nil || errors.Is(err, errNewDefinition) || c.life.Err() != nil {
			continue
		}
		c.Lock()
		gone := c.gone
		for s := range c.shards {
			s.trouble = err
		}
		c.Unlock()
		if r != nil && !gone && c.id.lease.Context().Err() == nil {
			c.log.Warn("ring's shards go back to their last checkpoint", "error", err)
		}
		_ = wait.Sleep(c.life, sharded.RetryAfter) // the loop sees the end
	}
}

// refresh returns the definition as the store has it now, or a later one.
func (c *group) refresh(ctx context.Context) (*sharded.Definition, error) {
	d, err := c.host.learn(ctx, c.id.kind)
	if err != nil {
		return nil, err
	}
	c.Lock()
	defer c.Unlock()
	if d == nil {
		c.gone, err = true, sharded.ErrGone(sharded.NameIn(c.id.kind))
		wait.Wake(c.stale)
	} else if c.definition == nil || d.Version > c.definition.Version {
		c.definition = d
		wait.Wake(c.news)
		for s := range c.shards {
			if s.state != nil && s.state.run.definition.Program != d.Program {
				r := s.state.run
				time.AfterFunc(lastCheckpointWait, func() { r.end(errNewDefinition) })
				break
			}
		}
	}
	c.Signal()
	return c.definition, err
}

func (c *group) watch() {
	var calling sync.WaitGroup
	defer calling.Wait()
	called, idle := time.Now(), make(chan struct{}, 1)
	wait.Every(c.life, sharded.RefreshEvery, c.stale, func() {
		d, err := c.refresh(c.life)
		if errors.Is(err, ring.ErrClosed) {
			c.dropDeleted()
		} else if err == nil && time.Since(called) > sharded.RenewEvery && len(idle) == 0 {
			called = time.Now()
			idle <- struct{}{}
			calling.Go(func() {
				defer func() { <-idle }()
				c.pingShards(d)
			})
		}
	})
}

// pingShards has shards placed anew that nobody else may be calling: a dead node's
// have sends in their outboxes, and the registry has tickets to end.
func (c *group) pingShards(d *sharded.Definition) {
	ctx, cancel := context.WithTimeout(c.life, sharded.RenewEvery)
	defer cancel()
	if d.Sends {
		_, _ = sharded.StatusCall.EveryShard(ctx, c.node.Router, d, sharded.StatusRequest{}) // the look-ups are all that is wanted
	}
	if len(d.Tickets()) > 0 {
		_, _ = sharded.RenewCall.Registry(ctx, c.node.Router, sharded.Ticket{Ring: d.Named()})
	}
}

// dropDeleted lets go of a ring that has been deleted.
func (c *group) dropDeleted() {
	c.Lock()
	all := slices.Collect(maps.Keys(c.shards))
	for _, s := range all {
		if s.state != nil {
			s.state.run.end(sharded.ErrGone(sharded.NameIn(c.id.kind)))
		}
	}
	c.Unlock()
	// A shard may have been placed while the ring was being purged.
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

// decline records that this device does not take the ring, and hands shards on.
func (c *group) decline(d declined) error {
	c.Lock()
	if d.shards == nil {
		d.shards = slices.Collect(maps.Keys(c.shards))
	}
	r := refusal{placement.DeviceID{Instance: c.node.Instance(), Device: c.id.device}, c.definition.Version, "cannot run it: " + d.Error()}
	c.Unlock()
	if len(d.shards) == 0 {
		return nil
	}
	c.log.Warn("this device cannot run the ring, and is passed by", "error", d.error)
	record := seal(refusalID(r.Seat), sharded.ToJSON(r))
	record.Left = d.term
	if err := put(c.life, d.shards[0].Shard, record); err != nil {
		return fmt.Errorf("%w; and that could not be recorded: %w", d.error, err)
	}
	if _, err := c.refresh(c.life); err != nil {
		return err
	}
	leave(d.shards)
	return wait.Sleep(c.life, sharded.RetryAfter) // for them to be forgotten
}

// begin opens an empty engine for the ring as it is defined now.
func (c *group) begin() (*run, error) {
	d, err := c.refresh(c.life)
	if err != nil {
		return nil, err
	}
	encoded, err := readProgram(c.life, c.host.store, d)
	if err != nil {
		if now, _ := c.refresh(c.life); now != nil && now.Program != d.Program {
			err = errNewDefinition // whose opening has deleted that program
		}
		return nil, err
	}
	device := c.host.devices[c.id.device]
	p, entries, specs, err := compile(c.life, c.host.catalogue, encoded)
	for i := 0; i < len(entries) && err == nil; i++ {
		specs[i].Shards, err = d.Shards, entries[i].RunsOn(device.Info())
	}
	if errors.Is(err, kernels.ErrRefused) || errors.Is(err, messages.ErrUnmetNeed) {
		return nil, declined{err, nil, unfitFor}
	}
	var engine *ring.Engine
	if err == nil {
		if site, failed := device.Rings(c.life); failed != nil {
			err = failed
		} else {
			engine, err = (*ring.Handle)(site).Open(c.life, specs...)
		}
	}
	if err != nil {
		return nil, declined{err, nil, failedFor}
	}
	return newRun(c, d, engine, specs, p.Every), nil
}
