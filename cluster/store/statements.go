package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/granary/granary/internal/cluster/storeurl"
)

// A statement is one of the store's fixed set. Each is prepared once, because
// parsing it costs several times as much as running it.
type statement int

type wording struct{ sqlite, postgres string }

var statements []wording

// define adds a statement that both engines understand. Its parameters are $1,
// $2 and so on. Call it only to set a package variable.
func define(text string) statement { return defineEach(text, text) }

// defineEach adds a statement that the engines word differently.
func defineEach(sqlite, postgres string) statement {
	statements = append(statements, wording{strings.ReplaceAll(sqlite, "$", "?"), postgres})
	return statement(len(statements) - 1)
}

var (
	beginChange = define(`SAVEPOINT change`)
	undoChange  = define(`ROLLBACK TO change`)
	endChange   = define(`RELEASE change`)
)

// blob binds any bytes, even none, which as a nil slice would be NULL.
func blob[T string | []byte](b T) []byte {
	if len(b) == 0 {
		return []byte{}
	}
	return []byte(b)
}

// A database is a pool of connections with its statements.
type database struct {
	*sql.DB
	primary  *storeurl.Primary // nil for SQLite
	prepared []*sql.Stmt
	// epochs, for SQLite's one writer, are those that the fence has read and that
	// nothing can have changed since. Reading them costs as much as the saves.
	epochs  map[ShardID]int64
	version int64 // of the file, as other connections have left it
}

func (d *database) postgres() bool { return d.primary != nil }

// Close takes no notice of connections that were broken on purpose, to leave a server.
func (d *database) Close() error {
	if err := d.DB.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

func (d *database) prepare(ctx context.Context) error {
	for _, s := range statements {
		text := s.sqlite
		if d.postgres() {
			text = s.postgres
		}
		prepared, err := d.PrepareContext(ctx, text)
		if err != nil {
			return fmt.Errorf("checking its tables: %w", err)
		}
		d.prepared = append(d.prepared, prepared)
	}
	return nil
}

// begin starts a transaction, which is rolled back if ctx ends.
func (d *database) begin(ctx context.Context, options *sql.TxOptions) (transaction, error) {
	tx, err := d.BeginTx(ctx, options)
	// After a server's restart, each pooled connection fails once.
	for spare := d.Stats().Idle + 1; err != nil && d.postgres() && spare > 0 && ctx.Err() == nil; spare-- {
		tx, err = d.BeginTx(ctx, options)
	}
	if !d.postgres() {
		ctx = context.Background() // no statement waits, and watching ctx costs each a goroutine
	}
	return transaction{Tx: tx, on: d, ctx: ctx}, err
}

type transaction struct {
	*sql.Tx
	on  *database
	ctx context.Context
	// locked, unless zero, is the store's clock when the transaction had its locks.
	locked time.Time
}

func (t transaction) use(s statement) *sql.Stmt { return t.StmtContext(t.ctx, t.on.prepared[s]) }

func (t transaction) run(s statement, args ...any) error {
	_, err := t.use(s).ExecContext(t.ctx, args...)
	return err
}

func (t transaction) row(s statement, args ...any) *sql.Row {
	return t.use(s).QueryRowContext(t.ctx, args...)
}

func (t transaction) read(readings ...reading) error {
	for _, r := range readings {
		if err := t.scanWith(t.use(r.statement), r.each, r.args); err != nil {
			return err
		}
	}
	return nil
}

func (t transaction) scanWith(s *sql.Stmt, each func(row) error, args []any) error {
	rows, err := s.QueryContext(t.ctx, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// bulk runs a statement for many sets of arguments. PostgreSQL gets them as one
// array for each parameter: that is one round trip and, unlike a pipeline, one
// message, so the server's idle timeout also catches a sender that stops halfway.
// each is nil for a statement that returns nothing.
func (t transaction) bulk(s statement, sets [][]any, each func(row) error) (err error) {
	if len(sets) == 0 {
		return nil
	}
	if t.on.postgres() {
		sets = [][]any{transpose(sets)}
	}
	prepared := t.use(s)
	for i := 0; i < len(sets) && err == nil; i++ {
		if each == nil {
			_, err = prepared.ExecContext(t.ctx, sets[i]...)
		} else {
			err = t.scanWith(prepared, each, sets[i])
		}
	}
	return err
}

func transpose(sets [][]any) []any {
	columns := make([]any, len(sets[0]))
	for c := range columns {
		column := make([]any, len(sets))
		for r, set := range sets {
			column[r] = set[c]
		}
		columns[c] = column
	}
	return columns
}

// now reads the store's clock: the server's, or with SQLite the one host's.
func (t transaction) now() (time.Time, error) {
	if !t.on.postgres() {
		return time.Now(), nil
	}
	var now time.Time
	err := t.QueryRowContext(t.ctx, `SELECT clock_timestamp()`).Scan(&now)
	return now, err
}
