package local

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/ring/timeline"
)

const (
	// queueBytes bounds the messages that wait for a round, and jobMessages those of one job.
	queueBytes, jobMessages = 16 << 20, 1 << 16
	// maxWaiting bounds those that wait for the watermark.
	maxWaiting = 1 << 30
)

// A job is some messages of one call, or a watermark.
type job struct {
	ring, first, n int
	op             layout.Op
	keys, messages []byte
	// times is nil for messages that have none. watermark is the producer's after them.
	times     []int64
	late      []int32
	watermark int64

	// These are set before done is closed.
	replies  []byte
	failures []ring.Failure
	done     chan struct{}
}

// submit queues a job once there is room. Its times are judged in the order of the queue.
func (e *engine) submit(ctx context.Context, j *job) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.bytes >= queueBytes && e.program.Specs[j.ring].Refuse && !e.closing {
		return fmt.Errorf("%w, with %d bytes; send later", ring.ErrQueueFull, e.bytes)
	}
	if err := cmp.Or(e.until(ctx, func() bool { return e.bytes < queueBytes && e.editors == 0 || e.closing }), e.Err()); err != nil {
		return err
	} else if e.closing {
		return ring.ErrClosed
	} else if j.times != nil && e.waitingBytes > maxWaiting {
		return fmt.Errorf("%w: over %d bytes of messages wait for the watermark; call AdvanceTime, or lower EventTime.Lateness", ring.ErrQueueFull, maxWaiting)
	}
	for i, time := range j.times {
		if e.judge.Late(time, e.rules.Lateness) {
			j.late = append(j.late, int32(i))
		}
	}
	if j.op == layout.OpWatermark {
		e.judge.Watermark = max(e.judge.Watermark, j.watermark)
	}
	j.watermark, j.done = e.judge.Watermark, make(chan struct{})
	e.jobs, e.queued, e.bytes, e.busy = append(e.jobs, j), e.queued+j.n, e.bytes+j.size(), true
	wait.Wake(e.news)
	return nil
}

func (j *job) size() int { return len(j.keys) + len(j.messages) + 8*len(j.times) + 256 }

func (e *engine) check(c *ring.Call) error {
	err := e.program.Specs[c.Ring].CheckKeys(c)
	if err == nil && c.Op <= layout.OpBroadcast {
		err = e.program.CheckVariables()
	}
	if err == nil {
		err = c.CheckTimes(e.rules.Clock)
	}
	return err
}

func (e *engine) Start(ctx context.Context, c *ring.Call) error {
	var jobs []*job
	err, size := e.check(c), len(c.Messages)/max(c.Len(), 1)
	for step := min(jobMessages, max(queueBytes/4/(size+layout.MaxKeyLen), 1)); err == nil && c.Sent < c.Len(); {
		j := &job{ring: c.Ring, op: c.Op, first: c.Sent, n: min(step, c.Len()-c.Sent)}
		for i := range j.n {
			j.keys = c.AppendKey(j.keys, j.first+i)
		}
		if j.messages = bytes.Clone(c.Messages[j.first*size:][:j.n*size]); c.Times != nil {
			j.times = slices.Clone(c.Times[j.first:][:j.n])
		}
		if err = e.submit(ctx, j); err == nil {
			jobs, c.Sent = append(jobs, j), c.Sent+j.n
		}
	}
	if c.Pending = jobs; err != nil {
		return fmt.Errorf("ring %s: %d of %d messages were not sent: %w", e.Handlers()[c.Ring], c.Len()-c.Sent, c.Len(), err)
	}
	return nil
}

// Wait copies the replies itself, so a call that is given up is never written to.
func (e *engine) Wait(ctx context.Context, c *ring.Call) (failures []ring.Failure, _ error) {
	jobs, _ := c.Pending.([]*job)
	for _, j := range jobs {
		if _, err := ring.Receive(ctx, e, j.done); err != nil {
			return failures, fmt.Errorf("ring %s: no reply, so what was sent may or may not take effect: %w", e.Handlers()[c.Ring], err)
		}
		size, next := len(j.replies)/j.n, 0
		to := c.Replies[j.first*size:]
		for _, f := range j.failures {
			copy(to[next*size:], j.replies[next*size:f.Index*size])
			next, failures = f.Index+1, append(failures, ring.Failure{Index: j.first + f.Index, Err: f.Err})
		}
		copy(to[next*size:], j.replies[next*size:])
	}
	return failures, nil
}

func (e *engine) Do(ctx context.Context, c *ring.Call) ([]ring.Failure, error) {
	if c.Arrays != nil {
		return e.OnHost(ctx, c, e.Do)
	}
	unsent := e.Start(ctx, c)
	if c.Op == layout.OpTell {
		return nil, unsent
	}
	failures, err := e.Wait(ctx, c)
	return failures, cmp.Or(err, unsent)
}

func (e *engine) Broadcast(ctx context.Context, of int, message []byte) error {
	if err := e.program.CheckVariables(); err != nil {
		return err
	}
	return e.submit(ctx, &job{ring: of, op: layout.OpBroadcast, n: 1, messages: bytes.Clone(message)})
}

func (e *engine) AdvanceTime(ctx context.Context, watermark int64) error {
	if !e.rules.Event {
		return fmt.Errorf("%w: %w", ring.ErrOptions, timeline.ErrWallClock)
	}
	return e.submit(ctx, &job{op: layout.OpWatermark, watermark: min(watermark, layout.Latest)})
}

func (*engine) Deadline(d time.Duration) ([]byte, error) {
	return layout.BytesOf(&d), ring.CheckExpiry(d)
}
