package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"

	"github.com/granary/granary/internal/cluster/storeurl"
)

// migrations[n] takes a store from format n to format n+1. A released entry is
// never edited. They are written for PostgreSQL, and sqliteTypes translates
// them. Times are Unix milliseconds.
var migrations = [storeurl.Format]string{`
CREATE TABLE identity (id TEXT NOT NULL
);
CREATE TABLE leases (
	id       BIGSERIAL PRIMARY KEY,
	node     BYTEA NOT NULL,
	expires  BIGINT NOT NULL,
	resumed  BIGINT NOT NULL DEFAULT 0,
	backlog  BIGINT NOT NULL DEFAULT 0,
	draining BOOLEAN NOT NULL DEFAULT FALSE,
	devices_out BIGINT NOT NULL DEFAULT 0,
	free     BYTEA,
	revoked  BOOLEAN NOT NULL DEFAULT FALSE
);
-- A shard is free when its owner is not in leases, so ending a lease frees any
-- number of shards in one step. The row stays, to keep the epoch.
CREATE TABLE shards (
	kind   TEXT NOT NULL,
	name   BYTEA NOT NULL,
	owner  BIGINT NOT NULL,
	device TEXT NOT NULL,
	epoch  BIGINT NOT NULL,
	PRIMARY KEY (kind, name)
) /* small rows */;
-- Counts of shards, so that placing one does not scan them all.
CREATE TABLE holdings (
	lease  BIGINT NOT NULL REFERENCES leases ON DELETE CASCADE,
	kind   TEXT NOT NULL,
	device TEXT NOT NULL,
	shards BIGINT NOT NULL,
	PRIMARY KEY (lease, kind, device)
) /* small rows */;
-- A record does not name its shard, so it outlives a change in their number.
CREATE TABLE records (
	kind  TEXT NOT NULL,
	key   BYTEA NOT NULL,
	class BIGINT NOT NULL,
	name  BYTEA NOT NULL,
	due   BIGINT,
	value BYTEA NOT NULL,
	PRIMARY KEY (kind, key, class, name)
);
CREATE INDEX records_due ON records (class, kind, due, key, name) WHERE due IS NOT NULL;
`}

func checkFormat(format int) error {
	if format > len(migrations) {
		return fmt.Errorf("the store has format %d and this build reads up to format %d: run a newer build", format, len(migrations))
	}
	return nil
}

// migrate brings a store from a format to the current one, commits, and returns
// its identity. script gives what to run for a migration to a format.
func migrate(ctx context.Context, tx *sql.Tx, format int, script func(migration string, to int) string) (id string, err error) {
	for ; format < len(migrations); format++ {
		if _, err := tx.ExecContext(ctx, script(migrations[format], format+1)); err != nil {
			return "", fmt.Errorf("moving to format %d: %w", format+1, err)
		}
	}
	if _, err := tx.ExecContext(ctx, `INSERT INTO identity SELECT $1 WHERE NOT EXISTS (SELECT * FROM identity)`, rand.Text()); err != nil {
		return "", err
	}
	if err := tx.QueryRowContext(ctx, `SELECT id FROM identity`).Scan(&id); err != nil {
		return "", err
	}
	return id, tx.Commit()
}

// rollBack is deferred after a Begin. It fails only when there is nothing to undo.
func rollBack(tx *sql.Tx) { _ = tx.Rollback() }
