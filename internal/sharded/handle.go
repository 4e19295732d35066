package sharded

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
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

// A Handle is one producer's way to a ring. Any goroutine may use it.
type Handle struct {
	*Sender
	specs  []ring.Spec
	queues []*Queue

	// These are under the sender's lock.
	closing   bool
	positions positions
	faults    [layout.MaxRings][]Failure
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
	at, name := Position{Counts: make([]uint64, d.Shards)}, string(PassingProducer)+rand.Text()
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

// visit does something for all shards at once, within a time.
func visit(ctx context.Context, d *Definition, limit time.Duration, f func(ctx context.Context, shard int)) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var all sync.WaitGroup
	for shard := range d.Shards {
		all.Go(func() { f(ctx, shard) })
	}
	all.Wait()
}

// usable says why the handle takes no more, or is nil. The lock is held.
func (h *Handle) usable() error {
	switch {
	case h.life.Err() != nil:
		return h.Err()
	case h.closing:
		return ring.ErrClosed
	}
	return nil
}

// Done is closed when the handle has ended, and Err then says why.
func (h *Handle) Done() <-chan struct{} { return h.life.Done() }

// Err is nil until the handle has ended.
func (h *Handle) Err() error {
	err := context.Cause(h.life)
	if err != nil && !errors.Is(err, ring.ErrClosed) {
		err = fmt.Errorf("%w: %w", ring.ErrClosed, err)
	}
	return err
}

// with runs f unless the handle is closed, and names the ring in its error.
func (h *Handle) with(f func() error) error {
	h.Lock()
	err := h.usable()
	h.Unlock()
	if err == nil {
		err = f()
	}
	if err != nil {
		return fmt.Errorf("ring %q: %w", h.Definition.Name, err)
	}
	return nil
}

// block waits for an event. Without a deadline it gives up once some shard has been
// out of reach for the router's patience.
func (h *Handle) block(ctx context.Context, event <-chan struct{}) error {
	var check <-chan time.Time
	if _, bounded := ctx.Deadline(); !bounded {
		ticker := time.NewTicker(PollWait)
		defer ticker.Stop()
		check = ticker.C
	}
	for {
		select {
		case <-event:
			return nil
		case <-h.life.Done():
			return h.Err()
		case <-ctx.Done():
			return h.blame(0, ctx.Err())
		case <-check:
			if err := h.blame(h.router.Patience(), nil); err != nil {
				return err
			}
		}
	}
}

// blame adds to an error the trouble of a shard that has been out of reach for a time.
func (h *Handle) blame(after time.Duration, err error) error {
	h.Lock()
	defer h.Unlock()
	for _, q := range h.queues {
		if q.trouble != nil && q.busy() && time.Since(q.heard) >= after {
			return fmt.Errorf("shard %d: %w: %w", q.Shard, q.trouble, cmp.Or(err, context.DeadlineExceeded))
		}
	}
	return err
}

// await is called with the lock held, and lets go of it while it waits.
func (h *Handle) await(ctx context.Context, ready func() bool) (err error) {
	for err == nil && !ready() {
		changed := h.Changed()
		h.Unlock()
		err = h.block(ctx, changed)
		if _, bounded := ctx.Deadline(); err == nil && !bounded {
			err = h.blame(h.router.Patience(), nil) // the other shards' news must not keep it waiting
		}
		h.Lock()
	}
	return err
}

// Close waits until checkpoints cover the producer's messages, and ends the handle
// even if they do not. The ring stays.
func (h *Handle) Close(ctx context.Context) error {
	h.Lock()
	first := !h.closing
	h.closing = true
	h.Signal()
	h.Unlock()
	if !first {
		return nil
	}
	err := h.checkpoint(ctx)
	h.Stop(ring.ErrClosed)
	h.Lock()
	left, unsaved := h.uncovered(), h.positions.kept < h.positions.given
	h.Unlock()
	switch {
	case err != nil && (left > 0 || unsaved):
		return fmt.Errorf("ring %q closed with %d messages that no checkpoint is known to cover, which may be lost: %w", h.Definition.Name, left, err)
	case err == nil && h.queues[0].Producer[0] == PassingProducer:
		visit(ctx, h.Definition, PollWait, func(ctx context.Context, shard int) {
			if q := h.queues[shard]; q.End > 0 {
				_, _ = PartCall.shard(ctx, h.router, h.Definition, shard, q.Producer) // or else it is forgotten later
			}
		})
	}
	return nil
}

// Abandon ends the handle at once.
func (h *Handle) Abandon() { h.Stop(ring.ErrClosed) }

func (h *Handle) uncovered() (n int64) {
	for _, q := range h.queues {
		n += int64(q.End - min(q.End, q.Covered))
	}
	return n
}

// Drain returns once checkpoints cover the producer's messages and all that came of them.
func (h *Handle) Drain(ctx context.Context) error {
	return h.with(func() error { return h.drain(ctx) })
}

func (h *Handle) drain(ctx context.Context) error {
	if err := h.checkpoint(ctx); err != nil {
		return err
	}
	d, err := ChangeCall.Registry(ctx, h.router, Change{Ring: h.Definition.Named()})
	if err != nil || !d.Sends {
		return err
	}
	return quiet(ctx, h.router, d, false)
}

// Pause returns when no handler runs anywhere, and no producer's message will until Resume.
func (h *Handle) Pause(ctx context.Context) error {
	return h.with(func() error {
		d, err := ChangeCall.Registry(ctx, h.router, Change{Ring: h.Definition.Named(), Pause: true})
		if err != nil {
			return err
		}
		return quiet(ctx, h.router, d, true)
	})
}

// Resume ends a pause.
func (h *Handle) Resume(ctx context.Context) error {
	return h.with(func() error {
		_, err := amend(ctx, h.router, Change{Ring: h.Definition.Named(), Resume: true})
		return err
	})
}

// Stats are a ring's counters. Package rings documents them.
type Stats struct {
	Uncovered, Replayed int64
	Devices             []DeviceStats
}

// DeviceStats are those of one device.
type DeviceStats struct {
	Node, Device string
	Shards       int
	ring.Stats
}

// Stats asks every shard for the counters of one of the rings.
func (h *Handle) Stats(ctx context.Context, of int) (s Stats, err error) {
	err = h.with(func() error {
		// A device's counters must not be read before all of its shards have been loaded.
		all, err := StatusCall.EveryShard(ctx, h.router, h.Definition, StatusRequest{})
		if err == nil {
			all, err = StatusCall.EveryShard(ctx, h.router, h.Definition, StatusRequest{Stats: true})
		}
		runs := map[string]int{}
		for i := 0; i < len(all) && err == nil && of < len(all[i].Stats); i++ {
			st := all[i]
			if _, seen := runs[st.Run]; !seen {
				runs[st.Run], s.Devices = len(s.Devices), append(s.Devices, DeviceStats{Node: st.Node, Device: st.Device, Stats: st.Stats[of]})
			}
			d := &s.Devices[runs[st.Run]]
			d.Shards, d.Queued, d.FaultsDropped = d.Shards+1, d.Queued+int64(st.Outbox), d.FaultsDropped+st.FaultsDropped
		}
		return err
	})
	h.Lock()
	defer h.Unlock()
	s.Uncovered, s.Replayed = h.uncovered(), h.replayed
	return s, err
}

// quiet returns after a moment at which every outbox was empty and, with clean,
// checkpoints covered everything. Two rounds that agree show that there was one
// between them. A message leaves an outbox only once its receiver's checkpoint has
// all that came of it, so nothing that a checkpoint covered before is then in flight.
func quiet(ctx context.Context, r *route.Router, d *Definition, clean bool) error {
	for last := []Status(nil); ; {
		now, err := StatusCall.EveryShard(ctx, r, d, StatusRequest{Version: d.Version, Quiet: true, Clean: clean})
		switch {
		case err != nil:
			return err
		case slices.ContainsFunc(now, func(s Status) bool { return s.Outbox > 0 || clean && !s.Clean }):
			last = nil
		case slices.EqualFunc(last, now, func(a, b Status) bool { return a.Load == b.Load && a.Sent == b.Sent }):
			return nil
		default:
			last = now
		}
	}
}
