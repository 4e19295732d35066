package kafka

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/granary/granary/internal/streams/broker"
)

// A mark tells whether a batch was committed. Its token is in the batch's transaction. Should Kafka forget
// that, the batch is still in the topic: it is the producer's first from these offsets, by partition.
type mark struct {
	Token    string
	Producer int64
	From     map[int32]int64
}

func (w *writer) Mark() string {
	w.next.Token = rand.Text()
	encoded, _ := json.Marshal(w.next) // it has only text and numbers
	return string(encoded)
}

func (w *writer) Recover(ctx context.Context, text string) (all bool, _ []broker.Place, err error) {
	var m mark
	if err := json.Unmarshal([]byte(text), &m); err != nil {
		return false, nil, err
	}
	// To a request for all of a group's offsets, a broker need not say that a partition's first is still pending.
	request, t := kmsg.NewPtrOffsetFetchRequest(), kmsg.OffsetFetchRequestTopic{Topic: w.topic, Partitions: upTo(w.partitions)}
	request.Group, request.RequireStable, request.Topics = w.name, true, append(request.Topics, t)
	remembered := false // offsets expire in the order of their commits
	err = persist(ctx, func() error {
		reply, err := request.RequestWith(ctx, w)
		if err != nil || reply.ErrorCode != 0 {
			return cmp.Or(err, kerr.ErrorForCode(reply.ErrorCode))
		}
		for _, t := range reply.Topics {
			for _, p := range t.Partitions {
				if err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode)); p.Metadata != nil && *p.Metadata != "" {
					all, remembered = all || *p.Metadata == m.Token, true
				}
			}
		}
		return err
	})
	if err == nil && !remembered || errors.Is(err, kerr.GroupIDNotFound) {
		all, err = w.search(ctx, m)
	}
	return all, nil, err
}

// search reads the topic until it finds how a batch's transaction ended.
func (w *writer) search(ctx context.Context, m mark) (committed bool, _ error) {
	firsts, err1 := w.source.offsets(ctx, earliest, upTo(w.partitions)...)
	ends, err2 := w.source.offsets(ctx, latest, upTo(w.partitions)...)
	if err := cmp.Or(err1, err2); err != nil {
		return false, err
	}
	unread, found := map[int32]kgo.Offset{}, map[int32]bool{}
	for partition, end := range ends {
		if from := max(m.From[partition], firsts[partition]); from < end {
			unread[partition] = kgo.NewOffset().At(from)
		}
	}
	if len(unread) == 0 {
		return false, nil
	}
	reader, err := kgo.NewClient(slices.Concat(w.source.options, []kgo.Opt{kgo.KeepControlRecords(), kgo.FetchMaxWait(pollWait)})...)
	if err != nil {
		return false, err
	}
	defer reader.Close()
	for reader.AddConsumePartitions(map[string]map[int32]kgo.Offset{w.topic: maps.Clone(unread)}); len(unread) > 0; {
		polling, cancel := context.WithTimeout(ctx, searchWait)
		fetches := reader.PollFetches(polling)
		if cancel(); fetches.Err() != nil {
			return false, fmt.Errorf("reading topic %s for the last batch: %w", w.topic, fetches.Err())
		}
		for r := range fetches.RecordsAll() {
			switch {
			case r.ProducerID != m.Producer:
			case !r.Attrs.IsControl():
				found[r.Partition] = true
			case found[r.Partition] && len(r.Key) >= 4: // a version and a type
				return kmsg.ControlRecordKeyType(binary.BigEndian.Uint16(r.Key[2:])) == kmsg.ControlRecordKeyTypeCommit, nil
			}
			if r.Offset+1 >= ends[r.Partition] && !found[r.Partition] {
				delete(unread, r.Partition)
			}
		}
	}
	return false, nil
}

func upTo(partitions int) (all []int32) {
	for partition := range int32(partitions) {
		all = append(all, partition)
	}
	return all
}
