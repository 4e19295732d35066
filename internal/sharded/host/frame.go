package host

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/base/spans"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/format1"
	"github.com/granary/granary/internal/sharded/producer"
	"github.com/granary/granary/internal/sharded/protocol"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/messages"
)

const (
	// maxJobs and maxJobBytes bound the frames that wait for one run, and roundBytes those of one round.
	maxJobs, maxJobBytes, roundBytes = 4096, 64 << 20, 4 << 20
	// maxCount keeps sums of a producer's counts from overflowing.
	maxCount = 1 << 62

	reloading = "the shard is being loaded again"
)

// A delivery is a frame on a node. It is answered when all its jobs are done.
type delivery struct {
	sections []*schema.Section
	receipts []*schema.Receipt
	early    bool
	// older is set for version 1 of the protocol, which has a signature.
	older     bool
	signature uint64

	// tally times it from when it came.
	tally *tally
	came  time.Time

	shard mesh.Shard
	id    uint64
	to    transport.Replier
	left  atomic.Int32
}

// A job is a frame's sections for one run, by their indexes.
type job struct {
	*delivery
	indexes []int
	bytes   int
}

func (j *job) postpone(reason string) {
	for _, i := range j.indexes {
		j.receipts[i] = &schema.Receipt{Verdict: schema.Receipt_LATER, Reason: reason}
	}
	j.finish()
}

// ran reports whether a shard took any of the frame's messages.
func (d *delivery) ran() bool {
	for i, r := range d.receipts {
		if r.Verdict == schema.Receipt_TAKEN && len(d.sections[i].Batches) > 0 {
			return true
		}
	}
	return false
}

func (j *job) finish() {
	if j.left.Add(-1) > 0 {
		return
	}
	if !j.shard.Lease.Held() {
		j.to.Reply(j.id, nil, j.shard.Lapsed())
		return
	}
	if j.ran() {
		j.tally.frames.Record(time.Since(j.came), false)
	}
	for i := 0; !j.early && i < len(j.receipts); i++ {
		j.receipts[i].Saved = j.receipts[i].Count
	}
	if j.older {
		j.to.Reply(j.id, format1.EncodeReceipts(j.receipts), nil)
	} else if payload, err := proto.Marshal(&schema.Receipts{All: j.receipts}); err != nil {
		j.to.Reply(j.id, nil, fault.Unknown(err))
	} else {
		j.to.Reply(j.id, payload, nil)
	}
}

// An inbox has what waits for a run's next round. It never waits for a round itself.
type inbox struct {
	sync.Mutex
	jobs   []*job
	bytes  int
	acks   map[pair]uint64
	closed bool
}

// A pair is the sender and the receiver of an outbox.
type pair struct{ from, to int }

func (in *inbox) offer(j *job) bool {
	in.Lock()
	defer in.Unlock()
	if in.closed || len(in.jobs) == maxJobs || in.bytes > maxJobBytes {
		return false
	}
	in.jobs, in.bytes = append(in.jobs, j), in.bytes+j.bytes
	return true
}

// take returns a round's worth of jobs or, if it is the last call, all.
func (in *inbox) take(last bool) (jobs []*job, acks map[pair]uint64) {
	in.Lock()
	defer in.Unlock()
	for size := 0; len(in.jobs) > 0 && (last || size < roundBytes); in.jobs[0], in.jobs = nil, in.jobs[1:] {
		jobs, size, in.bytes = append(jobs, in.jobs[0]), size+in.jobs[0].bytes, in.bytes-in.jobs[0].bytes
	}
	acks, in.acks, in.closed = in.acks, nil, last
	return jobs, acks
}

func (in *inbox) waiting() int {
	in.Lock()
	defer in.Unlock()
	return len(in.jobs)
}

// acked hears from the sender that a shard's log has so many of another's sends.
func (r *run) acked(from, to int, count uint64) {
	r.inbox.Lock()
	defer r.inbox.Unlock()
	if r.inbox.acks == nil {
		r.inbox.acks = map[pair]uint64{}
	}
	r.inbox.acks[pair{from, to}] = count
	wait.Wake(r.group.news)
}

func decodeFrame(r *transport.Request) (d *delivery, err error) {
	var f *schema.Frame
	switch d = new(delivery); r.Signature {
	case sharded.Protocol:
		f, err = sharded.Decode[*schema.Frame](r.Payload)
	case format1.Protocol:
		f, d.signature, err = format1.DecodeFrame(r.Payload)
		d.older = true
	default:
		err = fmt.Errorf("%w: the node knows no version %d of the rings' protocol; upgrade it", messages.ErrBadMessage, r.Signature)
	}
	if err != nil {
		return nil, err
	}
	d.sections, d.receipts, d.early = f.Sections, make([]*schema.Receipt, len(f.Sections)), f.Early
	sound, count := len(f.Sections) <= producer.MaxSections, 0
	for _, s := range f.Sections {
		sound = sound && soundProducer(s.Producer) && s.Covered < maxCount
		for _, b := range s.Batches {
			sound, count = sound && b.Count > 0 && b.First < maxCount, count+int(b.Count)
		}
	}
	if !sound || count > 2*protocol.BatchMessages {
		return nil, fmt.Errorf("%w: no producer makes such a frame", messages.ErrBadMessage)
	}
	return d, nil
}

func soundProducer(name string) bool { return name != "" && len(name) <= 1+sharded.MaxName }

// receive splits a frame's sections to the runs that have their shards.
func (s *shard) receive(r *transport.Request, to transport.Replier) *fault.Error {
	d, err := decodeFrame(r)
	if err != nil {
		return fault.Refused(err)
	}
	d.shard, d.id, d.to, d.tally, d.came = s.Shard, r.ID, to, s.group.tally, time.Now()
	h, jobs := s.group.host, map[*run]*job{}
	for i, section := range d.sections {
		owner := s
		if int(section.Shard) != s.number {
			h.mu.Lock()
			owner = h.shards[store.ShardID{Kind: s.ID.Kind, Name: strconv.Itoa(int(section.Shard))}]
			h.mu.Unlock()
		}
		if owner == nil || owner.Lease != s.Lease {
			d.receipts[i] = &schema.Receipt{Verdict: schema.Receipt_MOVED, Reason: "the shard has left node " + s.Node.Name()}
			continue
		}
		owner.group.Lock()
		state, why := owner.serving()
		owner.group.Unlock()
		switch {
		case why == nil:
			if jobs[state.run] == nil {
				jobs[state.run] = &job{delivery: d, bytes: len(r.Payload)}
			}
			jobs[state.run].indexes = append(jobs[state.run].indexes, i)
		case why.Retry() == rpc.Failure_NEVER:
			return why
		case why.Retry() == rpc.Failure_FIND_OWNER:
			d.receipts[i] = &schema.Receipt{Verdict: schema.Receipt_MOVED, Reason: why.Cause().Error()}
		default:
			d.receipts[i] = &schema.Receipt{Verdict: schema.Receipt_LATER, Reason: why.Cause().Error()}
		}
	}
	d.left.Store(int32(len(jobs)) + 1)
	for run, j := range jobs {
		if run.inbox.offer(j) {
			wait.Wake(run.group.news)
		} else {
			j.postpone("node " + s.Node.Name() + " has too many messages waiting for it")
		}
	}
	(&job{delivery: d}).finish()
	return nil
}

// receiveTraced is receive in a span that lasts until the frame is answered.
func (s *shard) receiveTraced(r *transport.Request, to transport.Replier) *fault.Error {
	if r.Trace == "" {
		return s.receive(r, to)
	}
	name := schema.NameIn(s.ID.Kind)
	_, span := spans.Start(r.Trace.Clone().Over(context.Background()), spans.Server, "ring "+name)
	span.Text("ring", name).Text("node", s.Node.Name()).Number("bytes", int64(len(r.Payload)))
	failure := s.receive(r, spanReplier{to, span})
	if failure != nil {
		span.End(failure)
	}
	return failure
}

type spanReplier struct {
	transport.Replier
	span spans.Span
}

func (r spanReplier) Reply(id uint64, payload []byte, failure *fault.Error) {
	r.span.End(failure.OrNil())
	r.Replier.Reply(id, payload, failure)
}
