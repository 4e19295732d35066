package host

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/messages"
)

func (s *shard) held(ctx context.Context, h sharded.Hold) (*state, *sharded.Definition, error) {
	s.group.Lock()
	defer s.group.Unlock()
	state, err := s.await(ctx, h.Version, nil)
	if err == nil && (h.Holder == "" || s.group.definition.Holder != h.Holder) {
		err = sharded.ErrHoldLost
	}
	return state, s.group.definition, err
}

// An export is a ring's actors in one shard, kept between the pages of one reading.
type export struct {
	name   string
	actors ring.Actors
}

func (s *shard) export(ctx context.Context, r sharded.ExportRequest) (reply sharded.ExportReply, err error) {
	state, d, err := s.held(ctx, r.Hold)
	if err != nil {
		return reply, err
	} else if r.Ring < 0 || r.Ring >= len(d.Forms) || r.Offset < 0 {
		return reply, fmt.Errorf("%w: there is no such ring or page", messages.ErrBadMessage)
	}
	s.group.Lock()
	e := state.exported
	s.group.Unlock()
	if e == nil || e.name != r.Reading || r.Offset > len(e.actors) {
		saved, err := readShard(ctx, s.group.host.store, d, s.number)
		if errors.Is(err, messages.ErrBadState) { // a checkpoint may have replaced the chain between two pages
			saved, err = readShard(ctx, s.group.host.store, d, s.number)
		}
		if err != nil {
			return reply, retryable(err)
		}
		e, r.Offset = &export{fmt.Sprint(state.load, time.Now().UnixNano()), saved.actors(r.Ring, d.Forms[r.Ring].Shape())}, 0
	}
	end := min(r.Offset+sharded.PageBytes, len(e.actors))
	s.group.Lock()
	defer s.group.Unlock()
	if state.exported = e; end == len(e.actors) {
		state.exported = nil
	}
	if s.group.definition.Holder != r.Holder { // so messages may have run
		return reply, sharded.ErrHoldLost
	}
	return sharded.ExportReply{Reading: e.name, Actors: e.actors[r.Offset:end], More: end < len(e.actors)}, nil
}

func (s *shard) stage(ctx context.Context, r sharded.StageRequest) (none struct{}, err error) {
	state, d, err := s.held(ctx, r.Hold)
	if err != nil {
		return none, err
	} else if r.Ring < 0 || r.Ring >= len(d.Forms) || len(r.Actors) > sharded.PageBytes {
		return none, fmt.Errorf("%w: there is no such ring, or the page is too large", messages.ErrBadMessage)
	}
	seg, last := segment{taken: time.Now(), actors: append(make([]ring.Actors, r.Ring), r.Actors)}, head{}
	if r.Last {
		err = state.run.inLoop(ctx, func() error {
			if run := state.run; run.writing || !run.dirtySince.IsZero() || run.states[s.number].Load() != state {
				run.hurry.Store(true)
				return fault.Busy(errors.New("the shard is writing a checkpoint"))
			}
			if state.hasOutgoing() { // a failover has brought back sends, whose layout may be about to change
				return fault.Busy(errors.New("the shard is emptying its outbox"))
			}
			state.describe(&seg, true)
			s.group.Lock()
			defer s.group.Unlock()
			last.Tally = state.Tally
			return nil
		})
		if err != nil {
			return none, err
		}
	}
	var w sharded.Writer
	writeSegment(&w, &seg)
	all := sealChunks(w, func(i int) store.RecordID { return chunkID(s.number, d.Hold, r.Chunk+uint64(i)) })
	if r.Last {
		last.chain, last.Saved = chain{Next: r.Chunk + uint64(len(all)), Whole: r.Bytes + len(w)}, seg.taken
		all = append(all, seal(headID(s.number, d.Hold), sharded.ToJSON(last)))
	}
	// The run ends before the new generation is read, so a try that is late cannot overwrite its head.
	return none, retryable(put(state.run.life, s.Shard, all...))
}
