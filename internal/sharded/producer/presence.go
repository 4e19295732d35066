package producer

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/protocol"
	"github.com/granary/granary/internal/sharded/schema"
)

// beats is how many times a producer that is held up says so, in the time after which it would be taken for idle.
const beats = 8

// Withhold counts callers that have events for the producer, which they have yet to give it.
func (h *Handle) Withhold(more int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.withheld += more
	h.stayPresent()
}

// stayPresent sees to it that no shard takes an unnamed producer for idle while it has messages in hand: one
// that blocks it keeps it from telling the others anything. The lock is held.
func (h *Handle) stayPresent() {
	if h.beating || !h.clock.Event || h.incarnation != 0 || h.life.Err() != nil {
		return
	}
	h.beating = true
	sequence, period := h.sequence, protocol.WaitForSilent/beats
	h.tasks.Go(func() {
		for wait.Sleep(h.life, period) == nil {
			h.mu.Lock()
			d, heldUp := h.definition, h.withheld > 0 || !h.covers(sequence)
			sequence = h.sequence
			h.beating = heldUp || !h.covers(sequence)
			goOn := h.beating
			if h.mu.Unlock(); !goOn {
				return
			} else if heldUp {
				h.beat(d)
			}
		}
	})
}

// beat is no frame, since those may all be waiting for the log.
func (h *Handle) beat(d *schema.Definition) {
	var superseded atomic.Bool
	visit(h.life, d, protocol.WaitForSilent/beats, func(ctx context.Context, shard int) {
		// A shard that cannot serve excuses everyone.
		if _, err := sharded.PresentCall.Shard(ctx, h.router, d, shard, &schema.Section{Producer: h.producer}); errors.Is(err, sharded.ErrSuperseded) {
			superseded.Store(true)
		}
	})
	if superseded.Load() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.startFollowing()
	}
}
