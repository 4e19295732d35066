package producer

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/internal/base/spans"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/naming"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/protocol"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/messages"
)

const (
	// window is how many frames may be on their way to one node.
	window = 4
	// MaxSections bounds a frame.
	MaxSections = 4 * sharded.MaxShards
	// probeEvery is how often a shard is asked what its log has, if its replies are early,
	// and whether the pressure on it has passed.
	probeEvery = 100 * time.Millisecond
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
	protocol.Sent
	queue *Queue
	shard naming.ShardID
	fed   bool
}

// run sends frames while any queue is busy.
func (l *link) run() {
	timer := time.NewTimer(probeEvery)
	defer timer.Stop()
	for {
		l.mu.Lock()
		if l.life.Err() != nil || !slices.ContainsFunc(l.queues, l.busy) {
			l.running = false
			l.mu.Unlock()
			return
		}
		frame, sent, trace := l.compose(time.Now())
		l.mu.Unlock()
		if sent != nil {
			l.send(frame, sent, trace)
			continue
		}
		timer.Reset(probeEvery / 2)
		select {
		case <-l.news:
		case <-timer.C:
		case <-l.life.Done():
		}
	}
}

// compose returns the next frame, if there is one to send, and the span of the first
// traced call that waits for it.
func (l *link) compose(now time.Time) (frame *schema.Frame, sent []sentSection, trace spans.Parent) {
	if l.flying == window {
		return nil, nil, ""
	}
	var load protocol.Load
	frame = new(schema.Frame)
	start, hurried := l.start, l.hurried > 0 || l.totals.Bytes > l.limit/2
	for i := range l.queues {
		q, at := l.queues[(start+i)%len(l.queues)], (start+i)%len(l.queues)
		if !l.busy(q) {
			continue
		}
		if len(sent) == MaxSections {
			l.start = at
			break
		} else if q.Producer[0] == protocol.AnonymousProducer && now.Sub(q.heard) > protocol.ForgetSilent/2 {
			l.end(fmt.Errorf("%w: a shard has been out of reach for %v, and might take its messages twice; open the ring again", ring.ErrClosed, protocol.ForgetSilent/2))
			return nil, nil, ""
		}
		if q.Ready(&load) {
			l.start = at + 1
		} else if q.flying > 0 || !q.Lost() && now.Sub(q.asked) < probeEvery && (!l.early || !hurried) {
			continue
		}
		section, token := q.Compose(&load, l.shapes)
		section.Incarnation, section.Program, section.Saved = l.incarnation, l.program, l.saved
		q.asked, q.flying, frame.Sections = now, q.flying+1, append(frame.Sections, section)
		sent = append(sent, sentSection{token, q, l.definition.Shard(q.Shard), len(section.Batches) > 0})
		for j := 0; trace == "" && spans.On() && len(section.Batches) > 0 && j < len(q.Items); j++ {
			if c := q.Items[j].Call; c != nil && q.Items[j].First >= section.Batches[0].First {
				trace = c.trace
			}
		}
	}
	if sent == nil {
		return nil, nil, ""
	}
	frame.Early, l.flying = l.early && !hurried, l.flying+1
	return frame, sent, trace
}

// send writes a frame. Its receipts are acted on in the order of the frames.
func (l *link) send(frame *schema.Frame, sent []sentSection, trace spans.Parent) {
	slot := transport.NewSlot()
	slot.Kind, slot.Shard, slot.Method, slot.Signature, slot.Trace = sent[0].shard.Kind, sent[0].shard.Name, sharded.FrameMethod, sharded.Protocol, trace
	var failure *fault.Error
	var err error
	if slot.Payload, err = (proto.MarshalOptions{}).MarshalAppend(slot.Payload, frame); err != nil {
		failure = fault.Refused(fmt.Errorf("%w: %w", messages.ErrBadMessage, err))
	} else {
		failure = l.path.Send(l.life, slot)
	}
	l.mu.Lock()
	before, done := l.last, make(chan struct{})
	l.last = done
	l.mu.Unlock()
	l.tasks.Go(func() { // the link's own goroutine keeps the count above zero
		defer close(done)
		defer slot.Free()
		if failure == nil {
			failure = l.path.Await(l.life, slot)
		}
		receipts, err := receiptsIn(slot, failure, len(sent))
		if before != nil {
			<-before
		}
		l.takeReceipts(sent, receipts, err)
	})
}

func receiptsIn(slot *transport.Slot, failure *fault.Error, n int) ([]*schema.Receipt, error) {
	if failure != nil {
		return nil, failure.Cause()
	}
	receipts, err := sharded.Decode[*schema.Receipts](slot.Result)
	if err == nil && len(receipts.All) != n {
		err = fmt.Errorf("%w: a node gave %d receipts for %d sections", messages.ErrBadMessage, len(receipts.All), n)
	}
	return receipts.All, err
}

func (l *link) takeReceipts(sent []sentSection, receipts []*schema.Receipt, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flying--
	for i, s := range sent {
		if s.queue.flying--; err == nil {
			l.receive(s, receipts[i])
		} else if s.queue.Current(s.Sent) {
			l.router.Forget(s.shard)
			l.resync(s.queue, err)
		}
		l.schedule(s.queue)
	}
	wait.Wake(l.news)
	l.mu.Signal()
}
