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
	// A GPU's ring takes two waves on each compute unit, which leaves most of
	// each to other kernels. The kernel has room for no larger group.
	ringGroup, ringGroupsPerUnit, maxRingWorkers = 32, 2, 8192
	// maxCoreWorkers is about as many cores as one host keeps fed with messages.
	maxCoreWorkers = 16
	// residence is how long a ring's kernel stays while other work waits. No
	// driver promises to run anything beside it.
	residence = 2 * time.Millisecond
)

// RingTraits takes a probe that fails for a no. LoadRing reports the failure.
func (d *driver) RingTraits() gpu.RingTraits {
	t := gpu.RingTraits{Mode: gpu.RingPerBatch, Workers: min(d.info.Units, maxCoreWorkers)}
	if seen, err := d.seesHost(d.life); err == nil && seen {
		// A worker spins, so on the host's own cores half are left to the senders.
		t = gpu.RingTraits{Mode: gpu.RingResident, Workers: min(max(1, d.info.Units/2), maxCoreWorkers)}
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
	shape.Together = l.Stop != nil
	// A ring has one launch at a time, and takes no place from kernels.
	return d.bound(func() error {
		return d.withQueue(func(q *queue) error {
			queues, err := q.bindRing(l)
			switch {
			case err != nil:
				return err
			case l.Stop != nil:
				return m.stay(q, shape, l)
			}
			if err = q.stream.Launch(m.f.Function, shape, q.values); err == nil && queues.host != nil {
				err = download(q, queues)
			}
			return cmp.Or(err, q.flush())
		})
	})
}

// bindRing fills q.values, and sends a copy of any pinned memory. It returns that
// of the ring's queues, which alone comes back.
func (q *queue) bindRing(l *gpu.RingLaunch) (queues remote, err error) {
	q.values = q.values[:0]
	for i, arg := range l.Memory {
		m, ok := arg.(*memory)
		if !ok || m.driver != q.driver {
			return queues, fmt.Errorf("argument %d of a ring is not memory of %s", i+1, q.info.ID)
		}
		r := remote{buffer: m.buffer}
		if m.buffer.Kind == gpu.Pinned {
			r.host, r.pinned = m.buffer.Host, true
			if r.buffer, err = q.borrow(len(r.host)); err == nil {
				err = upload(q, r)
			}
			if err != nil {
				return queues, err
			}
		}
		if q.values = append(q.values, Value{Buffer: r.buffer}); i == 0 {
			queues = r
		}
	}
	q.values = append(q.values, Value{Bytes: bytesOf(&l.Task)})
	return queues, nil
}

// stay keeps the kernel on the device until the ring's owner sets Stop.
// Whenever it must make way before that, it is parked and launched again, which
// the owner does not notice: all its state is in memory.
func (m *ringModule) stay(q *queue, shape Shape, l *gpu.RingLaunch) error {
	park := func() { atomic.StoreUint32(l.Yield, 1) }
	for {
		atomic.StoreUint32(l.Yield, 0)
		q.gate.enter(q, park)
		unwatch := q.watchResidence(park)
		err := cmp.Or(q.stream.Launch(m.f.Function, shape, q.values), q.flush())
		unwatch()
		q.gate.leave(q)
		if err != nil || atomic.LoadUint32(l.Stop) != 0 {
			return err
		}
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
		switch limit := d.limits.Watchdog; {
		case ended:
		case d.gate.working.Load() > 1 || limit > 0 && time.Since(start) > limit/2:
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
