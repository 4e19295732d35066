package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/granary/granary/internal/cluster/storeurl"
)

const (
	// A transaction is given up after this long, so that a connection that has
	// fallen silent is replaced.
	controlWait, saveWait = 3 * time.Second, 15 * time.Second
	// The server ends a transaction whose client has been silent for a quarter of
	// a lease, within these bounds, so that a stopped process frees its locks
	// before the others' leases lapse.
	minIdle, maxIdle = 100 * time.Millisecond, storeurl.MaxIdle
	// controlLock is the advisory lock that orders renewals and decisions.
	controlLock = applicationID << 32
	// Decisions queue for turnLock first, so that a renewal waits behind one of them and not behind all.
	turnLock = controlLock + 2

	// setIdle sets the transaction's limit on silence to $1.
	setIdle = `set_config('idle_in_transaction_session_timeout', $1, true)`
	// setDurable makes the commit wait for the disk, and for any synchronous standby's.
	setDurable = `set_config('synchronous_commit',
		CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true)`
)

var errUnreplicated = errors.New("the wait for a synchronous standby was cancelled, so a failover may undo the change")

// A connection is the way to write some lanes to PostgreSQL.
type connection struct {
	db    *database
	store *sqlStore
	wait  time.Duration
	// Each transaction evaluates locks.
	locks string
	// PostgreSQL only warns of a commit that it has stopped waiting to replicate.
	unreplicated atomic.Bool
}

func (c *connection) notice(_ *pgconn.PgConn, n *pgconn.Notice) {
	if n.Routine == "SyncRepWaitForLSN" {
		c.unreplicated.Store(true)
	}
}

func (c *connection) transact(first *prelude, body func(transaction) error) error {
	wait, idle := c.wait, c.store.idle()
	if first != nil && first.sending > 0 {
		wait += first.sending
		idle = milliseconds(wait)
	}
	ctx, cancel := context.WithTimeout(context.Background(), wait)
	defer cancel()
	effects := setIdle + `, ` + setDurable
	if first == nil {
		effects += `, ` + c.locks
	}
	// Each statement must see what committed while the lock was waited for.
	tx, now, err := c.db.beginOnPrimary(ctx, effects, idle)
	if err != nil {
		return err
	}
	defer rollBack(tx.Tx)
	if first == nil {
		tx.locked = now
	} else {
		if err := first.run(tx); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `SELECT `+c.locks); err != nil {
			return err
		}
	}
	c.unreplicated.Store(false)
	if err = body(tx); err == nil && c.unreplicated.Load() {
		return errUnreplicated
	}
	return err
}

func (c *connection) close() error { return c.db.Close() }

// idle is how long the server should let a transaction that holds locks be silent.
func (s *sqlStore) idle() string {
	return milliseconds(min(max(time.Duration(s.term.Load())/4, minIdle), maxIdle))
}

func milliseconds(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

// beginOnPrimary starts a transaction on a server that can write, leaving one that
// no longer can. The round trip that asks also evaluates a list of expressions for
// their effects, and then reads the server's clock.
func (d *database) beginOnPrimary(ctx context.Context, effects string, args ...any) (tx transaction, now time.Time, err error) {
	for range 2 {
		if tx, err = d.begin(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted}); err != nil {
			return tx, now, err
		}
		var readOnly bool
		err = tx.QueryRowContext(ctx, `SELECT current_setting('transaction_read_only')::bool, concat(`+effects+`), clock_timestamp()`, args...).
			Scan(&readOnly, new(string), &now)
		if err == nil && !readOnly {
			return tx, now, nil
		}
		if rollBack(tx.Tx); err != nil {
			return tx, now, err
		}
		d.primary.Leave()
	}
	return tx, now, storeurl.ErrReadOnly
}

func openPostgres(ctx context.Context, at storeurl.Location) (Store, error) {
	s := new(sqlStore)
	if err := s.connect(ctx, at); err != nil {
		return nil, fmt.Errorf("store %s: %w", at, errors.Join(err, s.Close()))
	}
	return s, nil
}

// connect gives renewals, decisions and saves a connection each, so that none
// waits in this process for another.
func (s *sqlStore) connect(ctx context.Context, at storeurl.Location) error {
	primary, err := at.FindPrimary(ctx)
	if err != nil {
		return err
	}
	readers := maxReaders
	if primary.Pooled {
		readers-- // so that three nodes and doctor fit in PgBouncer's default of 20 sessions
	}
	s.term.Store(int64(4 * maxIdle))
	s.readers = &database{DB: primary.Pool(readers, nil), primary: primary}
	if s.id, err = migratePostgres(ctx, s.readers); err != nil {
		return err
	}
	var preparing errgroup.Group
	start := func(wait time.Duration, locks string) *writer {
		c := &connection{store: s, wait: wait, locks: locks}
		c.db = &database{DB: primary.Pool(1, c.notice), primary: primary}
		preparing.Go(func() error { return c.db.prepare(ctx) })
		return startWriter(c)
	}
	s.writers[renewals] = start(controlWait, fmt.Sprintf("pg_advisory_xact_lock_shared(%d)", controlLock))
	s.writers[decisions] = start(controlWait, fmt.Sprintf("pg_advisory_xact_lock(%d), pg_advisory_xact_lock(%d)", turnLock, controlLock))
	s.writers[memberships], s.writers[updates] = s.writers[decisions], s.writers[decisions]
	// The lock of saves is this process's own. It makes a new connection wait for
	// a commit that is still under way on one that was given up.
	s.writers[saves] = start(saveWait, fmt.Sprintf("pg_advisory_xact_lock(%d)", -1-rand.Int64N(math.MaxInt64)))
	s.writers[chores] = s.writers[saves]
	return preparing.Wait()
}
