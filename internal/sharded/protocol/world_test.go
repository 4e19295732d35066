package protocol

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded/schema"
)

// This file is the shards' side of the simulation: devices with logs, around real ledgers.

const keys, devices = 24, 3

var (
	shapes = []layout.Ring{ring.ShapeOf(0, 8, 8, 8)}
	output = &schema.Output{Name: "out"}
)

// A message says who sent it, its number among those, and how many times it is to be passed on.
type message uint64

func messageOf(source, number, hops int) message { return message(source<<40 | number<<2 | hops) }
func (m message) source() int                    { return int(m >> 40) }
func (m message) number() int                    { return int(m & (1<<40 - 1) >> 2) }
func (m message) String() string                 { return fmt.Sprint(m.source(), ".", m.number()) }

// passed returns what an actor sends when a message is its nth. Actors are sources from 100 up.
func (m message) passed(key uint64, n int) (to uint64, next message, sends bool) {
	return (key*5 + uint64(m.number()%3)) % keys, messageOf(100+int(key), n, int(m&3)-1), m&3 > 0
}

func packed[T ~uint64](n T) []byte { return binary.LittleEndian.AppendUint64(nil, uint64(n)) }

func pointOf(key uint64) uint32 { return shapes[0].PointOf(packed(key)) }

// actors have all their messages in order. Each replies with how many it has had, and publishes the message.
type actors map[uint64][]message

type shard struct {
	*Ledger
	number, device int
	actors         actors
	// senders are by receiver, and posted counts what each has been given.
	senders map[int]*sender
	posted  map[int]uint64
}

// stored is a shard's checkpoint and the entries after it.
type stored struct {
	round   uint64
	ledger  []byte
	actors  actors
	entries [][]byte
}

type world struct {
	*rand.Rand
	shardings []uint32
	shards    []*shard
	store     []stored
	// logs has, for each device, the writes and the releases that wait, in order.
	logs [devices][]func()
	// hasty lets results out before the log has them, which the checks must notice.
	hasty  bool
	faults []string
}

func (w *world) fail(format string, args ...any) {
	w.faults = append(w.faults, fmt.Sprintf(format, args...))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (w *world) release(device int, f func()) {
	if w.hasty {
		f()
	} else {
		w.logs[device] = append(w.logs[device], f)
	}
}

// write has a device's log get on by some steps.
func (w *world) write(device, steps int) {
	for ; steps > 0 && len(w.logs[device]) > 0; steps-- {
		next := w.logs[device][0]
		w.logs[device] = w.logs[device][1:]
		next()
	}
}

func (w *world) writeAll() {
	for device := range devices {
		w.write(device, 1<<30)
	}
}

func (w *world) execute(s *shard, batches []*schema.Batch) *schema.Outcome {
	o := new(schema.Outcome)
	for _, b := range batches {
		targets, a := layout.Words(slices.Clone(b.Keys)), new(schema.Answer)
		for key := uint64(0); b.Operation() == layout.OpBroadcast && key < keys; key++ {
			if schema.ShardOf(pointOf(key), len(w.shards)) == s.number && b.Range.Has(pointOf(key)) {
				targets = append(targets, key)
			}
		}
		for i, key := range targets {
			m := message(binary.LittleEndian.Uint64(b.Messages[8*i%len(b.Messages):]))
			s.actors[key] = append(slices.Clip(s.actors[key]), m)
			a.Replies = append(a.Replies, packed(uint64(len(s.actors[key])))...)
			o.Publications = append(o.Publications, &schema.Stream{Output: output, Blocks: []*schema.Block{{Count: 1, Bytes: append(packed(key), packed(m)...)}}})
			if to, next, sends := m.passed(key, len(s.actors[key])); sends {
				o.Sends = append(o.Sends, &schema.Outbox{Shard: uint32(schema.ShardOf(pointOf(to), len(w.shards))), Batches: []*schema.Batch{{Count: 1, Keys: packed(to), Messages: packed(next)}}})
			}
		}
		if schema.HasReply(b.Operation()) {
			o.Answers = append(o.Answers, a)
		}
	}
	return o
}

// round runs some sections, which have travelled, on one shard.
func (w *world) round(s *shard, held bool, sections ...*schema.Section) (receipts []*schema.Receipt) {
	r := s.Begin(1, shapes)
	for _, section := range sections {
		receipts = append(receipts, r.Offer(proto.CloneOf(section), held, func(*schema.Batch) error { return nil }))
	}
	if !r.Empty() {
		w.log(s, r.End(w.execute(s, r.Batches)))
	}
	return receipts
}

func (w *world) log(s *shard, e *schema.Entry) {
	encoded := must(proto.Marshal(e))
	w.logs[s.device] = append(w.logs[s.device], func() { w.store[s.number].entries = append(w.store[s.number].entries, encoded) })
}

// route moves a shard's sends on: at once to a shard of the same device, and otherwise once the log has them.
func (w *world) route(s *shard) {
	for _, o := range s.Outboxes() {
		if to := w.shards[o.Shard]; to.device == s.device {
			s.Ack(o.Shard, w.round(to, false, s.Section(o.Shard, 1+w.IntN(2000)))[0].Count)
			continue
		} else if s.senders[o.Shard] == nil {
			s.senders[o.Shard] = &sender{Queue: NewQueue[call](ProducerOf(s.number), o.Shard, o.Acked, new(Totals)), sharding: len(w.shardings)}
		}
		q, batches := s.senders[o.Shard], slices.Clone(o.From(s.posted[o.Shard]))
		s.posted[o.Shard] = o.End
		s.Ack(o.Shard, q.Covered)
		w.release(s.device, func() {
			for _, b := range batches {
				q.AddNumbered(b)
			}
		})
	}
}

func snapshot(l *Ledger, a actors) stored {
	return stored{round: l.Round, ledger: must(proto.Marshal(&schema.Page{Notes: append(l.Notes(), l.Blocks(true)...)})), actors: maps.Clone(a)}
}

func (w *world) checkpoint(s *shard) {
	next := snapshot(s.Ledger, s.actors)
	w.logs[s.device] = append(w.logs[s.device], func() { w.store[s.number] = next })
}

// load replays one shard alone, on any device.
func (w *world) load(number int) {
	from, page := w.store[number], new(schema.Page)
	s := &shard{NewLedger(w.shardings, number), number, w.IntN(devices), maps.Clone(from.actors), map[int]*sender{}, map[int]uint64{}}
	must(0, proto.Unmarshal(from.ledger, page))
	s.Take(page.Notes)
	s.Round = from.round
	for _, encoded := range from.entries {
		e := new(schema.Entry)
		must(0, proto.Unmarshal(encoded, e))
		r := must(s.Again(e, shapes))
		r.End(w.execute(s, r.Batches))
	}
	w.shards[number] = s
}

func (w *world) kill(device int) {
	w.logs[device] = nil
	for _, s := range slices.Clone(w.shards) {
		if s.device == device {
			w.load(s.number)
		}
	}
}

func (w *world) move(s *shard) {
	w.checkpoint(s)
	w.write(s.device, 1<<30)
	w.load(s.number)
}

// reshard starts a generation, which may have as many shards as the last.
func (w *world) reshard(n int) {
	w.writeAll()
	var old []*Ledger
	all := actors{}
	for _, s := range w.shards {
		old = append(old, s.Ledger)
		maps.Copy(all, s.actors)
	}
	if n != len(w.shards) {
		w.shardings = append(w.shardings, uint32(n))
	}
	w.shards, w.store = make([]*shard, n), make([]stored, n)
	for number, l := range Inherit(old, w.shardings, InFlight(old), shapes) {
		own := maps.Clone(all)
		maps.DeleteFunc(own, func(key uint64, _ []message) bool { return schema.ShardOf(pointOf(key), n) != number })
		w.store[number] = snapshot(l, own)
		w.load(number)
	}
}

// join does as a host's call does.
func (w *world) join(producer string, incarnation uint64) (marks []*schema.Mark) {
	for _, s := range w.shards {
		w.round(s, true, &schema.Section{Producer: producer, Incarnation: incarnation})
		marks = append(marks, s.Marks(producer)...)
	}
	w.writeAll()
	return marks
}
