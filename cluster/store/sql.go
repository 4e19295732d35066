package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

// A lane is a class of changes. Those of an earlier lane go first.
type lane int

const (
	// renewals may run beside each other, but never beside a decision.
	renewals lane = iota
	// memberships, decisions and updates run one at a time in the whole cluster, and each
	// sees all that came before it. Memberships are few, and go first.
	memberships
	updates
	decisions
	// chores and saves touch only records, and share a writer. Saves are Writes,
	// which the fence orders against decisions.
	chores
	saves
	laneCount
)

// A sqlStore is the Store of both engines. They differ in how they are opened,
// and in how their writers come to be alone.
type sqlStore struct {
	id      string
	readers *database
	writers [laneCount]*writer // one may serve several lanes
	term    atomic.Int64       // of the last lease asked for

	// A save that failed may yet commit. Those up to settled no longer can.
	doubted, settled atomic.Int64
}

func (s *sqlStore) ID() string { return s.id }

func (s *sqlStore) Close() error {
	var err error
	if s.readers != nil {
		err = s.readers.Close()
	}
	for _, w := range slices.Compact(slices.Clone(s.writers[:])) {
		if w != nil {
			err = errors.Join(err, w.close())
		}
	}
	return err
}

// change runs apply in a transaction, and returns once that is on disk. If apply
// fails, all that it did is undone. After an error apply may still be running,
// so the caller must not read what it writes.
func (s *sqlStore) change(ctx context.Context, l lane, apply func(tx transaction, now time.Time) error) error {
	return s.writers[l].submit(l, &operation{ctx: ctx, apply: apply})
}

// withCause adds the end of ctx to an error that it may have caused.
func withCause(ctx context.Context, err error) error {
	if ctx.Err() == nil || errors.Is(err, ctx.Err()) {
		return err
	}
	return fmt.Errorf("%w: %w", err, ctx.Err())
}
