package jobs

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/granary/granary/internal/base/spans"
	"github.com/granary/granary/internal/remote/schedule"
	"github.com/granary/granary/kernels"
)

// A Chunk is the part of a job that has the indexes from From up to To. It is a
// kernels.Runner until the function that it was given to returns.
type Chunk struct {
	// Index numbers the job's chunks from 0.
	Index    int
	From, To int

	state *chunkState
}

type chunkState struct {
	job  *coordinator
	life context.Context // ends when the chunk's function returns, or the job fails

	// These are the coordinator's.
	device   *device // that ran its last launch
	repeated bool
}

// Len returns the number of indexes.
func (c Chunk) Len() int { return c.To - c.From }

// Run launches a kernel on some device of the cluster and waits for it. Work-items
// count from 0 in each launch, so pass From to a kernel that needs the job's index.
//
// The message's slices are host slices, from memory.Host. The kernel may run more
// than once, but each run starts from the slices as they were given, and only one
// run's writes come back. After an error they are unchanged.
func (c Chunk) Run(ctx context.Context, m kernels.Message) error {
	if c.state == nil || errors.Is(context.Cause(c.state.life), errChunkOver) {
		return errChunkOver
	}
	job, life := c.state.job, c.state.life
	p, err := prepare(m, job.plan.shared)
	if err != nil {
		return err
	}
	t := &task{Task: schedule.Task{Kernel: p.identity()}, preparedLaunch: p, chunk: c.state, span: spans.Of(ctx), ended: make(chan struct{})}
	if !job.post(func() { job.add(t) }) {
		return context.Cause(job.life) // the chunk's own may end a moment later
	}
	select {
	case <-t.ended:
		err = t.err
	case <-ctx.Done():
		err = ctx.Err()
	case <-life.Done():
		err = context.Cause(life)
	}
	if err != nil {
		job.post(func() { job.drop(t) })
	}
	// Attempts read the caller's slices, so those that lost must have gone.
	t.reading.Lock()
	t.left = true
	t.reading.Unlock()
	if err == nil {
		p.commit(t.result)
		return nil
	}
	if f, ok := errors.AsType[*kernels.Fault](err); ok && p.call.Size == [3]int{c.Len(), 1, 1} && !p.several() {
		return fmt.Errorf("at the job's index %d: %w", c.From+f.Item[0], err)
	}
	return err
}

var errChunkOver = errors.New("a chunk runs kernels only inside the function that its job gave it to")

// A task is a launch that a chunk waits for.
type task struct {
	schedule.Task
	preparedLaunch *preparedLaunch
	chunk          *chunkState
	span           spans.Span // of Run's context

	reading sync.RWMutex // held by each attempt
	left    bool         // Run has returned

	ended  chan struct{} // closed once result or err is set
	result attemptArgs
	err    error
}

// attempt runs the task on a device, unless its caller has gone.
func (t *task) attempt(ctx context.Context, d *device) (attemptArgs, schedule.Outcome, error) {
	t.reading.RLock()
	defer t.reading.RUnlock()
	if t.left {
		return nil, schedule.Away, context.Canceled
	}
	result := t.preparedLaunch.attemptArgs()
	outcome, err := d.run(t.span.Over(ctx), t.preparedLaunch, result)
	return result, outcome, err
}

// A ChunkError is the error of a job that failed in one of its chunks.
type ChunkError struct {
	// Index, From and To are those of the Chunk.
	Index, From, To int
	// Err is what the chunk's function returned.
	Err error
}

func (e *ChunkError) Error() string {
	return fmt.Sprintf("chunk %d (indexes %d to %d): %v", e.Index, e.From, e.To-1, e.Err)
}

// Unwrap returns Err.
func (e *ChunkError) Unwrap() error { return e.Err }
