package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/granary/granary/internal/cluster/storeurl"
)

const (
	// connectWait bounds a connection's start, unless the URL sets connect_timeout.
	connectWait = 3 * time.Second
	// A transaction is given up after this long, so that a connection that has
	// fallen silent is replaced.
	controlWait, saveWait = 3 * time.Second, 15 * time.Second
	// The server ends a transaction whose client has been silent for a quarter of
	// a lease, within these bounds, so that a stopped process frees its locks
	// before the others' leases lapse.
	minIdle, maxIdle = 100 * time.Millisecond, 2 * time.Second
	// controlLock is the advisory lock that orders renewals and decisions.
	controlLock = applicationID << 32
)

// A connection is the way to write some lanes to PostgreSQL.
type connection struct {
	db    *database
	store *sqlStore
	wait  time.Duration
	// Each transaction starts by calling the function lock on key.
	lock string
	key  int64
}

func (c connection) transact(body func(transaction) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), c.wait)
	defer cancel()
	// Each statement must see what committed while the lock was waited for.
	tx, err := c.db.begin(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer rollBack(tx.Tx)
	idle := min(max(time.Duration(c.store.term.Load())/4, minIdle), maxIdle)
	_, err = tx.ExecContext(ctx, `SELECT set_config('idle_in_transaction_session_timeout', $1, true),
		set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true), `+c.lock+`($2)`,
		strconv.FormatInt(idle.Milliseconds(), 10), c.key)
	if err != nil {
		return err
	}
	return body(tx)
}

func (c connection) close() error { return c.db.Close() }

func openPostgres(ctx context.Context, at storeurl.Location) (Store, error) {
	config := at.Postgres
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectWait)
	config.RuntimeParams["search_path"] = "granary"
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "granary")
	config.RuntimeParams["idle_in_transaction_session_timeout"] = strconv.FormatInt(maxIdle.Milliseconds(), 10)
	s := new(sqlStore)
	if err := s.connect(ctx, config); err != nil {
		return nil, fmt.Errorf("store %s: %w", at, errors.Join(err, s.Close()))
	}
	return s, nil
}

// connect gives renewals, decisions and saves a connection each, so that none
// waits in this process for another.
func (s *sqlStore) connect(ctx context.Context, config *pgx.ConnConfig) (err error) {
	pool := func(size int) *database {
		db := stdlib.OpenDB(*config)
		db.SetMaxOpenConns(size)
		db.SetMaxIdleConns(size)
		return &database{DB: db, postgres: true}
	}
	s.term.Store(int64(4 * maxIdle))
	s.readers = pool(maxReaders)
	if s.id, err = migratePostgres(ctx, s.readers.DB); err != nil {
		return err
	}
	err = s.readers.prepare(ctx)
	start := func(wait time.Duration, lock string, key int64) *writer {
		db := pool(1)
		if err == nil {
			err = db.prepare(ctx)
		}
		return startWriter(connection{db, s, wait, lock, key})
	}
	s.writers[renewals] = start(controlWait, "pg_advisory_xact_lock_shared", controlLock)
	s.writers[decisions] = start(controlWait, "pg_advisory_xact_lock", controlLock)
	s.writers[memberships] = s.writers[decisions]
	// The lock of saves is this process's own. It makes a new connection wait for
	// a commit that is still under way on one that was given up.
	s.writers[saves] = start(saveWait, "pg_advisory_xact_lock", -1-rand.Int64())
	s.writers[chores] = s.writers[saves]
	return err
}

// migratePostgres leaves alone a schema that it does not understand.
func migratePostgres(ctx context.Context, db *sql.DB) (id string, err error) {
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return "", err
	}
	defer rollBack(tx)
	// A lock of its own, so that a node that is starting holds up no renewal.
	if _, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock($1)`, controlLock+1); err != nil {
		return "", err
	}
	var schemas, tables, stamps, format int
	err = tx.QueryRowContext(ctx, `SELECT count(n.oid), count(c.oid), count(*) FILTER (WHERE relname = 'granary_format')
		FROM pg_namespace n LEFT JOIN pg_class c ON relnamespace = n.oid WHERE nspname = 'granary'`).Scan(&schemas, &tables, &stamps)
	const stamp = `CREATE TABLE granary_format AS SELECT 0 AS format`
	switch {
	case err != nil:
	case stamps > 0:
		err = tx.QueryRowContext(ctx, `SELECT format FROM granary_format WHERE format > 0`).Scan(&format)
	case tables > 0:
		err = errors.New("the schema granary holds another program's tables: name another database")
	case schemas > 0:
		_, err = tx.ExecContext(ctx, stamp)
	default:
		_, err = tx.ExecContext(ctx, `CREATE SCHEMA granary; `+stamp)
	}
	if err := cmp.Or(err, checkFormat(format)); err != nil {
		return "", err
	}
	return migrate(ctx, tx, format, func(migration string, to int) string {
		return migration + fmt.Sprintf("UPDATE granary_format SET format = %d", to)
	})
}
