// Package journal keeps sharded rings in the store: each shard as a checkpoint and the
// logs that follow it, and each ring's definition, blobs and positions.
// docs/internals/formats.md lists the records.
package journal

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/messages"
)

const (
	// Format starts every record. A CRC-32C of all before it ends it.
	Format = 2
	// writeBytes bounds a transaction, so that the renewal of a lease never waits long behind one.
	writeBytes = 4 << 20
	// fewRecords are read or deleted at a time if they are large, and manyRecords if they are small.
	fewRecords, manyRecords = writeBytes / sharded.PageBytes, 64
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	// ErrDamaged means that a record is not as it was written.
	ErrDamaged = fmt.Errorf("%w: damaged", messages.ErrBadState)
	// ErrOlder means that a record has an earlier format than the one that was asked for.
	ErrOlder = fmt.Errorf("%w: an earlier format", messages.ErrBadState)
)

func ringID(key, name string) store.RecordID {
	return store.RecordID{Key: key, Class: store.Ring, Name: name}
}

// Seal returns the record of a message.
func Seal(id store.RecordID, m proto.Message) store.Record {
	value := append(make([]byte, 0, proto.Size(m)+5), Format)
	value, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(value, m)
	if err != nil {
		panic(err) // only a string that is not UTF-8 can fail, and those have come in messages
	}
	return store.Record{RecordID: id, Value: binary.LittleEndian.AppendUint32(value, crc32.Checksum(value, castagnoli))}
}

func damaged(id store.RecordID, how string) error {
	return fmt.Errorf("%w: the ring's record %q %q %s; restore the store from a backup", ErrDamaged, id.Key, id.Name, how)
}

// Body returns what a record of some format holds.
func Body(r store.Record, format byte) ([]byte, error) {
	switch end := len(r.Value) - 4; {
	case end < 1 || crc32.Checksum(r.Value[:end], castagnoli) != binary.LittleEndian.Uint32(r.Value[end:]):
		return nil, damaged(r.RecordID, "fails its checksum")
	case r.Value[0] < format:
		return nil, ErrOlder
	case r.Value[0] > format:
		return nil, fmt.Errorf("%w: the ring is stored in format %d and this build reads up to format %d; run a newer build", messages.ErrBadState, r.Value[0], Format)
	default:
		return r.Value[1:end], nil
	}
}

// Unseal undoes Seal.
func Unseal(r store.Record, into proto.Message) error {
	body, err := Body(r, Format)
	if err == nil && proto.Unmarshal(body, into) != nil {
		err = damaged(r.RecordID, "is malformed")
	}
	return err
}

// Records yields the records of a key from a name on, in order. An error is the last that it yields.
func Records(ctx context.Context, s store.Store, kind string, from store.RecordID) iter.Seq2[store.Record, error] {
	return func(yield func(store.Record, error) bool) {
		for limit := fewRecords; ; {
			page, err := s.List(ctx, kind, from, limit)
			if err != nil {
				yield(store.Record{}, err)
				return
			}
			largest := 1
			for _, r := range page {
				if from.Name, largest = r.Name+"\x00", max(largest, len(r.Value)); !yield(r, nil) {
					return
				}
			}
			if len(page) < limit {
				return
			}
			limit = atOnce(largest)
		}
	}
}

// atOnce is how many records of a size are read or deleted at a time.
func atOnce(size int) int { return min(max(writeBytes/max(size, 1), fewRecords), manyRecords) }

// An Owner writes for a shard, as long as that has the same epoch.
type Owner struct {
	Store store.Store
	ID    store.ShardID
	Epoch int64
}

// Put writes records in order, in several transactions if they are large.
func (o Owner) Put(ctx context.Context, all ...store.Record) error {
	for some := range slices.Chunk(all, fewRecords) {
		if err := o.Store.Write(ctx, store.Write{Shard: o.ID, Epoch: o.Epoch, Put: some}); err != nil {
			return err
		}
	}
	return nil
}

// Delete deletes records of about a size, in order.
func (o Owner) Delete(ctx context.Context, size int, all ...store.RecordID) error {
	for some := range slices.Chunk(all, 4*atOnce(size)) {
		if err := o.Store.Write(ctx, store.Write{Shard: o.ID, Epoch: o.Epoch, Delete: some}); err != nil {
			return err
		}
	}
	return nil
}

// DeleteFrom deletes the records of a key from a name on, as long as match holds or is nil.
func (o Owner) DeleteFrom(ctx context.Context, from store.RecordID, match func(name string) bool) error {
	var all []store.RecordID
	size := 0
	for r, err := range Records(ctx, o.Store, o.ID.Kind, from) {
		if err != nil {
			return err
		} else if match != nil && !match(r.Name) {
			break
		}
		all, size = append(all, r.RecordID), size+len(r.Value)
	}
	return o.Delete(ctx, size/max(len(all), 1), all...)
}

// Read reads one record, and reports whether there is one.
func Read(ctx context.Context, s store.Store, kind string, id store.RecordID, into proto.Message) (bool, error) {
	record, found, err := s.Get(ctx, kind, id)
	if !found {
		return false, err
	}
	return true, Unseal(record, into)
}

// Lasting reports whether an error would come again.
func Lasting(err error) bool {
	return errors.Is(err, messages.ErrBadState) || errors.Is(err, store.ErrFenced) || errors.Is(err, messages.ErrTooLarge)
}
