package sharded

import (
	"context"
	"fmt"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/ring"
)

// positions are a named producer's. The sender's lock guards them.
type positions struct {
	saved Position
	// latest is the last that the caller gave, unless nil: it has then been taken for saving.
	latest *Position
	last   int64
	// given counts the caller's positions, and kept those up to the one that is saved.
	given, kept int
	// keeping is set while a goroutine saves them.
	keeping bool
}

func (h *Handle) ends() []uint64 {
	ends := make([]uint64, len(h.queues))
	for i, q := range h.queues {
		ends[i] = q.End
	}
	return ends
}

// covers reports whether checkpoints cover so many messages of each queue, and they have been answered.
func (h *Handle) covers(counts []uint64) bool {
	for i, q := range h.queues {
		if len(q.Log) > 0 && q.Log[0].First < counts[i] {
			return false
		}
	}
	return true
}

// Advance notes that all messages before a position have been sent.
func (h *Handle) Advance(to int64) error {
	return h.with(func() error {
		h.Lock()
		defer h.Unlock()
		p := &h.positions
		switch {
		case p.saved.Producer == "":
			return fmt.Errorf("%w: only a producer with a name has a position; set Options.Producer", ring.ErrOptions)
		case to < p.last:
			return fmt.Errorf("%w: position %d is before %d; resume from Position, and never go back", ring.ErrOptions, to, p.last)
		}
		next := p.saved
		next.Position, next.Counts = to, h.ends()
		if p.latest, p.last, p.given = &next, to, p.given+1; !p.keeping && h.life.Err() == nil {
			p.keeping = true
			h.tasks.Go(h.keepPositions)
		}
		return nil
	})
}

// keepPositions saves the latest position once it is covered, and then whichever is the latest by then.
func (h *Handle) keepPositions() {
	h.Lock()
	defer h.Unlock()
	p := &h.positions
	for p.latest != nil && h.life.Err() == nil {
		next, number := p.latest, p.given
		if p.latest = nil; h.Until(h.life, func() bool { return h.covers(next.Counts) }) != nil {
			break
		}
		h.Unlock()
		_, err := AdvanceCall.Registry(h.life, h.router, *next)
		if err != nil {
			_ = wait.Sleep(h.life, RetryAfter) // the loop sees the end
		}
		h.Lock()
		switch {
		case err == nil:
			p.saved, p.kept = *next, number
		case IsFinal(err):
			h.end(err)
		case p.latest == nil:
			p.latest = next
		}
		h.Signal()
	}
	p.keeping = false
	h.Signal()
}

// Position returns the last position that was saved.
func (h *Handle) Position() int64 {
	h.Lock()
	defer h.Unlock()
	return h.positions.saved.Position
}

// Checkpoint returns once checkpoints cover what has been sent, and the latest position is saved.
func (h *Handle) Checkpoint(ctx context.Context) error {
	return h.with(func() error { return h.checkpoint(ctx) })
}

func (h *Handle) checkpoint(ctx context.Context) error {
	h.Lock()
	defer h.Unlock()
	ends, given := h.ends(), h.positions.given
	h.Hurried++
	defer func() { h.Hurried-- }()
	for _, q := range h.queues {
		q.fed, q.asked = time.Now(), time.Time{}
		h.Schedule(q)
	}
	return h.await(ctx, func() bool { return h.covers(ends) && h.positions.kept >= given })
}
