package host

import (
	"encoding/binary"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/ring/rounds"
	"github.com/granary/granary/internal/ring/timeline"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/protocol"
	"github.com/granary/granary/internal/sharded/schema"
)

// blockBytes bounds the publications that are kept, and dropped, together.
const blockBytes = 32 << 10

// A sending is a batch of sends whose times have yet to be packed.
type sending struct {
	*schema.Batch
	times []int64
}

func batchesOf(all []*sending) (batches []*schema.Batch) {
	for _, s := range all {
		batches = append(batches, s.Batch)
	}
	return batches
}

func (x *execution) post(shard int, b *schema.Batch) *sending {
	if x.sends == nil {
		x.sends = map[int][]*sending{}
	}
	s := &sending{Batch: b}
	x.sends[shard] = append(x.sends[shard], s)
	return s
}

// send returns the batch that it has added a message to.
func (x *execution) send(to int, key, rest []byte) *sending {
	shape, shards := &x.program.shapes[to], len(x.run.states)
	if x.open[to] == nil {
		x.open[to] = make([]*sending, shards)
	}
	shard := schema.ShardOf(shape.PointOf(key), shards)
	b := x.open[to][shard]
	if b == nil || b.Count == protocol.BatchMessages || b.Size() > localBytes {
		b = x.post(shard, &schema.Batch{Op: uint32(layout.OpTell), Ring: uint32(to)})
		x.open[to][shard] = b
	}
	b.Count, b.Keys, b.Messages = b.Count+1, append(b.Keys, key...), append(b.Messages, rest[:shape.Message]...)
	x.sentBytes += len(key) + shape.Message
	return b
}

func (x *execution) publish(number int, key, rest []byte) {
	o := &x.program.outputs[number]
	x.addPublication(number, key, rest[:o.size])
	x.hash(rest[:o.size], o.normal)
}

func (x *execution) addPublication(number int, key, value []byte) {
	if x.publications == nil {
		x.publications = make([]*schema.Stream, len(x.program.outputs))
	}
	if x.publications[number] == nil {
		x.publications[number] = &schema.Stream{Output: x.program.outputs[number].Output}
	}
	s := x.publications[number]
	if n := len(s.Blocks); n == 0 || len(s.Blocks[n-1].Bytes) > blockBytes {
		s.Blocks = append(s.Blocks, new(schema.Block))
	}
	b := s.Blocks[len(s.Blocks)-1]
	b.Count, b.Bytes, x.sentBytes = b.Count+1, append(append(b.Bytes, key...), value...), x.sentBytes+len(key)+len(value)
	x.hash(key, nil)
}

// report deals with the outcome of some messages that nobody asked about, which are a pass's from an index.
func (x *execution) report(of int, pass *rounds.Pass, at int, failures []ring.Failure, e *timeline.Events) {
	shape, own := &x.program.shapes[of], &x.program.rings[of]
	for _, f := range failures {
		if errors.Is(f.Err, ring.ErrNoActor) { // its handler is only for actors that exist
			continue
		}
		a := new(schema.Aside)
		switch pass.Op {
		case layout.OpWake: // its index counts alarms that do nothing, which a replay may lack
			a.Failure = x.failure(0, f.Err)
		case layout.OpBroadcast:
			a.Failure, a.Message = x.failure(f.Index, f.Err), pass.Messages
		default:
			a.Failure, a.Message = x.failure(f.Index, f.Err), append([]byte{}, pass.Messages[f.Index*shape.Message:][:shape.Message]...)
		}
		if i := f.Index - at; e.Positions != nil && e.Positions[i] != timeline.NoPosition {
			a.Origin, a.Position = e.Origin(i), &e.Positions[i]
		}
		x.setAside(of, pass.Key(shape, f.Index), a)
	}
	if e.Positions == nil || !x.ledger.Consumed(of, layout.RepliesOutput) {
		return
	}
	for i, position := range e.Positions {
		if len(failures) > 0 && failures[0].Index == at+i {
			failures = failures[1:]
		} else if position != timeline.NoPosition {
			x.publish(own.replies, pass.Key(shape, at+i), pass.Replies[(at+i)*shape.Reply:])
		}
	}
}

// unreadable sets aside what a source could not read.
func (x *execution) unreadable(b *schema.Batch) {
	a := new(schema.Aside)
	_ = proto.Unmarshal(b.Messages, a) // it has been checked
	if x.counts[b.Ring].faults++; !x.again {
		unreadable := a.Failure.Fault()
		unreadable.Err = errUnreadable
		x.group.tally.note(x.Node.Events.Now(), []ring.Failure{{Err: unreadable}})
	}
	x.setAside(int(b.Ring), b.Keys, a)
}

// setAside gives a fault to the consumer of those, or else keeps it for whoever asks.
func (x *execution) setAside(of int, key []byte, a *schema.Aside) {
	switch a.Failure.Index = uint32(of); {
	case x.ledger.Consumed(of, layout.FaultsOutput):
		encoded, _ := proto.Marshal(a) // its strings have been in a message before
		x.addPublication(x.program.rings[of].faults, key, append(binary.LittleEndian.AppendUint32(nil, uint32(len(encoded))), encoded...))
	case len(x.Faults.Kept) < protocol.MaxFaults:
		if x.Faults.Kept = append(x.Faults.Kept, a.Failure); a.Position != nil {
			a.Failure.Reason = fmt.Appendf(a.Failure.Reason, " (at offset %d of partition %d)", *a.Position, a.Origin%sharded.MaxPartitions)
		}
	default:
		x.Faults.Dropped++
	}
}
