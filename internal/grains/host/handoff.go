package host

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/naming"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/messages"
)

// A pause is a shard's way off its node. Each stage admits less than the last.
type pause struct {
	since  time.Time // the start of the stage
	insist bool
	stage  pauseStage
}

type pauseStage int

const (
	finishing pauseStage = iota // its messages
	retiring                    // its grains, whose hooks may make calls
	sealed
)

// Free implements mesh.Host.
func (h *Host) Free() []int64 {
	free := make([]int64, len(h.inOrder))
	for i, d := range h.inOrder {
		pool := d.Stats().Memory
		free[i] = pool.Limit - pool.InUse
	}
	return free
}

// Portable implements mesh.ShardHandler.
func (s *shard) Portable() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.kind.Movable() || len(s.grains) == 0
}

// Pause implements mesh.ShardHandler. Every message that was admitted runs here, and
// every other is sent again by a sender that waits for it, so order is kept.
func (s *shard) Pause(ctx context.Context, insist bool) bool {
	s.mu.Lock()
	s.pause = &pause{since: time.Now(), insist: insist}
	s.mu.Unlock()
	return s.advance(ctx, retiring) == nil
}

// advance moves a pause to a stage at a moment when no grain has work.
func (s *shard) advance(ctx context.Context, to pauseStage) error {
	for busy := s.advanceIfIdle(to); busy != nil; busy = s.advanceIfIdle(to) {
		if err := wait.Until(ctx, time.Millisecond, func() bool { return busy.admitted.Load() == 0 }); err != nil {
			return fmt.Errorf("gave up on unfinished messages: %w", err)
		}
	}
	return nil
}

// advanceIfIdle returns an activation that has work, if there is one.
func (s *shard) advanceIfIdle(to pauseStage) *activation {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.grains {
		if a.admitted.Load() != 0 {
			return a
		}
	}
	s.pause.stage, s.pause.since = to, time.Now()
	return nil
}

// Resume implements mesh.ShardHandler.
func (s *shard) Resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pause = nil
}

// Retire implements mesh.ShardHandler. The second round is for grains that were woken
// after their turn in the first.
func (s *shard) Retire(ctx context.Context) error {
	defer s.discard()
	return errors.Join(deactivate(ctx, s), s.advance(ctx, sealed), deactivate(ctx, s))
}

var errHandedOver = errors.New("the shard was handed over before its grains had finished")

// gone reports whether a successor may be serving. A hand-off that has run out of
// patience moves the shard while the node's lease still holds.
func (s *shard) gone() bool { return s.Context().Err() != nil }

// admitWhilePaused lets in only what a handler of this shard, or of a draining
// node, is waiting for. The caller holds mu.
func (s *shard) admitWhilePaused(r *transport.Request) *fault.Error {
	p := s.pause
	if p == nil {
		return nil
	}
	own := slices.ContainsFunc(r.Chain, func(l transport.Link) bool {
		return strings.TrimSuffix(l.Kind, awaitingMark) == s.kind.Name && naming.ShardOf(s.kind.Name, s.kind.Shards, l.Key) == s.ID
	})
	late := time.Since(p.since) > tellGrace
	// While two shards retire, the hooks of each may be waiting for the other.
	awaited := r.Awaited && (p.stage == finishing || p.stage == retiring && p.insist && !late)
	switch {
	case own && (p.stage == sealed || r.Tell && late && (p.insist || p.stage == retiring)):
		return fault.Refused(fmt.Errorf("the shard is being %w on node %s", messages.ErrClosed, s.Node.Name()))
	case !own && !awaited:
		return fault.Moved(fmt.Errorf("the shard is leaving node %s", s.Node.Name()))
	}
	return nil
}
