package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/naming"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/fields"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/journal"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/internal/sharded/serve"
	"github.com/granary/granary/messages"
)

var errMalformed = messages.ErrBadMessage

func (g *registry) change(ctx context.Context, c *schema.Change) (*schema.Definition, error) {
	if c.Kind == schema.Change_PROPOSE { // which is slow, and so comes before the lock
		if err := g.check(ctx, c.Ticket.GetRing(), c.Program); err != nil {
			return nil, err
		}
	}
	defer g.lock(c.Ticket.GetRing())()
	d, err := g.find(ctx, c.Ticket)
	if err != nil {
		return nil, err
	}
	name, news := c.Ticket.Name, describe(d, c.Kind)
	switch holds := d.Hold != nil && d.Hold.Ticket == name; {
	case c.Kind == schema.Change_NONE, c.Kind == schema.Change_HOLD && holds, c.Kind == schema.Change_CANCEL && !holds:
		return d, nil
	case c.Kind >= schema.Change_HOLD && name == "":
		return nil, fmt.Errorf("%w: the ticket has no name", errMalformed)
	case c.Kind == schema.Change_COMMIT && d.Committed == name:
		return d, nil // the reply to the first try was lost
	case c.Kind == schema.Change_PAUSE, c.Kind == schema.Change_RESUME:
		d.Paused = c.Kind == schema.Change_PAUSE
	case c.Kind == schema.Change_PARDON:
		d.Pardon = d.Revision + 1
	case c.Kind == schema.Change_HOLD && d.Hold == nil:
		d.Hold = &schema.Hold{Ticket: name}
	case c.Kind == schema.Change_HOLD:
		return nil, fault.Busy(errors.New("another caller's deployment, swap, snapshot, restore or resharding is under way"))
	case c.Kind == schema.Change_RENEW && (holds || d.Keeper == name):
		g.renew(ticketOf(d, name))
		return d, nil
	case !holds:
		return nil, sharded.ErrHoldLost
	case c.Kind == schema.Change_CANCEL && len(d.Programs) == 0:
		return d, g.erase(d)
	default:
		if err := g.changeHold(ctx, d, c); err != nil {
			return nil, err
		}
	}
	if err = g.save(ctx, d); err == nil {
		g.announce(d.Name, news)
	}
	wait.Wake(g.news)
	return d, err
}

func (g *registry) changeHold(ctx context.Context, d *schema.Definition, c *schema.Change) error {
	switch h := d.Hold; c.Kind {
	case schema.Change_STOP:
		h.Stop = max(h.Stop, c.Stop)
	case schema.Change_PROPOSE:
		return g.propose(ctx, d, c.Program)
	case schema.Change_STAGE:
		if err := sharded.CheckShards(int(c.Shards)); err != nil || h.Generation != 0 {
			return err
		} else if len(d.Programs) == 0 {
			return fmt.Errorf("%w: the ring has no program", errMalformed)
		}
		h.Generation, h.Shards = d.Revision+1, c.Shards
	case schema.Change_COMMIT:
		return commit(d)
	case schema.Change_CANCEL:
		if d.Hold = nil; h.Generation != 0 {
			d.Retired = append(d.Retired, h.Generation)
		}
	default:
		return fmt.Errorf("%w: this node knows no change %d to a ring; upgrade it", errMalformed, c.Kind)
	}
	return nil
}

// check compiles a program, and puts in what its source decides.
func (g *registry) check(ctx context.Context, name string, p *schema.Program) error {
	if err := naming.CheckLabels(p.GetLabels()); err != nil {
		return fmt.Errorf("%w: %w", ring.ErrOptions, err)
	}
	_, specs, err := sharded.Compile(ctx, g.catalogue, p, func(b *schema.Blob) ([]byte, error) {
		source, err := journal.ReadBlob(ctx, g.Store, name, b)
		return source, serve.Retryable(err)
	})
	for i := 0; i < len(specs) && err == nil; i++ {
		m, found := p.Members[i], sharded.MemberOf(&specs[i], i)
		m.Form, m.Meaning = found.Form, found.Meaning
		for _, h := range specs[i].Code.Handles {
			if h.Kind == ir.Buffer {
				m.Buffer(h.Name).Type = fields.Spell(h.Type)
			}
		}
	}
	return err
}

// propose refuses a program that no device could run, while the ring is as it was.
func (g *registry) propose(ctx context.Context, d *schema.Definition, p *schema.Program) error {
	if d.Hold.Program != nil {
		return nil // the reply to the first try was lost
	}
	for _, b := range p.Blobs() {
		if u, err := journal.Uploaded(ctx, g.Store, d.Name, b); err != nil {
			return serve.Retryable(err)
		} else if u.Bytes != b.GetBytes() {
			return fmt.Errorf("%w: a buffer has not been uploaded", errMalformed)
		}
	}
	if old := d.Program(); old != nil && !slices.EqualFunc(old.Members, p.Members, func(a, b *schema.Member) bool {
		return a.Form.MaxKeyLen == b.Form.MaxKeyLen && a.Form.EventTime == b.Form.EventTime
	}) {
		return fmt.Errorf("%w: the program is for other rings, keys or clocks", errMalformed)
	}
	view, err := g.Store.Read(ctx, store.ShardID{})
	if err != nil {
		return serve.Retryable(err)
	}
	p.Id, d.Hold.Program, d.Pardon = d.Revision+1, p, d.Revision+1
	return placement.Unmet(view, KindOf(d, p))
}

// commit makes a hold's program and generation count.
func commit(d *schema.Definition) error {
	h := d.Hold
	for i := 0; h.Program != nil && h.Generation == 0 && len(d.Programs) > 0 && i < len(h.Program.Members); i++ {
		from, to := d.Program().Members[i].Form, h.Program.Members[i].Form
		if _, err := fields.CarryOver(from.State, to.State); err != nil {
			return fmt.Errorf("%w: %w", sharded.ErrLayout, err)
		} else if from.Message != to.Message {
			d.Floor = h.Program.Id
		}
	}
	switch next := d.Staged(); {
	case next != nil && h.Stop != schema.Hold_ALL:
		return fmt.Errorf("%w: a generation cannot end while it runs", errMalformed)
	case next != nil:
		d.Retired = append(d.Retired, d.Generation)
		d.Generation, d.Shardings, d.Programs, d.Format1 = next.Generation, next.Shardings, next.Programs, nil
	case h.Program != nil:
		d.Programs = append(d.Programs, h.Program)
	case len(d.Programs) == 0:
		return fmt.Errorf("%w: the ring has no program", errMalformed)
	}
	d.Sends = d.Sends || slices.ContainsFunc(d.Program().Members, func(m *schema.Member) bool { return m.Form.Sends })
	d.Hold, d.Committed, d.Pardon = nil, h.Ticket, d.Revision+1
	return nil
}

// HostKind is what a node declares to show that it runs rings of the present format.
// Those of format 1 declare sharded.RegistryKind.
const HostKind = "(rings 2)"

// KindOf returns what placement needs to know of a ring's shards, if they run a program.
func KindOf(d *schema.Definition, p *schema.Program) *placement.DynamicKind {
	return &placement.DynamicKind{
		Kind: &messages.Kind{Name: d.Kind(), Shards: uint32(d.Shards()), Needs: uint64(p.AllNeeds()), Labels: p.Labels},
		Host: HostKind, Device: p.Device, Refusals: map[placement.DeviceID]string{},
	}
}
