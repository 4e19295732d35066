package producer

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/fields"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/ring/timeline"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/protocol"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/messages"
)

const defaultReplay, minReplay = 256 << 20, 4 << 10

// A Config describes a ring and a producer. Package rings documents most of it.
type Config struct {
	Name    string
	Members []Member
	Version uint64
	Shards  int
	Needs   gpu.Feature
	Labels  map[string]string
	// Device, unless empty, is the id or the back end of the only devices that will do.
	Device string
	Every  time.Duration
	// Temporary has a new ring deleted some time after this handle has ended or its process died.
	Temporary bool
	Settings
}

// A Member is one of the rings that are opened together.
type Member struct {
	ring.Spec
	Migration Migration
	KeepBytes int
}

// Settings are a producer's own.
type Settings struct {
	Producer    string
	ReplayBytes int
	Early       bool
	// Origin, unless 0, is that of a source's partition: see sharded.MaxPartitions.
	Origin uint64
}

func (s Settings) check(name string) error {
	err := sharded.CheckName("ring", name)
	if err == nil && s.Producer != "" {
		err = sharded.CheckName("producer", s.Producer)
	}
	if err == nil && s.ReplayBytes != 0 && s.ReplayBytes < minReplay {
		err = fmt.Errorf("%w: ReplayBytes is %d; give at least %d, or 0 for the default", ring.ErrOptions, s.ReplayBytes, minReplay)
	}
	return err
}

// Open finds a ring, makes it, or deploys a program if it is asked to. It returns once all its shards serve.
func Open(ctx context.Context, r *route.Router, c Config) (h *Handle, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("opening ring %.300q: %w", c.Name, err)
		}
	}()
	var variables program.Variables
	for _, m := range c.Members {
		variables = append(variables, m.Variables...)
	}
	draft, err := c.draft()
	if err = cmp.Or(err, variables.Check()); err != nil {
		return nil, err
	}
	request := &schema.OpenRequest{Ticket: &schema.Ticket{Ring: c.Name, Name: rand.Text()}, Shards: uint32(c.Shards)}
	if c.Temporary {
		request.Keeper = rand.Text()
	}
	d, err := sharded.OpenCall.Registry(ctx, r, request)
	if err != nil {
		return nil, err
	}
	deploy, err := draft.wanted(d)
	if deploy {
		d, err = holding(ctx, r, d, request.Ticket.Name, func(ctx context.Context, h *hold) error {
			if deploy, err := draft.wanted(h.Definition); !deploy { // another caller has just done it
				return err
			}
			return draft.deploy(ctx, h)
		})
	}
	if err == nil {
		h, err = start(ctx, r, d, c.Settings)
	}
	if err != nil {
		return nil, err
	}
	h.variables = variables
	for i, m := range c.Members {
		h.members[i].refuse = m.Refuse
	}
	if d.Keeper != "" && d.Keeper == request.Keeper {
		h.tasks.Go(func() { h.end(keep(h.life, r, d.Ticket(d.Keeper))) })
	}
	return h, nil
}

// Types are all that a caller knows of a ring that it attaches to.
type Types struct {
	// Handler may be empty if the ring was opened alone.
	Handler               string
	State, Message, Reply string
	Strings, Refuse       bool
}

// Attach finds one of the rings of a name, and returns its number among them.
func Attach(ctx context.Context, r *route.Router, name string, t Types, s Settings) (h *Handle, of int, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("attaching to ring %.300q: %w", name, err)
		}
	}()
	d, err := find(ctx, r, name, s)
	if err != nil {
		return nil, 0, err
	}
	if of, err = Choose(d, t.Handler); err != nil {
		return nil, 0, err
	}
	stored := d.Program().Members[of].Form
	given := &schema.Form{State: t.State, Message: t.Message, Reply: t.Reply}
	view, err := fields.CarryOver(t.State, stored.State)
	if err == nil || t.State == "{}" {
		given.State = stored.State
	}
	if named := stored.MaxKeyLen > 0; named != t.Strings {
		return nil, 0, differs(ring.ErrOptions, "its keys are "+map[bool]string{false: "uint64", true: "string"}[named]+"; use that type")
	} else if what, also := typeDifference(stored, given); what != "" {
		return nil, 0, differs(also, what+"; use types with the ring's fields")
	}
	if h, err = start(ctx, r, d, s); err != nil {
		return nil, 0, err
	}
	if h.members[of].refuse = t.Refuse; t.State != stored.State {
		h.members[of].view = &view
	}
	return h, of, nil
}

// Choose returns the number of a handler's ring among those of a name. One that was opened alone needs no handler.
func Choose(d *schema.Definition, handler string) (int, error) {
	handlers := handlersOf(d.Program())
	if of := slices.Index(handlers, handler); of >= 0 || handler == "" && len(handlers) == 1 {
		return max(of, 0), nil
	}
	return 0, fmt.Errorf("%w: its handlers are %s; name one of them", ring.ErrOptions, strings.Join(handlers, ", "))
}

// Find opens the rings of a name with whatever types they have.
func Find(ctx context.Context, r *route.Router, name string, s Settings) (h *Handle, err error) {
	d, err := find(ctx, r, name, s)
	if err == nil {
		h, err = start(ctx, r, d, s)
	}
	if err != nil {
		return nil, fmt.Errorf("opening ring %.300q: %w", name, err)
	}
	return h, nil
}

// Definition returns the one that the handle acts on. Its types may be later than those of Forms.
func (h *Handle) Definition() *schema.Definition { return h.current() }

// Forms returns those of the rings, as they were when the handle was opened.
func (h *Handle) Forms() (all []*schema.Form) {
	for _, m := range h.members {
		all = append(all, m.Form)
	}
	return all
}

func find(ctx context.Context, r *route.Router, name string, s Settings) (*schema.Definition, error) {
	if err := s.check(name); err != nil {
		return nil, err
	}
	return sharded.OpenCall.Registry(ctx, r, &schema.OpenRequest{Ticket: &schema.Ticket{Ring: name}})
}

// start returns a producer once all shards serve. Its types are those of d.
func start(ctx context.Context, r *route.Router, d *schema.Definition, s Settings) (_ *Handle, err error) {
	h := &Handle{Sender: newSender(context.Background(), r, d), name: d.Name, follower: make(chan struct{}, 1), subscriptions: map[*Subscription]bool{}}
	h.borrowed, h.borrower = map[uint64]bool{}, xxhash.Sum64String(rand.Text())|1
	h.producer, h.program = string(protocol.AnonymousProducer)+rand.Text(), d.Program().Id
	h.limit, h.early, h.superseded = cmp.Or(s.ReplayBytes, defaultReplay), s.Early, h.startFollowing
	// Those of producers are small, so that they come before actors' sends of the same time.
	h.clock = clock{Clock: d.Program().Members[0].Clock(), Judge: timeline.NewJudge(), origins: []uint64{s.Origin}}
	if s.Origin == 0 && s.Producer != "" {
		h.clock.origins[0] = xxhash.Sum64String(s.Producer) >> 32
	}
	for _, stored := range d.Program().Members {
		m := member{Form: stored.Form}
		for op := range m.layouts {
			m.layouts[op] = m.Layout(layout.Op(op))
		}
		message, err := fields.Parse(m.Message)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", messages.ErrBadMessage, err)
		}
		m.message = message.Normal()
		h.members = append(h.members, m)
	}
	var marks []*schema.Mark
	for {
		if err = serving(ctx, r, d); err == nil && s.Producer != "" {
			marks, err = h.enrol(ctx, d, s.Producer)
		}
		if !errors.Is(err, sharded.ErrSuperseded) {
			break
		} else if d, err = change(ctx, r, d, schema.Change_NONE); err != nil {
			break
		}
	}
	if err != nil {
		h.Abandon()
		return nil, err
	}
	h.definition = d
	h.makeQueues(marks)
	return h, nil
}

// serving returns once all shards do.
func serving(ctx context.Context, r *route.Router, d *schema.Definition) error {
	_, err := sharded.StatusCall.EveryShard(ctx, r, d, new(schema.StatusRequest))
	if errors.Is(err, messages.ErrUnmetNeed) { // what made devices refuse may have been mended
		_, err = amend(ctx, r, d, schema.Change_PARDON)
	}
	return err
}

// enrol starts a name's next incarnation, and learns how far the last got.
func (h *Handle) enrol(ctx context.Context, d *schema.Definition, name string) ([]*schema.Mark, error) {
	saved, err := sharded.PositionCall.Registry(ctx, h.router, &schema.PositionRequest{Ring: d.Ticket(""), Name: name})
	if err != nil {
		return nil, err
	}
	h.producer, h.incarnation = string(protocol.NamedProducer)+name, saved.Incarnation
	marks, err := h.join(ctx, d)
	if err == nil {
		var types uint64
		for _, m := range h.members {
			types = layout.Mix(types, m.layouts[layout.OpTell])
		}
		h.positions = positions{resume: protocol.NewResume(saved, marks, types), saved: saved, last: saved.Position}
		if saved.Watermark != nil {
			h.clock.Watermark = *saved.Watermark
		}
	}
	return marks, err
}

// Delete removes a ring, if there is one, with all that is stored of it.
func Delete(ctx context.Context, r *route.Router, name string) error {
	if err := sharded.CheckName("ring", name); err != nil {
		return err
	}
	d, err := sharded.DeleteCall.Registry(ctx, r, &schema.Ticket{Ring: name})
	if err != nil {
		return fmt.Errorf("deleting ring %q: %w", name, err)
	}
	if d.Name != "" {
		nudge(ctx, r, d, d.Revision)
	}
	return nil
}

// nudge tells shards that are gone so. Their owners would find out by themselves within a second.
func nudge(ctx context.Context, r *route.Router, d *schema.Definition, revision uint64) {
	visit(ctx, d, sharded.PollWait, func(ctx context.Context, shard int) {
		_, _ = sharded.StatusCall.Shard(ctx, r, d, shard, &schema.StatusRequest{Revision: revision})
		r.Forget(d.Shard(shard))
	})
}
