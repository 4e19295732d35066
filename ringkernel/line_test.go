package ringkernel_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/testing/testdevice"
	"github.com/granary/granary/ringkernel"
)

// A spy counts what a ring asks of a driver.
type spy struct {
	launches, copied atomic.Int64
	// While busy is set, no kernel but a ring's compiles.
	busy atomic.Bool
}

type (
	spiedBackend struct {
		gpu.Backend
		*spy
	}
	spiedDriver struct {
		gpu.RingDriver
		*spy
	}
	spiedModule struct {
		gpu.RingModule
		*spy
	}
	spiedMemory struct {
		gpu.Memory
		*spy
	}
)

var spied spy

func init() {
	if err := actors.Register(spiedBackend{testdevice.AsCard("spied", gpu.RingResident, 2), &spied}); err != nil {
		panic(err)
	}
}

func (b spiedBackend) Open(ctx context.Context, id string, opts gpu.Options) (gpu.Driver, error) {
	d, err := b.Backend.Open(ctx, id, opts)
	if err != nil {
		return nil, err
	}
	return spiedDriver{d.(gpu.RingDriver), b.spy}, nil
}

// Alloc leaves small memory alone, such as that of the device's self-test.
func (d spiedDriver) Alloc(size int, kind gpu.Kind) (gpu.Memory, error) {
	m, err := d.RingDriver.Alloc(size, kind)
	if err != nil || size < 4<<20 {
		return m, err
	}
	return spiedMemory{m, d.spy}, nil
}

func (m spiedMemory) Write(offset int, from []byte) error {
	m.copied.Add(int64(len(from)))
	return m.Memory.Write(offset, from)
}

func (m spiedMemory) Read(offset int, to []byte) error {
	m.copied.Add(int64(len(to)))
	return m.Memory.Read(offset, to)
}

var errBusy = errors.New("the compiler is busy")

func (d spiedDriver) Load(ctx context.Context, code gpu.Code) (gpu.Module, error) {
	if d.busy.Load() {
		return nil, errBusy
	}
	return d.RingDriver.Load(ctx, code)
}

func (d spiedDriver) LoadRing(ctx context.Context, code gpu.RingCode) (gpu.RingModule, error) {
	m, err := d.RingDriver.LoadRing(ctx, code)
	return spiedModule{m, d.spy}, err
}

func (m spiedModule) Launch(l *gpu.RingLaunch) error {
	inner := *l
	inner.Memory = nil
	for _, memory := range l.Memory {
		if wrapped, ok := memory.(spiedMemory); ok {
			memory = wrapped.Memory
		}
		inner.Memory = append(inner.Memory, memory)
	}
	if l.Stop == nil {
		m.launches.Add(1)
	}
	return m.RingModule.Launch(&inner)
}

func TestALaunchCopiesOnlyWhatHasChanged(t *testing.T) {
	r := newRig(t, "spied", actors.Options{})
	ring := open[uint64](r, sumRing, ringkernel.Options{Lanes: 4096})
	copied, launches := spied.copied.Load(), spied.launches.Load()
	r.must(errors.Join(ring.TellBatch(r.ctx, upTo(10), ones(10)), ring.Drain(r.ctx)))
	if each := (spied.copied.Load() - copied) / (spied.launches.Load() - launches); each == 0 || each > 5<<10 {
		r.Errorf("a ring of %d bytes copies %d for a launch", ring.Stats().Bytes, each)
	}
}

// onLine repeats some asks until they have needed no launch.
func onLine(r rig, ask func()) {
	for before := int64(-1); before != spied.launches.Load(); r.must(r.ctx.Err()) {
		before = spied.launches.Load()
		ask()
	}
}

func TestLoneAsksNeedNoLaunch(t *testing.T) {
	r := newRig(t, "spied", actors.Options{})
	accounts, asked := open[string](r, ledgerRing, ringkernel.Options{ParkAfter: time.Hour, InitialKeys: 100}), int64(0)
	onLine(r, func() {
		var a account
		asks(r, accounts, "a", entry{Amount: 9, Divisor: 3}, a.post(entry{Amount: 9, Divisor: 3}))
		_, err := accounts.Ask(r.ctx, "a", entry{Amount: 5})
		r.faultsAt(err, ringkernel.ErrFault, "divide")
		alive := accounts.Stats().Keys
		asks(r, accounts, "a", entry{Divisor: 1, Close: true}, a.post(entry{Divisor: 1}))
		if asked++; alive != 1 || accounts.Stats().Keys != 0 || accounts.Stats().Messages != 3*asked || accounts.Stats().Faults != asked {
			r.Fatalf("after %d times, with %d alive: %+v", asked, alive, accounts.Stats())
		}
	})
	before := accounts.Stats()
	if lacks(r, accounts, "a"); accounts.Stats().Messages != before.Messages || accounts.Stats().Faults != before.Faults {
		r.Fatalf("a launch changed %+v to %+v", before, accounts.Stats())
	}
}

// A lone ask may crowd the table, send, publish and set a deadline, beside others.
func TestTheLineHandsOverWhatItCannotFinish(t *testing.T) {
	onEachCard(t, func(r rig) {
		const askers, each = 4, 150
		f, s := openFans(r, ringkernel.Options{Lanes: 1, ParkAfter: time.Hour, IdleExpiry: time.Hour}, ringkernel.Options{})
		var group errgroup.Group
		for asker := range uint64(askers) {
			group.Go(func() (err error) {
				for i := uint64(0); i < each && err == nil; i++ {
					key := asker*each + i
					_, err = f.Ask(r.ctx, key, order{From: key, Keys: i % 10 / 9, Each: 2, Publish: int(i % 15 / 14)})
				}
				return err
			})
		}
		r.must(errors.Join(group.Wait(), f.Drain(r.ctx)))
		if got := f.Stats(); got.Keys != askers*each || got.Unheard != askers*each/15 || s.Stats().Messages != askers*each/5 {
			r.Fatalf("fans have %+v and sinks %+v", got, s.Stats())
		}
	})
}
