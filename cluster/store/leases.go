package store

import (
	"context"
	"database/sql"
	"encoding/binary"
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
		d := newDraft(now)
		err := tx.read(readLeases(&d.leases))
		if err == nil {
			err = d.apply(ShardID{}, func(v View) (Change, error) {
				c, err := decide(v)
				return Change{Evict: c.Evict, Revoke: c.Revoke}, err
			})
		}
		if err == nil {
			err = d.write(tx)
		}
		if err != nil {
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

func (s *sqlStore) Read(ctx context.Context, shard ShardID) (View, error) {
	d := newDraft(time.Time{}, shard)
	if err := s.inspect(ctx, &d.now, d.readings(s.readers, false)...); err != nil {
		return View{}, err
	}
	return d.view(shard), nil
}

func readLeases(leases *[]Lease) reading {
	return reading{statement: selectLeases, each: func(r row) error {
		var (
			l                Lease
			h                Holding
			node, free       []byte
			expires, resumed int64
			out              int64
		)
		if err := r.Scan(&l.ID, &node, &expires, &resumed, &l.Load.Backlog, &l.Load.Draining, &out, &free, &l.Revoked,
			&h.Kind, &h.Device, &h.Shards); err != nil {
			return err
		}
		if len(*leases) == 0 || (*leases)[len(*leases)-1].ID != l.ID {
			l.Node, l.Expires, l.Resumed = new(messages.Node), time.UnixMilli(expires), time.UnixMilli(resumed)
			l.Load.DevicesOut, l.Load.Free = uint64(out), unpackFree(free)
			if err := proto.Unmarshal(node, l.Node); err != nil {
				return fmt.Errorf("lease %d: %w", l.ID, err)
			}
			*leases = append(*leases, l)
		}
		if last := &(*leases)[len(*leases)-1]; h.Shards > 0 {
			last.Holdings = append(last.Holdings, h)
		}
		return nil
	}}
}

// packFree encodes Load.Free as eight little-endian bytes for each device.
func packFree(free []int64) []byte {
	packed := []byte{}
	for _, bytes := range free {
		packed = binary.LittleEndian.AppendUint64(packed, uint64(bytes))
	}
	return packed
}

func unpackFree(packed []byte) (free []int64) {
	for ; len(packed) >= 8; packed = packed[8:] {
		free = append(free, int64(binary.LittleEndian.Uint64(packed)))
	}
	return free
}
