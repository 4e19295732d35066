package ring

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/internal/ring/timeline"
)

// An Engine is one kernel with the rings that it serves. Any goroutine
// may use it. The package comment describes its parts.
type Engine struct {
	*life
	*input
	*events
	*snapshots
	*lifecycle

	plan    *plan
	queues  *queues
	runners *runners
	batches *batches
	device  *device
	table   *table
}

// newEngine joins the parts around a kernel that is loaded and has its memory.
// Nothing happens until run.
func newEngine(p *plan, l *life, k *kernel) *Engine {
	q := newQueues(p, l, k)
	r := newRunners(p, l, k, q)
	edits := &editor{life: l, queues: q, runners: r, lock: newToken()}
	in := &input{plan: p, life: l, queues: q, runners: r}
	if k.linked == nil {
		in.variables = VariablesOf(p.specs...)
	}
	b := newBatches(p, l, k, q, edits)
	t := newTable(p, l, k, q, r, edits)
	return &Engine{
		plan: p, life: l, queues: q, runners: r, input: in, batches: b, device: k.device, table: t,
		events:    &events{p, newAudience(p, l, k.log), q, k.explain},
		snapshots: &snapshots{plan: p, editor: edits, table: t, input: in},
		lifecycle: &lifecycle{name: p.name(), life: l, kernel: k, queues: q, runners: r, editor: edits, batches: b, gone: make(chan struct{})},
	}
}

// run starts the goroutines of all parts. freed is called once the engine has ended
// and holds nothing of the device's.
func (e *Engine) run(freed func()) { e.start(freed, e.table.serve, e.deliverAll) }

// Do sends a call's messages in order and waits for their replies. The error is
// about those that were not sent, or whose replies did not come in time.
func (e *Engine) Do(ctx context.Context, c *Call) ([]Failure, error) {
	if c.Times != nil {
		return nil, c.CheckTimes(e.plan.clock)
	}
	if c.Arrays != nil {
		return e.doArrays(ctx, c)
	}
	if e.batches.suit(c) && e.checkVariables(c.Op) == nil && e.plan.specs[c.Ring].CheckKeys(c) == nil {
		failures, err := e.batches.do(ctx, c, c.arrays(), nil)
		if !errors.Is(err, errNoRounds) {
			return failures, err
		}
		e.batches.warn(err)
		later, err := e.doQueued(ctx, c)
		return append(failures, later...), err
	}
	return e.doQueued(ctx, c)
}

func (e *Engine) doArrays(ctx context.Context, c *Call) ([]Failure, error) {
	if !e.plan.shape.Mail || c.Len() == 0 {
		return e.device.onHost(ctx, c, e.Do)
	}
	held, _, err := e.device.hold(c.Arrays)
	defer release(held)
	if err = cmp.Or(err, e.checkVariables(c.Op)); err != nil {
		return nil, e.plan.unsent(c, err)
	}
	return e.batches.do(ctx, c, *c.Arrays, held)
}

// AdvanceTime is refused: rings that keep event time have no Engine.
func (*Engine) AdvanceTime(context.Context, int64) error {
	return fmt.Errorf("%w: %w", ErrOptions, timeline.ErrWallClock)
}

// Close is Finish, and also reports the faults that nobody has read.
func (e *Engine) Close(ctx context.Context) error {
	return errors.Join(e.Finish(ctx), e.Unread(ctx))
}

// Stats are the counters of one ring. Package ringkernel documents them.
type Stats struct {
	Queued, Messages, Faults, Keys, Parks, Unheard, FaultsDropped, Bytes int64
	Load                                                                 float64
	Watermark                                                            time.Duration
	Waiting, Late                                                        int64
}

// Handlers returns the names of the rings.
func (e *Engine) Handlers() (names []string) {
	for _, s := range e.plan.specs {
		names = append(names, s.Code.Name)
	}
	return names
}

// Stats returns a ring's counters, which stand still once it has ended.
func (e *Engine) Stats(ring int) Stats {
	// The queues are read first: what has left them is counted by then, and a table
	// has grown before it takes more keys.
	s := e.queues.stats(ring)
	tables := e.table.current()
	s.Parks = e.runners.parks.Load()
	s.Unheard, s.FaultsDropped = e.Missed(ring)
	s.Bytes = e.plan.queueBytes() + int64(e.plan.placeTables(&tables))
	s.Load = float64(s.Keys) / float64(e.plan.sizes.Lanes) / float64(tables[ring].Slots)
	return s
}
