package store

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"
)

const (
	// maxTurn bounds a transaction, and so how long another process's renewal
	// waits behind it. A bound by count alone would stretch on a starved CPU.
	maxTurn = 10 * time.Millisecond
	// Saves are applied in groups, which take no more once they have this much.
	groupRecords, groupBytes = 256, 1 << 20
	// So are updates.
	groupUpdates = 64
	// closeWait bounds Close's wait for a transaction that is stuck.
	closeWait = 2 * time.Second
)

var errClosed = errors.New("the store is closed")

// An engine starts a writer's transactions, with the locks that its lanes need.
type engine interface {
	// transact rolls back unless body commits. first is nil but for PostgreSQL.
	transact(first *prelude, body func(transaction) error) error
	close() error
}

// A writer makes a process's changes in some lanes. Changes that wait together
// share one transaction, and so one sync of the disk.
type writer struct {
	engine   engine
	lanes    [laneCount]chan *operation // unbuffered: a change waits in its caller
	next     *operation                 // was taken from a lane, but must start a transaction
	stop     func()
	stopping chan struct{}
	stopped  chan struct{}
	closeErr error // set before stopped is closed
}

// An operation has one of apply, update and save.
type operation struct {
	ctx     context.Context
	apply   func(tx transaction, now time.Time) error
	update  *update
	save    *Write
	prelude *prelude // or nil
	err     error
	done    chan struct{}
}

// A prelude is the slow part of a change. It runs at the start of a transaction,
// before the engine takes its lock, so that nobody waits behind it.
type prelude struct {
	run func(transaction) error
	// sending is how long it may take to send, if that is more than a moment.
	sending time.Duration
}

func startWriter(e engine) *writer {
	w := &writer{engine: e, stopping: make(chan struct{}), stopped: make(chan struct{})}
	for l := range w.lanes {
		w.lanes[l] = make(chan *operation)
	}
	w.stop = sync.OnceFunc(func() { close(w.stopping) })
	go w.run()
	return w
}

// submit returns once the change is on disk, or its context has ended.
func (w *writer) submit(l lane, op *operation) error {
	op.done = make(chan struct{})
	select {
	case w.lanes[l] <- op:
	case <-w.stopping:
		return errClosed
	case <-op.ctx.Done():
		return fmt.Errorf("waiting to write to the store: %w", op.ctx.Err())
	}
	select {
	case <-op.done:
		return op.err
	case <-op.ctx.Done():
		return fmt.Errorf("writing to the store: %w", op.ctx.Err())
	}
}

func (w *writer) run() {
	for {
		first := w.waiting(saves)
		if first == nil {
			first, w.next = w.next, nil
		}
		if first == nil {
			select {
			case first = <-w.lanes[renewals]:
			case first = <-w.lanes[memberships]:
			case first = <-w.lanes[updates]:
			case first = <-w.lanes[decisions]:
			case first = <-w.lanes[chores]:
			case first = <-w.lanes[saves]:
			case <-w.stopping:
				w.closeErr = w.engine.close()
				close(w.stopped)
				return
			}
		}
		batch := []*operation{first}
		err := w.engine.transact(first.prelude, func(tx transaction) error { return w.commit(tx, &batch) })
		for _, op := range batch {
			if err != nil {
				op.err = fmt.Errorf("writing to the store: %w", err)
			}
			close(op.done)
		}
	}
}

// waiting takes the most urgent change that waits in a lane up to last, if any.
func (w *writer) waiting(last lane) *operation {
	for _, queue := range w.lanes[:last+1] {
		if op := w.poll(queue); op != nil {
			return op
		}
	}
	return nil
}

// poll takes a change that can join a transaction. Once it has met one that cannot, it takes none.
func (w *writer) poll(queue chan *operation) *operation {
	if w.next != nil {
		return nil
	}
	select {
	case op := <-queue:
		if op.prelude == nil {
			return op
		}
		w.next = op
	default:
	}
	return nil
}

// commit applies a batch of one change, and adds to it those that are waiting.
// Once its time is up it takes only renewals and memberships, which are few.
func (w *writer) commit(tx transaction, batch *[]*operation) (err error) {
	for op, start := (*batch)[0], time.Now(); ; *batch = append(*batch, op) {
		first, group := len(*batch) == 1, w.gather(op)
		*batch = append(*batch, group[1:]...)
		if op.save != nil {
			err = applySaves(tx, group)
		} else {
			err = applyChanges(tx, group, first)
		}
		if err != nil {
			return err
		}
		if first && op.apply != nil && op.err != nil {
			return nil // with no commit, since it had no savepoint
		}
		if time.Since(start) >= maxTurn {
			op = w.waiting(memberships)
		} else if op = w.waiting(saves); op == nil {
			runtime.Gosched() // those whom the last commit woke may be about to save again
			op = w.waiting(saves)
		}
		if op == nil {
			return tx.Commit()
		}
	}
}

// gather returns a change, with those of its sort that wait behind it if it is a save or an update.
func (w *writer) gather(op *operation) (group []*operation) {
	switch {
	case op.save != nil:
		for records, bytes := 0, 0; op != nil; op = w.poll(w.lanes[saves]) {
			group = append(group, op)
			records, bytes = records+1+len(op.save.Put)+len(op.save.Delete), bytes+op.save.size()
			if records >= groupRecords || bytes >= groupBytes {
				break
			}
		}
	case op.update != nil:
		for ; op != nil; op = w.poll(w.lanes[updates]) {
			if group = append(group, op); len(group) == groupUpdates {
				break
			}
		}
	default:
		group = append(group, op)
	}
	return group
}

// applyChanges returns only an error that spoils the transaction. A change that follows
// others is inside a savepoint, so that if it fails it spoils no other.
func applyChanges(tx transaction, group []*operation, first bool) (err error) {
	clear(tx.on.epochs) // it may move a shard
	// A renewal must not count from before it was asked.
	op, now := group[0], tx.locked
	if !first || now.IsZero() {
		if now, err = tx.now(); err != nil {
			return err
		}
	}
	if op.update != nil {
		return applyUpdates(tx, now, group)
	}
	if op.err = op.ctx.Err(); op.err != nil {
		return nil
	}
	if first {
		op.err = op.apply(tx, now)
		return nil
	}
	if err := tx.run(beginChange); err != nil {
		return err
	}
	if op.err = op.apply(tx, now); op.err != nil {
		if err := tx.run(undoChange); err != nil {
			return errors.Join(op.err, err)
		}
	}
	return tx.run(endChange)
}

func (w *writer) close() error {
	w.stop()
	select {
	case <-w.stopped:
		return w.closeErr
	case <-time.After(closeWait):
		return errors.New("a write is waiting for the store, or for another process's lock on it; the store will be closed when that ends")
	}
}
