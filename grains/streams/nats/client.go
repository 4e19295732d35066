// Package nats lets the nodes of a program run sources and sinks whose URLs start with nats://.
// The server must have JetStream. Import it for that effect:
//
//	import _ "github.com/granary/granary/grains/streams/nats"
package nats

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/granary/granary/internal/streams/broker"
)

func init() { broker.Drivers["nats"] = connect }

// A client never reconnects, so that no message follows one that was lost with a connection.
type client struct {
	conn *nats.Conn
	js   jetstream.JetStream
	// life ends with the connection.
	life context.Context
	// The first Look finds the stream, and may add a wildcard to the subject.
	stream  string
	subject subject
}

func connect(ctx context.Context, u *broker.URL, secret *broker.Credentials) (_ broker.Client, err error) {
	life, end := context.WithCancelCause(context.Background())
	options := []nats.Option{
		nats.Name("granary"), nats.NoReconnect(), nats.UserInfo(u.Options.Get("user"), secret.Password), nats.Token(secret.Token),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { end(err) }), // such as a lack of permission
		nats.ClosedHandler(func(*nats.Conn) { end(nats.ErrConnectionClosed) }),
	}
	if secret.TLS != nil {
		options = append(options, nats.Secure(secret.TLS))
	}
	if secret.Creds != "" {
		options = append(options, nats.UserCredentialBytes([]byte(secret.Creds)))
	}
	c := &client{life: life, subject: strings.Split(u.Topic, ".")}
	if c.conn, err = nats.Connect(strings.Join(u.Hosts, ","), options...); err != nil {
		return nil, err
	}
	if c.js, err = jetstream.New(c.conn, jetstream.WithPublishAsyncMaxPending(2*window)); err == nil {
		_, err = c.js.AccountInfo(ctx)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *client) Close() { c.conn.Close() }

// bound returns a context that also ends with the connection.
func (c *client) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(c.life, func() { cancel(context.Cause(c.life)) })
	return ctx, func() { stop(); cancel(nil) }
}

// find finds the stream that has the subject or, if there is none, the one that has the subjects below it.
func (c *client) find(ctx context.Context) error {
	for _, s := range []subject{c.subject, append(slices.Clone(c.subject), ">")} {
		var names []string
		list := c.js.StreamNames(ctx, jetstream.WithStreamListSubject(s.String()))
		for name := range list.Name() {
			names = append(names, name)
		}
		switch {
		case list.Err() != nil:
			return list.Err()
		case len(names) > 1:
			return fmt.Errorf("streams %s each have some of %s; give a subject that one stream has", strings.Join(names, " and "), s)
		case len(names) == 1:
			c.stream, c.subject = names[0], s
			return nil
		case s.wild():
			return jetstream.ErrStreamNotFound
		}
	}
	return jetstream.ErrStreamNotFound
}

func (c *client) info(ctx context.Context) (*jetstream.StreamInfo, error) {
	var err error
	var s jetstream.Stream
	if c.stream == "" {
		err = c.find(ctx)
	}
	if err == nil {
		s, err = c.js.Stream(ctx, c.stream)
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, broker.ErrNoTopic
	} else if err != nil {
		return nil, err
	}
	return s.CachedInfo(), nil
}

// Look takes a subject to have one partition, whose offsets are the stream's sequence numbers.
func (c *client) Look(ctx context.Context, _ int) (broker.Extent, error) {
	info, err := c.info(ctx)
	if err != nil {
		return broker.Extent{}, err
	}
	e := broker.Extent{
		ID:         fmt.Sprintf("nats %s %s %d", c.subject, c.stream, info.Created.Unix()),
		Partitions: 1, First: max(int64(info.State.FirstSeq), 1), End: int64(info.State.LastSeq) + 1,
	}
	if info.Config.Retention != jetstream.LimitsPolicy {
		e.Unreadable = fmt.Errorf("stream %s has retention %s, so what has been read cannot be read again after a failure; use a stream with retention Limits", c.stream, info.Config.Retention)
	}
	return e, nil
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// Create makes a stream of files for just the subject, with three copies and atomic batches if the server is one of a cluster.
func (c *client) Create(ctx context.Context) error {
	subject := c.subject.String()
	config := jetstream.StreamConfig{Name: fmt.Sprintf("%.64s_%08x", notInName.ReplaceAllString(subject, "_"), uint32(xxhash.Sum64String(subject))), Subjects: []string{subject}}
	if config.AllowAtomicPublish = c.conn.ConnectedClusterName() != ""; config.AllowAtomicPublish && len(c.conn.Servers()) >= 3 {
		config.Replicas = 3
	}
	if _, err := c.js.CreateStream(ctx, config); err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return fmt.Errorf("no stream has the subject, and none can be made: %w", err)
	}
	return nil
}

// forgetConsumer is how long the server keeps the consumer of a client that has gone.
const forgetConsumer = 30 * time.Second

// consume makes a consumer that is only this client's, and that needs no acknowledgements.
func (c *client) consume(ctx context.Context, from int64, headersOnly bool) (*reader, error) {
	consumer, err := c.js.CreateConsumer(ctx, c.stream, jetstream.ConsumerConfig{
		FilterSubject: c.subject.String(), DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: uint64(from), HeadersOnly: headersOnly,
		AckPolicy: jetstream.AckNonePolicy, InactiveThreshold: forgetConsumer, MemoryStorage: true, Replicas: 1, Description: "granary",
	})
	if err != nil {
		return nil, err
	}
	messages, err := consumer.Messages(jetstream.PullMaxBytes(max(pullBytes, 2*int(c.conn.MaxPayload()))))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(c.life, messages.Stop)
	return &reader{client: c, name: consumer.CachedInfo().Name, messages: messages, next: from}, nil
}
