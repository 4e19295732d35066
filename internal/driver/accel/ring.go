package accel

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/gpu"
)

const (
	ringEntry = "granary_ring"
	// A GPU's ring takes four warps on each compute unit. Each worker waits for memory most of
	// the time, so more would be faster, but each has queues and a part of the table.
	ringGroup, ringGroupsPerUnit, maxRingWorkers = 32, 4, 16384
	// maxCoreWorkers is about as many cores as one host keeps fed with messages.
	maxCoreWorkers = 16
	// residence is how long a ring's kernel stays while other work waits. No
	// driver promises to run anything beside it.
	residence = 2 * time.Millisecond
	// maxResidence keeps a launch inside the watchdog of a GPU that drives a display, which not every driver reports.
	maxResidence = 500 * time.Millisecond
)

// RingTraits takes a probe that fails for a no. LoadRing reports the failure.
func (d *driver) RingTraits() gpu.RingTraits {
	t := gpu.RingTraits{Mode: gpu.RingPerBatch, Workers: min(d.info.Units, maxCoreWorkers)}
	if seen, err := d.seesHost(d.life); err == nil && seen {
		t.Mode = gpu.RingResident
	}
	if d.info.Features.Has(gpu.Accelerator) {
		t.Workers = min(d.info.Units*ringGroupsPerUnit*ringGroup, maxRingWorkers)
	}
	return t
}

type ringModule struct {
	driver *driver
	f      *function
}

func (d *driver) LoadRing(ctx context.Context, code gpu.RingCode) (gpu.RingModule, error) {
	if _, err := d.seesHost(ctx); err != nil {
		return nil, err
	}
	f, err := d.function(ctx, Source{Name: code.Name, Entry: ringEntry, Text: code.Source, Dialect: d.info.Dialect, Fast: code.Fast, Resident: true})
	if err != nil {
		return nil, err
	}
	return &ringModule{d, f}, nil
}

func (m *ringModule) Close() error { return m.driver.unload(m.f) }

func (m *ringModule) Launch(l *gpu.RingLaunch) error {
	d, group := m.driver, 1
	if d.info.Features.Has(gpu.Accelerator) {
		group = min(ringGroup, m.f.fit.MaxGroup, l.Count)
	}
	shape := Shape{Groups: [3]int{ceilDiv(l.Count, group), 1, 1}, Group: [3]int{group, 1, 1}}
	// A ring has few launches at a time, and takes no place from kernels.
	return d.bound(func() error {
		return d.withQueue(func(q *queue) error {
			if err := q.bindRing(l); err != nil {
				return err
			}
			if l.Stop != nil {
				defer q.reside(l)()
			}
			return cmp.Or(q.stream.Launch(m.f.Function, shape, q.values), q.flush())
		})
	})
}

// bindRing fills q.values, and sends a copy of any pinned memory.
func (q *queue) bindRing(l *gpu.RingLaunch) (err error) {
	q.values = q.values[:0]
	for i, arg := range l.Memory {
		m, ok := arg.(*memory)
		if !ok || m.driver != q.driver {
			return fmt.Errorf("argument %d of a ring is not memory of %s", i+1, q.info.ID)
		}
		r := remote{buffer: m.buffer}
		if m.buffer.Kind == gpu.Pinned {
			r.host, r.pinned = m.buffer.Host, true
			if r.buffer, err = q.borrow(len(r.host)); err == nil {
				err = upload(q, r)
			}
			if err != nil {
				return err
			}
		}
		q.values = append(q.values, Value{Buffer: r.buffer})
	}
	q.values = append(q.values, Value{Bytes: bytesOf(&l.Task)})
	return nil
}

// reside waits until a kernel that stays may start, and parks that whenever it must make way.
func (q *queue) reside(l *gpu.RingLaunch) (leave func()) {
	park := func() { atomic.StoreUint32(l.Yield, 1) }
	atomic.StoreUint32(l.Yield, 0)
	q.gate.enter(q, park)
	unwatch := q.watchResidence(park)
	return func() {
		unwatch()
		q.gate.leave(q)
	}
}

// watchResidence calls park when other work has waited for long enough, or the
// watchdog's limit comes near. It does not call it after unwatch has returned.
func (d *driver) watchResidence(park func()) (unwatch func()) {
	var mu sync.Mutex
	var timer *time.Timer
	start, ended := time.Now(), false
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(residence, func() {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case ended:
		case d.working.Load() > 1 || time.Since(start) > min(cmp.Or(d.limits.Watchdog/2, maxResidence), maxResidence):
			park()
		default:
			timer.Reset(residence)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		ended = true
		timer.Stop()
	}
}
