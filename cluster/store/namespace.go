package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
)

// migratePostgres makes or finds the tables in the schema granary. It leaves alone
// a schema that it does not understand.
func migratePostgres(ctx context.Context, db *database) (id string, err error) {
	// A lock of its own, so that a node that is starting holds up no renewal.
	tx, _, err := db.beginOnPrimary(ctx, setDurable+`, pg_advisory_xact_lock($1)`, controlLock+1)
	if err != nil {
		return "", err
	}
	defer rollBack(tx.Tx)
	var schemas, tables, stamps, format int
	err = tx.QueryRowContext(ctx, `SELECT count(n.oid), count(c.oid), count(*) FILTER (WHERE relname = 'granary_format')
		FROM pg_namespace n LEFT JOIN pg_class c ON relnamespace = n.oid WHERE nspname = 'granary'`).Scan(&schemas, &tables, &stamps)
	if err == nil && schemas == 0 {
		_, err = tx.ExecContext(ctx, `CREATE SCHEMA granary`)
	}
	stray := db.primary.Stray != "" && tables == 0
	switch {
	case err != nil:
	case stamps > 0 || stray:
		err = tx.QueryRowContext(ctx, `SELECT format FROM granary_format WHERE format > 0`).Scan(&format)
	case tables > 0:
		err = errors.New("the schema granary holds another program's tables: name another database")
	default:
		_, err = tx.ExecContext(ctx, `CREATE TABLE granary_format AS SELECT 0 AS format`)
	}
	if err = cmp.Or(err, checkFormat(format)); err == nil && stray {
		err = moveStrayTables(tx)
	}
	if err != nil {
		return "", err
	}
	return migrate(ctx, tx.Tx, format, func(migration string, to int) string {
		return migration + fmt.Sprintf("UPDATE granary_format SET format = %d", to)
	})
}

// moveStrayTables puts the tables where a backup looks for them, unless a node is
// running: one of the last release would not find them there.
func moveStrayTables(tx transaction) error {
	var running bool
	err := tx.QueryRowContext(tx.ctx, `SELECT EXISTS (SELECT FROM leases WHERE expires > 1000 * extract(epoch FROM clock_timestamp()))`).Scan(&running)
	if err != nil || running {
		return err
	}
	for _, table := range []string{"granary_format", "identity", "shards", "leases", "holdings", "records"} {
		if _, err := tx.ExecContext(tx.ctx, `ALTER TABLE `+table+` SET SCHEMA granary`); err != nil {
			return fmt.Errorf("moving its tables from the schema %s to granary: %w", tx.on.primary.Stray, err)
		}
	}
	return nil
}
