package protocol

import (
	"encoding/binary"
	"flag"
	"math/rand/v2"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded/schema"
)

var seeds = flag.Uint64("seeds", 30, "how many simulations to run")

// A sender is a queue with the frames that it has on their way.
type sender struct {
	*Queue[call]
	// sharding counts the ring's shardings when the queue was made.
	sharding int
	flights  []*flight
}

type flight struct {
	section *schema.Section
	sent    Sent
	// at is the shard that has had it, and receipt its answer once that has been let out.
	at      *shard
	receipt *schema.Receipt
}

// A call is the messages of an item that waits for replies.
type call struct {
	messages []message
}

// A client is a producer. Message n of each is the same in every run of it.
type client struct {
	source int
	name   string
	// With positions, it says which number each message has, but for broadcasts.
	positions   bool
	queues      []*sender
	totals      Totals
	next        int
	incarnation uint64
	resume      *Resume
	saved       *schema.Position
	pending     *schema.Position
}

func (c *client) message(n int) (key uint64, m message, broadcast bool) {
	h := layout.Mix(uint64(c.source), uint64(n)+77)
	return h % keys, messageOf(c.source, n, int(h>>8%3)), h>>16%40 == 0
}

type simulation struct {
	*world
	clients []*client
	// late has sections that may yet arrive again.
	late    []*schema.Section
	replies map[message]uint64
	// heard is what the consumer has committed, with cursor, in one transaction.
	heard     actors
	cursor    map[[2]uint32]uint64
	consumers uint64
}

func (s *simulation) deliver(i *Item[call], a *schema.Answer) {
	for j, at := range i.Indexes {
		s.replies[i.Call.messages[at]] = binary.LittleEndian.Uint64(a.Replies[8*j:])
	}
}

func (s *simulation) makeQueues(c *client, marks []*schema.Mark) (inner []*Queue[call]) {
	c.queues = nil
	for number := range s.shards {
		count := uint64(0)
		for _, m := range marks {
			if m.Origin.Is(s.shards[number].origin) {
				count = m.Count
			}
		}
		inner = append(inner, NewQueue[call](c.name, number, count, &c.totals))
		c.queues = append(c.queues, &sender{Queue: inner[number], sharding: len(s.shardings)})
	}
	return inner
}

// restart kills a named client, and starts it at its saved position.
func (s *simulation) restart(c *client) {
	c.incarnation++
	marks := s.join(c.name, c.incarnation)
	s.makeQueues(c, marks)
	c.resume, c.next, c.pending = NewResume(c.saved, marks, 0), int(c.saved.Position), nil
}

func (s *simulation) follow(c *client) {
	if sharding := c.queues[0].sharding; sharding != len(s.shardings) {
		var old []*Queue[call]
		for _, q := range c.queues {
			old = append(old, q.Queue)
		}
		marks := s.join(c.name, c.incarnation)
		Resplit(old, s.makeQueues(c, marks), uint32(sharding-1), marks, shapes, s.deliver, func(*Item[call], int) {})
	}
}

// produce queues some messages, in one batch or one broadcast.
func (s *simulation) produce(c *client, n int) {
	whole, asked := &schema.Batch{Op: uint32(s.IntN(2))}, new(call)
	fresh, err := []*schema.Range{schema.RangeOf(0, 1)}, error(nil)
	for ; n > 0 && err == nil; n-- {
		key, m, broadcast := c.message(c.next)
		if broadcast && whole.Count > 0 {
			break
		}
		repeat, trail := false, []byte(nil)
		switch c.next++; {
		case broadcast:
			if whole.Op, n = uint32(layout.OpBroadcast), 0; c.resume != nil {
				trail = binary.LittleEndian.AppendUint32(nil, c.resume.Next(layout.OpBroadcast, 0, nil, packed(m)))
				fresh, err = c.resume.Broadcast()
			}
		case c.positions:
			c.resume.At(int64(c.next - 1))
			repeat, err = c.resume.Repeat(pointOf(key))
		case c.resume != nil:
			trail = binary.LittleEndian.AppendUint32(nil, c.resume.Next(whole.Operation(), 0, packed(key), packed(m)))
			repeat, err = c.resume.Repeat(pointOf(key))
		}
		if !repeat {
			whole.Count, whole.Messages, whole.Trail = whole.Count+1, append(whole.Messages, packed(m)...), append(whole.Trail, trail...)
			if asked.messages = append(asked.messages, m); !broadcast {
				whole.Keys = append(whole.Keys, packed(key)...)
			}
		}
	}
	if err != nil {
		s.fail("client %d sent the same again, and got: %v", c.source, err)
	} else if c.resume != nil {
		whole.Stamp = c.resume.Stamp()
	}
	for i := 0; whole.Count > 0 && i < len(fresh); i++ {
		parts, indexes := Divide(whole, fresh[i], &shapes[0], len(c.queues))
		for number, q := range c.queues {
			if item := (&Item[call]{Batch: parts[number], Sequence: uint64(c.next)}); item.Batch != nil {
				if whole.Operation() == layout.OpAsk {
					item.Call, item.Indexes = asked, indexes[number]
				}
				q.Add(item)
			}
		}
	}
}

// advance saves the position that was taken last, if logs have all before it, or else takes one.
func (c *client) advance() {
	if c.pending == nil {
		c.pending = &schema.Position{Position: int64(c.next), Stamp: c.resume.Stamp()}
	} else if !slices.ContainsFunc(c.queues, func(q *sender) bool { return len(q.Items) > 0 && q.Items[0].Sequence <= uint64(c.pending.Position) }) {
		c.saved, c.pending = c.pending, nil
	}
}

// pump has a sender compose a frame, has a shard take one, or hears of one. With rough, things go wrong.
func (s *simulation) pump(q *sender, c *client, rough bool) {
	if q.sharding != len(s.shardings) {
		return
	}
	if len(q.Items) > 0 && len(q.flights) < 4 && (len(q.flights) == 0 || s.IntN(2) == 0) {
		section, sent := q.Compose(&Load{Bytes: BatchBytes - 1 - s.IntN(1000)}, shapes)
		if c != nil {
			section.Incarnation, section.Saved = c.incarnation, c.saved.GetStamp()
		}
		q.flights = append(q.flights, &flight{section: proto.CloneOf(section), sent: sent})
	}
	if i := slices.IndexFunc(q.flights, func(f *flight) bool { return f.at == nil }); i >= 0 && s.IntN(3) > 0 {
		f := q.flights[i]
		if f.at = s.shards[q.Shard]; rough && s.IntN(8) == 0 {
			s.late = append(s.late, f.section)
		}
		receipt := s.round(f.at, rough && s.IntN(10) == 0, f.section)[0]
		s.release(f.at.device, func() { f.receipt, receipt.Saved = receipt, receipt.Count })
	}
	if len(q.flights) == 0 {
		return
	}
	switch f := q.flights[0]; {
	case rough && s.IntN(12) == 0, f.receipt == nil && f.at != nil && f.at != s.shards[q.Shard]:
		if q.Current(f.sent) {
			q.Lose()
		}
	case f.receipt == nil:
		return
	case f.receipt.Verdict > schema.Receipt_HELD:
		s.fail("%s was refused: %s", q.Producer, f.receipt.Reason)
	default:
		q.Receive(f.sent, f.receipt, s.deliver)
	}
	q.flights = q.flights[1:]
}

// consume has a consumer start from its stored cursor, read, store, and perhaps commit before it dies.
func (s *simulation) consume() {
	s.consumers++
	listen := func(at *shard, join bool) *schema.ListenReply {
		request := &schema.ListenRequest{Output: output, Reader: "c", Incarnation: s.consumers, Join: join}
		for origin, next := range s.cursor {
			request.Places = append(request.Places, &schema.Place{Origin: &schema.Origin{Sharding: origin[0], Shard: origin[1]}, Next: next})
		}
		reply, err := at.Listen(request, 1)
		if err != nil {
			s.fail("the consumer: %v", err)
		}
		s.log(at, at.Begin(1, nil).End(new(schema.Outcome)))
		return reply
	}
	var streams []*schema.Place
	for _, at := range s.shards {
		streams = append(streams, listen(at, true).GetPlaces()...)
	}
	slices.SortStableFunc(streams, func(a, b *schema.Place) int { return int(a.Origin.Sharding) - int(b.Origin.Sharding) })
	for _, p := range streams {
		at, origin := s.shards[p.Origin.Heir(s.shardings)], [2]uint32{p.Origin.Sharding, p.Origin.Shard}
		reply := at.Pull(&schema.PullRequest{Output: output, Place: &schema.Place{Origin: p.Origin, Next: s.cursor[origin]}}, 1<<30)
		if !s.hasty {
			s.write(at.device, 1<<30)
		}
		for _, b := range reply.GetBlocks() {
			if reply.First != s.cursor[origin] && b == reply.Blocks[0] {
				s.fail("the consumer missed some publications")
			}
			for i := max(b.First, reply.First); i < b.End(); i++ {
				key := binary.LittleEndian.Uint64(b.Bytes[16*(i-b.First):])
				s.heard[key], s.cursor[origin] = append(s.heard[key], message(binary.LittleEndian.Uint64(b.Bytes[16*(i-b.First)+8:]))), i+1
			}
		}
	}
	for _, at := range s.shards[:s.IntN(len(s.shards)+1)] {
		listen(at, false)
	}
}

func (s *simulation) step() {
	c, at := s.clients[s.IntN(len(s.clients))], s.shards[s.IntN(len(s.shards))]
	switch n := s.IntN(1000); {
	case n < 100:
		s.produce(c, 1+s.IntN(8))
	case n < 500:
		s.pump(c.queues[s.IntN(len(c.queues))], c, true)
	case n < 650:
		if q := at.senders[s.IntN(len(s.shards))]; q != nil {
			s.pump(q, nil, true)
		}
	case n < 730:
		s.route(at)
	case n < 880:
		s.write(at.device, s.IntN(12))
	case n < 900 && len(s.late) > 0:
		section := s.late[s.IntN(len(s.late))]
		s.round(s.shards[section.Shard], false, section)
	case n < 930 && c.resume != nil:
		c.advance()
	case n < 945:
		s.follow(c)
	case n < 960:
		s.checkpoint(at)
	case n < 970:
		s.kill(at.device)
	case n < 980:
		s.move(at)
	case n < 988 && c.resume != nil:
		s.restart(c)
	case n >= 988 && n < 997:
		s.consume()
	case n >= 997:
		s.reshard(1 + s.IntN(7))
		s.late = nil
	}
}

// settle runs with no faults until nothing is left to do.
func (s *simulation) settle(sent []int) {
	for busy, rounds := true, 0; busy && s.faults == nil; rounds++ {
		if busy = false; rounds == 10_000 {
			s.fail("it never ends")
		}
		for i, c := range s.clients {
			if s.follow(c); c.next < sent[i] {
				s.produce(c, sent[i]-c.next)
				busy = true
			}
			for _, q := range c.queues {
				s.pump(q, c, false)
				busy = busy || len(q.Items) > 0
			}
		}
		for _, at := range s.shards {
			s.route(at)
			for to := range s.shards {
				if q := at.senders[to]; q != nil {
					s.pump(q, nil, false)
				}
			}
		}
		s.writeAll()
		busy = busy || slices.ContainsFunc(s.shards, func(at *shard) bool { return at.Queued > 0 })
	}
}

// check compares the actors with all that was sent, replied and heard.
func (s *simulation) check(sent []int) {
	all, want := actors{}, actors{}
	for _, at := range s.shards {
		for key, messages := range at.actors {
			all[key] = messages
		}
	}
	for i, c := range s.clients {
		for n := range sent[i] {
			key, m, broadcast := c.message(n)
			for to := range uint64(keys) {
				if broadcast || to == key {
					want[to] = append(want[to], m)
				}
			}
		}
	}
	for key := range uint64(keys) {
		for i, m := range all[key] {
			if to, next, sends := m.passed(key, i+1); sends {
				want[to] = append(want[to], next)
			}
			if reply, asked := s.replies[m]; asked && reply != uint64(i+1) {
				s.fail("message %v was told that it came as number %d, and it is %d", m, reply, i+1)
			}
		}
	}
	bySource := func(a, b message) int { return a.source() - b.source() }
	for key := range uint64(keys) {
		if got, want := slices.SortedStableFunc(slices.Values(all[key]), bySource), slices.SortedStableFunc(slices.Values(want[key]), bySource); !slices.Equal(got, want) {
			s.fail("actor %d has had %v, not each sender's messages once and in order: %v", key, got, want)
		} else if !slices.Equal(s.heard[key], all[key]) {
			s.fail("actor %d has had %v, and was heard to publish %v", key, all[key], s.heard[key])
		}
	}
}

func simulate(seed uint64, hasty bool) []string {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 1)), hasty: hasty}
	s := &simulation{world: w, replies: map[message]uint64{}, heard: actors{}, cursor: map[[2]uint32]uint64{}}
	s.reshard(1 + s.IntN(7))
	s.clients = []*client{{source: 1, name: "p1"}, {source: 2, name: "p2"}, {source: 3, name: "ncounted"}, {source: 4, name: "npositioned", positions: true}}
	for _, c := range s.clients {
		if s.makeQueues(c, nil); c.name[0] == NamedProducer {
			c.saved = new(schema.Position)
			s.restart(c)
		}
	}
	s.consume()
	s.writeAll()
	sent := make([]int, len(s.clients))
	for i := 0; i < 2500 && s.faults == nil; i++ {
		s.step()
		for i, c := range s.clients {
			sent[i] = max(sent[i], c.next)
		}
	}
	if s.settle(sent); s.faults == nil {
		for device := range devices {
			s.kill(device)
		}
		s.consume()
		s.check(sent)
	}
	return s.faults
}

func TestEachMessageAndPublicationComesOnceAndEachReplyIsFinal(t *testing.T) {
	for seed := range *seeds {
		if faults := simulate(seed, false); faults != nil {
			t.Fatalf("seed %d: %.2000s", seed, faults[0])
		}
	}
}

func TestTheSimulationNoticesResultsThatDoNotWaitForTheLog(t *testing.T) {
	for seed := range uint64(3) {
		if simulate(seed, true) == nil {
			t.Errorf("seed %d passed", seed)
		}
	}
}
