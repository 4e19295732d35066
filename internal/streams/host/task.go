package host

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/internal/sharded/serve"
	"github.com/granary/granary/internal/streams"
	"github.com/granary/granary/internal/streams/broker"
)

const (
	// rereadEvery is how often a task reads the stored streams, if no call has told it of a change.
	rereadEvery = 3 * time.Second
	// The pause before a task that has failed starts again doubles from the first to the last.
	firstPause, lastPause = 50 * time.Millisecond, 2 * time.Second
	// graceWait is how long a task that is told to end has to finish its batch.
	graceWait = 2 * time.Second
)

// A task runs a sink or a partition. After any failure it starts again from what the ring and the broker have.
type task struct {
	*shard
	news chan struct{}

	mu wait.Monitor
	// revision is that of the streams that it acts on. status is empty while those do not have it run.
	revision uint64
	status   schema.Task
	// failures counts the runs that have failed.
	failures int
}

var taskMethods = serve.Methods[*task]{}

func init() { serve.Handle(taskMethods, streams.TaskCall, (*task).report) }

func (t *task) Serve(r *transport.Request, to transport.Replier) *fault.Error {
	return taskMethods.Serve(&t.host.server, t.Shard, t, r, to)
}

func (t *task) report(ctx context.Context, r *schema.TaskRequest) (*schema.Task, error) {
	t.mu.Lock()
	if t.revision < r.Revision {
		wait.Wake(t.news)
	}
	failures := t.failures // a trouble from before the call may have been mended
	err := t.mu.Until(ctx, func() bool {
		return !r.Opened || t.revision >= r.Revision && (t.status.Url == "" || t.status.Running || t.failures > failures)
	})
	t.mu.Unlock()
	return t.snapshot(), err
}

func (t *task) snapshot() *schema.Task {
	t.mu.Lock()
	defer t.mu.Unlock()
	return proto.CloneOf(&t.status)
}

func (t *task) update(f func(*schema.Task)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f(&t.status)
	t.mu.Signal()
}

func (t *task) live() {
	stop := func() {}
	defer func() { stop() }()
	wait.Wake(t.news)
	wait.Every(t.life, rereadEvery, t.news, func() {
		s, err := t.read(t.life)
		if err != nil || s.Revision == t.revision {
			return
		}
		stop()
		all := streams.Tasks(s, false)
		i := slices.IndexFunc(all, func(plan streams.Task) bool { return plan.Shard == t.ID && plan.Runs })
		t.update(func(status *schema.Task) {
			records := status.Records
			if status.Reset(); i >= 0 {
				proto.Merge(status, all[i].Describe())
				status.Node, status.Records = t.Node.Name(), records
			}
			t.revision = s.Revision
		})
		if i >= 0 {
			ctx, cancel := context.WithCancel(t.life)
			work := wait.Go(func() (struct{}, error) { return struct{}{}, t.work(ctx, s, all[i]) })
			stop = func() { cancel(); <-work.Done() }
		}
	})
}

// work runs the task again and again, until ctx ends.
func (t *task) work(ctx context.Context, s *schema.Streams, plan streams.Task) error {
	run := t.runSource
	if plan.Sink != nil {
		run = t.runSink
	}
	for ctx.Err() == nil {
		for range wait.Attempts(ctx, firstPause, lastPause) {
			// A run shuts out any other, so one that may have been replaced or removed must not start.
			if latest, err := t.read(ctx); err != nil || latest.Revision != s.Revision || !t.Lease.Held() {
				wait.Wake(t.news)
				continue
			}
			began := time.Now()
			if t.fail(ctx, &plan, run(ctx, s, plan)); time.Since(began) > lastPause {
				break
			}
		}
	}
	return ctx.Err()
}

// fail notes why a run has ended. Only the first failure in a row is logged.
func (t *task) fail(ctx context.Context, plan *streams.Task, err error) {
	if ctx.Err() != nil || errors.Is(t.host.exists(ctx, t.ring), errGone) {
		return
	}
	deployed := strings.Contains(err.Error(), sharded.ErrChanged.Error()) // a shard's refusal is only text
	t.update(func(status *schema.Task) {
		if status.Running, status.Idle = false, false; deployed {
			return
		} else if status.Error == "" {
			t.host.log.Warn("a source or a sink has failed, and is tried again", "ring", t.ring.Ring, "task", plan.String(), "error", err)
		}
		t.failures, status.Error = t.failures+1, err.Error()
	})
}

// running notes that a run has all that it needs. After a failure, it must first have proven that for a while.
func (t *task) running(plan *streams.Task, proven bool) {
	t.update(func(status *schema.Task) {
		if status.Error != "" && !proven {
			return
		} else if status.Error != "" {
			t.host.log.Info("a source or a sink runs again", "ring", t.ring.Ring, "task", plan.String())
		}
		status.Running, status.Error = true, ""
	})
}

// graceful returns a context that ends graceWait after ctx, or at once if the shard is lost.
func (t *task) graceful(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(t.Context())
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(graceWait, cancel) })
	return longer, func() { stop(); cancel() }
}

// dial connects to a source's topic, and checks that it is still the same one.
func (t *task) dial(ctx context.Context, plan *streams.Task) (broker.Client, broker.Extent, error) {
	client, err := t.host.connect(ctx, plan.URL)
	if err != nil {
		return nil, broker.Extent{}, err
	}
	e, err := lookAgain(ctx, client, plan)
	if err != nil {
		client.Close()
		return nil, e, err
	}
	return client, e, nil
}

func lookAgain(ctx context.Context, client broker.Client, plan *streams.Task) (broker.Extent, error) {
	e, err := look(ctx, client, plan.Partition)
	if err == nil && e.ID != plan.Source.TopicId {
		err = fmt.Errorf("topic %s is not the one that the ring has been reading, but a new one of that name; start the ring again with this source, to read it from its earliest record", plan.URL.Topic)
	}
	return e, err
}
