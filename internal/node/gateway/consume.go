package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/producer"
)

// A consumer is the state of one Consume.
type consumer struct {
	openRing
	pulled *producer.Subscription
}

func (g *gateway) Consume(stream wire.Granary_ConsumeServer) error {
	var c consumer
	defer func() {
		if c.form != nil {
			g.producers.shut(c.openRing)
		}
	}()
	return each(stream, func(ctx context.Context, r *wire.ConsumeRequest) (page *wire.RingPage, err error) {
		if c.pulled != nil {
			page, err = c.next(ctx, r)
		} else if c.openRing, err = g.open(ctx, r.Consumer.GetName(), ""); err == nil {
			page, err = c.start(ctx, r)
		}
		if err != nil {
			return nil, refusal(err)
		}
		page.Cursor = c.pulled.Cursor()
		return page, nil
	})
}

func (g *gateway) DeleteConsumer(ctx context.Context, name *wire.ConsumerName) (*wire.DeleteConsumerResponse, error) {
	r, err := g.open(ctx, name.Name, "")
	if err != nil {
		return nil, refusal(err)
	}
	defer g.producers.shut(r)
	from, _, err := r.sourceOf(name)
	if err == nil {
		err = r.DeleteConsumer(ctx, from)
	}
	return new(wire.DeleteConsumerResponse), refusal(err)
}

func (r openRing) sourceOf(name *wire.ConsumerName) (producer.Source, *wire.ValueType, error) {
	var has []string
	for _, o := range outputsOf(r.form) {
		if has = append(has, o.Name); o.Name == name.Output {
			var d describer
			t := d.spelt(o.Type)
			from := producer.Source{Ring: r.of, Output: o.Name, Type: o.Type, Size: int(t.GetSize()), Consumer: name.Consumer}
			return from, t, cmp.Or(d.err, sharded.CheckName("consumer", name.Consumer))
		}
	}
	return producer.Source{}, nil, fmt.Errorf("%w: %s publishes to no output %.80q; it has %q", ring.ErrOptions, r.form.Handler, name.Output, has)
}

func (c *consumer) start(ctx context.Context, r *wire.ConsumeRequest) (*wire.RingPage, error) {
	from, t, err := c.sourceOf(r.Consumer)
	if from.From = r.Cursor; err == nil {
		c.pulled, err = c.Subscribe(ctx, from)
	}
	return &wire.RingPage{Type: t}, err
}

// next waits for one publication, and adds those that have arrived with it.
func (c *consumer) next(ctx context.Context, r *wire.ConsumeRequest) (page *wire.RingPage, err error) {
	if page = new(wire.RingPage); r.Commit {
		err = c.pulled.Commit(ctx)
	}
	if err != nil || r.WaitMilliseconds == nil {
		return page, err
	}
	waiting, enough := context.WithTimeout(ctx, time.Duration(*r.WaitMilliseconds)*time.Millisecond)
	defer enough()
	for {
		key, value, err := c.pulled.Next(waiting)
		missed, gap := errors.AsType[producer.Missed](err)
		switch page.Missed = uint64(missed); {
		case err != nil && (gap || page.Keys != nil || errors.Is(err, waiting.Err())): // an end comes again
			return page, nil
		case err != nil || !c.add(page, key, value):
			return page, err
		}
		enough()
	}
}
