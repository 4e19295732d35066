package host

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"iter"
	"slices"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/messages"
)

const (
	// format starts every record. A CRC-32C of all before it ends it.
	format = 1
	// writeBytes bounds a transaction, so that the renewal of a lease never waits long behind a checkpoint.
	writeBytes = 4 << 20
	// pageRecords is how many records are read, and deleteRecords how many are deleted, at a time.
	pageRecords, deleteRecords = 32, 64
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func seal(id store.RecordID, body []byte) store.Record {
	value := append(append(make([]byte, 0, len(body)+5), format), body...)
	return store.Record{RecordID: id, Value: binary.LittleEndian.AppendUint32(value, crc32.Checksum(value, castagnoli))}
}

func intact(r store.Record) bool {
	end := len(r.Value) - 4
	return end >= 1 && crc32.Checksum(r.Value[:end], castagnoli) == binary.LittleEndian.Uint32(r.Value[end:])
}

func unseal(r store.Record) ([]byte, error) {
	switch {
	case !intact(r):
		return nil, fmt.Errorf("%w: the ring's record %q %q is damaged; restore the store from a backup", messages.ErrBadState, r.Key, r.Name)
	case r.Value[0] != format:
		return nil, fmt.Errorf("%w: the ring is stored in format %d and this build reads format %d; run a newer build", messages.ErrBadState, r.Value[0], format)
	}
	return r.Value[1 : len(r.Value)-4], nil
}

func unsealJSON(r store.Record, into any) error {
	body, err := unseal(r)
	if err == nil {
		if err = json.Unmarshal(body, into); err != nil {
			err = fmt.Errorf("%w: the ring's record %q %q: %w", messages.ErrBadState, r.Key, r.Name, err)
		}
	}
	return err
}

// sealChunks cuts bytes into records, which id names from 0.
func sealChunks(body []byte, id func(int) store.RecordID) (records []store.Record) {
	for chunk := range slices.Chunk(body, sharded.ChunkBytes) {
		records = append(records, seal(id(len(records)), chunk))
	}
	return records
}

// records yields all the records of a key, in order of name.
func records(ctx context.Context, s store.Store, kind, key string, failed *error) iter.Seq[store.Record] {
	return func(yield func(store.Record) bool) {
		for from := (store.RecordID{Key: key, Class: store.Ring}); ; {
			page, err := s.List(ctx, kind, from, pageRecords)
			if err != nil {
				*failed = err
				return
			}
			for _, r := range page {
				if from.Name = r.Name + "\x00"; !yield(r) {
					return
				}
			}
			if len(page) < pageRecords {
				return
			}
		}
	}
}

// put writes records for a shard, in several transactions if they are large.
func put(ctx context.Context, s mesh.Shard, all ...store.Record) error {
	for some := range slices.Chunk(all, writeBytes/sharded.ChunkBytes) {
		if err := s.Node.Store().Write(ctx, store.Write{Shard: s.ID, Epoch: s.Epoch, Put: some}); err != nil {
			return err
		}
	}
	return nil
}

func discard(ctx context.Context, s mesh.Shard, all []store.RecordID) error {
	for some := range slices.Chunk(all, deleteRecords) {
		if err := s.Node.Store().Write(ctx, store.Write{Shard: s.ID, Epoch: s.Epoch, Delete: some}); err != nil {
			return err
		}
	}
	return nil
}
