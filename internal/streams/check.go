package streams

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/internal/cluster/naming"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/internal/streams/broker"
	"github.com/granary/granary/internal/streams/codec"
)

// maxStreams bounds a ring's sources and sinks together, and maxBytes their URLs and descriptors.
const maxStreams, maxBytes = 64, 1 << 20

// Check returns what a user gave, with a sink for each ring that has an output and with
// what the brokers say of the topics. It changes nothing.
func Check(ctx context.Context, r *route.Router, forms []*schema.Form, given *schema.Streams) (*schema.Streams, error) {
	if n, size := len(given.Sources)+len(given.Sinks), proto.Size(given); n > maxStreams || size > maxBytes {
		return nil, fmt.Errorf("%w: there are %d sources and sinks, described in %d bytes, and the limits are %d and %d", ring.ErrOptions, n, size, maxStreams, maxBytes)
	}
	s, err := fit(forms, given)
	if err != nil {
		return nil, err
	}
	return s, Locate(ctx, r, s, false)
}

// CheckStored says why a ring could not go on with some other handlers, and with the streams that Check has returned or else its own.
// One of its own sources must then go by timeField, as schema.Source has that.
func CheckStored(ctx context.Context, r *route.Router, d *schema.Definition, forms []*schema.Form, want *schema.Streams, timeField string) error {
	s, err := sharded.StreamsCall.Registry(ctx, r, &schema.Streams{Ring: d.Ticket("")})
	if err != nil {
		return err
	} else if len(want.Sources)+len(want.Sinks) > 0 {
		return CheckLeftOut(ctx, r, s, want)
	}
	kept := slices.DeleteFunc(s.Sources, (*schema.Source).GetRemoved)
	if len(kept) > 0 && d.Program().Members[0].Form.EventTime && !slices.ContainsFunc(kept, func(from *schema.Source) bool { return from.TimeField == timeField }) {
		return fmt.Errorf("the sources of ring %s go by --time %s; give that, or give them and the sinks again to change it", d.Name, cmp.Or(kept[0].TimeField, "record"))
	}
	_, err = fit(forms, &schema.Streams{Sources: kept, Sinks: slices.DeleteFunc(s.Sinks, (*schema.Sink).GetRemoved)})
	return err
}

func fit(forms []*schema.Form, given *schema.Streams) (*schema.Streams, error) {
	s := &schema.Streams{Stopped: given.Stopped}
	for _, from := range given.Sources {
		u, err := broker.Parse(from.Url)
		if err != nil {
			return nil, err
		} else if _, err := codec.NewInput(forms, from); err != nil {
			return nil, fmt.Errorf("%w: source %s: %w", ring.ErrOptions, u, err)
		}
		s.Sources = append(s.Sources, proto.CloneOf(from))
	}
	hasLate := slices.ContainsFunc(given.Sinks, func(to *schema.Sink) bool { return to.Output == layout.LateOutput })
	for _, to := range given.Sinks {
		u, err := broker.Parse(to.Url)
		if err != nil {
			return nil, err
		}
		sinks, err := sinksOf(forms, given.Sources, to)
		if err == nil && strings.Count(u.Topic, "*")+strings.Count(u.Topic, ">") > 1 {
			err = errors.New("its subject may have only one wildcard, which stands for the key")
		}
		if err != nil {
			return nil, fmt.Errorf("%w: sink %s: %w", ring.ErrOptions, u, err)
		}
		s.Sinks = append(s.Sinks, sinks...)
		for i := 0; to.Output == layout.FaultsOutput && forms[0].EventTime && !hasLate && i < len(forms); i++ {
			s.Sinks = append(s.Sinks, &schema.Sink{Url: to.Url, Output: layout.LateOutput, Ring: uint32(i)})
		}
	}
	return s, nil
}

// sinksOf returns one for each ring that has an output. Only those that a source feeds have replies.
func sinksOf(forms []*schema.Form, sources []*schema.Source, to *schema.Sink) (all []*schema.Sink, err error) {
	fed := map[int]bool{0: len(sources) == 0}
	for _, from := range sources {
		in, _ := codec.NewInput(forms, from) // it has been checked
		fed[in.Ring] = true
	}
	var names []string
	for of, f := range forms {
		for _, o := range f.Outputs {
			names = append(names, o.Name)
		}
		o := f.Output(of, to.Output)
		switch {
		case o == nil || o.Name == layout.RepliesOutput && !fed[of]:
			continue
		case !AsTheyCame(o.Name):
			_, err = codec.For(o.Type, to.Protobuf)
		case to.Protobuf != nil:
			err = errors.New("its records are written as their source has them, so it takes no protobuf message")
		}
		if err != nil {
			return nil, err
		}
		all = append(all, &schema.Sink{Url: to.Url, Output: to.Output, Protobuf: to.Protobuf, Ring: uint32(of)})
	}
	switch {
	case all != nil:
		return all, nil
	case to.Output == layout.LateOutput:
		return nil, errors.New("the ring goes by the wall clock, so no message is late")
	}
	return nil, fmt.Errorf("the ring publishes to no output %.100q; it has %q, besides streams.Replies, Failed and Late", to.Output, names)
}

// AsTheyCame reports whether an output has the ring's own messages.
func AsTheyCame(output string) bool {
	return output == layout.FaultsOutput || output == layout.LateOutput
}

// Locate fills in what the brokers say of the topics. With create, it makes those that are missing and may be made.
func Locate(ctx context.Context, r *route.Router, s *schema.Streams, create bool) error {
	seen := map[string]bool{}
	ask := func(url string, sink bool, use string) (*schema.Topic, error) {
		u, err := broker.Parse(url)
		if err != nil {
			return nil, err
		}
		topic, err := TopicCall.Call(ctx, r, naming.ShardID{Kind: DriverKind(u.Scheme), Name: "0"}, 1, &schema.TopicRequest{Url: url, Sink: sink, Create: create})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", u, NoDriver(err, u.Scheme))
		}
		id := topic.Id
		if id == "" {
			id = u.String()
		}
		if seen[id] || seen[id+use] {
			return nil, fmt.Errorf("%w: %s is given twice, or as both a source and a sink", ring.ErrOptions, u)
		}
		seen[id+use] = true
		return topic, nil
	}
	for _, from := range s.Sources {
		topic, err := ask(from.Url, false, "")
		if err != nil {
			return err
		}
		from.TopicId, from.Partitions = topic.Id, topic.Partitions
	}
	for _, to := range s.Sinks {
		topic, err := ask(to.Url, true, fmt.Sprint(" ", to.Ring, to.Output))
		if err != nil {
			return err
		}
		to.TopicId = topic.Id
	}
	return nil
}
