package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/granary/granary/internal/streams/broker"
)

const (
	// transactionTimeout is how long a transaction holds up readers if its writer dies and has no successor.
	transactionTimeout = time.Minute
	abortWait          = 500 * time.Millisecond
	searchWait         = 8 * time.Second
	// A batch of one record takes up to batchOverhead more than its key, value and headers, and headerOverhead for each of those.
	batchOverhead, headerOverhead = 96, 6
	// franz-go takes limits on a batch between these, and the usual one is its default.
	leastBatch, usualBatch, mostBatch = 512, 1_000_012, 64 << 20
)

// A writer commits each batch's token in the batch's transaction, as the metadata of offsets of the sink's own
// topic. Its name is that of their group, and its transactional id.
type writer struct {
	*kgo.Client
	topic, name       string
	source            *client
	partitions, limit int
	next              mark
	records           []kgo.Record
	pointers          []*kgo.Record
}

func (c *client) Write(ctx context.Context, name string) (broker.Writer, error) {
	e, err := c.Look(ctx, 0)
	if err != nil {
		return nil, err
	}
	limit, err := c.batchLimit(ctx)
	if err != nil {
		return nil, err
	}
	producer, err := kgo.NewClient(slices.Concat(c.options, []kgo.Opt{
		kgo.ProducerBatchMaxBytes(limit),
		kgo.TransactionalID(name), kgo.TransactionTimeout(transactionTimeout), kgo.MaxBufferedRecords(1 << 20), // a batch is smaller
	})...)
	if err != nil {
		return nil, err
	}
	c.writer = &writer{Client: producer, topic: c.topic, name: name, source: c, partitions: e.Partitions, limit: int(limit)}
	// The broker raises the id's epoch, and first completes or aborts any transaction that it has.
	return c.writer, persist(ctx, func() (err error) {
		if c.writer.next.Producer, _, err = producer.ProducerID(ctx); err == nil {
			c.writer.next.From, err = c.offsets(ctx, latest, upTo(e.Partitions)...)
		}
		return err
	})
}

// batchLimit returns the topic's, or the usual one if the user may not see that. franz-go does
// not split a batch that the broker refuses, and itself refuses a record above its own limit.
func (c *client) batchLimit(ctx context.Context) (int32, error) {
	const name = "max.message.bytes"
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: c.topic, ConfigNames: []string{name}}}
	reply, err := request.RequestWith(ctx, c)
	if err != nil {
		return 0, err
	}
	for _, r := range reply.Resources {
		for _, config := range r.Configs {
			if config.Name == name && config.Value != nil {
				limit, err := strconv.ParseInt(*config.Value, 10, 32)
				return int32(min(max(limit, leastBatch), mostBatch)), err
			}
		}
	}
	return usualBatch, nil
}

// close tries to abort an open transaction, for which readers would wait.
func (w *writer) close() {
	ctx, cancel := context.WithTimeout(context.Background(), abortWait)
	defer cancel()
	if w.AbortBufferedRecords(ctx) == nil {
		_ = w.EndTransaction(ctx, kgo.TryAbort) // or else the next writer does, or the time-out
	}
	w.Close()
}

func (w *writer) Excess(r broker.Record) int {
	size := batchOverhead + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += headerOverhead + len(h.Name) + len(h.Value)
	}
	return size - w.limit
}

func (w *writer) Write(ctx context.Context, records []broker.Record) error {
	// franz-go ignores the context of a record that may have been written. That is safe, since no later batch follows.
	defer context.AfterFunc(ctx, w.UnsafeAbortBufferedRecords)()
	if err := w.BeginTransaction(); err != nil {
		return err
	}
	id, epoch, err := w.ProducerID(ctx)
	if err != nil {
		return err
	}
	w.records, w.pointers = slices.Grow(w.records[:0], len(records))[:len(records)], w.pointers[:0]
	now := time.Now()
	for i := range records {
		r := &records[i]
		w.records[i] = kgo.Record{Topic: w.topic, Key: r.Key, Value: r.Value, Timestamp: now}
		for _, h := range r.Headers {
			w.records[i].Headers = append(w.records[i].Headers, kgo.RecordHeader{Key: h.Name, Value: []byte(h.Value)})
		}
		w.pointers = append(w.pointers, &w.records[i])
	}
	if err := w.ProduceSync(ctx, w.pointers...).FirstErr(); errors.Is(err, kerr.MessageTooLarge) {
		return fmt.Errorf("%w; raise max.message.bytes of topic %s, and let the sink's user describe its configuration", err, w.topic)
	} else if err != nil {
		return cmp.Or(ctx.Err(), err)
	} else if err := w.addMark(ctx, id, epoch); err != nil {
		return err
	} else if laterID, laterEpoch, err := w.ProducerID(ctx); err != nil || laterID != id || laterEpoch != epoch {
		return cmp.Or(err, errors.New("the transaction has been aborted"))
	}
	w.next.Producer = id
	return w.EndTransaction(ctx, kgo.TryCommit)
}

// addMark commits the offsets after the batch's records, so that lag monitors find nothing amiss with the group.
func (w *writer) addMark(ctx context.Context, id int64, epoch int16) error {
	ends := map[int32]int64{}
	for i := range w.records {
		ends[w.records[i].Partition] = w.records[i].Offset + 1
	}
	maps.Copy(w.next.From, ends)
	add, commit, t := kmsg.NewPtrAddOffsetsToTxnRequest(), kmsg.NewPtrTxnOffsetCommitRequest(), kmsg.TxnOffsetCommitRequestTopic{Topic: w.topic}
	for partition, end := range ends {
		p := kmsg.NewTxnOffsetCommitRequestTopicPartition()
		p.Partition, p.Offset, p.Metadata = partition, end, &w.next.Token
		t.Partitions = append(t.Partitions, p)
	}
	add.TransactionalID, add.ProducerID, add.ProducerEpoch, add.Group = w.name, id, epoch, w.name
	commit.TransactionalID, commit.ProducerID, commit.ProducerEpoch, commit.Group, commit.Topics = w.name, id, epoch, w.name, append(commit.Topics, t)
	return persist(ctx, func() error {
		added, err := add.RequestWith(ctx, w)
		if err != nil || added.ErrorCode != 0 {
			return cmp.Or(err, kerr.ErrorForCode(added.ErrorCode))
		}
		committed, err := commit.RequestWith(ctx, w)
		for i := 0; err == nil && i < len(committed.Topics); i++ {
			for _, p := range committed.Topics[i].Partitions {
				err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
			}
		}
		return err
	})
}
