package store

import (
	"context"
	"database/sql"
	"time"
)

var (
	selectRecord = define(`SELECT key, name, due, value FROM records WHERE kind = $1 AND key = $2 AND class = $3 AND name = $4`)
	listRecords  = define(`SELECT key, name, due, value FROM records WHERE kind = $1 AND key = $2 AND class = $3 AND name >= $4
		ORDER BY name LIMIT $5`)
	loadKey = define(`SELECT class, name, due, CASE WHEN class = 1 THEN value END FROM records WHERE kind = $1 AND key = $2 AND class IN (1, 3, 5)
		ORDER BY class, name`)
	listKeys      = define(`SELECT DISTINCT key FROM records WHERE kind = $1 AND class = $2 AND key >= $3 ORDER BY key LIMIT $4`)
	listInboxes   = define(`SELECT DISTINCT key FROM records WHERE kind = $1 AND class = $2 AND due = 0 AND key >= $3 ORDER BY key LIMIT $4`)
	selectDue     = defineEach(dueBy+`CAST(1000 * unixepoch('subsec') AS INTEGER)`+dueInOrder, dueBy+`(1000 * extract(epoch FROM now()))::bigint`+dueInOrder)
	expireRecords = defineEach(
		`DELETE FROM records WHERE rowid IN (SELECT rowid FROM records WHERE class = $1 AND kind = $2 AND due <= $3 LIMIT $4)`,
		`DELETE FROM records WHERE ctid = ANY (ARRAY (SELECT ctid FROM records WHERE class = $1 AND kind = $2 AND due <= $3 LIMIT $4
			FOR UPDATE SKIP LOCKED))`)
)

const (
	dueBy      = `SELECT key, name, due, CAST(NULL AS BYTEA) FROM records WHERE class = $1 AND kind = $2 AND due <= $3 + `
	dueInOrder = ` AND (due, key, name) > ($4, $5, $6) ORDER BY due, key, name LIMIT $7`
)

// query calls each for the rows of a query.
func (s *sqlStore) query(ctx context.Context, query statement, each func(r row, now time.Time) error, args ...any) error {
	if err := s.settle(ctx); err != nil {
		return err
	}
	var now time.Time
	return s.inspect(ctx, &now, reading{query, args, func(r row) error { return each(r, now) }})
}

// at returns the record with the time that its row has.
func (r Record) at(due sql.NullInt64, now time.Time) Record {
	if r.Class.timed() {
		r.Due = time.UnixMilli(due.Int64)
		r.Left = r.Due.Sub(now)
	}
	return r
}

// find runs a query for records of one class.
func (s *sqlStore) find(ctx context.Context, class Class, query statement, args ...any) (found []Record, err error) {
	err = s.query(ctx, query, func(r row, now time.Time) error {
		var key, name, value []byte
		var due sql.NullInt64
		err := r.Scan(&key, &name, &due, &value)
		found = append(found, Record{RecordID: RecordID{Key: string(key), Class: class, Name: string(name)}, Value: value}.at(due, now))
		return err
	}, args...)
	if err != nil {
		return nil, err
	}
	return found, nil
}

func (s *sqlStore) Get(ctx context.Context, kind string, id RecordID) (Record, bool, error) {
	found, err := s.find(ctx, id.Class, selectRecord, kind, blob(id.Key), int64(id.Class), blob(id.Name))
	if len(found) == 0 {
		return Record{}, false, err
	}
	return found[0], true, nil
}

func (s *sqlStore) List(ctx context.Context, kind string, from RecordID, limit int) ([]Record, error) {
	return s.find(ctx, from.Class, listRecords, kind, blob(from.Key), int64(from.Class), blob(from.Name), max(limit, 0))
}

func (s *sqlStore) Load(ctx context.Context, kind, key string) (found []Record, err error) {
	err = s.query(ctx, loadKey, func(r row, now time.Time) error {
		var class Class
		var name, value []byte
		var due sql.NullInt64
		err := r.Scan(&class, &name, &due, &value)
		found = append(found, Record{RecordID: RecordID{Key: key, Class: class, Name: string(name)}, Value: value}.at(due, now))
		return err
	}, kind, blob(key))
	if err != nil {
		return nil, err
	}
	return found, nil
}

func (s *sqlStore) Keys(ctx context.Context, kind string, class Class, from string, limit int) (keys []string, err error) {
	query := listKeys
	if class == Inbox {
		query = listInboxes
	}
	err = s.query(ctx, query, func(r row, _ time.Time) error {
		var key []byte
		err := r.Scan(&key)
		keys = append(keys, string(key))
		return err
	}, kind, int64(class), blob(from), max(limit, 0))
	if err != nil {
		return nil, err
	}
	return keys, nil
}

func (s *sqlStore) Due(ctx context.Context, kind string, within time.Duration, after Record, limit int) ([]Record, error) {
	return s.find(ctx, Reminder, selectDue, int64(Reminder), kind, within.Milliseconds(), after.Due.UnixMilli(), blob(after.Key), blob(after.Name), max(limit, 0))
}

func (s *sqlStore) Expire(ctx context.Context, kind string, limit int) (int, error) {
	var deleted int64
	err := s.change(ctx, chores, func(tx transaction, now time.Time) error {
		result, err := tx.use(expireRecords).ExecContext(tx.ctx, int64(Receipt), kind, now.UnixMilli(), max(limit, 0))
		if err == nil {
			deleted, err = result.RowsAffected()
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return int(deleted), nil
}
