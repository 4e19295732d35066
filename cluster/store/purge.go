package store

import (
	"context"
	"database/sql"
	"time"
)

// purgeRecords keeps each transaction of a purge short, since a record may be large.
const purgeRecords = 16

var (
	deleteShard = define(`DELETE FROM shards WHERE kind = $1 AND name = (SELECT name FROM shards WHERE kind = $1 LIMIT 1)`)
	deleteCount = define(`DELETE FROM holdings WHERE kind = $1`)
	deleteSome  = defineEach(
		`DELETE FROM records WHERE rowid IN (SELECT rowid FROM records WHERE kind = $1 LIMIT $2)`,
		`DELETE FROM records WHERE ctid = ANY (ARRAY (SELECT ctid FROM records WHERE kind = $1 LIMIT $2 FOR UPDATE SKIP LOCKED))`)
)

func (s *sqlStore) Purge(ctx context.Context, kind string) error {
	err := s.exhaust(ctx, decisions, func(tx transaction) (sql.Result, error) {
		tx.on.rowLocked = tx.on.postgres
		if err := tx.run(deleteCount, kind); err != nil {
			return nil, err
		}
		return tx.use(deleteShard).ExecContext(tx.ctx, kind)
	})
	if err != nil {
		return err
	}
	return s.exhaust(ctx, chores, func(tx transaction) (sql.Result, error) {
		return tx.use(deleteSome).ExecContext(tx.ctx, kind, purgeRecords)
	})
}

// exhaust repeats a deletion, as a change of its own each time, until it finds nothing.
func (s *sqlStore) exhaust(ctx context.Context, l lane, deletion func(transaction) (sql.Result, error)) error {
	for {
		var deleted int64
		err := s.change(ctx, l, func(tx transaction, _ time.Time) error {
			result, err := deletion(tx)
			if err == nil {
				deleted, err = result.RowsAffected()
			}
			return err
		})
		if err != nil || deleted == 0 {
			return err
		}
	}
}
