package devicetest

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/ringkernel"
)

var ringCases = []testCase{
	{"order", checkRingOrder},
	{"large batches", checkRingLargeBatches},
	{"faults", checkRingFaults},
	{"step budget", checkRingBudget},
	{"sends and publications", checkRingSends},
	{"timers", checkRingTimers},
	{"snapshot", checkRingSnapshot},
	{"other work beside a ring", checkBesideRing},
	{"restart", checkRingRestart},
}

// ourBackends must all run rings. Another may do without.
var ourBackends = []string{"cpu", "go", "opencl", "cuda", "hip", "vulkan"}

// openRing returns a ring that ends with its device.
func openRing[K ringkernel.KeyType, S, M, R any](t *trial, d *actors.Device, def ringkernel.Definition[S, M, R], opts ringkernel.Options) *ringkernel.Ring[K, S, M, R] {
	t.Helper()
	p, err := d.Pool(t.ctx)
	t.ok(err)
	if _, runs := (*pool.Handle)(p).Pool().Driver().(gpu.RingDriver); !runs && !slices.Contains(ourBackends, d.Info().Backend) {
		t.Skipf("the driver of %s is not a gpu.RingDriver", d.Info().ID)
	}
	r, err := ringkernel.Open[K](t.ctx, d, def, opts)
	t.ok(err)
	return r
}

func checkRingOrder(t *trial) {
	const n, distinct = 30_000, 5003
	r := openRing[string](t, t.open(actors.Options{}), trackRing, ringkernel.Options{InitialKeys: 16, QueueSize: 64})
	keys, messages, want, states := make([]string, n), make([]int64, n), make([]trail, n), map[string]trail{}
	for i := range n {
		keys[i], messages[i] = fmt.Sprint("key ", i*i%distinct), int64(i+1)
		want[i] = states[keys[i]].after(messages[i])
		states[keys[i]] = want[i]
	}
	got := make([]trail, n/2)
	t.ok(r.TellBatch(t.ctx, keys[:n/2], messages[:n/2]), r.AskBatch(t.ctx, keys[n/2:], messages[n/2:], got), r.Drain(t.ctx))
	expect(t, "the replies", memory.Host(got), want[n/2:])
	if s := r.Stats(); s.Messages != n || s.Keys != int64(len(states)) {
		t.Errorf("after %d messages to %d keys: %+v", n, len(states), s)
	}
	t.ok(r.Close(t.ctx))
}

// A ring with many lanes takes such batches in one piece, not through its queues.
func checkRingLargeBatches(t *trial) {
	const n, faulty = 100_000, 9973
	d := t.open(actors.Options{})
	opts := ringkernel.Options{Lanes: 64}
	if d.Info().Features.Has(gpu.Accelerator) && d.Info().Units > 16 {
		opts.Lanes = 0
	}
	r := openRing[uint64](t, d, trackRing, opts)
	keys, messages, want, states := make([]uint64, n), make([]int64, n), make([]trail, n), map[uint64]trail{}
	for i := range n {
		keys[i], messages[i] = uint64(i*i%20_011*min(i%10, 1)), int64((i+1)%faulty) // a tenth go to one key
	}
	for range 2 {
		for i, key := range keys {
			if messages[i] != 0 {
				want[i] = states[key].after(messages[i])
				states[key] = want[i]
			}
		}
	}
	got := make([]trail, n)
	t.ok(r.Tell(t.ctx, keys[0], messages[0]), r.TellBatch(t.ctx, keys[1:], messages[1:]))
	err := r.AskBatch(t.ctx, keys, messages, got)
	expect(t, "the replies", memory.Host(got), want)
	if batch, ok := errors.AsType[*ringkernel.BatchError](err); !ok || batch.Sent != n || len(batch.Faults) != n/faulty || batch.Faults[3*faulty-1] == nil {
		t.Errorf("with a fault at every %dth message: %v", faulty, err)
	}
	fault, err := r.NextFault(t.ctx)
	t.ok(err, r.Drain(t.ctx))
	if s := r.Stats(); s.Messages != 2*n || s.Faults != 2*(n/faulty) || s.Keys != int64(len(states)) || s.Queued != 0 || !errors.Is(fault, ringkernel.ErrFault) {
		t.Errorf("after %d messages to %d keys: %+v, and %v", 2*n, len(states), s, fault)
	}

	relays := openRing[uint64](t, d, relayRing, opts)
	t.ok(relays.TellBatch(t.ctx, keys, slices.Repeat([]int64{2}, n)), relays.Drain(t.ctx))
	if s := relays.Stats(); s.Messages != 3*n || s.Unheard != n {
		t.Errorf("after %d messages of 2 hops: %+v", n, s)
	}
	t.wantError(r.Close(t.ctx), ringkernel.ErrFault, fmt.Sprint(n/faulty-1, " unread faults"))
	t.ok(relays.Close(t.ctx))
	if s := d.Stats(); s.Memory.InUse != 0 {
		t.Errorf("afterwards: %+v", s.Memory)
	}
}

func checkRingFaults(t *trial) {
	d := t.open(actors.Options{})
	r, got := openRing[uint64](t, d, trackRing, ringkernel.Options{}), make([]trail, 3)
	err := r.AskBatch(t.ctx, []uint64{7, 7, 7}, []int64{1, 0, 2}, got)
	t.wantError(err, ringkernel.ErrFault, "divide by zero")
	expect(t, "the replies around a fault", memory.Host(got), []trail{{1, 1}, {}, {2, 33}})
	t.ok(r.Tell(t.ctx, 8, 0))
	fault, err := r.NextFault(t.ctx)
	t.ok(err)
	if fault.Key != "8" || fault.File != "handlers.go" || d.Stats().Failures != 0 {
		t.Errorf("a told message gave %v, with %+v", fault, d.Stats())
	}
}

func checkRingBudget(t *trial) {
	d := t.open(actors.Options{})
	if !d.Info().Features.Has(gpu.Compiles) {
		t.Skip("a handler that runs as plain Go has no step budget")
	}
	r := openRing[uint64](t, d, collatzRing, ringkernel.Options{StepBudget: 1000})
	_, err := r.Ask(t.ctx, 1, 0)
	t.wantError(err, ringkernel.ErrBudget, "")
	if steps, err := r.Ask(t.ctx, 1, 27); err != nil || steps != 111 {
		t.Errorf("after an endless handler: got %d and %v, want 111", steps, err)
	}
}

func checkRingSends(t *trial) {
	const chains, hops = 200, 50
	r := openRing[uint64](t, t.open(actors.Options{}), relayRing, ringkernel.Options{QueueSize: 16})
	ends, err := ringkernel.Subscribe(r, arrivals)
	t.ok(err)
	t.ok(r.TellBatch(t.ctx, make([]uint64, chains), slices.Repeat([]int64{hops}, chains)), r.Drain(t.ctx))
	for want := range int64(chains) {
		if key, visits, err := ends.Next(t.ctx); err != nil || key != hops || visits != want+1 {
			t.Fatalf("got visit %d from key %d and %v, want visit %d from key %d", visits, key, err, want+1, hops)
		}
	}
}

// The table grows, and the area for publications overflows, while timers fire.
func checkRingTimers(t *trial) {
	const n, distinct = 20_000, 5003
	opts := ringkernel.Options{InitialKeys: 16, SpillSize: 64, EventTime: &ringkernel.EventTime{Lateness: 1}}
	r := openRing[uint64](t, t.open(actors.Options{}), dwellRing, opts)
	heard, err := ringkernel.Subscribe(r, departures)
	t.ok(err)
	times, keys, messages := make([]ringkernel.Time, n), make([]uint64, n), make([]int64, n)
	states, due, want, faults := map[uint64]trail{}, map[uint64]int64{}, map[uint64][]trail{}, int64(0)
	fire := func(key uint64, by int64) {
		switch {
		case due[key] == 0 || due[key] > by:
			return
		case states[key].Count == 3:
			faults++
		default:
			want[key], states[key] = append(want[key], states[key].after(due[key])), trail{}
		}
		due[key] = 0
	}
	for i := range int64(n) {
		key := layout.Mix(1, uint64(i)) % distinct * uint64(min(i%10, 1)) // a tenth go to one key
		times[i^1], keys[i^1], messages[i^1] = ringkernel.Time(i), key, i
		fire(key, i)
		states[key], due[key] = states[key].after(i), i+dwellGap
	}
	for key := range due {
		fire(key, 2*n)
	}
	got := make(chan map[uint64][]trail, 1)
	go func() {
		all := map[uint64][]trail{}
		for key, s, err := heard.Next(t.ctx); err == nil; key, s, err = heard.Next(t.ctx) {
			all[key] = append(all[key], s)
		}
		got <- all
	}()
	t.ok(r.TellEvents(t.ctx, times, keys, messages), r.AdvanceTime(t.ctx, 2*n), r.Drain(t.ctx))
	t.wantError(r.Close(t.ctx), ringkernel.ErrFault, "three")
	if s := r.Stats(); !maps.EqualFunc(<-got, want, slices.Equal) || s.Faults != faults {
		t.Errorf("the timers have not fired once each, in order with the messages, and with %d faults: %+v", faults, s)
	}
}

func checkRingSnapshot(t *trial) {
	here := openRing[string](t, t.open(actors.Options{}), trackRing, ringkernel.Options{})
	there := openRing[string](t, t.openNamed("go", actors.Options{}), trackRing, ringkernel.Options{})
	var out, back bytes.Buffer
	t.ok(here.Tell(t.ctx, "a", 1), here.Snapshot(t.ctx, &out), there.Restore(t.ctx, &out))
	t.ok(there.Tell(t.ctx, "a", 2), there.Snapshot(t.ctx, &back), here.Restore(t.ctx, &back))
	if got, err := here.Ask(t.ctx, "a", 3); err != nil || got != (trail{}).after(1).after(2).after(3) {
		t.Errorf("after a journey to device go and back: got %v and %v", got, err)
	}
}

// On a GPU each of these may wait for the whole device, and so for ever if a
// resident ring does not make way.
func checkBesideRing(t *trial) {
	d := t.open(actors.Options{Supervision: actors.Supervision{SelfTestEvery: 10 * time.Millisecond}})
	r := openRing[uint64](t, d, trackRing, ringkernel.Options{ParkAfter: time.Hour})
	var finished atomic.Bool
	defer finished.Store(true)
	asker := make(chan error, 1)
	go func() {
		var err error
		var got, want trail
		for err == nil && !finished.Load() {
			want = want.after(5)
			if got, err = r.Ask(t.ctx, 1, 5); err == nil && got != want {
				err = fmt.Errorf("the ring answered %v, want %v", got, want)
			}
		}
		asker <- err
	}()
	t.eventually("the ring runs", func() bool { return r.Stats().Messages > 0 || len(asker) > 0 })

	checkWorks(t, d)
	p, err := d.Pool(t.ctx)
	t.ok(err)
	t.ok(allocate[byte](t, d, 1<<20).Free(), allocate[byte](t, d, 1<<20, memory.In(gpu.Pinned)).Free(), p.Trim())
	second := openRing[uint64](t, d, collatzRing, ringkernel.Options{})
	if steps, err := second.Ask(t.ctx, 1, 6); err != nil || steps != 8 {
		t.Errorf("a second ring gave %d and %v, want 8", steps, err)
	}
	t.ok(second.Close(t.ctx))
	before := d.Stats().SelfTests
	t.eventually("a self-test passes", func() bool { return d.Stats().SelfTests > before || len(asker) > 0 })
	finished.Store(true)
	t.ok(<-asker, r.Close(t.ctx))
	if s := d.Stats(); s.Failures != 0 || s.Memory.InUse != 0 {
		t.Errorf("afterwards: %+v", s)
	}
}

func checkRingRestart(t *trial) {
	d := t.open(actors.Options{})
	old := openRing[uint64](t, d, trackRing, ringkernel.Options{ParkAfter: time.Hour})
	t.ok(old.Tell(t.ctx, 1, 1), old.Drain(t.ctx))
	d.Inject(actors.Injection{})
	t.wantError(d.Run(t.ctx, addTo(1, memory.Host(ramp(0, 1)))), gpu.ErrDeviceLost, "injected")
	got, err := openRing[uint64](t, d, trackRing, ringkernel.Options{}).Ask(t.ctx, 1, 2)
	if err != nil || got != (trail{1, 2}) {
		t.Errorf("a ring after the restart gave %v and %v", got, err)
	}
	_, err = old.Ask(t.ctx, 1, 1)
	t.wantError(err, gpu.ErrDeviceLost, "")
}
