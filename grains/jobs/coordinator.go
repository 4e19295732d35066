package jobs

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/cluster"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/internal/base/spans"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/internal/remote/schedule"
	"github.com/granary/granary/messages"
)

const (
	// maxOpen bounds the chunks whose functions run at once.
	maxOpen = 1024
	// surveyEvery is how soon a job sees a node join or start to drain.
	surveyEvery = 200 * time.Millisecond
	// stepEvery is how soon the scheduler sees that time has passed.
	stepEvery = 20 * time.Millisecond
)

// A step is the work of one chunk. What it returns runs on the caller's goroutine, to count the chunk.
type step func(context.Context, Chunk) (count func(), err error)

// A coordinator carries out a scheduler's orders. Its fields belong to the job's
// caller, to whom other goroutines post what they have to say.
type coordinator struct {
	plan   *plan
	from   grains.Caller
	router *route.Router
	life   context.Context
	end    context.CancelCauseFunc
	events chan func()
	others sync.WaitGroup
	relay  *relay

	scheduler  schedule.Scheduler
	devices    map[string]*device // by the scheduler's id
	tasks      map[*schedule.Task]*task
	attempts   map[*schedule.Attempt]context.CancelFunc
	membersErr error // why the last survey failed
	opened     int
	progress   Progress
	panicked   atomic.Pointer[error] // the first; any chunk may set it
}

func coordinate(ctx context.Context, from grains.Caller, p *plan, work step) (err error) {
	router, err := contract.RouterOf(from)
	if err != nil {
		return err
	}
	if ctx.Err() != nil || p.n == 0 {
		return ctx.Err()
	}
	c := &coordinator{
		plan: p, from: from, router: router, events: make(chan func()), relay: newRelay(), progress: Progress{Total: p.n},
		scheduler: schedule.Scheduler{Patience: router.CallTimeout()},
		devices:   map[string]*device{}, tasks: map[*schedule.Task]*task{}, attempts: map[*schedule.Attempt]context.CancelFunc{},
	}
	ctx, span := spans.Start(ctx, spans.Internal, "job")
	span.Number("indexes", int64(p.n)).Number("chunks", int64(p.chunks()))
	router.Jobs.Running.Add(1)
	defer func(start time.Time) {
		router.Jobs.Running.Add(-1)
		router.Jobs.Ended.Record(time.Since(start), c.progress.Chunks < p.chunks())
		span.End(err)
	}(time.Now())
	c.life, c.end = context.WithCancelCause(ctx)
	defer c.close()
	c.others.Go(c.survey)
	ticker := time.NewTicker(stepEvery)
	defer ticker.Stop()
	for reported := 0; c.life.Err() == nil; {
		for c.opened < p.chunks() && c.opened-c.progress.Chunks < min(c.scheduler.Appetite(), maxOpen) {
			c.open(work)
		}
		c.runOrders()
		if c.progress.Chunks > reported {
			reported = c.progress.Chunks
			c.report()
		}
		if reported == p.chunks() {
			return nil
		}
		select {
		case event := <-c.events:
			event()
		case <-ticker.C:
		case <-c.life.Done():
		}
	}
	ended := ctx.Err()
	c.others.Wait() // a chunk may yet panic, as it finds the job over
	switch err := context.Cause(c.life); {
	case c.panicked.Load() != nil:
		panic(*c.panicked.Load())
	case ended != nil:
		return fmt.Errorf("the job ended after %d of %d chunks: %w", c.progress.Chunks, p.chunks(), ended)
	default:
		return err
	}
}

// close stops whatever still runs, and waits for it.
func (c *coordinator) close() {
	c.end(nil)
	c.others.Wait()
	for _, d := range c.devices {
		d.discard(d.session)
	}
	c.others.Wait()
}

// post hands an event to the job's caller, unless the job is over.
func (c *coordinator) post(event func()) bool {
	select {
	case c.events <- event:
		return true
	case <-c.life.Done():
		return false
	}
}

func (c *coordinator) survey() {
	for {
		members, err := c.router.Members(c.life)
		if !c.post(func() { c.surveyed(members, err) }) || wait.Sleep(c.life, surveyEvery) != nil {
			return
		}
	}
}

func (c *coordinator) surveyed(members []cluster.Member, err error) {
	if c.membersErr = err; errors.Is(err, messages.ErrClosed) {
		c.end(err)
	} else if err != nil {
		return // the devices that are known may still answer
	}
	var offers []schedule.Offer
	for _, m := range members {
		if m.Draining {
			continue
		}
		for _, info := range m.Devices {
			id := fmt.Sprintf("%s %s %q", m.Address, info.ID, m.Name)
			if c.devices[id] == nil {
				c.devices[id] = &device{job: c, address: m.Address, work: Work{Node: m.Name, Device: info.ID}}
			}
			offers = append(offers, schedule.Offer{ID: id, Node: m.Address, Name: m.Name + ", device " + info.ID, Unfit: c.plan.unfit(info, m.Labels)})
		}
	}
	c.scheduler.Survey(offers)
}

// open starts the next chunk's function.
func (c *coordinator) open(work step) {
	from := c.opened * c.plan.size
	life, end := context.WithCancelCause(c.life)
	chunk := Chunk{Index: c.opened, From: from, To: from + min(c.plan.size, c.plan.n-from), state: &chunkState{job: c, life: life}}
	c.opened++
	c.others.Go(func() {
		ctx, span := spans.Start(life, spans.Internal, "chunk")
		span.Number("chunk", int64(chunk.Index))
		var count func()
		err := errors.New("its function ended its goroutine") // as a test's Fatal does
		defer func() {
			if v := recover(); v != nil {
				panicked := fmt.Errorf("in chunk %d of a job: %v\n\n%s", chunk.Index, v, debug.Stack())
				c.panicked.CompareAndSwap(nil, &panicked)
			}
			end(errChunkOver)
			span.End(err)
			c.post(func() {
				if err != nil {
					c.end(&ChunkError{chunk.Index, chunk.From, chunk.To, err})
					return
				}
				count()
				c.count(chunk)
			})
		}()
		count, err = work(ctx, chunk)
	})
}

func (c *coordinator) count(chunk Chunk) {
	c.progress.Done += chunk.Len()
	c.progress.Chunks++
	c.router.Jobs.Chunks.Add(1)
	if chunk.state.repeated {
		c.progress.Repeated++
		c.router.Jobs.Repeated.Add(1)
	}
	if d := chunk.state.device; d != nil {
		d.work.Done += chunk.Len()
		d.work.Chunks++
	}
}

func (c *coordinator) report() {
	if c.plan.progress == nil {
		return
	}
	p := c.progress
	for _, d := range c.scheduler.Devices() {
		work := c.devices[d.ID].work
		work.Running = d.Running()
		p.Devices = append(p.Devices, work)
	}
	c.plan.progress(p)
}

func (c *coordinator) add(t *task) {
	c.tasks[&t.Task] = t
	c.scheduler.Add(&t.Task)
}

func (c *coordinator) drop(t *task) {
	delete(c.tasks, &t.Task)
	c.scheduler.Drop(&t.Task)
}

func (c *coordinator) runOrders() {
	for _, o := range c.scheduler.Step(time.Now()) {
		switch t := c.tasks[o.Task]; o.Verb {
		case schedule.Start:
			c.start(o.Attempt, t)
		case schedule.Cancel:
			c.attempts[o.Attempt]()
		case schedule.Finish:
			t.chunk.device = c.devices[o.Attempt.Device.ID]
			t.chunk.repeated = t.chunk.repeated || t.Repeats > 0
			c.drop(t)
			close(t.ended)
		case schedule.Fail:
			t.err = c.explain(t, o.Err)
			c.drop(t)
			close(t.ended)
		}
	}
}

func (c *coordinator) explain(t *task, err error) error {
	switch {
	case errors.Is(err, schedule.ErrDeadly):
		return fmt.Errorf("kernel %s: %w: %w", t.preparedLaunch.call.Name, messages.ErrNodeLost, err)
	case errors.Is(err, schedule.ErrNoDevice):
		return errors.Join(fmt.Errorf("kernel %s: %w: %w", t.preparedLaunch.call.Name, messages.ErrUnmetNeed, err), c.membersErr)
	}
	return err
}

// start runs an attempt, which is a probe if t is nil.
func (c *coordinator) start(a *schedule.Attempt, t *task) {
	d := c.devices[a.Device.ID]
	ctx, cancel := context.WithCancel(c.life)
	c.attempts[a] = cancel
	c.others.Go(func() {
		defer cancel()
		var result attemptArgs
		var outcome schedule.Outcome
		var err error
		if t == nil {
			outcome, err = d.probe(ctx)
		} else {
			result, outcome, err = t.attempt(ctx, d)
		}
		c.post(func() {
			delete(c.attempts, a)
			// The first to succeed is the one that the scheduler finishes the task with.
			if outcome == schedule.Done && t != nil && c.tasks[&t.Task] != nil {
				t.result = result
			}
			c.scheduler.End(time.Now(), a, outcome, err)
		})
	})
}
