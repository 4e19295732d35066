package sharded

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/remote/code"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/messages"
)

// Config describes a ring and a producer. Package rings documents most of it.
type Config struct {
	Name  string
	Specs []ring.Spec
	// Migrations are by ring. It may be short.
	Migrations []Migration
	Shards     int
	Needs      gpu.Feature
	Labels     map[string]string
	// Device, unless empty, is the id or the back end of the only devices that will do.
	Device      string
	Every       time.Duration
	Producer    string
	ReplayBytes int
	// Temporary has a new ring deleted some time after this handle has ended or its process died.
	Temporary bool
}

// Open makes a ring, finds it, or gives it a new program, and returns once all its shards serve.
func Open(ctx context.Context, r *route.Router, c Config) (*Handle, error) {
	h, err := open(ctx, r, c)
	if err != nil {
		return nil, fmt.Errorf("opening ring %.300q: %w", c.Name, err)
	}
	return h, nil
}

func open(ctx context.Context, r *route.Router, c Config) (*Handle, error) {
	p, err := c.program()
	if err != nil {
		return nil, err
	}
	encoded := ToJSON(p)
	request := OpenRequest{Name: c.Name, Shards: c.Shards, Hash: HashOf(encoded)}
	if c.Temporary {
		request.Keeper = keeperPrefix + rand.Text()
	}
	reply, err := request.send(ctx, r, encoded)
	if err == nil && reply.Differs {
		reply, err = migrate(ctx, r, reply.Definition, c, PlanOf(&p, encoded, c.Specs), request, encoded)
	}
	if err != nil {
		return nil, err
	}
	d := reply.Definition
	if _, err = StatusCall.EveryShard(ctx, r, d, StatusRequest{Version: d.Version}); errors.Is(err, messages.ErrUnmetNeed) && !reply.Changed {
		_, err = amend(ctx, r, Change{Ring: d.Named(), Pardon: true}) // what made devices refuse may have been mended
	}
	if err != nil {
		return nil, err
	}
	at, name := Position{Counts: make([]uint64, d.Shards)}, string(AnonymousProducer)+rand.Text()
	if c.Producer != "" {
		if at, err = EnrolCall.Registry(ctx, r, Position{Ring: d.Named(), Producer: c.Producer}); err != nil {
			return nil, err
		}
		name = string(namedProducer) + c.Producer
	}
	var shapes []layout.Ring
	for _, s := range c.Specs {
		shapes = append(shapes, s.Shape())
	}
	h := &Handle{Sender: NewSender(context.Background(), r, d, shapes), specs: c.Specs, positions: positions{saved: at, last: at.Position}}
	h.incarnation, h.limit = at.Incarnation, cmp.Or(c.ReplayBytes, defaultReplay)
	for shard, n := range at.Counts {
		h.queues = append(h.queues, &Queue{Producer: name, Shard: shard, End: n, Sealed: n, Covered: n, settled: n, Released: maxSequence, Known: true})
	}
	if c.Temporary {
		h.tasks.Go(func() { h.end(keep(h.life, r, Ticket{d.Named(), request.Keeper}, ErrGone(d.Name))) })
	}
	return h, nil
}

// send sends the program only if the registry asks for it.
func (o OpenRequest) send(ctx context.Context, r *route.Router, program []byte) (OpenReply, error) {
	reply, err := OpenCall.Registry(ctx, r, o)
	if err != nil || !reply.SendProgram {
		return reply, err
	} else if program == nil {
		return reply, fmt.Errorf("%w: the ring has been given another handler; open it again", ring.ErrClosed)
	}
	o.Program = program
	return OpenCall.Registry(ctx, r, o)
}

func (c *Config) program() (p Program, err error) {
	if err = CheckName("ring", c.Name); err == nil && c.Producer != "" {
		err = CheckName("producer", c.Producer)
	}
	switch {
	case err != nil:
		return p, err
	case c.Every < 0 || c.Every > MaxEvery:
		return p, fmt.Errorf("%w: CheckpointEvery is %v; give up to %v, or 0 for the default", ring.ErrOptions, c.Every, MaxEvery)
	case c.ReplayBytes != 0 && c.ReplayBytes < minReplay:
		return p, fmt.Errorf("%w: ReplayBytes is %d; give at least %d, or 0 for the default", ring.ErrOptions, c.ReplayBytes, minReplay)
	}
	p = Program{Every: cmp.Or(c.Every, defaultEvery), Needs: c.Needs, Labels: c.Labels, Device: c.Device}
	bytes := 0
	for _, s := range c.Specs {
		source, err := code.Of(s.Code)
		if err != nil {
			return p, err
		}
		m := member{source.Source, s.MaxKeyLen, s.InitialKeys, s.MaxKeys, s.IdleExpiry, s.Sizes, map[string]buffer{}}
		for name, b := range s.Buffers {
			if bytes += b.Bytes; b.Block != nil || bytes > MaxBufferBytes {
				return p, fmt.Errorf("%w: buffer %q must travel to every node; bind it to memory.Host(slice), with up to %d bytes in all buffers", ring.ErrOptions, name, MaxBufferBytes)
			}
			m.Buffers[name] = buffer{b.Len, b.Host}
		}
		p.Members = append(p.Members, m)
	}
	return p, ring.Check(c.Specs)
}

// Delete removes a ring, if there is one, with all that is stored of it.
func Delete(ctx context.Context, r *route.Router, name string) error {
	if err := CheckName("ring", name); err != nil {
		return err
	}
	d, err := DeleteCall.Registry(ctx, r, RingName{Name: name})
	if err != nil {
		return fmt.Errorf("deleting ring %q: %w", name, err)
	}
	if d != nil {
		// The owners would find out by themselves within a second.
		visit(ctx, d, RefreshEvery, func(ctx context.Context, shard int) {
			_, _ = StatusCall.shard(ctx, r, d, shard, StatusRequest{Version: d.Version})
			r.Forget(d.shard(shard))
		})
	}
	return nil
}
