// Package local opens rings on one device. Those that keep time run here, in rounds, as one
// shard that has no log: a watermark needs a cut between messages, which an Engine's lanes lack.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/rounds"
	"github.com/granary/granary/internal/ring/timeline"
)

// Rings are some that were opened together. Package ringkernel documents the methods.
type Rings interface {
	ring.Life
	Acquire(ctx context.Context, lock chan struct{}) error
	Do(context.Context, *ring.Call) ([]ring.Failure, error)
	Start(context.Context, *ring.Call) error
	Wait(context.Context, *ring.Call) ([]ring.Failure, error)
	Broadcast(ctx context.Context, ring int, message []byte) error
	AdvanceTime(ctx context.Context, watermark int64) error
	Deadline(time.Duration) ([]byte, error)
	Subscribe(ring int, name string, size int, l ring.Listener) (cancel func(), err error)
	NextFault(ctx context.Context, ring int) (*ring.Fault, error)
	Snapshot(ctx context.Context, ring int, w io.Writer) error
	Restore(ctx context.Context, ring int, r io.Reader) error
	Drain(context.Context) error
	Pause(context.Context) error
	Resume(context.Context) error
	// Finish is Close, but for the error about faults that nobody has read.
	Finish(context.Context) error
	Close(context.Context) error
	Stats(ring int) ring.Stats
}

// Open starts rings. The context bounds the start alone.
func Open(ctx context.Context, site *ring.Handle, specs ...ring.Spec) (Rings, error) {
	if !ring.Timed(specs) {
		return site.Open(ctx, specs...)
	}
	machine, err := rounds.Open(site)
	if err != nil {
		return nil, err
	}
	e := &engine{Machine: machine, line: timeline.NewLine(), judge: timeline.NewJudge(), news: make(chan struct{}, 1), gone: make(chan struct{}), edits: make(chan func())}
	if err = site.Own(machine.Tenant); err == nil {
		err = e.load(ctx, specs)
	}
	if err != nil {
		e.free()
		return nil, err
	}
	go e.loop(machine.Count(e))
	return e, nil
}

// An engine has one goroutine, which alone touches the tables and the line.
type engine struct {
	*rounds.Machine
	*ring.Audience
	program *rounds.Program
	rules   *timeline.Rules
	tables  []*rounds.Table
	line    *timeline.Line
	// sends are the input of the next round.
	sends      sends
	news, gone chan struct{}
	edits      chan func()

	mu wait.Monitor
	// jobs wait for the next round. queued counts their messages, and bytes is their size.
	jobs          []*job
	queued, bytes int
	waitingBytes  int // of the line
	editors       int // that senders wait for
	judge         timeline.Judge
	// busy is set from a job's coming until a round leaves nothing to do, and running during a round.
	busy, running, paused, closing bool
	stats                          []ring.Stats
}

func (e *engine) load(ctx context.Context, specs []ring.Spec) (err error) {
	e.program, err = e.Load(ctx, specs, func(of int, name string) rounds.Source {
		return rounds.Source{Hash: fmt.Sprint(of, name), Copy: func(to io.Writer) error { return ring.CopyBuffer(ctx, specs[of].Buffers[name], to) }}
	})
	if err != nil {
		return err
	}
	if e.rules = e.program.Rules(1); e.rules.Producers > 1 {
		return fmt.Errorf("%w: a local ring has one producer, which is your program; leave EventTime.Producers out", ring.ErrOptions)
	}
	e.Audience, e.stats = e.program.Audience(), make([]ring.Stats, len(specs))
	for i, s := range e.program.Specs {
		var idle uint32
		if s.IdleExpiry > 0 {
			idle = ring.TicksAfter(s.IdleExpiry)
		}
		t, err := e.program.NewTable(i, e.program.Shape.Rings[i], rand.Uint64(), idle, ring.TickOf(time.Now()), s.InitialKeys)
		if e.tables = append(e.tables, t); err != nil {
			return err
		}
	}
	e.count(nil)
	return nil
}

func (e *engine) free() {
	for _, t := range e.tables {
		t.Close()
	}
	if e.program != nil {
		e.program.Close()
	}
	e.Machine.Close()
}

// until is called with the lock held, and waits for a condition while the engine runs.
func (e *engine) until(ctx context.Context, holds func() bool) error {
	for !holds() {
		changed := e.mu.Changed()
		e.mu.Unlock()
		_, err := ring.Receive(ctx, e, changed)
		if e.mu.Lock(); err != nil && !holds() {
			return err
		}
	}
	return nil
}

func (e *engine) Drain(ctx context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return cmp.Or(e.Err(), e.until(ctx, func() bool { return !e.busy }))
}

func (e *engine) Pause(ctx context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.paused = !e.closing
	return cmp.Or(e.Err(), e.until(ctx, func() bool { return !e.running }))
}

func (e *engine) Resume(context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.paused = false
	wait.Wake(e.news)
	return e.Err()
}

func (e *engine) Finish(ctx context.Context) (err error) {
	e.mu.Lock()
	first := !e.closing && e.Err() == nil
	e.closing, e.paused = true, false
	e.mu.Signal()
	wait.Wake(e.news)
	if late := e.until(ctx, func() bool { return !e.busy }); late != nil && first {
		err = fmt.Errorf("ring %s closed with %d messages that had not run: %w", e.Handlers()[0], e.queued+int(e.stats[0].Queued), late)
	} else if waiting := e.waiting(); waiting > 0 && first {
		err = fmt.Errorf("ring %s closed with %d messages that were waiting for the watermark; call AdvanceTime first", e.Handlers()[0], waiting)
	}
	e.mu.Unlock()
	e.End(ring.ErrClosed)
	<-e.gone
	return err
}

func (e *engine) waiting() (n int64) {
	for _, s := range e.stats {
		n += s.Waiting
	}
	return n
}

func (e *engine) Close(ctx context.Context) error { return errors.Join(e.Finish(ctx), e.Unread(ctx)) }

// Handlers implements ring.Counted.
func (e *engine) Handlers() (names []string) {
	for _, s := range e.program.Specs {
		names = append(names, s.Code.Name)
	}
	return names
}

func (e *engine) Stats(of int) ring.Stats {
	e.mu.Lock()
	defer e.mu.Unlock()
	s := e.stats[of]
	s.Queued += int64(e.queued)
	s.Unheard, s.FaultsDropped = e.Missed(of)
	return s
}

// EventTime reports whether the rings keep that, for the device's totals.
func (e *engine) EventTime() bool { return e.rules.Event }

// count brings the counters up to date with a round, which may be nil.
func (e *engine) count(r *round) {
	for i, t := range e.tables {
		s, p := &e.stats[i], &e.line.Rings[i]
		s.Keys, s.Load, s.Bytes, s.Queued = int64(t.Len()), t.Load(), e.Bytes(), int64(e.sends.count)
		if s.Watermark, s.Late, s.Waiting = time.Duration(p.Watermark), p.Late, int64(p.Count()); r != nil {
			s.Messages, s.Faults = s.Messages+r.counts[i].messages, s.Faults+r.counts[i].faults
		}
	}
}
