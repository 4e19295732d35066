package host

import (
	"fmt"
	"strconv"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded"
)

const (
	// Past fullOutbox a run takes only other shards' messages: to refuse those too
	// could leave two full outboxes waiting for each other. Past maxOutbox a send is lost.
	fullOutbox, maxOutbox = 64 << 20, 1 << 30
	// maxFaults bounds a shard's fault queue.
	maxFaults = ring.MaxFaults
)

func (s *state) queueTo(shard int) *sharded.Queue {
	q := s.queues[shard]
	if q == nil {
		q = &sharded.Queue{Producer: string(sharded.ShardProducer) + strconv.Itoa(s.number), Shard: shard, Known: true}
		s.queues[shard] = q
	}
	return q
}

// hasOutgoing reports whether the outbox has anything.
func (s *state) hasOutgoing() bool {
	s.run.outbox.Lock()
	defer s.run.outbox.Unlock()
	for _, q := range s.queues {
		if len(q.Log) > 0 {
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

// Send implements ring.Outbox.
func (r *run) Send(from, target int, to *ring.Key, message []byte) {
	key, shard := wireKey(&r.shapes[target], to, len(r.states))
	s := r.states[from].Load()
	r.outbox.Lock()
	full := r.outbox.Bytes > maxOutbox
	if !full {
		r.outbox.Tell(s.queueTo(shard), target, key, message)
	}
	r.outbox.Unlock()
	if full {
		r.keepFault(s, target, &ring.Fault{
			Ring: r.definition.Forms[target].Handler, Key: to.String(), Err: ring.ErrOverflow,
			Reason: fmt.Sprintf("a send to it was dropped, since the sender's device has %d bytes waiting for other devices; send fewer at once", maxOutbox),
		})
	}
	if !r.hurry.Load() && !r.hurry.Swap(true) {
		wait.Wake(r.group.news)
	}
}

// Fault implements ring.Outbox.
func (r *run) Fault(target int, key *ring.Key, f *ring.Fault) {
	_, shard := wireKey(&r.shapes[target], key, len(r.states))
	r.keepFault(r.states[shard].Load(), target, f)
}

func (r *run) keepFault(s *state, target int, f *ring.Fault) {
	r.group.Lock()
	defer r.group.Unlock()
	if len(s.faults) < maxFaults {
		s.faults, s.faultsChanged = append(s.faults, sharded.Failure{Index: target, Fault: f}), true
		r.group.Signal()
	} else if s.FaultsDropped++; s.FaultsDropped == 1 {
		r.group.log.Warn("a shard's fault queue is full, so further faults are only counted; read it with NextFault")
	}
}

// route keeps sends between the run's shards on the device. Such a send could pass an
// earlier one that is still in an outbox, so those are delivered first. They need no
// commit before that, since sender and receiver now share their checkpoints.
func (r *run) route() error {
	for r.definition.Sends {
		var owed []*sharded.Section
		behind := map[int]bool{}
		r.outbox.Lock()
		for s := range r.here {
			for _, q := range s.queues {
				if to := r.states[q.Shard].Load(); to != nil && len(q.Log) > 0 && (to.marks[q.Producer] == nil || to.marks[q.Producer].count < q.End) {
					q.Sealed, behind[q.Shard] = q.End, true
					owed = append(owed, &sharded.Section{Shard: q.Shard, Producer: q.Producer, Covered: q.Covered, Batches: append([]*sharded.Batch(nil), q.Log...)})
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
			if s.Verdict != sharded.Taken || s.Count < s.Batches[len(s.Batches)-1].End() {
				return fmt.Errorf("shard %d does not take what is in an outbox: %s", s.Shard, s.Reason)
			}
		}
		if err := r.engine.Drain(r.life); err != nil {
			return err
		}
	}
	return nil
}
