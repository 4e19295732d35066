package sharded

import (
	"fmt"
	"slices"
	"time"

	"github.com/granary/granary/internal/base/spans"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/messages"
)

const (
	// window is how many frames may be on their way to one node.
	window = 4
	// maxSections bounds a frame.
	maxSections = 4 * MaxShards
	// probeEvery is how often a shard that has been sent all is asked what it has
	// covered. That is also how its going back is noticed.
	probeEvery, hurriedProbeEvery = 100 * time.Millisecond, 20 * time.Millisecond
)

// A link carries the queues whose shards are on one node. The sender's lock guards it.
type link struct {
	*Sender
	path    route.Path
	news    chan struct{}
	queues  []*Queue
	running bool
	flying  int
	// start is the queue that goes first in the next frame.
	start int
	// last is closed when the latest frame's receipts have been acted on.
	last chan struct{}
}

// A sentSection is what is remembered of a section that has been sent.
type sentSection struct {
	*Queue
	round    int
	expected uint64
	fed      bool
}

// run sends frames while any queue is busy.
func (l *link) run() {
	timer := time.NewTimer(probeEvery)
	defer timer.Stop()
	for {
		l.Lock()
		if l.life.Err() != nil || !slices.ContainsFunc(l.queues, (*Queue).busy) {
			l.running = false
			l.Unlock()
			return
		}
		sections, sent, idle := l.compose(time.Now())
		h := Header{l.Definition.Version, l.signature, l.Hurried > 0 || l.limit > 0 && l.Bytes > l.limit/2}
		trace := traceOf(sections)
		l.Unlock()
		if sections != nil {
			l.send(h, sections, sent, trace)
			continue
		}
		timer.Reset(idle)
		select {
		case <-l.news:
		case <-timer.C:
		case <-l.life.Done():
		}
	}
}

// compose returns the sections of the next frame, or how long there will be none.
func (l *link) compose(now time.Time) (sections []*Section, sent []sentSection, idle time.Duration) {
	idle = probeEvery
	if l.flying == window {
		return nil, nil, idle
	}
	bytes, count, start := 0, 0, l.start
	for i := range l.queues {
		q := l.queues[(start+i)%len(l.queues)]
		if !q.busy() {
			continue
		} else if len(sections) == maxSections {
			l.start = (start + i) % len(l.queues)
			break
		}
		if q.Producer[0] == AnonymousProducer && now.Sub(q.heard) > ForgetSilent/2 {
			l.end(fmt.Errorf("%w: a shard has been out of reach for %v, and might take its messages twice; open the ring again", ring.ErrClosed, ForgetSilent/2))
			return nil, nil, idle
		}
		from := q.cursor
		for ; q.Known && q.cursor < len(q.Log) && q.Log[q.cursor].End() <= q.Released && bytes < MaxStepBytes && count < maxStep; q.cursor++ {
			p := q.Log[q.cursor]
			if bytes, count = bytes+len(p.Keys)+len(p.Messages), count+p.N; p.Op == layout.OpAsk {
				bytes += p.N * l.shapes[p.Ring].Reply
			}
			q.Sealed, q.sent, q.fed, l.start = max(q.Sealed, p.End()), max(q.sent, p.End()), now, (start+i+1)%len(l.queues)
		}
		if q.cursor == from {
			if q.flying > 0 {
				continue
			}
			if left := l.probeAfter(q, now) - now.Sub(q.asked); q.Known && left > 0 {
				idle = min(idle, left)
				continue
			}
		}
		q.asked = now
		q.flying++
		sections = append(sections, &Section{
			Shard: q.Shard, Producer: q.Producer, Incarnation: l.incarnation,
			Covered: min(q.Covered, q.Log[0].First), Heard: q.answered(), Batches: slices.Clone(q.Log[from:q.cursor]),
		})
		sent = append(sent, sentSection{q, q.round, q.sent, q.cursor > from})
	}
	if sections != nil {
		l.flying++
	}
	return sections, sent, idle
}

func (l *link) probeAfter(q *Queue, now time.Time) time.Duration {
	if l.Hurried == 0 && (l.limit == 0 || l.Bytes <= l.limit/2) {
		return probeEvery
	}
	return min(max(now.Sub(q.fed)/4, firstPause), hurriedProbeEvery)
}

// answered counts the messages before the first that waits for its answer.
func (q *Queue) answered() uint64 {
	i, _ := slices.BinarySearchFunc(q.Log, q.settled, func(p *Batch, n uint64) int { return int(int64(p.First - n)) })
	for ; i < len(q.Log) && q.Log[i].call == nil && q.Log[i].End() <= q.Sealed; i++ {
		q.settled = q.Log[i].End()
	}
	return q.settled
}

// send writes a frame. Its receipts are acted on in the order of the frames.
func (l *link) send(h Header, sections []*Section, sent []sentSection, trace spans.Parent) {
	slot, id, size := transport.NewSlot(), l.Definition.shard(sections[0].Shard), 32
	for _, s := range sections {
		size += 64 + len(s.Producer)
		for _, p := range s.Batches {
			size += len(p.Keys) + len(p.Messages) + 32
		}
	}
	w := Writer(slices.Grow(slot.Payload, size))
	w.header(h)
	for _, s := range sections {
		w.section(s)
	}
	slot.Kind, slot.Shard, slot.Method, slot.Signature, slot.Payload = id.Kind, id.Name, FrameMethod, Protocol, w
	slot.Trace = trace
	err := l.path.Send(l.life, slot)
	l.Lock()
	before, done := l.last, make(chan struct{})
	l.last = done
	l.Unlock()
	l.tasks.Go(func() { // the link's own goroutine keeps the count above zero
		defer close(done)
		defer slot.Free()
		if err == nil {
			err = l.path.Await(l.life, slot)
		}
		if before != nil {
			<-before
		}
		l.takeReceipts(sent, slot, err)
	})
}

func (l *link) takeReceipts(sent []sentSection, slot *transport.Slot, failure *fault.Error) {
	var err error
	receipts := make([]Receipt, len(sent))
	if failure != nil {
		err = failure.Cause()
	} else {
		in := Reader{Rest: slot.Result}
		for i := range receipts {
			receipts[i] = in.receipt()
		}
		if in.Err != nil {
			err = fmt.Errorf("%w: a node's receipt: %w", messages.ErrBadMessage, in.Err)
		}
	}
	l.Lock()
	defer l.Unlock()
	l.flying--
	for i, s := range sent {
		if s.flying--; err == nil {
			l.receive(s.Queue, s.round, s.expected, s.fed, receipts[i])
		} else if s.round == s.Queue.round {
			l.router.Forget(l.Definition.shard(s.Shard))
			l.resync(s.Queue, err)
		}
		l.Schedule(s.Queue)
	}
	wait.Wake(l.news)
	l.Signal()
}
