// Package format1 reads rings that were stored in format 1, and speaks version 1 of the
// protocol to the producers of the release that wrote it, which outlive its nodes in a
// rolling upgrade. Nothing here writes that format.
package format1

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/journal"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/messages"
)

// Protocol is the signature of its calls, and the first byte of its records.
const Protocol = 1

// defaultEvery is the time between checkpoints that it stored for a ring that asked for none.
const defaultEvery = time.Second

// A Definition is the JSON that it stores and sends, less what is of no use now.
type Definition struct {
	Name, ID        string
	Version         uint64
	Shards          int
	Program         string
	Forms           []form
	Sends           bool
	Needs           gpu.Feature
	Labels          map[string]string
	Device          string
	Generation      uint64
	Paused, Deleted bool
	Keeper          string
}

type form struct {
	Handler, State, Message, Reply string
	MaxKeyLen, StateBytes          uint32
}

// A Position is a named producer's.
type Position struct {
	Ring        RingName
	Producer    string
	Incarnation uint64
	Position    int64
	Counts      []uint64
}

// A RingName names a ring.
type RingName struct{ Name, ID string }

func unseal(r store.Record, into any) error {
	body, err := journal.Body(r, Protocol)
	if err == nil {
		if err = json.Unmarshal(body, into); err != nil {
			err = fmt.Errorf("%w: the ring's record %q %q: %w", journal.ErrDamaged, r.Key, r.Name, err)
		}
	}
	return err
}

// Unconverted reports whether a definition was read from format 1. Its program then has only needs and forms.
func Unconverted(d *schema.Definition) bool { return d.Format1 != nil && d.Program().GetId() == 0 }

// DefinitionIn returns that of a record of either format.
func DefinitionIn(r store.Record) (*schema.Definition, error) {
	d := new(schema.Definition)
	if err := journal.Unseal(r, d); !errors.Is(err, journal.ErrOlder) {
		return d, err
	}
	var old Definition
	if err := unseal(r, &old); err != nil {
		return nil, err
	}
	p := &schema.Program{Needs: uint64(old.Needs), Labels: old.Labels, Device: old.Device}
	for _, f := range old.Forms {
		p.Members = append(p.Members, &schema.Member{Form: &schema.Form{Handler: f.Handler}})
	}
	return &schema.Definition{
		Name: old.Name, Id: old.ID, Revision: old.Version, Shardings: []uint32{uint32(old.Shards)}, Programs: []*schema.Program{p}, Sends: old.Sends,
		Paused: old.Paused, Deleted: old.Deleted, Keeper: old.Keeper, Format1: &schema.Format1{Generation: old.Generation, Program: old.Program},
	}, nil
}

// ReadDefinition returns nil if there is no ring of that name.
func ReadDefinition(ctx context.Context, s store.Store, name string) (*schema.Definition, error) {
	record, found, err := s.Get(ctx, sharded.RegistryKind, journal.DefinitionID(name))
	if !found {
		return nil, err
	}
	return DefinitionIn(record)
}

var storedID = regexp.MustCompile(`(?:"ID":"|\x12\x1a)([A-Z2-7]{26})`)

// SalvageID returns the id in a damaged definition of either format, or "".
func SalvageID(r store.Record) string {
	if id := storedID.FindSubmatch(r.Value); id != nil {
		return string(id[1])
	}
	return ""
}

// ReadPosition returns one of either format, which is empty if there is none.
func ReadPosition(ctx context.Context, s store.Store, id store.RecordID) (*schema.Position, error) {
	p := new(schema.Position)
	record, found, err := s.Get(ctx, sharded.RegistryKind, id)
	if !found {
		return p, err
	} else if err := journal.Unseal(record, p); !errors.Is(err, journal.ErrOlder) {
		return p, err
	}
	var old Position
	err = unseal(record, &old)
	return &schema.Position{Incarnation: old.Incarnation, Position: old.Position, Unstamped: old.Counts}, err
}

// ProgramID names the first record of all that a ring has had of programs.
func ProgramID(ring string) store.RecordID {
	return store.RecordID{Key: "program " + ring, Class: store.Ring}
}

// ReadProgram returns that of an unconverted definition, with nothing that its source
// decides. blob is given each source and buffer.
func ReadProgram(ctx context.Context, s store.Store, d *schema.Definition, blob func([]byte) (*schema.Blob, error)) (*schema.Program, error) {
	var encoded []byte
	from := ProgramID(d.Name)
	from.Name = d.Format1.Program
	for r, err := range journal.Records(ctx, s, sharded.RegistryKind, from) {
		var body []byte
		if err == nil && r.Name == fmt.Sprintf("%s %04d", from.Name, len(encoded)/sharded.PageBytes) {
			body, err = journal.Body(r, Protocol)
		}
		if encoded = append(encoded, body...); err != nil {
			return nil, err
		}
	}
	var old struct {
		Members []struct {
			Source                           []byte
			MaxKeyLen                        uint32
			InitialKeys, MaxKeys, IdleExpiry int64
			Sizes                            struct{ Lanes, QueueSize, SpillSize, StepBudget, ParkAfter int64 }
			Buffers                          map[string]struct {
				Len   uint64
				Bytes []byte
			}
		}
		Every  time.Duration
		Needs  gpu.Feature
		Labels map[string]string
		Device string
	}
	err := json.Unmarshal(encoded, &old)
	if err != nil {
		return nil, fmt.Errorf("%w: the store lacks the program of ring %q", journal.ErrDamaged, d.Name)
	}
	if old.Every == defaultEvery {
		old.Every = 0
	}
	p := &schema.Program{Id: 1, CheckpointEvery: int64(old.Every), Needs: uint64(old.Needs), Labels: old.Labels, Device: old.Device}
	for _, o := range old.Members {
		m := &schema.Member{
			Form: &schema.Form{MaxKeyLen: o.MaxKeyLen}, InitialKeys: o.InitialKeys, MaxKeys: o.MaxKeys, IdleExpiry: o.IdleExpiry, Lanes: o.Sizes.Lanes,
			QueueSize: o.Sizes.QueueSize, SpillSize: o.Sizes.SpillSize, StepBudget: o.Sizes.StepBudget, ParkAfter: o.Sizes.ParkAfter,
		}
		if m.Source, err = blob(o.Source); err != nil {
			return nil, err
		}
		for name, b := range o.Buffers {
			stored, err := blob(b.Bytes)
			if err != nil {
				return nil, err
			}
			m.Buffers = append(m.Buffers, &schema.Buffer{Name: name, Length: b.Len, Blob: stored, Deployed: stored.Hash})
		}
		p.Members = append(p.Members, m)
	}
	return p, nil
}

// ShardID names the first record of a shard.
func ShardID(shard int) store.RecordID {
	return store.RecordID{Key: strconv.Itoa(shard), Class: store.Ring}
}

// ReadShard returns the pages that make up a shard, in order.
func ReadShard(ctx context.Context, s store.Store, d *schema.Definition, shard int) ([]*schema.Page, error) {
	var head struct {
		First, Next   uint64
		FaultsDropped uint64
	}
	var stream []byte
	next, from := uint64(0), ShardID(shard)
	from.Name = fmt.Sprintf("%016x", d.Format1.Generation)
	for r, err := range journal.Records(ctx, s, d.Kind(), from) {
		switch {
		case err != nil:
		case r.Name == from.Name:
			err = unseal(r, &head)
			next = head.First
		case next < head.Next && r.Name == fmt.Sprintf("%s %016x", from.Name, next):
			var body []byte
			body, err = journal.Body(r, Protocol)
			stream, next = append(stream, body...), next+1
		}
		if err != nil {
			return nil, err
		}
	}
	var pages []*schema.Page
	in := reader{rest: stream}
	for len(in.rest) > 0 {
		pages = append(pages, in.segment(uint32(shard), d.Shards(), head.FaultsDropped)...)
	}
	if next != head.Next || in.failed {
		return nil, fmt.Errorf("%w: a part of the checkpoint of shard %d is missing or malformed; restore the store from a backup", messages.ErrBadState, shard)
	}
	return pages, nil
}

// segment reads what one checkpoint changed.
func (r *reader) segment(shard uint32, shards int, faultsDropped uint64) []*schema.Page {
	taken, ledger := schema.TickOf(time.UnixMilli(int64(r.number()))), new(schema.Page)
	for n := r.count(); n > 0 && !r.failed; n-- {
		m := &schema.Mark{Producer: r.text(), Origin: &schema.Origin{Shard: shard}, Count: r.number(), Incarnation: r.number()}
		if m.Expires, m.Answers = int64(r.number())*int64(time.Second/ring.Tick), r.answers(); m.Incarnation > 0 {
			m.Reaches = []*schema.Reach{{Range: schema.RangeOf(int(shard), shards), Unstamped: m.Count, Shard: shard}}
		}
		ledger.Notes = append(ledger.Notes, &schema.Note{Mark: m})
	}
	for n := r.count(); n > 0 && !r.failed; n-- {
		o, _ := &schema.Outbox{Shard: r.below(shards), Acked: r.number()}, r.number()
		for n := r.count(); n > 0 && !r.failed; n-- {
			o.Batches = append(o.Batches, r.batch())
		}
		ledger.Notes = append(ledger.Notes, &schema.Note{Outbox: o})
	}
	if changed, faults := r.number() == 1, r.failures(); changed {
		ledger.Notes = append(ledger.Notes, &schema.Note{Faults: &schema.Faults{Kept: faults, Dropped: faultsDropped}})
	}
	pages := []*schema.Page{ledger}
	for of := range r.count() {
		pages = append(pages, &schema.Page{Actors: &schema.Actors{Ring: of, Taken: taken, Slots: r.bytes()}})
	}
	return pages
}
