package host

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/internal/streams/broker"
)

// An outlet is a sink's connection to a topic.
type outlet struct {
	broker.Writer
	client       broker.Client
	url, topicID string
	opened       time.Time
}

var errOtherTopic = errors.New("the topic has been deleted and made again")

// open connects to a topic, which must have an id unless that is empty. With aside, it is for records that are too large.
func (s *sink) open(ctx context.Context, u *broker.URL, aside bool, id string) (*outlet, error) {
	client, err := s.host.connect(ctx, u)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("granary.%s.%s.%d", s.ring.Ring, s.ring.Id, s.plan.Number)
	if aside {
		name += ".failed"
	}
	e, err := look(ctx, client, 0)
	o := &outlet{client: client, topicID: e.ID, opened: time.Now()}
	if err == nil && id != "" && id != e.ID {
		err = errOtherTopic
	} else if err == nil {
		err = briefly(ctx, func(ctx context.Context) (err error) {
			o.Writer, err = client.Write(ctx, name)
			return err
		})
	}
	if err != nil {
		client.Close()
		return nil, err
	}
	return o, nil
}

// reopen gives the sink a new outlet to its own topic or to that of failed records, in place of any that it has.
func (s *sink) reopen(ctx context.Context, o **outlet, to *schema.Sink) error {
	(*o).close()
	*o = nil
	u, err := broker.Parse(to.Url)
	if err == nil {
		*o, err = s.open(ctx, u, to != s.plan.Sink, "")
	}
	if err == nil {
		(*o).url = to.Url
	}
	return err
}

func (o *outlet) close() {
	if o != nil {
		o.client.Close()
	}
}
