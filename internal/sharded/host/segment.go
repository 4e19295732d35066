package host

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/messages"
)

// A shard is stored as a chain of segments, each with what one checkpoint changed,
// laid end to end in numbered chunks. The first has everything. Its head, which is
// what a checkpoint commits, says which chunks count.
type chain struct {
	First, Next uint64
	// Whole is the size of the first segment, and Rest that of the other Segments.
	Whole, Rest, Segments int
}

// maxSegments bounds a chain, and so the time to load it.
const maxSegments = 256

// long reports whether a chain should be replaced by one segment. Waiting until the
// rest outweighs the first keeps both the store and the rewriting within a small multiple.
func (c chain) long() bool {
	return c.Segments >= maxSegments || c.Rest > max(c.Whole, 64<<10)
}

type head struct {
	chain
	sharded.Tally
}

func chunkID(shard int, generation, chunk uint64) store.RecordID {
	return store.RecordID{Key: strconv.Itoa(shard), Class: store.Ring, Name: fmt.Sprintf("%016x %016x", generation, chunk)}
}

// headID comes before the chunks of its generation, in order of name.
func headID(shard int, generation uint64) store.RecordID {
	return store.RecordID{Key: strconv.Itoa(shard), Class: store.Ring, Name: fmt.Sprintf("%016x", generation)}
}

type segment struct {
	// taken is when, for the sake of deadlines, which count from then.
	taken  time.Time
	actors []ring.Actors
	marks  map[string]mark
	outbox []outgoing
	// faults replace those before, if hasFaults is set.
	faults    []sharded.Failure
	hasFaults bool
}

// outgoing is a queue of the outbox, with the batches that no earlier segment has.
type outgoing struct {
	shard        int
	covered, end uint64
	batches      []*sharded.Batch
}

func (s *segment) empty() bool {
	return len(s.marks) == 0 && len(s.outbox) == 0 && !s.hasFaults && !slices.ContainsFunc(s.actors, func(a ring.Actors) bool { return len(a) > 0 })
}

func writeSegment(w *sharded.Writer, s *segment) {
	w.Number(uint64(s.taken.UnixMilli()))
	w.Count(len(s.marks))
	for producer, m := range s.marks {
		w.Text(producer)
		w.Number(m.count)
		w.Number(m.incarnation)
		w.Number(uint64(m.expires))
		w.Answers(m.answers)
	}
	w.Count(len(s.outbox))
	for _, o := range s.outbox {
		w.Count(o.shard)
		w.Number(o.covered)
		w.Number(o.end)
		w.Count(len(o.batches))
		for _, p := range o.batches {
			w.Batch(p)
		}
	}
	w.Flag(s.hasFaults)
	w.Failures(s.faults)
	w.Count(len(s.actors))
	for _, actors := range s.actors {
		w.Bytes(actors)
	}
}

func readSegment(r *sharded.Reader, shards int) *segment {
	s := &segment{taken: time.UnixMilli(int64(r.Number())), marks: map[string]mark{}}
	for n := r.Count(); n > 0 && r.Err == nil; n-- {
		producer := r.Text()
		m := mark{count: r.Number(), incarnation: r.Number(), expires: int64(r.Number()), answers: r.Answers()}
		s.marks[producer] = m
	}
	for n := r.Count(); n > 0 && r.Err == nil; n-- {
		o := outgoing{shard: r.Below(shards), covered: r.Number(), end: r.Number()}
		for n := r.Count(); n > 0 && r.Err == nil; n-- {
			o.batches = append(o.batches, r.Batch())
		}
		s.outbox = append(s.outbox, o)
	}
	s.hasFaults, s.faults = r.Flag(), r.Failures(layout.MaxRings)
	for n := r.Below(layout.MaxRings + 1); n > 0; n-- {
		s.actors = append(s.actors, r.Bytes())
	}
	return s
}

// stored is a shard as the store has it.
type stored struct {
	head
	segments []*segment
	// garbage is the records that no head counts, and never will.
	garbage []store.RecordID
}

func readShard(ctx context.Context, from store.Store, d *sharded.Definition, shard int) (s stored, err error) {
	var stream []byte
	next, id := uint64(0), headID(shard, d.Generation)
	for record := range records(ctx, from, d.Kind(), id.Key, &err) {
		generation, _ := strconv.ParseUint(record.Name[:min(len(record.Name), len(id.Name))], 16, 64)
		switch {
		case record.RecordID == id:
			err = unsealJSON(record, &s.head)
			next = s.First
		case next < s.Next && record.RecordID == chunkID(shard, d.Generation, next):
			var body []byte
			body, err = unseal(record)
			stream, next = append(stream, body...), next+1
		case generation <= d.Version && (d.Holder == "" || generation != d.Hold):
			s.garbage = append(s.garbage, record.RecordID)
		}
		if err != nil {
			return s, err
		}
	}
	in := sharded.Reader{Rest: stream}
	for len(in.Rest) > 0 {
		s.segments = append(s.segments, readSegment(&in, d.Shards))
	}
	whole := next == s.Next && in.Err == nil
	for _, seg := range s.segments {
		whole = whole && len(seg.actors) <= len(d.Forms)
		for i := 0; whole && i < len(seg.actors); i++ {
			whole = seg.actors[i].AreOf(d.Forms[i].Shape(), shard, d.Shards)
		}
		for _, o := range seg.outbox {
			whole = whole && !slices.ContainsFunc(o.batches, func(p *sharded.Batch) bool { return p.Op != layout.OpTell || p.Ring >= len(d.Forms) || p.N == 0 })
		}
	}
	if err == nil && !whole {
		err = fmt.Errorf("%w: a part of the checkpoint of shard %d is missing or malformed; restore the store from a backup", messages.ErrBadState, shard)
	}
	return s, err
}

// actors returns the latest of each of a ring's actors, less those whose time has passed.
func (s *stored) actors(of int, shape *layout.Ring) (all ring.Actors) {
	seen := map[string]struct{}{}
	for i, seg := range slices.Backward(s.segments) {
		if of >= len(seg.actors) {
			continue
		}
		passed := uint32(min(max(time.Since(seg.taken), 0), ring.MaxExpiry) / ring.Tick)
		for actor := range slices.Chunk(seg.actors[of], shape.SlotBytes) {
			key := layout.Bytes(shape.Used(layout.Words(actor[layout.Header:])))
			if _, later := seen[string(key)]; later {
				continue
			} else if i > 0 {
				seen[string(key)] = struct{}{}
			}
			slot := layout.At[layout.Slot](actor, 0)
			if deadline := slot.Deadline; slot.Mark&layout.Live != 0 && (deadline == 0 || deadline > passed) {
				all = append(all, actor...)
				slot = layout.At[layout.Slot](all, len(all)-len(actor))
				slot.Mark, slot.Deadline = slot.Mark&layout.Fixed|layout.Live, deadline-min(deadline, passed)
			}
		}
	}
	return all
}
