package lending

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/messages"
)

// maxBuffers bounds the buffers of one session.
const maxBuffers = 1 << 16

var errEnded = transport.Lost(errors.New("the node has ended this session and freed its buffers"))

// A session is one caller's use of one device.
type session struct {
	device *actors.Device // a scope, which owns the buffers

	// freeing makes a request that names a buffer to free wait until its memory is
	// back in the pool, even if another request got there first.
	freeing sync.Mutex

	mu      sync.Mutex
	buffers map[uint64]*buffer
	writers map[*running]struct{}
	runs    map[uint64]*run
	closed  bool
}

// A running is a launch, a fill, a copy, a run of a step or one chunk of an upload.
type running struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	done   chan struct{}
}

func newSession(device *actors.Device) *session {
	return &session{device: device.Scope(), buffers: make(map[uint64]*buffer), writers: make(map[*running]struct{}), runs: make(map[uint64]*run)}
}

// close stops the session's launches, waits for them and frees its buffers.
func (s *session) close() {
	s.mu.Lock()
	s.closed = true
	for r := range s.writers {
		r.cancel(errEnded)
	}
	s.mu.Unlock()
	_ = s.awaitAbandoned(context.Background()) // it fails only with its context
	_ = s.device.Close(context.Background())   // a scope's never fails
}

// during does something that writes to buffers, under a context that also ends with
// the session. Either that never starts or awaitAbandoned sees it.
func (s *session) during(ctx context.Context, write func(context.Context) error) error {
	r := &running{done: make(chan struct{})}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	defer r.cancel(nil)
	s.mu.Lock()
	if s.closed {
		r.cancel(errEnded)
	}
	s.writers[r] = struct{}{}
	s.mu.Unlock()
	err := r.ctx.Err()
	if err == nil {
		err = write(r.ctx)
	}
	s.mu.Lock()
	delete(s.writers, r)
	s.mu.Unlock()
	close(r.done)
	if err != nil && errors.Is(context.Cause(r.ctx), errEnded) {
		return errEnded
	}
	return err
}

// awaitAbandoned waits for the writers that have been told to stop. Their callers
// have already moved on, and must not find a buffer still changing.
func (s *session) awaitAbandoned(ctx context.Context) error {
	var stopping []*running
	s.mu.Lock()
	for r := range s.writers {
		if r.ctx.Err() != nil {
			stopping = append(stopping, r)
		}
	}
	s.mu.Unlock()
	for _, r := range stopping {
		if _, err := wait.For(ctx, r.done); err != nil {
			return err
		}
	}
	return nil
}

// Manage implements wire.DevicesServer.
func (l *Lender) Manage(ctx context.Context, r *wire.ManageRequest) (*wire.Done, error) {
	s, err := l.session(ctx, r.Session)
	if err != nil {
		return nil, err
	}
	s.free(r.Free)
	if r.Buffer != 0 {
		err = s.alloc(ctx, r)
	}
	return new(wire.Done), err
}

func (s *session) free(numbers []uint64) {
	s.freeing.Lock()
	defer s.freeing.Unlock()
	for _, number := range numbers {
		s.mu.Lock()
		b := s.buffers[number]
		delete(s.buffers, number)
		s.mu.Unlock()
		if b != nil {
			_ = b.block.Free() // the session may be closing, and have done it
		}
	}
}

func (s *session) alloc(ctx context.Context, r *wire.ManageRequest) error {
	switch {
	case r.Bytes > math.MaxInt:
		return fmt.Errorf("%w: no device holds %d bytes", gpu.ErrOutOfMemory, r.Bytes)
	case r.Align > memory.MaxAlignment || r.Align&(r.Align-1) != 0:
		return fmt.Errorf("%w: an alignment of %d is not a power of two up to %d", memory.ErrRange, r.Align, memory.MaxAlignment)
	}
	p, err := s.device.Pool(ctx)
	if err != nil {
		return err
	}
	block, err := (*pool.Handle)(p).Alloc(pool.Request{Size: int(r.Bytes), Align: int(r.Align), Dirty: true})
	if err != nil {
		return err
	}
	s.mu.Lock()
	switch {
	case ctx.Err() != nil: // the caller may have asked already for it to be freed
		err = ctx.Err()
	case s.buffers[r.Buffer] != nil:
		err = fmt.Errorf("%w: the session has a buffer %d already", messages.ErrBadMessage, r.Buffer)
	case len(s.buffers) >= maxBuffers:
		err = fmt.Errorf("%w: one remote device has at most %d buffers; use views of larger ones", gpu.ErrOutOfMemory, maxBuffers)
	default:
		s.buffers[r.Buffer] = &buffer{block: block, size: int(r.Bytes)}
	}
	s.mu.Unlock()
	if err != nil {
		_ = block.Free() // as in free
	}
	return err
}

// find returns the buffer that a stretch lies in.
func (s *session) find(at *wire.Stretch) (*buffer, error) {
	s.mu.Lock()
	b := s.buffers[at.GetBuffer()]
	s.mu.Unlock()
	if b == nil {
		return nil, memory.ErrFreed
	}
	return b, within(at, b.size)
}

func within(at *wire.Stretch, size int) error {
	if at.GetOffset() > uint64(size) || at.GetBytes() > uint64(size)-at.GetOffset() {
		return fmt.Errorf("%w: %d bytes from %d do not lie within %d", memory.ErrRange, at.GetBytes(), at.GetOffset(), size)
	}
	return nil
}

// region returns a stretch for any use at all.
func (s *session) region(at *wire.Stretch) (pool.Region, error) {
	b, err := s.find(at)
	if err != nil {
		return pool.Region{}, err
	}
	return pool.Region{Block: b.block, Offset: b.block.Start() + int(at.Offset), Bytes: int(at.Bytes)}, b.scrub()
}
