package ring

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/ring/layout"
)

const (
	// A table grows fourfold up to smallTable bytes, and then by half, which keeps
	// a large one at least half full.
	smallTable = 1 << 20
	// retryGrowth is how long a table that found no memory counts as full.
	retryGrowth = time.Second
)

// tableSizes places and sizes the table of each ring.
type tableSizes = [layout.MaxRings]layout.Table

// A table is the actors of all rings, in device-only memory. This file grows it, and
// actors.go reads and replaces its contents. It has no lock of its own: all its work
// is done during an edit.
type table struct {
	*plan
	life    *life
	kernel  *kernel
	queues  *queues
	runners *runners
	editor  *editor
	// latest is what the device has. An edit replaces it, and Stats reads it at any time.
	latest atomic.Pointer[tableSizes]
}

func newTable(p *plan, l *life, k *kernel, q *queues, r *runners, ed *editor) *table {
	t := &table{plan: p, life: l, kernel: k, queues: q, runners: r, editor: ed}
	t.latest.Store(&p.geometry.Tables)
	return t
}

func (t *table) current() tableSizes { return *t.latest.Load() }

// serve is the goroutine that grows tables.
func (t *table) serve() {
	var retry <-chan time.Time
	for {
		var err error
		select {
		case <-t.life.Done():
			return
		case <-retry:
			err = t.editor.edit(t.life.ctx, t.allowGrowth)
		case <-t.queues.crowded:
			err = t.editor.edit(t.life.ctx, t.grow)
		}
		if errors.Is(err, gpu.ErrOutOfMemory) {
			t.kernel.log.Warn("ring's table cannot grow, so new keys fail", "ring", t.name(), "error", err)
			retry = time.After(retryGrowth)
		} else if err != nil {
			t.life.end(fmt.Errorf("%w: its table could not grow: %w", ErrClosed, err))
		}
	}
}

// setSizes tells the device of new sizes, and keeps those before for TaskMove.
func (t *table) setSizes(tables tableSizes) error {
	g := t.geometry
	g.Old, g.Tables = t.current(), tables
	t.latest.Store(&tables)
	return t.kernel.writeGeometry(g)
}

// allowGrowth undoes the marks of tables that found no memory.
func (t *table) allowGrowth() error {
	tables := t.current()
	for i := range t.specs {
		t.resize(&tables[i], int(tables[i].Room))
	}
	return t.setSizes(tables)
}

// grow enlarges the tables that a lane waits for. Without the memory it marks
// them final, so that their new keys fail and all else goes on.
func (t *table) grow() error {
	grown, final := t.current(), t.current()
	for ring, keys := range t.queues.crowdedLanes() {
		if keys < grown[ring].Room || grown[ring].Final != 0 {
			continue
		}
		room := int(grown[ring].Room)
		if t.sizes.Lanes*room*t.shape.Rings[ring].SlotBytes < smallTable/4 {
			room *= 4
		} else {
			room += room/2 + 1
		}
		t.resize(&grown[ring], room)
		final[ring].Final = 1
	}
	err := t.moveTo(grown)
	if errors.Is(err, gpu.ErrOutOfMemory) {
		return errors.Join(err, t.setSizes(final))
	}
	return err
}

// moveTo has the device move all actors into tables of new sizes.
func (t *table) moveTo(tables tableSizes) error {
	if tables == t.current() {
		return nil
	}
	if err := t.kernel.renewTable(t.placeTables(&tables)); err != nil {
		return err
	}
	defer t.kernel.freeArg(layout.OldArg)
	if err := t.setSizes(tables); err != nil {
		t.life.end(fmt.Errorf("%w: its table could not move: %w", ErrClosed, err))
		return err
	}
	return t.runners.perform(layout.TaskMove)
}
