package ring

import (
	"sync/atomic"

	"github.com/granary/granary/internal/ring/layout"
)

// lineAskers is the most that wait for the line. More are served sooner by one launch.
const lineAskers = 8

// A line takes lone asks to a kernel that stays resident, one at a time, while nothing else is
// in flight. Package layout has its format. An ask is in its lane's queue as any input is, so
// one that the line does not deliver goes by mail, in its order. The queues' lock guards it.
type line struct {
	// words is nil if the rings have no line.
	words []uint64
	// wanted is set by an ask that found it shut.
	wanted, open bool
	// tag is that of the last answer, and asked is the lane whose input has the next, or nil.
	tag   uint32
	asked *lane
	// counts are what the mail's tally lacks, and stirred is set if that includes a send.
	counts  [layout.MaxRings]counts
	stirred bool
}

// openLine is called under the lock, with nothing in flight. An asker who tires of polling kicks during the very
// launch that answers it. That kick would end the watch at once, so the line waits for the launch after.
func (q *queues) openLine() bool {
	n := &q.line
	if len(q.groups[0].kicks) > 0 {
		return false
	}
	n.open, n.wanted = n.wanted && q.senders == 0 && len(q.mail.changed) == 0, false
	return n.open
}

// stir has the device's runner launch, and so ends a watch. It is called under the lock.
func (q *queues) stir() {
	q.line.open = false
	wake(q.groups[0].kicks)
}

// offerLine follows the queueing of a lone ask, and reports whether its sender can do without a launch.
func (q *queues) offerLine() bool {
	if n := &q.line; !n.open || q.mail.unmailed > lineAskers {
		n.wanted = n.words != nil
		return false
	}
	q.feedLine()
	return true
}

// feedLine puts the next input on the line, if that is free.
func (q *queues) feedLine() {
	n, m, s := &q.line, q.mail, q.shape
	for ; n.open && n.asked == nil && len(m.changed) > 0; m.changed = append(m.changed[:0], m.changed[1:]...) {
		l := m.changed[0]
		if l.listed = l.mailed != l.published; !l.listed {
			continue
		}
		record := l.inputs[int(l.mailed&(q.geometry.Queue-1))*s.RecordBytes:][:s.RecordBytes]
		tag, last := uint64(n.tag+1)<<32, s.AskWords()-2
		for i := range last {
			n.words[i] = tag | uint64(*layout.At[uint32](record, 4*i))
		}
		n.words[last], n.asked = tag|uint64(l.index), l
		atomic.StoreUint64(&n.words[last+1], tag|uint64(q.control.Now))
		m.changed = append(m.changed, l) // behind the other lanes
	}
}

// pollLine takes an answer if one has come, and returns the tag of the last.
func (q *queues) pollLine() uint32 {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.memory != nil && q.line.asked != nil {
		q.takeAnswer()
	}
	return q.line.tag
}

func (q *queues) takeAnswer() {
	n, s, l := &q.line, q.shape, q.line.asked
	words, at := n.words[s.AnswerAt():][:s.AnswerWords()], int(l.mailed&(q.geometry.Queue-1))
	for i := range words {
		if uint32(atomic.LoadUint64(&words[i])>>32) != n.tag+1 {
			return
		}
	}
	reply, last := l.replies[at*s.ReplyBytes:][:s.ReplyBytes], len(words)-2
	for i, word := range words[:last] {
		*layout.At[uint32](reply, 4*i) = uint32(word)
	}
	a := *layout.At[layout.Answer](layout.BytesOf(&[2]uint32{uint32(words[last]), uint32(words[last+1])}), 0)
	n.tag, n.asked, n.stirred = n.tag+1, nil, a.Sent != 0
	c := &n.counts[layout.At[layout.Record](l.inputs, at*s.RecordBytes).Ring]
	c.keys, c.messages, l.report.NextExpiry = c.keys+int64(a.Keys), c.messages+int64(a.Handled), a.NextExpiry
	if a.Ran != 0 {
		if layout.At[layout.Reply](reply, 0).Status > layout.StatusAbsent {
			c.faults++
		}
		l.mailed++
		l.report.Head, q.mail.inputs, q.mail.unmailed = l.mailed, q.mail.inputs-1, q.mail.unmailed-1
		q.takeReplies(l, l.mailed)
	}
	if q.sweepBy(a.NextExpiry); a.Ran == 0 || n.stirred {
		q.stir()
	}
	q.feedLine()
}

// shutLine comes before the kernel is told to return, and clearLine after it has.
func (q *queues) shutLine() { q.exclusively(func() { q.line.open = false }) }

// clearLine takes back an ask that was not taken, and reports whether a launch must follow.
func (q *queues) clearLine() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := &q.line
	if n.asked != nil {
		q.takeAnswer()
	}
	for i := range q.shape.AskWords() {
		n.words[i] = uint64(n.tag) << 32
	}
	n.asked = nil
	return q.mail.unmailed > 0
}
