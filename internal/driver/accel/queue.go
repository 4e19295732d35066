package accel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/abi"
)

const (
	// keepScratch bounds the device memory that an idle queue keeps for the host
	// slices of its next launch.
	keepScratch = 32 << 20
	// leastScratch spares growing slices most allocations.
	leastScratch = 4 << 10

	controlBytes = int(unsafe.Sizeof(abi.Control{}))
	claimBytes   = 8
)

// A queue is a stream with all that one operation on it needs. It has one user
// at a time, who has bound the context.
type queue struct {
	*driver
	stream Stream

	// control is mapped if the device has such memory, and status then lies in it.
	// Otherwise status is a copy that each launch downloads.
	control, claim *Buffer
	status         *abi.Control

	staging *Buffer
	staged  int
	pending []delivery

	scratch []scratch
	lent    int

	// The storage of a launch's arguments.
	grid   abi.Grid
	block  []byte
	values []Value
	places []place
	spans  []span
	key    []byte
}

type scratch struct {
	*Buffer
	size int
}

// use lends a queue to work, for one of the places in turns.
func (d *driver) use(ctx context.Context, turns chan struct{}, work func(*queue) error) error {
	select {
	case turns <- struct{}{}:
	default:
		select {
		case turns <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer func() { <-turns }()
	return d.bound(func() error { return d.withQueue(work) })
}

// withQueue returns with nothing left on the stream, whatever work returns.
func (d *driver) withQueue(work func(*queue) error) error {
	q, err := d.takeQueue()
	if err != nil {
		return err
	}
	d.working.Add(1)
	defer d.working.Add(-1)
	if err = work(q); err != nil {
		err = cmp.Or(q.flush(), err) // the driver's own failure matters more than what came of it
	}
	err = cmp.Or(err, q.trimScratch(keepScratch))
	d.putQueue(q)
	return err
}

// takeQueue prefers the queue used last, whose staging and scratch are at hand.
func (d *driver) takeQueue() (*queue, error) {
	d.mu.Lock()
	if n := len(d.idle); n > 0 {
		q := d.idle[n-1]
		d.idle = d.idle[:n-1]
		d.mu.Unlock()
		return q, nil
	}
	d.mu.Unlock()
	q := &queue{driver: d, status: new(abi.Control)}
	if err := q.open(); err != nil {
		return nil, errors.Join(err, d.parked(q.close))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queues = append(d.queues, q)
	return q, nil
}

func (d *driver) putQueue(q *queue) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.idle = append(d.idle, q)
}

func (q *queue) open() error {
	err := q.parked(func() (err error) {
		if q.stream, err = q.context.NewStream(); err != nil {
			q.stream = nil
			return err
		}
		if q.claim, err = q.context.Alloc(claimBytes, gpu.Device); err != nil {
			return err
		}
		kind := gpu.Device
		if q.info.Features.Has(gpu.MappedMemory) {
			kind = gpu.Mapped
		}
		q.control, err = q.context.Alloc(controlBytes, kind)
		return err
	})
	if err != nil {
		return err
	}
	if q.control.Host != nil {
		q.status = (*abi.Control)(unsafe.Pointer(&q.control.Host[0]))
	}
	return q.rearm()
}

var zero = []byte{0}

// rearm clears what a launch that did not end as abi.Done has left behind.
func (q *queue) rearm() error {
	atomic.StoreInt32(&q.status.Stop, 0)
	q.status.Status, q.status.Fault = abi.Done, abi.Fault{}
	if q.control.Host == nil {
		if err := q.stream.Fill(q.control, 0, controlBytes, zero); err != nil {
			return err
		}
	}
	if err := q.stream.Fill(q.claim, 0, claimBytes, zero); err != nil {
		return err
	}
	return q.flush()
}

// stop may be called by anyone at any time.
func (q *queue) stop() {
	if q.control.Host != nil {
		atomic.StoreInt32(&q.status.Stop, 1)
	}
}

// borrow returns device memory that is the queue's user's until it is done.
func (q *queue) borrow(size int) (*Buffer, error) {
	if q.lent == len(q.scratch) {
		q.scratch = append(q.scratch, scratch{})
	}
	s := &q.scratch[q.lent]
	if s.size < size {
		old := s.Buffer
		*s = scratch{}
		if err := q.free(old); err != nil {
			return nil, err
		}
		room := max(size, leastScratch)
		if size < keepScratch/4 {
			room += room / 2
		}
		b, err := q.alloc(room, gpu.Device)
		if err != nil {
			return nil, fmt.Errorf("making room for %d bytes on %s: %w", size, q.info.ID, err)
		}
		*s = scratch{b, room}
	}
	q.lent++
	return s.Buffer, nil
}

func (q *queue) trimScratch(room int) (err error) {
	for i, s := range q.scratch {
		if s.size > room {
			err, q.scratch[i] = errors.Join(err, q.free(s.Buffer)), scratch{}
		} else {
			room -= s.size
		}
	}
	q.lent = 0
	return err
}

func (q *queue) close() error {
	var errs []error
	if q.stream != nil {
		errs = append(errs, q.stream.Close())
	}
	for _, s := range append(q.scratch, scratch{Buffer: q.control}, scratch{Buffer: q.claim}, scratch{Buffer: q.staging}) {
		if s.Buffer != nil {
			errs = append(errs, q.context.Free(s.Buffer))
		}
	}
	return errors.Join(errs...)
}

// bytesOf returns the memory of a value that holds no pointers.
func bytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }
