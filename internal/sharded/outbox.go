package sharded

import (
	"fmt"
	"strconv"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
)

const (
	// Past fullOutbox a run takes only other shards' messages: to refuse those too
	// could leave two full outboxes waiting for each other. Past maxOutbox a send is lost.
	fullOutbox, maxOutbox = 64 << 20, 1 << 30
	// maxFaults bounds a shard's fault queue.
	maxFaults = ring.MaxFaults
)

// A producer's name starts with its sort.
const (
	shardProducer, namedProducer, passingProducer = 's', 'n', 'p'
)

func (s *state) queueTo(shard int) *queue {
	q := s.queues[shard]
	if q == nil {
		q = &queue{producer: string(shardProducer) + strconv.Itoa(s.number), shard: shard, known: true}
		s.queues[shard] = q
	}
	return q
}

// owes reports whether the outbox has anything.
func (s *state) owes() bool {
	s.run.outbox.Lock()
	defer s.run.outbox.Unlock()
	for _, q := range s.queues {
		if len(q.log) > 0 {
			return true
		}
	}
	return false
}

// wireKey returns a handler's key as it travels, and its shard.
func wireKey(shape *layout.Ring, key *ring.Key, shards int) (wire []byte, shard int) {
	words := key[shape.FirstWord():]
	if wire = layout.Bytes(words[:1]); shape.MaxKeyLen > 0 {
		wire = layout.Bytes(words)[:1+int(uint8(words[0]))]
	}
	return wire, int(shape.Shard(words, uint32(shards)))
}

// Send implements ring.Border.
func (r *run) Send(from, target int, to *ring.Key, message []byte) {
	key, shard := wireKey(&r.shapes[target], to, len(r.states))
	s := r.states[from].Load()
	r.outbox.Lock()
	full := r.outbox.bytes > maxOutbox
	if !full {
		r.outbox.tell(s.queueTo(shard), target, key, message)
	}
	r.outbox.Unlock()
	if full {
		r.keepFault(s, target, &ring.Fault{
			Ring: r.definition.Forms[target].Handler, Key: to.String(), Err: ring.ErrOverflow,
			Reason: fmt.Sprintf("a send to it was dropped, since the sender's device has %d bytes waiting for other devices; send fewer at once", maxOutbox),
		})
	}
	if !r.hurry.Load() && !r.hurry.Swap(true) {
		wake(r.cell.news)
	}
}

// Fault implements ring.Border.
func (r *run) Fault(target int, key *ring.Key, f *ring.Fault) {
	_, shard := wireKey(&r.shapes[target], key, len(r.states))
	r.keepFault(r.states[shard].Load(), target, f)
}

func (r *run) keepFault(s *state, target int, f *ring.Fault) {
	r.cell.Lock()
	defer r.cell.Unlock()
	if len(s.faults) < maxFaults {
		s.faults, s.faultsChanged = append(s.faults, failure{target, f}), true
		r.cell.signal()
	} else if s.FaultsDropped++; s.FaultsDropped == 1 {
		r.cell.log.Warn("a shard's fault queue is full, so further faults are only counted; read it with NextFault")
	}
}

// route keeps sends between the run's shards on the device. Such a send could pass an
// earlier one that is still in an outbox, so those are delivered first. They need no
// commit before that, since sender and receiver now share their checkpoints.
func (r *run) route() error {
	for r.definition.Sends {
		var owed []*section
		behind := map[int]bool{}
		r.outbox.Lock()
		for s := range r.here {
			for _, q := range s.queues {
				if to := r.states[q.shard].Load(); to != nil && len(q.log) > 0 && (to.marks[q.producer] == nil || to.marks[q.producer].count < q.end) {
					q.sealed, behind[q.shard] = q.end, true
					owed = append(owed, &section{shard: q.shard, producer: q.producer, covered: q.covered, parcels: append([]*parcel(nil), q.log...)})
				}
			}
		}
		r.outbox.Unlock()
		err := r.engine.Route(r.life, func(shard int) bool { return r.states[shard].Load() != nil && !behind[shard] })
		if err != nil || owed == nil {
			return err
		}
		if err := r.take(owed); err != nil {
			return err
		}
		for _, s := range owed {
			if s.verdict != taken || s.count < s.parcels[len(s.parcels)-1].end() {
				return fmt.Errorf("shard %d does not take what is in an outbox: %s", s.shard, s.reason)
			}
		}
		if err := r.engine.Drain(r.life); err != nil {
			return err
		}
	}
	return nil
}
