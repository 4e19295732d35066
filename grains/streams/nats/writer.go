package nats

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/granary/granary/internal/streams/broker"
)

// A writer gives each message its place as its id, so the server drops a repeat that comes within the stream's
// window. A mark is a sequence number, from which the next writer finds what was written however long ago.
type writer struct {
	*client
	name string
	next int64
	// alone is set if the server is in no cluster, and atomic if the writer uses atomic batches instead.
	alone, atomic bool
	// depth is how many messages of one key may be in flight outside such a batch.
	depth int
}

const idFormat = "%x %d %d %d"

func (c *client) Write(ctx context.Context, name string) (broker.Writer, error) {
	info, err := c.info(ctx)
	if err != nil {
		return nil, err
	}
	w := &writer{client: c, name: name + " ", next: int64(info.State.LastSeq) + 1, depth: 1}
	// The stream may be on other servers than the one that is connected.
	if w.alone = c.conn.ConnectedClusterName() == "" && (info.Cluster == nil || info.Cluster.Name == ""); w.alone {
		w.depth = window
	} else {
		w.atomic = info.Config.AllowAtomicPublish
	}
	return w, nil
}

func (w *writer) Mark() string { return strconv.FormatInt(w.next, 10) }

func (w *writer) message(r *broker.Record) *nats.Msg {
	m, p := w.subject.address(string(r.Key)), r.Place
	for _, h := range r.Headers {
		m.Header.Set(h.Name, h.Value)
	}
	m.Header.Set(jetstream.MsgIDHeader, w.name+fmt.Sprintf(idFormat, p.Type, p.Sharding, p.Shard, p.Number))
	m.Data = r.Value
	return m
}

func (w *writer) Recover(ctx context.Context, mark string) (_ bool, some []broker.Place, _ error) {
	from, err := strconv.ParseInt(mark, 10, 64)
	if err != nil {
		return false, nil, err
	}
	// To read a queue would be to take its messages. And where later messages replace earlier ones, to
	// write again only those that are gone would bring back old values.
	info, err := w.info(ctx)
	if err != nil || info.Config.Retention != jetstream.LimitsPolicy || info.Config.MaxMsgsPerSubject > 0 {
		return false, nil, err
	}
	r, err := w.consume(ctx, from, true)
	if err != nil {
		return false, nil, err
	}
	defer r.messages.Stop()
	for end := int64(info.State.LastSeq) + 1; r.next < end; { // each turn takes up to a second's worth
		if lag, err := r.Lag(ctx, broker.Extent{End: end}, r.next); err != nil || lag == 0 {
			return false, some, err
		}
		polling, cancel := context.WithTimeout(ctx, pollWait)
		for more := true; more; {
			m, about, err := r.take(polling)
			if err != nil {
				cancel()
				return false, nil, err
			} else if m == nil {
				break
			}
			var p broker.Place
			if id, ours := strings.CutPrefix(m.Headers().Get(jetstream.MsgIDHeader), w.name); ours {
				if _, err := fmt.Sscanf(id, idFormat, &p.Type, &p.Sharding, &p.Shard, &p.Number); err == nil {
					some = append(some, p)
				}
			}
			r.next = int64(about.Sequence.Stream) + 1
			more = about.NumPending > 0 && r.next < end
		}
		cancel()
	}
	return false, some, nil
}
