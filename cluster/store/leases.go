package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/messages"
)

var (
	insertLease = define(`INSERT INTO leases (node, expires) VALUES ($1, $2) RETURNING id`)
	renewLease  = define(`UPDATE leases SET resumed = CASE WHEN expires <= $1 THEN $1 ELSE resumed END,
		expires = CASE WHEN expires < $2 THEN $2 ELSE expires END, backlog = $3, draining = $4, devices_out = $6, free = $7
		WHERE id = $5 AND NOT revoked RETURNING id`)
	deleteLease  = define(`DELETE FROM leases WHERE id = $1`)
	selectLeases = define(`SELECT id, node, expires, resumed, backlog, draining, devices_out, free, revoked,
		coalesce(kind, ''), coalesce(device, ''), coalesce(shards, 0)
		FROM leases LEFT JOIN holdings ON lease = id ORDER BY id`)
	assignShard = define(`INSERT INTO shards VALUES ($1, $2, $3, $4, 1)
		ON CONFLICT (kind, name) DO UPDATE SET owner = $3, device = $4, epoch = shards.epoch + 1
		WHERE shards.owner NOT IN (SELECT id FROM leases) RETURNING epoch`)
	selectShard = define(`SELECT coalesce(leases.id, 0), device, epoch, owner FROM shards LEFT JOIN leases ON leases.id = owner
		WHERE kind = $1 AND name = $2`)
	countShard = define(`INSERT INTO holdings VALUES ($1, $2, $3, 1)
		ON CONFLICT (lease, kind, device) DO UPDATE SET shards = holdings.shards + 1`)
)

func (s *sqlStore) Acquire(ctx context.Context, node *messages.Node, term time.Duration, decide Decision) (LeaseID, error) {
	encoded, err := proto.Marshal(node)
	if err != nil {
		return 0, fmt.Errorf("describing node %q: %w", node.GetName(), err)
	}
	if term > 0 {
		s.term.Store(int64(term))
	}
	var id LeaseID
	err = s.change(ctx, memberships, func(tx transaction, now time.Time) error {
		if _, err := decideAndEvict(tx, now, ShardID{}, decide); err != nil {
			return err
		}
		return tx.row(insertLease, blob(encoded), now.Add(term).UnixMilli()).Scan(&id)
	})
	if err != nil {
		return 0, err
	}
	return id, nil
}

func (s *sqlStore) Renew(ctx context.Context, lease LeaseID, term time.Duration, load Load) error {
	return s.change(ctx, renewals, func(tx transaction, now time.Time) error {
		err := tx.row(renewLease, now.UnixMilli(), now.Add(term).UnixMilli(), load.Backlog, load.Draining, lease, int64(load.DevicesOut),
			packFree(load.Free)).Scan(new(LeaseID))
		if errors.Is(err, sql.ErrNoRows) {
			return ErrEvicted
		}
		return err
	})
}

func (s *sqlStore) Release(ctx context.Context, lease LeaseID) error {
	return s.change(ctx, memberships, func(tx transaction, _ time.Time) error { return tx.run(deleteLease, lease) })
}

func (s *sqlStore) Read(ctx context.Context, shard ShardID) (view View, err error) {
	err = s.inspect(ctx, func(tx transaction, now time.Time) (err error) {
		view, err = read(tx, now, shard)
		return err
	})
	return view, err
}

func (s *sqlStore) Update(ctx context.Context, shard ShardID, decide Decision) (View, error) {
	var after View
	err := s.decide(ctx, func(tx transaction, now time.Time) error {
		change, err := decideAndEvict(tx, now, shard, decide)
		if err != nil {
			return err
		}
		if change.Owner != 0 {
			if err := assign(tx, shard, change); err != nil {
				return err
			}
		}
		after, err = read(tx, now, shard)
		return err
	})
	if err != nil {
		return View{}, err
	}
	return after, nil
}

func decideAndEvict(tx transaction, now time.Time, shard ShardID, decide Decision) (Change, error) {
	view, err := read(tx, now, shard)
	if err != nil {
		return Change{}, err
	}
	change, err := decide(view)
	if err != nil {
		return Change{}, err
	}
	if view.Shard.Epoch != 0 && (change.Vacate || change.Owner != 0) {
		if err := claim(tx, shard); err != nil {
			return Change{}, err
		}
	}
	for _, lease := range change.Evict {
		if err := tx.run(deleteLease, lease); err != nil {
			return Change{}, err
		}
	}
	return change, takeAway(tx, shard, view.Shard, change)
}

func assign(tx transaction, shard ShardID, c Change) error {
	err := tx.row(assignShard, shard.Kind, blob(shard.Name), c.Owner, c.Device).Scan(new(int64))
	if errors.Is(err, sql.ErrNoRows) {
		return fmt.Errorf("shard %q of kind %q already has an owner", shard.Name, shard.Kind)
	}
	if err != nil {
		return err
	}
	return tx.run(countShard, c.Owner, shard.Kind, c.Device)
}

func read(tx transaction, now time.Time, shard ShardID) (View, error) {
	view := View{Now: time.UnixMilli(now.UnixMilli())}
	err := tx.row(selectShard, shard.Kind, blob(shard.Name)).
		Scan(&view.Shard.Owner, &view.Shard.Device, &view.Shard.Epoch, &view.LastOwner)
	if err == nil || errors.Is(err, sql.ErrNoRows) {
		view.Leases, err = readLeases(tx)
	}
	if err != nil {
		return View{}, err
	}
	return view, nil
}

func readLeases(tx transaction) ([]Lease, error) {
	rows, err := tx.rows(selectLeases)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var leases []Lease
	for rows.Next() {
		var (
			l                Lease
			h                Holding
			node, free       []byte
			expires, resumed int64
			out              int64
		)
		if err := rows.Scan(&l.ID, &node, &expires, &resumed, &l.Load.Backlog, &l.Load.Draining, &out, &free, &l.Revoked,
			&h.Kind, &h.Device, &h.Shards); err != nil {
			return nil, err
		}
		if len(leases) == 0 || leases[len(leases)-1].ID != l.ID {
			l.Node, l.Expires, l.Resumed = new(messages.Node), time.UnixMilli(expires), time.UnixMilli(resumed)
			l.Load.DevicesOut, l.Load.Free = uint64(out), unpackFree(free)
			if err := proto.Unmarshal(node, l.Node); err != nil {
				return nil, fmt.Errorf("lease %d: %w", l.ID, err)
			}
			leases = append(leases, l)
		}
		if last := &leases[len(leases)-1]; h.Shards > 0 {
			last.Holdings = append(last.Holdings, h)
		}
	}
	return leases, rows.Err()
}
