package host

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/producer"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/internal/streams"
	"github.com/granary/granary/internal/streams/broker"
	"github.com/granary/granary/internal/streams/codec"
	"github.com/granary/granary/messages"
)

const (
	// A batch has up to so many records and bytes.
	batchRecords, batchBytes = 64 << 10, 4 << 20
	// batchEvery is the least time between batches that are not full. Each costs a transaction.
	batchEvery = 20 * time.Millisecond
	// writeWait bounds the writing of one.
	writeWait = 30 * time.Second
	// retypeEvery is how often a sink looks for publications of another type, which a handler may have made between two of its reads.
	retypeEvery = 10 * time.Second
)

// A sink is one run of a consumer that writes to a topic. For each batch it saves a mark and the
// cursor in the store, has the broker take the records with that mark, and commits the cursor to
// the ring. The next run asks that broker about the last mark.
//
// The cursor itself does not go to the broker, since it can be larger than Kafka allows. The save
// is fenced by the shard's epoch, so a run on a node that has lost the task begins no more batches.
type sink struct {
	*task
	plan    streams.Task
	streams *schema.Streams
	handle  *producer.Handle
	// failed, unless nil, is the sink whose topic gets the records that are too large, through aside.
	failed     *schema.Sink
	out, aside *outlet
	// written has what some broker has and the ring does not know of.
	written map[broker.Place]bool
	// settled, unless nil, is the cursor of the batch in the store, which is no longer in doubt.
	settled *schema.Cursor
	records []broker.Record
}

func (t *task) runSink(ctx context.Context, all *schema.Streams, plan streams.Task) (err error) {
	s := &sink{task: t, plan: plan, streams: all, failed: failedSink(all, plan.Sink), written: map[broker.Place]bool{}}
	defer func() { s.out.close(); s.aside.close() }()
	if s.handle, err = producer.Reach(ctx, t.Node.Router, t.ring, producer.Settings{}); err != nil {
		return err
	}
	defer s.handle.Abandon()
	o, err := s.recover(ctx)
	if err == nil {
		err = s.reopen(ctx, &s.out, plan.Sink)
	}
	for err == nil {
		if o != nil {
			o, err = s.pump(ctx, o)
		} else if o, err = s.nextType(ctx); o == nil && err == nil {
			err = fmt.Errorf("the ring no longer has output %q; start it without this sink", plan.Sink.Output)
		}
	}
	return err
}

func (s *sink) nextType(ctx context.Context) (*schema.Output, error) {
	return s.handle.NextType(ctx, int(s.plan.Sink.Ring), s.plan.Sink.Output, s.plan.Consumer())
}

func subscribe(ctx context.Context, h *producer.Handle, t streams.Task, o *schema.Output, cursor []byte) (*producer.Subscription, error) {
	size, err := codec.Size(o.Type)
	if err != nil {
		return nil, err
	}
	return h.Subscribe(ctx, producer.Source{Ring: int(o.Ring), Output: o.Name, Type: o.Type, Size: size, Consumer: t.Consumer(), From: cursor})
}

// pump writes the publications of one type, and returns the next to write if it knows that.
func (s *sink) pump(ctx context.Context, o *schema.Output) (*schema.Output, error) {
	sub, err := subscribe(ctx, s.handle, s.plan, o, nil)
	if err != nil {
		return nil, err
	}
	defer sub.Close()
	e, err := newEncoder(s.handle.Forms(), s.streams, s.plan.Sink, o)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(s.written, func(p broker.Place, _ bool) bool { return p.Type != e.hash })
	s.forget(cursorOf(sub))
	s.running(&s.plan, false)
	for period := lookEvery; ; period = retypeEvery {
		if err := s.pumpFor(ctx, period, sub, e); errors.Is(err, producer.ErrFinished) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		// Marks must be those of the topic that has the name now.
		if now, err := look(ctx, s.out.client, 0); err != nil {
			return nil, err
		} else if now.ID != s.out.topicID {
			return nil, errOtherTopic
		}
		s.running(&s.plan, true)
		if next, err := s.nextType(ctx); err != nil || len(s.written) == 0 && !o.Is(next) {
			return next, err
		}
	}
}

// forget takes from written what the ring has committed.
func (s *sink) forget(committed *schema.Cursor) {
	maps.DeleteFunc(s.written, func(p broker.Place, _ bool) bool {
		return slices.ContainsFunc(committed.Places, func(at *schema.Place) bool {
			return at.Origin.GetSharding() == p.Sharding && at.Origin.GetShard() == p.Shard && p.Number < at.Next
		})
	})
}

// rest notes that no batch is in doubt, if that is so. The next run then needs nothing of this one's broker.
func (s *sink) rest(run context.Context) {
	ctx, cancel := s.graceful(run)
	defer cancel()
	if s.settled != nil && s.save(ctx, &schema.SinkBatch{Cursor: s.settled}) == nil { // or else that run asks
		s.settled = nil
	}
}

func (s *sink) pumpFor(run context.Context, period time.Duration, sub *producer.Subscription, e *encoder) error {
	defer s.rest(run)
	ctx, cancel := context.WithTimeout(run, period)
	defer cancel()
	for ctx.Err() == nil {
		n, full, err := s.gather(ctx, sub, e)
		began := time.Now()
		if n > 0 {
			err = s.write(run, sub)
		}
		if err != nil && (n > 0 || ctx.Err() == nil) {
			return err
		} else if !full {
			_ = wait.Sleep(ctx, batchEvery-time.Since(began)) // the loop sees the end
		}
	}
	return run.Err()
}

// gather waits for a publication, and takes all others that have arrived. n counts those too that need no writing.
func (s *sink) gather(ctx context.Context, sub *producer.Subscription, e *encoder) (n int, full bool, _ error) {
	ended, end := context.WithCancel(ctx)
	end()
	for s.records, e.text = s.records[:0], e.text[:0]; n < batchRecords && len(e.text) < batchBytes; n, ctx = n+1, ended {
		key, value, err := sub.Next(ctx)
		if errors.Is(err, messages.ErrMissed) {
			s.host.log.Warn("the ring had dropped some publications before it had this sink", "ring", s.ring.Ring, "task", s.plan.String(), "error", err)
			continue
		} else if err != nil {
			return n, false, err
		}
		origin, number := sub.Last()
		place := broker.Place{Type: e.hash, Sharding: origin.GetSharding(), Shard: origin.GetShard(), Number: number}
		if len(s.written) > 0 && s.written[place] {
			continue
		}
		s.records = append(s.records, broker.Record{Place: place})
		if err := e.encode(&s.records[len(s.records)-1], key, value); err != nil {
			return 0, false, err
		}
	}
	return n, true, nil
}

func (s *sink) write(run context.Context, sub *producer.Subscription) error {
	ctx, cancel := s.graceful(run)
	defer cancel()
	cursor := cursorOf(sub)
	err := s.setAside(ctx, cursor)
	if err == nil && len(s.records) > 0 {
		err = s.send(ctx, s.out, &schema.SinkBatch{Cursor: cursor}, s.records)
	}
	if err == nil {
		err = sub.Commit(ctx)
	}
	if err == nil {
		s.forget(cursor)
		s.settled = cursor
	}
	return err
}

// send saves a batch, and then writes its records.
func (s *sink) send(ctx context.Context, to *outlet, batch *schema.SinkBatch, records []broker.Record) error {
	ctx, cancel := context.WithTimeout(ctx, writeWait) // from before the save, which shows that no other run has begun
	defer cancel()
	s.settled, batch.Url, batch.TopicId, batch.Mark = nil, to.url, to.topicID, to.Mark()
	if err := s.save(ctx, batch); err != nil {
		return err
	} else if err := to.Write(ctx, records); err != nil {
		return fmt.Errorf("writing %d records: %w", len(records), err)
	}
	s.update(func(status *schema.Task) { status.Records += int64(len(records)) })
	return nil
}

func cursorOf(sub *producer.Subscription) *schema.Cursor {
	cursor, _ := sharded.Decode[*schema.Cursor](sub.Cursor()) // it has just been encoded
	return cursor
}
