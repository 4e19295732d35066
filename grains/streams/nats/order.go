package nats

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/granary/granary/internal/streams/broker"
)

// A server may refuse or lose one message and take the next. So several of one key are in flight only if it
// cannot take the later without the earlier:
//
//   - A lone server checks Nats-Expected-Last-Msg-Id. One of a cluster does so only after it has
//     replicated the message, and a mismatch then stops the stream.
//   - A stream that allows atomic batches takes all of one or none.
//
// Nats-Expected-Last-Sequence would not do, since another writer's message may take the place of the refused one.

const (
	// window bounds the messages that the server has yet to acknowledge.
	window = 2048
	// atomicBatch is a server's usual limit.
	atomicBatch = 1000
)

// A lane has the records of one key that are yet to be written. The first of them are in flight.
type lane struct {
	records []*broker.Record
	acks    []jetstream.PubAckFuture
}

func lanesOf(records []broker.Record) (all []*lane) {
	byKey := map[string]*lane{}
	for i := range records {
		l := byKey[string(records[i].Key)]
		if l == nil {
			l = new(lane)
			byKey[string(records[i].Key)], all = l, append(all, l)
		}
		l.records = append(l.records, &records[i])
	}
	return all
}

func (w *writer) Write(ctx context.Context, records []broker.Record) error {
	ctx, cancel := w.bound(ctx)
	defer cancel()
	for w.atomic && len(records) > 0 {
		some := records[:min(len(records), atomicBatch)]
		if taken, err := w.writeAtomically(ctx, some); err != nil {
			return err
		} else if !taken { // as when it has a repeat
			break
		}
		records = records[len(some):]
	}
	return w.writeLanes(ctx, lanesOf(records))
}

// writeLanes writes in rounds, each with up to depth records of a lane.
func (w *writer) writeLanes(ctx context.Context, lanes []*lane) error {
	for len(lanes) > 0 {
		n := 0
		for room := window; room > 0 && n < len(lanes); n++ {
			if err := w.send(ctx, lanes[n], min(w.depth, room)); err != nil {
				return err
			}
			room -= len(lanes[n].acks)
		}
		broken := false
		for _, l := range lanes[:n] {
			done := 0
			for i, ack := range l.acks {
				if err := w.await(ctx, ack); err == nil && done == i {
					done++
				} else if err != nil && (i == 0 || !refused(err)) {
					return err
				}
			}
			if broken, l.records = broken || done < len(l.acks), l.records[done:]; len(l.records) > 0 {
				lanes = append(lanes, l)
			}
		}
		// Another writer's message breaks a chain, and the rest of that has been sent in vain.
		if lanes = lanes[n:]; broken {
			w.depth = max(w.depth/2, 1)
		} else if w.alone {
			w.depth = min(2*w.depth, window)
		}
	}
	return nil
}

// send publishes up to so many of a lane's records. Each but the first is taken only right after the one before.
func (w *writer) send(ctx context.Context, l *lane, most int) error {
	var last string
	l.acks = l.acks[:0]
	for i, r := range l.records[:min(most, len(l.records))] {
		m := w.message(r)
		if i > 0 {
			m.Header.Set(jetstream.ExpectedLastMsgIDHeader, last)
		}
		ack, err := w.publish(ctx, m)
		if i > 0 && errors.Is(err, nats.ErrMaxPayload) { // it may fit without that header
			break
		} else if err != nil {
			return err
		}
		l.acks, last = append(l.acks, ack), m.Header.Get(jetstream.MsgIDHeader)
	}
	return nil
}

// writeAtomically reports whether the server took all the records. With no error, it otherwise took none.
func (w *writer) writeAtomically(ctx context.Context, records []broker.Record) (taken bool, err error) {
	id := rand.Text()
	for i := 0; i < len(records) && err == nil; i++ {
		m := w.message(&records[i])
		m.Header.Set("Nats-Batch-Id", id)
		if m.Header.Set("Nats-Batch-Sequence", strconv.Itoa(i+1)); i < len(records)-1 {
			err = w.conn.PublishMsg(m)
			continue
		}
		m.Header.Set("Nats-Batch-Commit", "1")
		var ack jetstream.PubAckFuture
		if ack, err = w.publish(ctx, m); err == nil {
			err = w.await(ctx, ack)
		}
	}
	if refused(err) || errors.Is(err, nats.ErrMaxPayload) {
		return false, nil
	}
	return err == nil, err
}

func (w *writer) publish(ctx context.Context, m *nats.Msg) (jetstream.PubAckFuture, error) {
	// A process that wakes from a freeze can read the clock before its timers fire.
	if deadline, bounded := ctx.Deadline(); bounded && time.Until(deadline) <= 0 {
		return nil, cmp.Or(context.Cause(ctx), context.DeadlineExceeded)
	}
	return w.js.PublishMsgAsync(m, jetstream.WithRetryAttempts(0)) // the library's own retries would change the order
}

func (w *writer) await(ctx context.Context, ack jetstream.PubAckFuture) error {
	select {
	case ok := <-ack.Ok():
		w.next = max(w.next, int64(ok.Sequence)+1)
		return nil
	case err := <-ack.Err():
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// refused reports whether the server has said that it did not take a message.
func refused(err error) bool {
	_, is := errors.AsType[*jetstream.APIError](err)
	return is
}
