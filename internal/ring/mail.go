package ring

import (
	"encoding/binary"

	"github.com/granary/granary/internal/ring/layout"
)

// A worker's share of a launch is twice its even share of the rounds. What a hot key has beyond
// that is carried over to the next launch, in which the other lanes go on with later rounds.
const leastTurns, mostTurns = 2, 256

// mail is what the host must remember when a device has its own copy of the queues. It belongs
// to the queues, whose lock guards it. All that crosses the bus is dense, and in proportion to
// the messages: patches go up before a launch, and letters come down after it.
type mail struct {
	// changed has the lanes whose positions the device lacks, and unmailed counts their inputs.
	changed  []*lane
	unmailed int
	// control is as the device has it, and tally as it last sent it.
	control layout.Control
	tally   layout.Tally
	// inputs have yet to run, and events to be delivered.
	inputs, events int
	// rounds are in flight, oldest first.
	rounds []*round
	// reading is set while the device has an OpRead.
	reading bool
	// counts are by ring, as of the tally.
	counts [layout.MaxRings]counts
}

type counts struct{ keys, messages, faults int64 }

// note follows a change to a lane's positions, by so many inputs.
func (m *mail) note(l *lane, inputs int) {
	if m.inputs, m.unmailed = m.inputs+inputs, m.unmailed+inputs; !l.listed {
		l.listed, m.changed = true, append(m.changed, l)
	}
}

// sending counts the sends and publications that are on the device.
func (m *mail) sending() int { return int(m.tally.Sent - m.tally.Received) }

// pack appends all that the device has yet to hear. It also returns how many turns a worker may
// take, and whether the transfer area must come back.
func (q *queues) pack(patches []layout.Patch) (_ []layout.Patch, turns int, reading bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	m, g, words := q.mail, &q.geometry, layout.Words(q.memory)
	add := func(offset, bytes int) {
		for word := offset / 8; word < (offset+bytes)/8; word++ {
			patches = append(patches, layout.Patch{Word: uint64(word), Value: words[word]})
		}
	}
	if q.tick(); m.control != *q.control {
		m.control = *q.control
		add(0, layout.SizeOf[layout.Control]())
	}
	for _, l := range m.changed {
		add(int(g.Positions)+l.index*q.shape.PositionsBytes(), q.shape.PositionsBytes())
		for l.listed = false; l.mailed != l.published; l.mailed++ {
			at := int(g.Inputs) + (l.index*int(g.Queue)+int(l.mailed&(g.Queue-1)))*q.shape.RecordBytes
			add(at, q.shape.RecordBytes)
			switch r := layout.At[layout.Record](q.memory, at); r.Op {
			case layout.OpWrite:
				add(int(g.Transfer), 8*q.shape.Rings[r.Ring].StateWords)
			case layout.OpRead:
				m.reading = true
			}
		}
	}
	share := 0
	for _, r := range m.rounds {
		share += r.n / int(g.Workers)
	}
	m.changed, m.unmailed = m.changed[:0], 0
	return patches, min(leastTurns+2*share/(layout.TurnFuel/layout.MessageFuel), mostTurns), m.reading
}

// unpack takes what a launch has sent back: its tally, its letters and perhaps the transfer area.
// It reports whether another launch would get further, or else the line should be watched.
func (q *queues) unpack(tally *layout.Tally, letters, transfer []byte, mayWatch bool) (more, watch bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	m := q.mail
	copy(q.memory[q.geometry.Transfer:], transfer)
	for ring := range q.specs {
		c := &m.counts[ring]
		c.keys = int64(tally.Keys[ring])
		c.messages += int64(tally.Messages[ring] - m.tally.Messages[ring])
		c.faults += int64(tally.Faults[ring] - m.tally.Faults[ring])
	}
	for len(m.rounds) > 0 {
		r := m.rounds[0]
		if tally.Finished[r.place]-r.finishedBefore != q.geometry.Lanes {
			break
		}
		r.failed, m.rounds[0] = int(tally.Failed[r.place]-r.Failed), nil
		m.rounds = m.rounds[1:]
		close(r.done)
		r.leave()
	}
	moved := tally.Moves != m.tally.Moves
	m.tally, q.line.counts, q.line.stirred = *tally, [layout.MaxRings]counts{}, false
	for len(letters) > 0 {
		letters = q.takeLetter(letters)
	}
	q.signal()
	if m.inputs+m.sending()+len(m.rounds) > 0 {
		return moved, false
	}
	return false, mayWatch && q.openLine()
}

func (q *queues) takeLetter(letters []byte) (rest []byte) {
	m, s, l := q.mail, q.shape, &q.lanes[binary.LittleEndian.Uint64(letters)]
	head, event, mask := l.report.Head, l.report.EventTail, q.geometry.Queue-1
	rest = letters[8+copy(layout.BytesOf(l.report)[:layout.LetterReport], letters[8:]):]
	m.inputs, m.events = m.inputs-int(l.report.Head-head), m.events+int(l.report.EventTail-event)
	for ; head != l.report.Head; head++ {
		if op := layout.At[layout.Record](l.inputs, int(head&mask)*s.RecordBytes).Op; layout.HasReply(op) {
			rest = rest[copy(l.replies[int(head&mask)*s.ReplyBytes:][:s.ReplyBytes], rest):]
			m.reading = m.reading && op != layout.OpRead
		}
	}
	for ; event != l.report.EventTail; event++ {
		rest = rest[copy(l.events[int(event&mask)*s.EventBytes:][:s.EventBytes], rest):]
	}
	q.collect(l)
	return rest
}

// admit queues a round behind all inputs so far, unless the rings take no more.
func (q *queues) admit(r *round) (done bool, err error) {
	if err := q.life.open(); err != nil || q.gate {
		return false, err
	}
	m := q.mail
	r.place = q.control.Admitted % layout.RoundPlaces
	r.Failed, r.finishedBefore = m.tally.Failed[r.place], m.tally.Finished[r.place]
	r.users.Add(1)
	q.control.Rounds[r.place], m.rounds = r.Round, append(m.rounds, r)
	q.control.Admitted++
	q.stir()
	return true, nil
}
