package host

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/granary/granary/internal/base/ram"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/fields"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/ring/rounds"
	"github.com/granary/granary/internal/sharded/protocol"
	"github.com/granary/granary/internal/sharded/schema"
)

// An execution runs one shard's batches of a round on the device.
type execution struct {
	*state
	// fresh says how many more actors a ring may have. With again, the batches have run before.
	fresh func(ring int) int
	again bool

	*schema.Outcome
	digest xxhash.Digest
	// verdict is set if the outcome may be another next time.
	verdict bool
	counts  [layout.MaxRings]struct{ messages, faults, late int64 }

	// keys has those of each pass, by ring.
	keys         [layout.MaxRings][][]byte
	broadcasts   [][3]uint32
	sends        map[int][]*sending
	open         [layout.MaxRings][]*sending // by ring and receiver
	publications []*schema.Stream            // by output
	sentBytes    int
	scratch      []byte
}

// handles reports whether an operation takes a message to one actor's handler.
func handles(op layout.Op) bool { return op == layout.OpTell || op == layout.OpAsk }

// execute runs a round at a time of the wall clock.
func (x *execution) execute(round *protocol.Round, now int64, excused bool) error {
	x.Outcome = &schema.Outcome{Faults: new(schema.Faults)}
	x.digest.Reset()
	if err := x.take(round, now, excused, x); err != nil {
		return err
	}
	for _, shard := range slices.Sorted(maps.Keys(x.sends)) {
		for _, b := range x.sends[shard] {
			x.hash(b.Keys, nil)
			x.hash(b.Messages, x.program.rings[b.Ring].message)
			b.Times = schema.Pack(b.times, nil)
			x.hash(b.Times, nil)
		}
		x.Sends = append(x.Sends, &schema.Outbox{Shard: uint32(shard), Batches: batchesOf(x.sends[shard])})
	}
	x.Publications = slices.DeleteFunc(x.publications, func(s *schema.Stream) bool { return s == nil })
	return nil
}

// runBatches runs some that have no times.
func (x *execution) runBatches(batches []*schema.Batch) error {
	// Each ring has its own table, so only the order within one matters.
	order, answers := make([]int, len(batches)), make([]*schema.Answer, len(batches))
	for i, b := range batches {
		if order[i] = i; schema.HasReply(b.Operation()) {
			answers[i] = new(schema.Answer)
			x.Answers = append(x.Answers, answers[i])
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(batches[a].Ring, batches[b].Ring) })
	for len(order) > 0 {
		first, n := batches[order[0]], 1
		for handles(first.Operation()) && n < len(order) && batches[order[n]].Ring == first.Ring && handles(batches[order[n]].Operation()) {
			n++
		}
		if first.Operation() == layout.OpAside {
			x.unreadable(first)
		} else if err := x.join(batches, answers, order[:n]); err != nil {
			return err
		}
		order = order[n:]
	}
	return nil
}

// hash adds some values to the digest, in a form that is the same on every device.
func (x *execution) hash(values []byte, normal *fields.Normal) {
	if normal != nil {
		x.scratch = normal.Append(x.scratch[:0], values)
		values = x.scratch
	}
	_, _ = x.digest.Write(values) // which never fails
}

// failure returns a fault as it travels, and adds it to the digest, but for its words, which may depend on the device.
func (x *execution) failure(index int, fault *ring.Fault) *schema.Failure {
	f := schema.FailureOf(index, fault)
	x.hash(binary.LittleEndian.AppendUint64(x.scratch[:0], uint64(index)<<8|uint64(f.Cause)), nil)
	return f
}

// join runs some batches, by their indexes, as one pass.
func (x *execution) join(batches []*schema.Batch, answers []*schema.Answer, indexes []int) (err error) {
	first := batches[indexes[0]]
	of, pass := int(first.Ring), &rounds.Pass{Op: first.Operation(), Keys: first.Keys, Messages: first.Messages}
	var keys, messages [][]byte
	for _, i := range indexes {
		b := batches[i]
		pass.N, pass.Op, keys, messages = pass.N+int(b.Count), max(pass.Op, b.Operation()), append(keys, b.Keys), append(messages, b.Messages)
		if b.Positions != nil && x.ledger.Consumed(of, layout.RepliesOutput) {
			pass.Op = layout.OpAsk
		}
	}
	if len(indexes) > 1 {
		pass.Keys, pass.Messages = slices.Concat(keys...), slices.Concat(messages...)
	} else if pass.Op == layout.OpBroadcast {
		pass.Keys, pass.N, err = x.tables[of].Keys(first.Range.Has)
	}
	if x.program.Shape.Timed {
		pass.At = x.ledger.Line().Moment(of)
	}
	if err == nil {
		err = x.pass(of, pass, func() { x.answer(pass, batches, answers, indexes) })
		x.touch(first, pass.Keys)
	}
	return err
}

// pass runs one, and takes all that comes of it. answer takes its messages' replies and failures.
func (x *execution) pass(of int, pass *rounds.Pass, answer func()) error {
	if pass.Fresh, pass.Unlimited, pass.Room = x.fresh(of), x.again, int(MaxOutbox); !x.again {
		held := x.run.outboxBytes.Load()
		pass.Room = int(ram.Bound(held, MaxOutbox)-held) - x.sentBytes
	}
	for _, linked := range x.program.linked {
		if err := linked.Variables.Check(); err != nil {
			return err // the run ends, and the next one declines
		}
	}
	if err := x.program.Run(x.run.life, x.tables[of], pass); err != nil {
		return err
	}
	messages, faults := pass.Counts()
	if faults > 0 && !x.again {
		x.group.tally.note(x.Node.Events.Now(), pass.TimerFailures, pass.Failures)
	}
	x.verdict, x.counts[of].messages, x.counts[of].faults = x.verdict || pass.Verdict, x.counts[of].messages+messages, x.counts[of].faults+faults
	for _, f := range pass.TimerFailures {
		x.setAside(of, pass.Key(&x.program.shapes[of], f.Index), &schema.Aside{Failure: x.failure(0, f.Err)})
	}
	answer()
	for _, o := range pass.Outgoing {
		if key, rest := pass.Open(o); o.Output != rounds.Send {
			x.publish(int(o.Output), key, rest)
		} else if b := x.send(int(o.Ring), key, rest); x.program.rules.Event {
			cause := pass.Cause(o)
			b.times, b.Origins = append(b.times, cause.Time), append(b.Origins, cause.Origin)
		}
	}
	return nil
}

// touch notes the keys of a pass that began with a batch. A broadcast can have none that
// an earlier one to the same range lacked, but those that some other pass has made.
func (x *execution) touch(first *schema.Batch, keys []byte) {
	if first.Operation() == layout.OpBroadcast {
		reach := [3]uint32{first.Ring, first.Range.GetFirst(), first.Range.GetLast()}
		if slices.Contains(x.broadcasts, reach) {
			return
		}
		x.broadcasts = append(x.broadcasts, reach)
	}
	x.keys[first.Ring] = append(x.keys[first.Ring], keys)
}

// answer gives each batch its part of a pass's replies and failures.
func (x *execution) answer(pass *rounds.Pass, batches []*schema.Batch, answers []*schema.Answer, indexes []int) {
	of, size, at, failures := int(batches[indexes[0]].Ring), len(pass.Replies)/max(pass.N, 1), 0, pass.Failures
	for _, i := range indexes {
		a, end, n := answers[i], at+int(batches[i].Count), 0
		if pass.Op == layout.OpBroadcast {
			end = pass.N
		} else if a != nil && size > 0 {
			a.Replies = pass.Replies[at*size : end*size]
			x.hash(a.Replies, x.program.rings[of].reply)
		}
		for ; n < len(failures) && failures[n].Index < end; n++ {
			if a != nil {
				f := x.failure(failures[n].Index, failures[n].Err)
				f.Index, a.Failures = f.Index-uint32(at), append(a.Failures, f)
			}
		}
		if a == nil && (n > 0 || batches[i].Positions != nil) {
			x.report(of, pass, at, failures[:n], batches[i].Events(x.program.shapes[of].MaxKeyLen > 0))
		}
		at, failures = end, failures[n:]
	}
}

// addActors adds to the outcome every actor that the batches could have changed.
func (x *execution) addActors() error {
	for of, table := range x.tables {
		var keys []byte
		seen := map[string]struct{}{}
		for _, rest := range x.keys[of] {
			for key := []byte(nil); len(rest) > 0; {
				key, rest = table.Shape.Cut(rest)
				if _, twice := seen[string(key)]; !twice {
					seen[string(key)], keys = struct{}{}, append(keys, key...)
				}
			}
		}
		slots, err := x.program.Get(x.run.life, table, keys, len(seen))
		if err != nil {
			return err
		} else if len(slots) > 0 {
			x.Actors = append(x.Actors, &schema.Actors{Ring: uint32(of), Taken: x.tick, Slots: slots})
		}
	}
	return nil
}
