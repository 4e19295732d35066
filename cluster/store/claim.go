package store

import (
	"database/sql"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/granary/granary/internal/base/wait"
)

// claimWait bounds each wait for a lock by a decision that found its shard busy. That
// lets the process's other decisions have a turn. It also ends a deadlock with a node
// of the last release, which takes the control lock first and then waits for the row.
const claimWait = 200 * time.Millisecond

// lockNotAvailable is PostgreSQL's code for the end of such a wait.
const lockNotAvailable = "55P03"

var (
	tryShard = defineEach(`SELECT 0`, `SELECT epoch FROM shards WHERE kind = $1 AND name = $2 FOR UPDATE SKIP LOCKED`)
	// The setting is made as the row is read, which is before it is locked.
	awaitShard = defineEach(`SELECT 0`, `SELECT set_config('lock_timeout', $3, true) FROM shards WHERE kind = $1 AND name = $2 FOR UPDATE`)
)

// A busyError names a shard whose row a save has locked.
type busyError struct{ shard ShardID }

func (e busyError) Error() string { return "a shard of kind " + e.shard.Kind + " is being saved" }

// claim locks the row of a shard that a decision is about to change. It must not
// wait, because the decision holds the control lock, and so holds up every renewal.
func claim(tx transaction, shard ShardID) error {
	if !tx.on.postgres() {
		return nil
	}
	err := tx.row(tryShard, shard.Kind, blob(shard.Name)).Scan(new(int64))
	if errors.Is(err, sql.ErrNoRows) {
		return busyError{shard}
	}
	return err
}

// decide runs a decision that may claim a shard. If that is busy it runs
// again, in a transaction that waits for the row before it takes the control lock.
func (s *sqlStore) decide(l lane, op operation) (err error) {
	for range wait.Attempts(op.ctx, time.Millisecond, time.Millisecond) {
		attempt := op
		err = s.writers[l].submit(l, &attempt)
		if busy, is := errors.AsType[busyError](err); is {
			op.prelude = &prelude{run: func(tx transaction) error {
				return tx.run(awaitShard, busy.shard.Kind, blob(busy.shard.Name), milliseconds(claimWait))
			}}
		} else if refusal, is := errors.AsType[*pgconn.PgError](err); !is || refusal.Code != lockNotAvailable {
			return err
		}
	}
	return withCause(op.ctx, err)
}
