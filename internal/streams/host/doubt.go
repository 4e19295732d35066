package host

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/internal/sharded/journal"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/internal/streams/broker"
)

// save stores a batch, with what has been written so far.
func (s *sink) save(ctx context.Context, batch *schema.SinkBatch) error {
	for p := range s.written {
		batch.Written = append(batch.Written, storedPlace(p))
	}
	return (journal.Owner{Store: s.host.store, ID: s.ID, Epoch: s.Epoch}).Put(ctx, journal.Seal(journal.SinkID(s.plan.Sink.Number), batch))
}

func storedPlace(p broker.Place) *schema.Place {
	return &schema.Place{Origin: &schema.Origin{Sharding: p.Sharding, Shard: p.Shard}, Next: p.Number}
}

// recover settles the last batch of the run before. If some publications are written and not committed, it returns their type.
func (s *sink) recover(ctx context.Context) (_ *schema.Output, err error) {
	last := new(schema.SinkBatch)
	if found, err := journal.Read(ctx, s.host.store, s.ID.Kind, journal.SinkID(s.plan.Sink.Number), last); err != nil || !found {
		return nil, err
	}
	var all bool
	var some []broker.Place
	if last.Mark != "" {
		if all, some, err = s.settle(ctx, last); err != nil {
			return nil, err
		}
	}
	o := last.Cursor.GetOutput()
	if all && last.Aside != nil {
		last.Written = append(last.Written, last.Aside...)
	} else if all {
		cursor, _ := proto.Marshal(last.Cursor) // it has just been read
		sub, err := subscribe(ctx, s.handle, s.plan, o, cursor)
		if err != nil {
			return nil, err
		}
		sub.Close() // to join is to commit
	}
	hash := xxhash.Sum64String(o.GetType())
	for _, p := range last.Written {
		s.written[broker.Place{Type: hash, Sharding: p.Origin.GetSharding(), Shard: p.Origin.GetShard(), Number: p.Next}] = true
	}
	for _, p := range some {
		if p.Type == hash {
			s.written[p] = true
		}
	}
	if last.Mark != "" {
		err = s.save(ctx, &schema.SinkBatch{Cursor: last.Cursor})
	}
	if len(s.written) == 0 {
		o = nil
	}
	return o, err
}

// settle asks the broker that a batch went to what came of it. The sink may have another URL by now.
func (s *sink) settle(ctx context.Context, last *schema.SinkBatch) (all bool, some []broker.Place, _ error) {
	old, err := broker.Parse(last.Url)
	if err != nil {
		return false, nil, err
	}
	aside, now := last.Aside != nil, s.plan.Sink
	if aside && s.failed != nil {
		now = s.failed
	}
	ask := func(u *broker.URL, id string) error {
		o, err := s.open(ctx, u, aside, id)
		if err != nil {
			return err
		}
		defer o.client.Close()
		if all, some, err = o.Recover(ctx, last.Mark); errors.Is(err, broker.ErrOnlyRepeats) && (now.Url == last.Url || now.TopicId == last.TopicId) {
			return nil
		}
		return err
	}
	// It may be the same broker, which the old address or secrets no longer reach.
	u, err := broker.Parse(now.Url)
	changed := err == nil && now.Url != last.Url
	if changed && u.Scheme == old.Scheme {
		if u.Topic = old.Topic; ask(u, last.TopicId) == nil {
			return all, some, nil
		}
	}
	// A topic that was made again may have had the batch, from a writer that knew only the earlier one.
	switch err = ask(old, ""); {
	case err == nil:
		return all, some, nil
	case changed && ctx.Err() == nil && (errors.Is(err, broker.ErrNoTopic) || slices.Contains(old.Hosts, u.Options.Get("gone"))):
		s.host.log.Warn("a sink's last batch went to a topic that is gone, and is written again", "ring", s.ring.Ring, "task", s.plan.String(), "topic", old.String(), "error", err)
		return false, nil, nil
	case changed:
		return false, nil, fmt.Errorf("its last batch went to %s, which must first say how much of that it has: %w; if that broker is gone for good, add the option gone=%s to the new URL, and the whole batch is written again", old, err, old.Hosts[0])
	}
	return false, nil, err
}
