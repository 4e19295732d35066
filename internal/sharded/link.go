package sharded

import (
	"fmt"
	"slices"
	"time"

	"github.com/granary/granary/internal/base/spans"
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
	*sender
	way     route.Way
	news    chan struct{}
	queues  []*queue
	running bool
	flying  int
	// start is the queue that goes first in the next frame.
	start int
	// last is closed when the latest frame's receipts have been acted on.
	last chan struct{}
}

// A stub is what is remembered of a section that has been sent.
type stub struct {
	*queue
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
		if l.life.Err() != nil || !slices.ContainsFunc(l.queues, (*queue).busy) {
			l.running = false
			l.Unlock()
			return
		}
		sections, stubs, wait := l.compose(time.Now())
		h := header{l.definition.Version, l.signature, l.hurried > 0 || l.limit > 0 && l.bytes > l.limit/2}
		trace := traceOf(sections)
		l.Unlock()
		if sections != nil {
			l.send(h, sections, stubs, trace)
			continue
		}
		timer.Reset(wait)
		select {
		case <-l.news:
		case <-timer.C:
		case <-l.life.Done():
		}
	}
}

// compose returns the sections of the next frame, or how long there will be none.
func (l *link) compose(now time.Time) (sections []*section, stubs []stub, wait time.Duration) {
	wait = probeEvery
	if l.flying == window {
		return nil, nil, wait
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
		if q.producer[0] == passingProducer && now.Sub(q.heard) > forgetSilent/2 {
			l.end(fmt.Errorf("%w: a shard has been out of reach for %v, and might take its messages twice; open the ring again", ring.ErrClosed, forgetSilent/2))
			return nil, nil, wait
		}
		from := q.cursor
		for ; q.known && q.cursor < len(q.log) && q.log[q.cursor].end() <= q.released && bytes < maxStepBytes && count < maxStep; q.cursor++ {
			p := q.log[q.cursor]
			if bytes, count = bytes+len(p.keys)+len(p.messages), count+p.n; p.op == layout.OpAsk {
				bytes += p.n * l.shapes[p.ring].Reply
			}
			q.sealed, q.sent, q.fed, l.start = max(q.sealed, p.end()), max(q.sent, p.end()), now, (start+i+1)%len(l.queues)
		}
		if q.cursor == from {
			if q.flying > 0 {
				continue
			}
			if left := l.probeAfter(q, now) - now.Sub(q.asked); q.known && left > 0 {
				wait = min(wait, left)
				continue
			}
		}
		q.asked = now
		q.flying++
		sections = append(sections, &section{
			shard: q.shard, producer: q.producer, incarnation: l.incarnation,
			covered: min(q.covered, q.log[0].first), heard: q.answered(), parcels: slices.Clone(q.log[from:q.cursor]),
		})
		stubs = append(stubs, stub{q, q.round, q.sent, q.cursor > from})
	}
	if sections != nil {
		l.flying++
	}
	return sections, stubs, wait
}

func (l *link) probeAfter(q *queue, now time.Time) time.Duration {
	if l.hurried == 0 && (l.limit == 0 || l.bytes <= l.limit/2) {
		return probeEvery
	}
	return min(max(now.Sub(q.fed)/4, firstPause), hurriedProbeEvery)
}

// answered counts the messages before the first that waits for its answer.
func (q *queue) answered() uint64 {
	i, _ := slices.BinarySearchFunc(q.log, q.settled, func(p *parcel, n uint64) int { return int(int64(p.first - n)) })
	for ; i < len(q.log) && q.log[i].call == nil && q.log[i].end() <= q.sealed; i++ {
		q.settled = q.log[i].end()
	}
	return q.settled
}

// send writes a frame. Its receipts are acted on in the order of the frames.
func (l *link) send(h header, sections []*section, stubs []stub, trace spans.Parent) {
	slot, id, size := transport.NewSlot(), l.definition.shard(sections[0].shard), 32
	for _, s := range sections {
		size += 64 + len(s.producer)
		for _, p := range s.parcels {
			size += len(p.keys) + len(p.messages) + 32
		}
	}
	w := writer(slices.Grow(slot.Payload, size))
	w.header(h)
	for _, s := range sections {
		w.section(s)
	}
	slot.Kind, slot.Shard, slot.Method, slot.Signature, slot.Payload = id.Kind, id.Name, frameMethod, protocol, w
	slot.Trace = trace
	err := l.way.Send(l.life, slot)
	l.Lock()
	before, done := l.last, make(chan struct{})
	l.last = done
	l.Unlock()
	l.tasks.Go(func() { // the link's own goroutine keeps the count above zero
		defer close(done)
		defer slot.Free()
		if err == nil {
			err = l.way.Await(l.life, slot)
		}
		if before != nil {
			<-before
		}
		l.land(stubs, slot, err)
	})
}

func (l *link) land(stubs []stub, slot *transport.Slot, failure *fault.Error) {
	var err error
	receipts := make([]receipt, len(stubs))
	if failure != nil {
		err = failure.Cause()
	} else {
		in := reader{rest: slot.Result}
		for i := range receipts {
			receipts[i] = in.receipt()
		}
		if in.err != nil {
			err = fmt.Errorf("%w: a node's receipt: %w", messages.ErrBadMessage, in.err)
		}
	}
	l.Lock()
	defer l.Unlock()
	l.flying--
	for i, s := range stubs {
		if s.flying--; err == nil {
			l.receive(s.queue, s.round, s.expected, s.fed, receipts[i])
		} else if s.round == s.queue.round {
			l.router.Forget(l.definition.shard(s.shard))
			l.setBack(s.queue, err)
		}
		l.attend(s.queue)
	}
	wake(l.news)
	l.signal()
}
