package jobs

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/memory"
)

const (
	// minRelayed is the fewest shared bytes that cost more to send than to have passed on.
	minRelayed = 64 << 10
	// Shared data moves in pieces. Once none has moved for maxStall, the caller sends it itself.
	pieceBytes, maxStall = 4 << 20, 3 * time.Second
	// maxHolders bounds the idle devices that a relay remembers.
	maxHolders = 1024
)

// A relay spreads a job's shared data. The caller sends it to one device, and each that
// has it passes it to one more at a time, so their number doubles.
type relay struct {
	holders chan *session // that are idle; nil stands for the caller
	pieces  atomic.Int64
}

func newRelay() *relay {
	r := &relay{holders: make(chan *session, maxHolders)}
	r.offer(nil)
	return r
}

func (r *relay) offer(s *session) {
	select {
	case r.holders <- s:
	default:
	}
}

// take returns an idle holder, or nil if the caller must send the data.
func (r *relay) take(ctx context.Context) *session {
	for {
		before := r.pieces.Load()
		patient, cancel := context.WithTimeout(ctx, maxStall)
		holder, err := wait.For(patient, r.holders)
		if cancel(); err == nil || ctx.Err() != nil || r.pieces.Load() == before {
			return holder
		}
	}
}

// supply gives a new session the data. If its holder fails or is slow, the rest comes from the caller.
func (r *relay) supply(ctx context.Context, s *session, shared [][]byte) (err error) {
	total := 0
	for _, data := range shared {
		buffer, err := memory.New[byte](ctx, s.remote, len(data))
		if err != nil {
			return fmt.Errorf("making room for %d shared bytes: %w", len(data), err)
		}
		s.shared, total = append(s.shared, pool.RegionOf[byte](buffer)), total+len(data)
	}
	var holder *session
	if total >= minRelayed {
		holder = r.take(ctx)
	}
	for i, data := range shared {
		for at := 0; at < len(data); at += pieceBytes {
			n := min(pieceBytes, len(data)-at)
			to := s.shared[i].Part(at, n, 1)
			if holder != nil {
				patient, cancel := context.WithTimeout(ctx, maxStall)
				if pool.Copy(patient, to, holder.shared[i].Part(at, n, 1)) != nil {
					holder = nil
				}
				cancel()
			}
			if holder == nil {
				if err := pool.Hold(nil).Copy(ctx, to, pool.HostRegion(data[at:][:n])); err != nil {
					r.offer(nil)
					return fmt.Errorf("sending %d shared bytes: %w", len(data), err)
				}
			}
			r.pieces.Add(1)
		}
	}
	if r.offer(s); holder != nil {
		r.offer(holder)
	}
	return nil
}
