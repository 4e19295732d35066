package nats

import (
	"cmp"
	"context"
	"fmt"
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
	// created tells the stream from a later one of its name.
	created, next int64
	limit         int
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
	w := &writer{client: c, name: name + " ", created: info.Created.Unix(), next: int64(info.State.LastSeq) + 1, limit: int(c.conn.MaxPayload()), depth: 1}
	if most := int(info.Config.MaxMsgSize); most > 0 {
		w.limit = min(w.limit, most)
	}
	// The stream may be on other servers than the one that is connected.
	if w.alone = c.conn.ConnectedClusterName() == "" && (info.Cluster == nil || info.Cluster.Name == ""); w.alone {
		w.depth = window
	} else {
		w.atomic = info.Config.AllowAtomicPublish
	}
	return w, nil
}

func (w *writer) Mark() string { return fmt.Sprint(w.created, w.next) }

func (w *writer) Excess(r broker.Record) int {
	const otherHeaders = 256 // at most
	if most := 2*len(r.Key) + len(r.Value) + len(w.name) + otherHeaders; r.Headers == nil && most <= w.limit {
		return 0
	}
	m := w.message(&r)
	return m.Size() - len(m.Subject) - w.limit
}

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
	var created, from int64
	if _, err := fmt.Sscan(mark, &created, &from); err != nil {
		return false, nil, err
	}
	// To read a queue would be to take its messages. And where later messages replace earlier ones, to
	// write again only those that are gone would bring back old values.
	info, err := w.info(ctx)
	if err != nil || info.Config.Retention != jetstream.LimitsPolicy || info.Config.MaxMsgsPerSubject > 0 {
		return false, nil, cmp.Or(err, broker.ErrOnlyRepeats)
	}
	if created != w.created || from > int64(info.State.LastSeq)+1 { // the stream has been made again
		from = 1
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
