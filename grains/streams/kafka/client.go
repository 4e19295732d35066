// Package kafka lets the nodes of a program run sources and sinks whose URLs start with kafka://.
// Import it for that effect:
//
//	import _ "github.com/granary/granary/grains/streams/kafka"
package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/streams/broker"
)

func init() { broker.Drivers["kafka"] = connect }

// The pause before a request is repeated doubles from the first to the last.
const firstPause, lastPause = 10 * time.Millisecond, 500 * time.Millisecond

type client struct {
	*kgo.Client
	topic   string
	options []kgo.Opt
	writer  *writer
}

func connect(ctx context.Context, u *broker.URL, secret *broker.Credentials) (_ broker.Client, err error) {
	c := &client{topic: u.Topic, options: []kgo.Opt{
		kgo.SeedBrokers(u.Hosts...), kgo.ClientID("granary"), kgo.DisableClientMetrics(), kgo.MetadataMinAge(lastPause),
		// The requests that we make ourselves name topics, and add their group to a transaction
		// themselves. Later versions do neither, and later brokers still take these.
		kgo.MaxVersions(kversion.V3_7_0()),
	}}
	if secret.TLS != nil {
		c.options = append(c.options, kgo.DialTLSConfig(secret.TLS))
	}
	switch user := (scram.Auth{User: u.Options.Get("user"), Pass: secret.Password}); u.Options.Get("sasl") {
	case "plain":
		c.options = append(c.options, kgo.SASL(plain.Auth{User: user.User, Pass: user.Pass}.AsMechanism()))
	case "scram-sha-256":
		c.options = append(c.options, kgo.SASL(user.AsSha256Mechanism()))
	case "scram-sha-512":
		c.options = append(c.options, kgo.SASL(user.AsSha512Mechanism()))
	}
	if c.Client, err = kgo.NewClient(slices.Concat(c.options, reading)...); err != nil {
		return nil, err
	} else if err := c.Ping(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *client) Close() {
	if c.writer != nil {
		c.writer.close()
	}
	c.Client.Close()
}

// persist repeats a request for as long as the broker says that it may work later, as during an election.
func persist(ctx context.Context, request func() error) (err error) {
	for range wait.Attempts(ctx, firstPause, lastPause) {
		if err = request(); !kerr.IsRetriable(err) && !errors.Is(err, kerr.ConcurrentTransactions) {
			return err
		}
	}
	return errors.Join(err, ctx.Err())
}

func (c *client) Look(ctx context.Context, partition int) (e broker.Extent, err error) {
	err = persist(ctx, func() error {
		request := kmsg.NewPtrMetadataRequest()
		request.Topics = []kmsg.MetadataRequestTopic{{Topic: &c.topic}}
		reply, err := request.RequestWith(ctx, c)
		switch {
		case err != nil:
			return err
		case len(reply.Topics) != 1 || reply.Topics[0].ErrorCode == kerr.UnknownTopicOrPartition.Code:
			return broker.ErrNoTopic
		}
		t := &reply.Topics[0]
		if e.ID, e.Partitions = fmt.Sprintf("kafka %s %x", c.topic, t.TopicID), len(t.Partitions); t.TopicID == [16]byte{} && reply.ClusterID != nil {
			e.ID += " " + *reply.ClusterID // topics have had ids since Kafka 2.8
		}
		if err = kerr.ErrorForCode(t.ErrorCode); err != nil {
			return err
		}
		firsts, err := c.offsets(ctx, earliest, int32(partition))
		if err != nil {
			return err
		}
		ends, err := c.offsets(ctx, latest, int32(partition))
		e.First, e.End = firsts[int32(partition)], ends[int32(partition)]
		return err
	})
	return e, err
}

// These stand for the ends of a partition. An open transaction's records count.
const earliest, latest = -2, -1

func (c *client) offsets(ctx context.Context, which int64, partitions ...int32) (map[int32]int64, error) {
	request, t := kmsg.NewPtrListOffsetsRequest(), kmsg.ListOffsetsRequestTopic{Topic: c.topic}
	for _, partition := range partitions {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = partition, which
		t.Partitions = append(t.Partitions, p)
	}
	request.Topics = append(request.Topics, t)
	reply, err := request.RequestWith(ctx, c)
	if err != nil {
		return nil, err
	}
	found := map[int32]int64{}
	for _, t := range reply.Topics {
		for _, p := range t.Partitions {
			found[p.Partition], err = p.Offset, cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	if err == nil && len(found) != len(partitions) {
		err = kerr.UnknownTopicOrPartition
	}
	return found, err
}

// Create takes the broker's defaults, and returns once the topic can be seen.
func (c *client) Create(ctx context.Context) error {
	request, t := kmsg.NewPtrCreateTopicsRequest(), kmsg.NewCreateTopicsRequestTopic()
	t.Topic, t.NumPartitions, t.ReplicationFactor = c.topic, -1, -1
	request.Topics = append(request.Topics, t)
	reply, err := request.RequestWith(ctx, c)
	for i := 0; err == nil && i < len(reply.Topics); i++ {
		err = kerr.ErrorForCode(reply.Topics[i].ErrorCode)
	}
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return fmt.Errorf("%w, and it cannot be made: %w", broker.ErrNoTopic, err)
	}
	return wait.Until(ctx, firstPause, func() bool {
		_, err := c.Look(ctx, 0)
		return err == nil
	})
}
