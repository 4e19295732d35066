package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/granary/granary/internal/cluster/storeurl"
)

// A row is of either driver. PostgreSQL's scans a column of bytes into no string.
type row interface{ Scan(into ...any) error }

// A reading is a query, and what to do with each of its rows.
type reading struct {
	statement statement
	args      []any
	each      func(row) error
}

// inspect reads the store as it was at one moment. It sets now to the store's clock before it takes any row.
func (s *sqlStore) inspect(ctx context.Context, now *time.Time, readings ...reading) (err error) {
	if s.readers.postgres() {
		err = s.readers.readOnPrimary(ctx, now, readings)
	} else if tx, failure := s.readers.begin(ctx, nil); failure != nil {
		err = failure
	} else {
		defer rollBack(tx.Tx)
		*now = time.Now()
		err = tx.read(readings...)
	}
	if err != nil {
		return fmt.Errorf("reading the store: %w", withCause(ctx, err))
	}
	return nil
}

// readOnPrimary takes one round trip. It leaves a server that can no longer write, and repeats
// a read that failed before its first answer, as each pooled connection does once after a restart.
func (d *database) readOnPrimary(ctx context.Context, now *time.Time, readings []reading) error {
	for spare := d.Stats().Idle + 1; ; spare-- {
		var answered bool
		batch := new(pgx.Batch)
		if len(readings) > 1 {
			batch.Queue(`BEGIN ISOLATION LEVEL REPEATABLE READ`)
		}
		batch.Queue(`SELECT current_setting('transaction_read_only')::bool, clock_timestamp()`).QueryRow(func(r pgx.Row) error {
			var readOnly bool
			err := r.Scan(&readOnly, now)
			if answered = err == nil && !readOnly; readOnly {
				return storeurl.ErrReadOnly
			}
			return err
		})
		for _, r := range readings {
			batch.Queue(statements[r.statement].postgres, r.args...).Query(func(rows pgx.Rows) error {
				for rows.Next() {
					if err := r.each(rows); err != nil {
						return err
					}
				}
				return rows.Err()
			})
		}
		if len(readings) > 1 {
			batch.Queue(`COMMIT`)
		}
		conn, err := d.Conn(ctx)
		if err != nil {
			return err
		}
		err = conn.Raw(func(c any) error { return c.(*stdlib.Conn).Conn().SendBatch(ctx, batch).Close() })
		if _ = conn.Close(); errors.Is(err, storeurl.ErrReadOnly) { // the pool drops one that is broken
			d.primary.Leave()
		}
		if err == nil || answered || spare == 0 || ctx.Err() != nil {
			return err
		}
	}
}
