package host

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/internal/streams/broker"
)

// limitTerm is how long a topic's limit on size is relied on, to keep a record out of it.
const limitTerm = 10 * time.Second

// failedSink returns the sink that gets what does not fit another's topic, or nil.
func failedSink(all *schema.Streams, of *schema.Sink) (found *schema.Sink) {
	for _, to := range all.Sinks {
		if to.Output == layout.FaultsOutput && to.Ring == of.Ring && !to.Removed && (found == nil || to.Url == of.Url) {
			found = to
		}
	}
	return found
}

// setAside writes the batch's records that are too large to the topic of failed records, and takes them out of the
// batch. It does not go through the ring, which may be waiting for this sink.
func (s *sink) setAside(ctx context.Context, cursor *schema.Cursor) error {
	large := func(r broker.Record) bool { return s.out.Excess(r) > 0 }
	if s.failed == nil || !slices.ContainsFunc(s.records, large) {
		return nil
	} else if time.Since(s.out.opened) > limitTerm {
		if err := s.reopen(ctx, &s.out, s.plan.Sink); err != nil {
			return err
		}
	}
	if s.failed.Url == s.plan.Sink.Url {
		for i, r := range s.records {
			s.records[i] = cutToFit(r, s.out)
		}
		return nil
	}
	if s.aside == nil || time.Since(s.aside.opened) > limitTerm {
		if err := s.reopen(ctx, &s.aside, s.failed); err != nil {
			return fmt.Errorf("a record is too large for the topic, and that of failed records cannot be reached: %w", err)
		}
	}
	var records []broker.Record
	batch := &schema.SinkBatch{Cursor: cursor}
	for _, r := range s.records {
		if large(r) {
			r = withReason(r, fmt.Sprintf("the record is too large for topic %s", s.plan.URL.Topic))
			records, batch.Aside = append(records, cutToFit(r, s.aside)), append(batch.Aside, storedPlace(r.Place))
		}
	}
	if records == nil { // the limit has been raised
		return nil
	} else if err := s.send(ctx, s.aside, batch, records); err != nil {
		return err
	}
	for _, r := range records {
		s.written[r.Place] = true
	}
	s.records = slices.DeleteFunc(s.records, large)
	return nil
}

func cutToFit(r broker.Record, to broker.Writer) broker.Record {
	if to.Excess(r) > 0 {
		r = withReason(r, fmt.Sprintf("its value, of %d bytes, is cut short here", len(r.Value)))
		r.Value = r.Value[:max(len(r.Value)-to.Excess(r), 0)]
	}
	return r
}

// withReason adds to a record's, which is its first header if it has any.
func withReason(r broker.Record, more string) broker.Record {
	if r.Headers = slices.Clone(r.Headers); r.Headers == nil {
		r.Headers = []broker.Header{{Name: "granary-reason", Value: more}}
	} else {
		r.Headers[0].Value += "; " + more
	}
	return r
}
