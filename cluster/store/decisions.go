package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

var (
	selectShards = defineEach(
		`SELECT $3, owner, device, epoch, TRUE FROM shards WHERE kind = $1 AND name = $2`,
		`SELECT place, owner, device, epoch, NOT $4::bool OR EXISTS (
				SELECT FROM shards WHERE (kind, name) = (wanted.kind, wanted.name) FOR UPDATE SKIP LOCKED)
			FROM unnest($1::text[], $2::bytea[], $3::bigint[]) AS wanted (kind, name, place) JOIN shards USING (kind, name)`)
	revokeLease = define(`UPDATE leases SET revoked = TRUE WHERE id = $1`)
	putShards   = defineEach(
		`INSERT INTO shards VALUES ($1, $2, $3, $4, $5)`+orReplaceShard,
		`INSERT INTO shards SELECT * FROM unnest($1::text[], $2::bytea[], $3::bigint[], $4::text[], $5::bigint[])`+orReplaceShard)
	putHoldings = defineEach(
		`INSERT INTO holdings VALUES ($1, $2, $3, $4)`+orReplaceHolding,
		`INSERT INTO holdings SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::bigint[])`+orReplaceHolding)
)

const (
	orReplaceShard   = ` ON CONFLICT (kind, name) DO UPDATE SET owner = excluded.owner, device = excluded.device, epoch = excluded.epoch`
	orReplaceHolding = ` ON CONFLICT (lease, kind, device) DO UPDATE SET shards = excluded.shards`
)

// An update is a call of Update, as its writer sees it.
type update struct {
	shard  ShardID
	decide Decision
	after  View
}

func (s *sqlStore) Update(ctx context.Context, shard ShardID, decide Decision) (View, error) {
	u := &update{shard: shard, decide: decide}
	if err := s.decide(updates, operation{ctx: ctx, update: u}); err != nil {
		return View{}, err
	}
	return u.after, nil
}

// applyUpdates holds up every renewal in the cluster. So it reads once, decides in memory
// and writes once, and its round trips do not grow with the group.
func applyUpdates(tx transaction, now time.Time, group []*operation) error {
	shards := make([]ShardID, len(group))
	for i, op := range group {
		shards[i] = op.update.shard
	}
	d := newDraft(now, shards...)
	if err := tx.read(d.readings(tx.on, true)...); err != nil {
		return err
	}
	for _, op := range group {
		if u := op.update; op.ctx.Err() != nil {
			op.err = op.ctx.Err()
		} else if op.err = d.apply(u.shard, u.decide); op.err == nil {
			u.after = d.view(u.shard)
		}
	}
	return d.write(tx)
}

// A draft is the leases and some shards, with changes that have yet to be written.
type draft struct {
	now time.Time
	// Views share the leases and their holdings, so a change replaces those.
	leases []Lease
	shards map[ShardID]*draftShard

	evicted, revoked []LeaseID
	counts           map[holder]int
}

type draftShard struct {
	Shard
	// busy says that a save has its row locked.
	busy, changed bool
}

type holder struct {
	lease        LeaseID
	kind, device string
}

func newDraft(now time.Time, shards ...ShardID) *draft {
	d := &draft{now: now, shards: map[ShardID]*draftShard{}, counts: map[holder]int{}}
	for _, id := range shards {
		d.shards[id] = new(draftShard)
	}
	return d
}

// readings fill the draft in. With claim they also lock the shards' rows, as far as they can without waiting.
func (d *draft) readings(db *database, claim bool) (all []reading) {
	ids := slices.Collect(maps.Keys(d.shards))
	each := func(r row) error {
		var place int
		var s Shard
		var claimed bool
		err := r.Scan(&place, &s.Owner, &s.Device, &s.Epoch, &claimed)
		*d.shards[ids[place]] = draftShard{Shard: s, busy: !claimed}
		return err
	}
	sets := make([][]any, len(ids))
	for i, id := range ids {
		sets[i] = []any{id.Kind, blob(id.Name), int64(i)}
	}
	if db.postgres() {
		sets = [][]any{append(transpose(sets), claim)}
	}
	for _, args := range sets {
		all = append(all, reading{selectShards, args, each})
	}
	return append(all, readLeases(&d.leases))
}

func (d *draft) find(id LeaseID) int {
	return slices.IndexFunc(d.leases, func(l Lease) bool { return l.ID == id })
}

func (d *draft) view(id ShardID) View {
	v := View{Now: time.UnixMilli(d.now.UnixMilli()), Leases: d.leases}
	if s := d.shards[id]; s != nil {
		v.Shard, v.LastOwner = s.Shard, s.Owner
	}
	if d.find(v.Shard.Owner) < 0 {
		v.Shard.Owner = 0
	}
	return v
}

// apply changes nothing if it fails.
func (d *draft) apply(id ShardID, decide Decision) error {
	before := d.view(id)
	c, err := decide(before)
	s, owner := d.shards[id], before.Shard.Owner
	switch {
	case err != nil:
		return err
	case (c.Vacate || c.Owner != 0) && s.busy:
		return busyError{id}
	case c.Owner == 0:
	case owner != 0 && !c.Vacate && !slices.Contains(c.Evict, owner):
		return fmt.Errorf("shard %q of kind %q already has an owner", id.Name, id.Kind)
	case d.find(c.Owner) < 0 || slices.Contains(c.Evict, c.Owner):
		return fmt.Errorf("shard %q of kind %q cannot go to lease %d, which has ended", id.Name, id.Kind, c.Owner)
	}
	d.leases = slices.DeleteFunc(slices.Clone(d.leases), func(l Lease) bool { return slices.Contains(c.Evict, l.ID) })
	for i, l := range d.leases {
		d.leases[i].Revoked = l.Revoked || slices.Contains(c.Revoke, l.ID)
	}
	d.evicted, d.revoked = append(d.evicted, c.Evict...), append(d.revoked, c.Revoke...)
	if c.Vacate && owner != 0 {
		d.count(holder{owner, id.Kind, s.Device}, -1)
		s.Owner, s.changed = 0, true
	}
	if c.Owner != 0 {
		d.count(holder{c.Owner, id.Kind, c.Device}, 1)
		s.Shard, s.changed = Shard{Owner: c.Owner, Device: c.Device, Epoch: s.Epoch + 1}, true
	}
	return nil
}

func (d *draft) count(h holder, more int) {
	at := d.find(h.lease)
	if at < 0 {
		return
	}
	var holdings []Holding
	for _, held := range d.leases[at].Holdings {
		if held.Kind == h.kind && held.Device == h.device {
			more += held.Shards
		} else {
			holdings = append(holdings, held)
		}
	}
	if more > 0 {
		holdings = append(holdings, Holding{Kind: h.kind, Device: h.device, Shards: more})
	}
	d.leases[at].Holdings, d.counts[h] = holdings, max(more, 0)
}

func (d *draft) write(tx transaction) error {
	for s, leases := range map[statement][]LeaseID{deleteLease: d.evicted, revokeLease: d.revoked} {
		for _, lease := range leases {
			if err := tx.run(s, lease); err != nil {
				return err
			}
		}
	}
	var shards, holdings [][]any
	for id, s := range d.shards {
		if s.changed {
			shards = append(shards, []any{id.Kind, blob(id.Name), int64(s.Owner), s.Device, s.Epoch})
		}
	}
	for h, n := range d.counts {
		if d.find(h.lease) >= 0 {
			holdings = append(holdings, []any{int64(h.lease), h.kind, h.device, int64(n)})
		}
	}
	if err := tx.bulk(putShards, shards, nil); err != nil {
		return err
	}
	return tx.bulk(putHoldings, holdings, nil)
}
