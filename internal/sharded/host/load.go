package host

import (
	"bytes"
	"crypto/rand"
	"slices"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded"
)

// load reads a shard from the store and gives it to the loop. It keeps trying while
// the shard is the run's.
func (r *run) load(s *shard) {
	for n := range wait.Attempts(r.life, sharded.RetryAfter, sharded.RefreshEvery) {
		if n > 0 && s.Context().Err() != nil || r.loads.Acquire(r.life, 1) != nil {
			return
		}
		loaded, err := r.read(s)
		if err == nil {
			defer r.loads.Release(1)
			select {
			case r.loaded <- loaded:
			case <-r.life.Done():
			}
			return
		}
		r.loads.Release(1) // one that is damaged must not keep the others out
		r.group.Lock()
		s.trouble = err
		r.group.Signal()
		r.group.Unlock()
	}
}

func (r *run) read(s *shard) (*state, error) {
	// The last owner may have acted on a later definition than this node has read.
	d, err := r.group.refresh(r.life)
	if err != nil {
		return nil, err
	} else if d.Generation != r.definition.Generation {
		return nil, errNewDefinition
	}
	saved, err := readShard(r.life, r.group.host.store, d, s.number)
	if err == nil {
		err = discard(r.life, s.Shard, saved.garbage)
	}
	if err != nil {
		return nil, err
	}
	loaded := &state{
		shard: s, run: r, load: rand.Text(), chain: saved.chain, Tally: saved.Tally, sizes: make([]int, len(r.shapes)),
		marks: map[string]*mark{}, queues: map[int]*sharded.Queue{}, feeds: map[string]*feed{},
	}
	loaded.Keys = make([]int, len(r.shapes))
	for i := range r.shapes {
		loaded.actors = append(loaded.actors, saved.actors(i, &r.shapes[i]))
		loaded.Keys[i] = len(loaded.actors[i]) / r.shapes[i].SlotBytes
		loaded.retimed = retime(loaded.actors[i], &r.shapes[i], r.idle[i]) || loaded.retimed
	}
	for _, seg := range saved.segments {
		loaded.fold(seg)
	}
	loaded.forgetProducers(time.Now())
	return loaded, nil
}

// retime marks as changed the actors that were stored under another IdleExpiry, and
// reports whether there are any. The engine gives them new deadlines. If no checkpoint
// had those, the next load would drop actors that live, or bring back ones that expired.
func retime(actors ring.Actors, shape *layout.Ring, idle time.Duration) (found bool) {
	latest := uint32(idle/ring.Tick) + 2 // a deadline is rounded up, from a tick that has partly passed
	for actor := range slices.Chunk(actors, shape.SlotBytes) {
		if s := layout.At[layout.Slot](actor, 0); s.Mark&layout.Fixed == 0 && ((s.Deadline == 0) != (idle == 0) || s.Deadline > latest) {
			s.Mark, found = s.Mark|layout.Dirty, true
		}
	}
	return found
}

// fold takes in all of a segment but its actors. It copies, so that the chunks can go.
func (s *state) fold(seg *segment) {
	for producer, m := range seg.marks {
		for _, a := range m.answers {
			a.Replies = bytes.Clone(a.Replies)
		}
		m.saved = m.count
		s.marks[producer] = &m
	}
	for _, o := range seg.outbox {
		q := s.queueTo(o.shard)
		for _, p := range o.batches {
			p.Keys, p.Messages = bytes.Clone(p.Keys), bytes.Clone(p.Messages)
		}
		q.Log = slices.DeleteFunc(append(q.Log, o.batches...), func(p *sharded.Batch) bool { return p.End() <= o.covered })
		q.Covered, q.End, q.Sealed, q.Saved, q.Released = o.covered, o.end, o.end, o.end, o.end
	}
	if seg.hasFaults {
		s.faults = seg.faults
	}
}

func (s *state) forgetProducers(now time.Time) {
	for producer, m := range s.marks {
		if m.expires != 0 && m.expires < now.Unix() && !m.changed {
			delete(s.marks, producer)
		}
	}
}
