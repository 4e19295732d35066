package ringloop

import (
	"sync/atomic"
	"unsafe"

	"github.com/granary/granary/internal/ring/layout"
)

// A turn is a worker with one of its lanes. All that the lanes' loop knows between two messages
// is in device memory, so the kernel may return there and be launched again. No worker waits for
// another: a lane that cannot go on ends its turn.
type turn struct {
	worker
	index uint32
	lane  *layout.Lane
	// only is the lane's table, if there is one ring.
	only table
	// last ends the list of the handler's outgoing messages, of which there are sent.
	last, sent uint32
}

func queues() *byte              { return argument(layout.QueuesArg) }
func work() *byte                { return argument(layout.WorkArg) }
func geometry() *layout.Geometry { return at[layout.Geometry](work(), 0) }
func common() *layout.Common     { return at[layout.Common](work(), geometry().Common) }

func runLanes(number uint32, task layout.Task) {
	g := geometry()
	kind, turns, count := task&255, uint64(uint32(task)>>8), uint32(task>>32)
	watching := sizes.Line && kind == layout.TaskWatch
	if watching && int(number) >= watchers() || !watching && number >= g.Workers {
		return
	}
	if sizes.Mail && kind == layout.TaskUnpack {
		unpack(number, count)
		return
	}
	var t turn
	t.buffers = &g.Buffers
	tag := uint32(0)
	if watching {
		tag = common().Served
	}
	for n := uint64(1); ; n++ {
		first, step, moved := number, g.Workers, false
		// No other launch runs beside the watchers, so the first of them has every lane.
		if watching {
			if tag++; !receive(number, tag) {
				return
			}
			if first, step = g.Lanes, g.Lanes; number == 0 {
				first = ask().Lane
			}
		}
		for index := first; index < g.Lanes; index += step {
			t.enter(index)
			progress := &t.lane.Progress
			moves, crowded := progress.Moves, progress.Crowded
			if progress.Crowded = 0; watching {
				t.noteChange(minusOne)
			}
			if rarely(kind == layout.TaskMove) { //nolint:gocritic // a switch chooses and then branches again, which loses the hints
				t.move()
			} else if rarely(kind == layout.TaskCount) {
				t.recount(false)
			} else {
				n += t.run(watching)
			}
			moved = moved || moves != progress.Moves
			if !sizes.Mail && (moves != progress.Moves || crowded != progress.Crowded || kind == layout.TaskCount) {
				t.publish()
			}
			if watching {
				t.noteChange(1)
			}
		}
		if watching {
			sendAnswer(number, tag)
		} else if !moved || n >= turns {
			break
		}
	}
	if sizes.Mail {
		for index := number; index < g.Lanes; index += g.Workers {
			t.enter(index)
			t.post(count)
		}
	}
}

func (t *turn) enter(index uint32) {
	g := geometry()
	t.index = index
	t.lane = nth[layout.Lane](work(), g.LaneStates, index, int(unsafe.Sizeof(layout.Lane{})))
	t.scratch = nth[byte](work(), g.Scratch, index, sizes.ScratchBytes)
	t.only = t.tableIn(layout.TableArg, &g.Tables, 0)
}

// A share is a lane's messages of a round, from at to end in the round's order.
type share struct {
	round   *layout.Round
	at, end uint32
}

func inRounds[T any](start uint64, i uint32, size int) *T {
	return nth[T](argument(layout.RoundsArg), start, i, size)
}

// run runs a lane's messages until it has none, must wait, or has spent its fuel. It returns how many
// more turns' fuel its last message took.
func (t *turn) run(watching bool) uint64 {
	g, l, control := geometry(), t.lane, at[layout.Control](queues(), 0)
	head := l.Progress.Head
	fetched, tail, admitted, moves := head, head+1, uint32(0), uint32(0)
	if !watching {
		tail = hostsWord(&t.positions().Tail)
	}
	if sizes.Mail {
		admitted = control.Admitted
	}
	if head == tail && l.Round == admitted && l.Progress.NextExpiry == 0 && !t.hasNodes() {
		return 0
	}
	eventEnd, fuel := hostsWord(&t.positions().EventHead)+g.Queue, int64(layout.TurnFuel)
	if watching {
		t.now, fuel = ask().Now, 1
	} else {
		t.now = hostsWord(&control.Now)
	}
	if rarely(l.Progress.NextExpiry-1 < t.now && l.NextSweep <= t.now && !watching) {
		t.recount(true)
		l.NextSweep = t.now + layout.SweepGap
		moves++
	}
	inputs, replies, s := t.inputs(), t.replies(), share{round: &control.Rounds[0]}
	for ; fuel > 0; moves++ {
		// A message starts only with room for its fault, and no publications pending.
		if rarely(l.Progress.EventTail == eventEnd) {
			break
		}
		if fuel -= layout.MessageFuel; sizes.Outgoing && l.Pending != 0 {
			copyWords(t.newEvent(), recordOf(node(l.Pending)), (sizes.NodeBytes-layout.Header)/8)
			l.Pending = freeNode(l.Pending)
			l.Progress.Received++
			continue
		}
		if sizes.Outgoing && l.Ready == 0 && peek(inbox(t.index)) != 0 {
			t.openInbox()
		}

		queued := head != tail && (!sizes.Mail || watching || s.at == s.end && inputs.record(head).Round == uint8(l.Round))
		if sizes.Mail && !queued && s.at == s.end && l.Round != admitted {
			r := &control.Rounds[l.Round%layout.RoundPlaces]
			if s = (share{r, *inRounds[uint32](r.Starts, t.index, 4) + l.Done, *inRounds[uint32](r.Starts, t.index+1, 4)}); s.at == s.end {
				atomic.AddUint32(&tally().Finished[l.Round%layout.RoundPlaces], 1)
				l.Round, l.Done = l.Round+1, 0
				continue
			}
		}
		hosts := (queued || sizes.Mail && s.at != s.end) && (!sizes.Outgoing || !t.hostWaits())
		if !hosts && (!sizes.Outgoing || l.Ready == 0) {
			break
		}
		if sizes.Ahead > 0 && !sizes.Mail {
			for last := head + min(tail-head, sizes.Ahead); fetched != last; fetched++ {
				r := inputs.record(fetched)
				t.table(ringNumber(r.Ring)).fetch(r.Hash)
			}
		}

		var m message
		ofRound := sizes.Mail && hosts && !queued
		if ofRound { //nolint:gocritic // a switch would keep the cases that sizes rules out
			m = s.message()
		} else if watching {
			m = t.recorded(at[layout.Record](asked(), 0), at[layout.Reply](asked(), 4*sizes.AskWords))
		} else if !sizes.Outgoing || hosts {
			m = t.recorded(inputs.record(head), at[layout.Reply](replies.record(head), 0))
		} else {
			m = t.unanswered(recordOf(node(l.Ready)))
		}
		table := t.table(m.ring)
		if rarely(m.op == layout.OpBroadcast) {
			if !t.seekUnreached(table) {
				head++
				continue
			}
			m.key, m.hash = keyOf(table.slot(l.Cursor)), table.slot(l.Cursor).Mark
		}

		budget := g.Budget
		t.steps = budget
		status := t.apply(table, m)
		if fuel -= budget - t.steps; !ofRound {
			m.reply().Status = status
		}
		if rarely(status == layout.StatusCrowded) {
			l.Progress.Crowded = m.ring + 1
			break
		}
		if rarely(status > layout.StatusAbsent) {
			t.fail(m, status, ofRound, s.round)
		}
		if ofRound { //nolint:gocritic // as above
			s.at++
			l.Done++
		} else if sizes.Outgoing && !hosts {
			l.Ready = freeNode(l.Ready)
			l.Progress.Received++
		} else if m.op != layout.OpBroadcast {
			head++
		}
	}
	l.Progress.Head = head
	l.Progress.Moves += moves
	return uint64(max(-fuel, 0)) / layout.TurnFuel
}

// hostWaits has the host and other actors take turns, but the host waits out a spill.
func (t *turn) hostWaits() bool {
	if peek(&common().Spilled) != 0 {
		return true
	}
	if t.lane.Ready == 0 {
		return false
	}
	t.lane.HostsTurn ^= 1
	return t.lane.HostsTurn == 0
}

// A message is an operation on a key, wherever it came from.
type message struct {
	op         layout.Op
	ring, hash uint32
	// index is its place in its round or pass.
	index           uint32
	key             *words
	payload, result *byte
}

// reply is only for a message that is of no round or pass.
func (m message) reply() *layout.Reply { return at[layout.Reply](m.result, -layout.Header) }

func (s share) message() message {
	r := s.round
	ring, index := ringNumber(r.Ring), *inRounds[uint32](r.Order, s.at, 4)
	of := sizesOf(ring)
	key := inRounds[words](r.Keys, index, 8*of.KeyWords)
	return message{
		op: layout.Op(r.Op), ring: ring, hash: uint32(of.hash(geometry().Seed, key)), index: index, key: key,
		payload: inRounds[byte](r.Messages, index, of.Message), result: inRounds[byte](r.Replies, index, of.Reply),
	}
}

// unanswered returns a record's message, with a reply that nobody will read.
func (t *turn) unanswered(r *layout.Record) message {
	return message{op: r.Op, ring: ringNumber(r.Ring), hash: r.Hash, key: keyOf(r), payload: payloadOf(r), result: at[byte](t.scratch, layout.Header)}
}

func (t *turn) recorded(r *layout.Record, reply *layout.Reply) message {
	m := t.unanswered(r)
	if layout.HasReply(m.op) {
		m.result = at[byte](reply, layout.Header)
	}
	return m
}

// fail puts a failure in the message's reply, in its round's list, or in an event.
func (t *turn) fail(m message, status layout.Status, ofRound bool, round *layout.Round) {
	t.lane.Progress.Faults[m.ring]++
	var event *layout.Record
	if !layout.HasReply(m.op) { //nolint:gocritic // a switch would keep the case that sizes rules out
		event = t.newEvent()
	} else if ofRound {
		n := atomic.AddUint32(&tally().Failed[t.lane.Round%layout.RoundPlaces], 1) - 1
		event = inRounds[layout.Record](round.Failures, n-round.Failed, sizes.FailureBytes)
	} else {
		t.describe(m.reply(), status)
		return
	}
	event.Hash, event.Op, event.Ring = m.index, layout.OpFault, uint8(m.ring)
	copyWords(keyOf(event), m.key, sizesOf(m.ring).KeyWords)
	t.describe(at[layout.Reply](event, sizes.PayloadAt), status)
}
