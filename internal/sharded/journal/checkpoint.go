package journal

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/schema"
)

const (
	// maxSegments bounds those of a table, and so the time to load it.
	maxSegments = 256
	// rideBytes is the size up to which a checkpoint's pages go in the write that has its head.
	rideBytes = 64 << 10
	// Ledger stands for a ring where pages are those of the ledger.
	Ledger = -1
)

func headID(shard string) store.RecordID { return ringID("heads", shard) }

func pageID(shard string, ring int, page uint64) store.RecordID {
	if ring == Ledger {
		return ringID("ledger "+shard, fmt.Sprintf("%016x", page))
	}
	return ringID(fmt.Sprint("actors ", shard, " ", ring), fmt.Sprintf("%016x", page))
}

// extents yields those of a head, each with its ring.
func extents(h *schema.Head) func(func(int, *schema.Extent) bool) {
	return func(yield func(int, *schema.Extent) bool) {
		for ring, t := range h.Tables {
			if !yield(ring, t.Pages) {
				return
			}
		}
		yield(Ledger, h.Ledger)
	}
}

// Head returns the shard's, or nil if it has none.
func (o Owner) Head(ctx context.Context) (*schema.Head, error) {
	h := new(schema.Head)
	if found, err := Read(ctx, o.Store, o.ID.Kind, headID(o.ID.Name), h); !found || err != nil {
		return nil, err
	}
	return h, nil
}

// Heads returns those of a kind's shards, as they were at one moment.
func Heads(ctx context.Context, s store.Store, kind string) ([]*schema.Head, error) {
	records, err := s.List(ctx, kind, headID(""), sharded.MaxShards)
	heads := make([]*schema.Head, len(records))
	for i := 0; i < len(heads) && err == nil; i++ {
		heads[i] = new(schema.Head)
		err = Unseal(records[i], heads[i])
	}
	return heads, err
}

// Pages calls f with each page of the checkpoint that a head names, one at a time.
func (o Owner) Pages(ctx context.Context, h *schema.Head, f func(*schema.Page) error) error {
	for ring, e := range extents(h) {
		next := e.GetFirst()
		if next == e.GetNext() {
			continue
		}
		for r, err := range Records(ctx, o.Store, o.ID.Kind, pageID(o.ID.Name, ring, next)) {
			page := new(schema.Page)
			if err == nil && r.RecordID != pageID(o.ID.Name, ring, next) {
				break
			} else if err == nil {
				err = Unseal(r, page)
			}
			if err == nil {
				err = f(page)
			}
			if err != nil {
				return err
			} else if next++; next == e.Next {
				break
			}
		}
		if next != e.Next {
			return damaged(pageID(o.ID.Name, ring, next), "is missing")
		}
	}
	return nil
}

// Tidy deletes the pages that a head has replaced, and notes that in it. With ahead, it
// also deletes those of a checkpoint that was never committed.
func (o Owner) Tidy(ctx context.Context, h *schema.Head, ahead bool) error {
	var stale []store.RecordID
	for ring, e := range extents(h) {
		for page := e.GetStale(); page < e.GetFirst(); page++ {
			stale = append(stale, pageID(o.ID.Name, ring, page))
		}
		if ahead {
			if err := o.DeleteFrom(ctx, pageID(o.ID.Name, ring, e.GetNext()), nil); err != nil {
				return err
			}
		}
	}
	if err := o.Delete(ctx, sharded.PageBytes, stale...); err != nil {
		return err
	}
	for _, e := range extents(h) {
		e.Stale = e.First
	}
	return nil
}

// Long reports whether a table's segments should be replaced by one. Waiting until the
// rest outweighs the first keeps both the store and the rewriting within a small multiple.
func Long(t *schema.Table, more int) bool {
	return more > 0 && (t.Segments >= maxSegments || t.RestBytes+uint64(more) > max(t.WholeBytes, 64<<10))
}

// A Checkpoint is a shard between two rounds. It counts once a log has committed its head.
type Checkpoint struct {
	Owner
	Head *schema.Head
	// Bytes is about the size of its pages.
	Bytes  int
	pages  []*schema.Page
	ids    []store.RecordID
	riders []store.Record
}

// NewCheckpoint starts the one that follows a head, with the whole ledger.
func (o Owner) NewCheckpoint(last *schema.Head, notes []*schema.Note) *Checkpoint {
	c := &Checkpoint{Owner: o, Head: proto.CloneOf(last)}
	c.Head.Ledger.First = c.Head.Ledger.Next
	for _, page := range sharded.Paginate(notes) {
		c.add(Ledger, c.Head.Ledger, page)
	}
	return c
}

func (c *Checkpoint) add(ring int, e *schema.Extent, page *schema.Page) {
	c.pages, c.ids, c.Bytes = append(c.pages, page), append(c.ids, pageID(c.ID.Name, ring, e.Next)), c.Bytes+proto.Size(page)
	e.Next++
}

// Segment adds all of a ring's actors, or those that have changed.
func (c *Checkpoint) Segment(a *schema.Actors, slotBytes, keys int, whole bool) {
	t := c.Head.Tables[a.Ring]
	if whole {
		t.Pages.First, t.Room, t.WholeBytes, t.RestBytes, t.Segments = t.Pages.Next, 0, uint64(len(a.Slots)), 0, 0
	} else if len(a.Slots) > 0 {
		t.RestBytes, t.Segments = t.RestBytes+uint64(len(a.Slots)), t.Segments+1
	}
	t.Room = max(t.Room, uint64(keys))
	for slots := range slices.Chunk(a.Slots, max(sharded.PageBytes/slotBytes, 1)*slotBytes) {
		c.add(int(a.Ring), t.Pages, &schema.Page{Actors: &schema.Actors{Ring: a.Ring, Taken: a.Taken, Slots: slots}})
	}
}

// Stage writes the pages, unless they are few. A write of the log waits for at most one.
// After an error, call it again.
func (c *Checkpoint) Stage(ctx context.Context) error {
	for ; len(c.pages) > 0; c.pages[0], c.pages, c.ids = nil, c.pages[1:], c.ids[1:] {
		record := Seal(c.ids[0], c.pages[0])
		if c.Bytes <= rideBytes {
			c.riders = append(c.riders, record)
		} else if err := c.Put(ctx, record); err != nil {
			return err
		}
	}
	return nil
}
