package gateway

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/sharded/producer"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/messages"
)

// Tests lower these.
var (
	// maxOpen bounds the handles, scans and consumers that a node has open.
	maxOpen int64 = 4096
	// maxIdle is how long a handle lasts with no request.
	maxIdle = time.Minute
)

const (
	// closeWait is how long the messages of a handle that has ended have to reach the log.
	closeWait = 10 * time.Second
	// replayBytes is each producer's ReplayBytes.
	replayBytes = 2 * maxBatchBytes
)

var errNoHandle = errors.New("this node has no such handle")

// refusal is the status of a request to a ring that has had no effect.
func refusal(err error) error {
	if err == nil {
		return nil
	}
	return statusOf(fault.Refused(err))
}

// An openRing is a producer to one of the rings of a name.
type openRing struct {
	*producer.Handle
	of   int
	form *schema.Form
}

// open returns a ring that counts against maxOpen until it is given to shut.
func (g *gateway) open(ctx context.Context, name *wire.RingName, as string) (r openRing, err error) {
	if !g.producers.open.TryAcquire(1) {
		return r, fmt.Errorf("%w: the node has its limit of %d handles, scans and consumers; close some", messages.ErrFull, maxOpen)
	}
	if r.Handle, err = producer.Find(ctx, g.router, name.GetRing(), producer.Settings{Producer: as, ReplayBytes: replayBytes}); err != nil {
		g.producers.open.Release(1)
		return r, err
	}
	if r.of, err = producer.Choose(r.Definition(), name.GetHandler()); err != nil {
		g.producers.shut(r)
		return r, fmt.Errorf("ring %q: %w", name.Ring, err)
	}
	r.form = r.Forms()[r.of]
	return r, nil
}

// producers are those that a node runs for its callers. They outlast connections, so that a
// caller who has lost an answer can ask for it again.
type producers struct {
	open *semaphore.Weighted
	// room has the bytes of the batches that are running.
	room    *semaphore.Weighted
	working sync.WaitGroup

	// The lock guards the rest, and all that changes in a session.
	mu       sync.Mutex
	sessions map[string]*session
	// remembered counts the batches of all sessions, and kept the bytes of their answers.
	remembered, kept int
}

// A session is what a handle stands for.
type session struct {
	openRing
	handle, ringID string
	named          bool
	// room is shared by the sessions of a ring.
	room *semaphore.Weighted

	// running counts batches, which may outlast their requests.
	requests, running int
	idle              *time.Timer
	// batches has those that were taken, from the sequence oldest on. It is nil once the session has ended.
	batches map[uint64]*batch
	oldest  uint64
}

func newProducers() *producers {
	return &producers{open: semaphore.NewWeighted(maxOpen), room: semaphore.NewWeighted(maxRunningBytes), sessions: map[string]*session{}}
}

func (p *producers) shut(r openRing) {
	r.Abandon()
	p.open.Release(1)
}

func (g *gateway) OpenRing(ctx context.Context, r *wire.OpenRingRequest) (*wire.OpenRingResponse, error) {
	opened, err := g.open(ctx, r.Name, r.Producer)
	if err != nil {
		return nil, refusal(err)
	}
	p := g.producers
	description, err := describeRing(opened.Definition().Id, opened.form)
	if err != nil {
		p.shut(opened)
		return nil, refusal(err)
	}
	position, _ := opened.Position()
	s := &session{
		openRing: opened, handle: rand.Text(), ringID: description.Id, named: r.Producer != "",
		room: semaphore.NewWeighted(maxRingBytes), batches: map[uint64]*batch{}, oldest: 1,
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, other := range p.sessions {
		if other.ringID == s.ringID {
			s.room = other.room
			break
		}
	}
	p.sessions[s.handle], s.idle = s, time.AfterFunc(maxIdle, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if s.requests == 0 {
			p.close(s)
		}
	})
	return &wire.OpenRingResponse{Handle: s.handle, Description: description, Position: position}, nil
}

func (g *gateway) CloseRing(_ context.Context, r *wire.CloseRingRequest) (*wire.CloseRingResponse, error) {
	p := g.producers
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.sessions[r.Handle]; s != nil {
		p.close(s)
	}
	return new(wire.CloseRingResponse), nil
}

// use returns the session of a handle, which is not idle until done is called.
func (p *producers) use(handle string) (s *session, done func(), _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s = p.sessions[handle]; s == nil {
		return nil, nil, fmt.Errorf("%w: it is another node's, was closed, or was idle for %v; open the ring again", errNoHandle, maxIdle)
	}
	s.requests++
	return s, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if s.requests--; s.requests == 0 && s.batches != nil {
			s.idle.Reset(maxIdle)
		}
	}, nil
}

// close ends a session, unless it has ended. The lock is held.
func (p *producers) close(s *session) {
	if s.batches == nil {
		return
	}
	for sequence := range s.batches {
		p.forget(s, sequence)
	}
	delete(p.sessions, s.handle)
	s.batches = nil
	s.idle.Stop()
	p.working.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), closeWait)
		defer cancel()
		_ = s.Close(ctx) // the log has every batch that was answered
		p.shut(s.openRing)
	})
}

func (p *producers) end(ctx context.Context) error {
	p.mu.Lock()
	for _, s := range p.sessions {
		s.Abandon()
		p.close(s)
	}
	p.mu.Unlock()
	return wait.Group(ctx, &p.working)
}
