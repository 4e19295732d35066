package host

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/sharded"
)

// rest is how many times as long as a cut stopped the stream it then runs, however
// soon the next checkpoint is wanted.
const rest = 4

// A checkpoint is what changed in a run's shards between two moments.
type checkpoint struct {
	pieces []*piece
	// published has, for each feed, how much its subscriber must have first.
	published map[*feed]uint64
}

// A piece is one shard's part of a checkpoint.
type piece struct {
	*state
	segment segment
	whole   bool
	// next is the head to commit. Its chain is the one before, until the segment has been encoded.
	next head
}

// nextCheckpoint says when the next is due.
func (r *run) nextCheckpoint() (at time.Time, wanted bool) {
	if at = r.dirtySince.Add(r.every); r.hurry.Load() || at.Before(r.notBefore) {
		at = r.notBefore
	}
	return at, !r.writing && !r.dirtySince.IsZero()
}

// startCheckpoint stops the stream for the cut alone. The writing goes on beside it.
func (r *run) startCheckpoint() error {
	began := time.Now()
	c, err := r.cut()
	if err != nil {
		return err
	}
	r.writing, r.dirtySince, r.notBefore = true, time.Time{}, time.Now().Add(rest*time.Since(began))
	r.tasks.Go(func() {
		if err := r.write(c); err != nil {
			r.end(err)
		} else {
			r.written <- c
		}
	})
	return nil
}

// checkpointNow returns once checkpoints cover everything.
func (r *run) checkpointNow() error {
	unsaved := false
	r.group.Lock()
	for s := range r.here {
		unsaved = unsaved || s.faultsChanged
	}
	r.group.Unlock()
	if unsaved { // taking a fault starts no checkpoint, but the successor must not give it again
		r.markDirty()
	}
	for r.writing || !r.dirtySince.IsZero() {
		if !r.writing {
			if err := r.startCheckpoint(); err != nil {
				return err
			}
		}
		select {
		case c := <-r.written:
			r.committed(c)
		case <-r.life.Done():
			return context.Cause(r.life)
		}
	}
	return nil
}

func (r *run) cut() (*checkpoint, error) {
	parts, err := r.engine.Checkpoint(r.life,
		func(shard int) bool { s := r.states[shard].Load(); return s != nil && s.chain.long() },
		func(shard, of int) ring.Actors {
			last := r.states[shard].Load().sizes[of]
			return make(ring.Actors, 0, last+last/8)
		})
	if err != nil {
		return nil, err
	}
	r.hurry.Store(false)
	c, now := &checkpoint{published: map[*feed]uint64{}}, time.Now()
	for s := range r.here {
		p := &piece{state: s, whole: parts[s.number][0].Whole, segment: segment{taken: now}}
		keys, all := make([]int, len(r.shapes)), true
		for i, part := range parts[s.number] {
			p.segment.actors, keys[i] = append(p.segment.actors, part.Actors), part.Keys
			if all = all && len(part.Actors) == part.Keys*r.shapes[i].SlotBytes; len(part.Actors) > 0 {
				s.sizes[i] = len(part.Actors)
			}
		}
		s.forgetProducers(now)
		// When every actor has changed, the rest is cheap and the chain can start afresh.
		p.whole = p.whole || all && slices.Max(keys) > 0
		s.describe(&p.segment, p.whole)
		r.group.Lock()
		for _, f := range s.feeds {
			c.published[f] = f.end()
		}
		if s.Keys = keys; p.whole || !p.segment.empty() {
			p.next, c.pieces = head{s.chain, s.Tally}, append(c.pieces, p)
			p.next.Saved = now
		}
		r.group.Unlock()
	}
	return c, nil
}

// describe adds to a segment the marks, the outbox and the faults: those that have
// changed since it was last called, or all.
func (s *state) describe(seg *segment, all bool) {
	seg.marks = map[string]mark{}
	for producer, m := range s.marks {
		if m.changed || all {
			m.changed = false
			copied := *m
			copied.answers = slices.Clone(m.answers)
			seg.marks[producer] = copied
		}
	}
	s.run.outbox.Lock()
	for _, q := range s.queues {
		if q.Saved < q.End || all {
			o := outgoing{q.Shard, q.Covered, q.End, slices.Clone(q.Log)}
			o.batches = slices.DeleteFunc(o.batches, func(p *sharded.Batch) bool { return !all && p.First < q.Saved })
			seg.outbox, q.Sealed, q.Saved = append(seg.outbox, o), q.End, q.End
		}
	}
	s.run.outbox.Unlock()
	s.group.Lock()
	defer s.group.Unlock()
	if s.faultsChanged || all {
		seg.faults, seg.hasFaults, s.faultsChanged = slices.Clone(s.faults), true, false
	}
}

// write stores the large segments first, and then commits all heads at once.
func (r *run) write(c *checkpoint) error {
	generation := r.definition.Generation
	commit, room := store.Write{Others: map[string]int64{}}, writeBytes
	var w sharded.Writer
	for _, p := range c.pieces {
		w = w[:0]
		writeSegment(&w, &p.segment)
		p.segment.actors = nil
		ch, first := &p.next.chain, p.next.Next
		chunks := sealChunks(w, func(i int) store.RecordID { return chunkID(p.number, generation, first+uint64(i)) })
		if ch.Next, ch.Rest, ch.Segments = first+uint64(len(chunks)), ch.Rest+len(w), ch.Segments+1; p.whole {
			*ch = chain{First: first, Next: ch.Next, Whole: len(w)}
		}
		if len(w) <= room {
			commit.Put, room = append(commit.Put, chunks...), room-len(w)
		} else if err := r.persist(func() error { return put(r.life, p.Shard, chunks...) }); err != nil {
			return err
		}
		commit.Shard, commit.Epoch, commit.Others[p.ID.Name] = p.ID, p.Epoch, p.Epoch
		commit.Put = append(commit.Put, seal(headID(p.number, generation), sharded.ToJSON(p.next)))
	}
	if err := r.awaitSubscribers(c.published); err != nil || len(c.pieces) == 0 {
		return err
	}
	var replaced []store.RecordID
	for _, p := range c.pieces {
		for chunk := p.chain.First; chunk < p.next.First; chunk++ {
			replaced = append(replaced, chunkID(p.number, generation, chunk))
		}
	}
	if len(replaced) <= deleteRecords {
		commit.Delete, replaced = replaced, nil
	}
	if err := r.persist(func() error { return r.group.host.store.Write(r.life, commit) }); err != nil {
		return err
	}
	return r.persist(func() error { return discard(r.life, c.pieces[0].Shard, replaced) })
}

// persist repeats a write until it succeeds or is fenced. Meanwhile the stream goes
// on, until the producers are at their limits.
func (r *run) persist(write func() error) (err error) {
	for tries := range wait.Attempts(r.life, sharded.RetryAfter, sharded.RetryAfter) {
		switch err = write(); {
		case errors.Is(err, store.ErrFenced):
			_, _ = r.group.refresh(r.life) // to see whether the ring has been deleted
			return err
		case err == nil || r.life.Err() != nil:
			return err
		case tries == 0:
			r.group.log.Warn("cannot write the ring's checkpoint; trying again", "error", err)
		}
	}
	return r.life.Err()
}

// committed lets producers hear what is covered, and the outbox go.
func (r *run) committed(c *checkpoint) {
	r.writing = false
	r.outbox.Lock()
	for _, p := range c.pieces {
		p.chain = p.next.chain
		for producer, saved := range p.segment.marks {
			if m := p.marks[producer]; m != nil {
				m.saved = max(m.saved, saved.count)
			}
		}
		for _, o := range p.segment.outbox {
			q := p.queues[o.shard]
			q.Released = o.end
			r.outbox.Schedule(q)
		}
	}
	r.outbox.Unlock()
	r.group.Lock()
	defer r.group.Unlock()
	for _, p := range c.pieces {
		p.Saved = p.next.Saved
	}
	r.uncoveredSince = r.dirtySince
	r.group.Signal()
}
