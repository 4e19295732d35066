package ringkernel_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/testing/testdevice"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/ringkernel"
)

func TestCloseLetsALargeBatchHaveItsReplies(t *testing.T) {
	for _, name := range []string{"cpu-resident", "cpu-batch"} {
		r := newRig(t, name, actors.Options{})
		const n = 100_000
		sums := open[uint64](r, sumRing, ringkernel.Options{Lanes: 64}) // enough for rounds
		replies, ended := make([]int64, n), make(chan error, 1)
		go func() { ended <- sums.AskBatch(r.ctx, make([]uint64, n), ones(n), replies) }()
		for sums.Stats().Messages == 0 && len(ended) == 0 {
			runtime.Gosched()
		}
		r.must(sums.Close(r.ctx))
		if r.must(<-ended); replies[n-1] != n {
			r.Errorf("on %s the last reply is %d", name, replies[n-1])
		}
	}
}

// sums predicts the replies of sumRing.
func sums(totals map[uint64]int64, keys []uint64, amounts []int64) (replies []int64) {
	for i, key := range keys {
		totals[key] += amounts[i]
		replies = append(replies, totals[key])
	}
	return replies
}

func read[T any](r rig, b *memory.Buffer[T]) []T {
	values := make([]T, b.Len())
	r.must(b.Read(r.ctx, values))
	return values
}

func TestBuffersFeedARing(t *testing.T) {
	onDevices(t, *devices+",opencl,"+testdevice.StandIn, func(r rig) {
		const n = 5000
		device, totals := r.device.(*actors.Device), map[uint64]int64{}
		ring := open[uint64](r, sumRing, ringkernel.Options{Lanes: 64, RoundSize: 700})
		keys, amounts := upTo(n), ones(n)
		for i := range keys {
			keys[i], amounts[i] = keys[i]*keys[i]%311, int64(i)
		}
		for _, kind := range []gpu.Kind{gpu.Device, gpu.Pinned} {
			k, keysErr := memory.From(r.ctx, device, keys, memory.In(kind))
			m, amountsErr := memory.From(r.ctx, device, amounts, memory.In(kind))
			replies, repliesErr := memory.New[int64](r.ctx, device, n+2, memory.In(kind))
			r.must(errors.Join(keysErr, amountsErr, repliesErr))
			inner, err := replies.View(1, n+1)
			r.must(errors.Join(err, ringkernel.TellBuffers(r.ctx, ring, k, m), ringkernel.AskBuffers(r.ctx, ring, k, memory.Host(amounts), inner)))
			sums(totals, keys, amounts)
			if got := read(r, replies); !slices.Equal(got, slices.Concat([]int64{0}, sums(totals, keys, amounts), []int64{0})) {
				r.Fatalf("in %v memory, the replies start with %v", kind, got[:8])
			}
			r.fails(ringkernel.AskBuffers(r.ctx, ring, k, m, replies), ringkernel.ErrOptions)
			r.fails(ringkernel.TellBuffers(r.ctx, ring, k, nil), ringkernel.ErrOptions, "5000 keys and 0 messages")
			shifted, err := replies.View(0, n)
			r.must(err)
			r.fails(ringkernel.AskBuffers(r.ctx, ring, k, shifted, inner), ringkernel.ErrOptions, "overlap")
			r.fails(ring.AskBatch(r.ctx, keys[1:], amounts[1:], amounts[:n-1]), ringkernel.ErrOptions, "overlap")
			if r.must(ringkernel.AskBuffers(r.ctx, ring, k, m, m)); !slices.Equal(read(r, m), sums(totals, keys, amounts)) {
				r.Fatalf("in %v memory, the replies in place of the messages are wrong", kind)
			}
			r.must(errors.Join(m.Free(), replies.Free()))
			r.fails(ringkernel.TellBuffers(r.ctx, ring, k, m), memory.ErrFreed, "messages")
			r.must(k.Free())
		}
		elsewhere, err := memory.From(r.ctx, newRig(r.T, "go", actors.Options{}).device.(*actors.Device), keys)
		r.must(err)
		r.fails(ringkernel.TellBuffers(r.ctx, ring, elsewhere, memory.Host(amounts)), memory.ErrWrongDevice)
		r.must(ringkernel.TellBuffers(r.ctx, ring, memory.Host(keys[:0]), memory.Host(amounts[:0])))
		if r.must(ring.Close(r.ctx)); ring.Stats().Messages != 6*n {
			r.Fatalf("stats are %+v", ring.Stats())
		}
	})
}

func TestAFailedMessageOfARoundLeavesItsReply(t *testing.T) {
	onEachCard(t, func(r rig) {
		const n = 600
		accounts := open[uint64](r, ledgerRing, ringkernel.Options{Lanes: 64, RoundSize: n / 2})
		for _, every := range []int{1, 3, 100} {
			entries, want := make([]entry, n), slices.Repeat([]int64{-1}, n)
			replies, err := memory.From(r.ctx, r.device.(*actors.Device), want)
			r.must(err)
			for i := range entries {
				if entries[i] = (entry{Amount: int64(i), Divisor: int32(i % every), Close: true}); i%every != 0 {
					want[i] = new(account).post(entries[i])
				}
			}
			err = ringkernel.AskBuffers(r.ctx, accounts, memory.Host(upTo(n)), memory.Host(entries), replies)
			r.faultsAt(err, ringkernel.ErrFault, "divide")
			batch, _ := errors.AsType[*ringkernel.BatchError](err)
			if !slices.Equal(read(r, replies), want) || len(batch.Faults) != n/every || batch.Faults[n/2].Key != "300" {
				r.Fatalf("with a fault at every %dth message: %v", every, err)
			}
			r.must(replies.Free())
		}
	})
}

// While the rings are paused three rounds wait. The rest of the call is not sent, and none of it runs later.
func TestACallThatIsCutShortHasSentItsStart(t *testing.T) {
	onEachCard(t, func(r rig) {
		ring := open[uint64](r, sumRing, ringkernel.Options{Lanes: 64, RoundSize: 100, RefuseWhenFull: true})
		keys, amounts := memory.Host(upTo(1000)), memory.Host(ones(1000))
		r.must(errors.Join(ringkernel.TellBuffers(r.ctx, ring, keys, amounts), ring.Drain(r.ctx), ring.Pause(r.ctx)))
		ctx, cancel := context.WithCancel(r.ctx)
		ended := make(chan error)
		go func() { ended <- ringkernel.AskBuffers(ctx, ring, keys, amounts, memory.Host(ones(1000))) }()
		r.eventually("three rounds are in flight", func() bool { return ring.Stats().Queued == 300 })
		cancel()
		err := <-ended
		if batch, _ := errors.AsType[*ringkernel.BatchError](err); !errors.Is(err, context.Canceled) || batch.Sent != 300 || !strings.Contains(err.Error(), "700 of 1000") {
			r.Fatalf("got %#v", err)
		}
		r.fails(ringkernel.TellBuffers(r.ctx, ring, keys, amounts), ringkernel.ErrQueueFull, "1000 of 1000")
		r.must(errors.Join(ring.Tell(r.ctx, 299, 10), ring.Resume(r.ctx)))
		asks(r, ring, 299, 0, 12)
		asks(r, ring, 300, 0, 1)
	})
}

// The hot key's lane is held up by a subscriber, and all other lanes finish three rounds meanwhile.
func TestAHotKeyHoldsUpNoOtherLane(t *testing.T) {
	onEachCard(t, func(r rig) {
		const n = 3 * 640
		f, _ := openFans(r, ringkernel.Options{Lanes: 64, RoundSize: n / 3}, ringkernel.Options{})
		orders := make([]order, n)
		orders[0].Publish = 2 * ringkernel.SubscriptionSize
		slow, err := ringkernel.Subscribe(f, numbers)
		r.must(errors.Join(err, f.TellBatch(r.ctx, upTo(n), orders)))
		r.eventually("the other lanes are through", func() bool { return f.Stats().Messages > n*9/10 })
		if slow.Close(); f.Drain(r.ctx) != nil || f.Stats().Messages != n {
			r.Fatalf("stats are %+v", f.Stats())
		}
	})
}

func TestAHotKeyIsCarriedOverInOrder(t *testing.T) {
	onEachCard(t, func(r rig) {
		const n = 40_000 // many times a lane's share of a launch
		ring := open[uint64](r, sumRing, ringkernel.Options{Lanes: 64, RoundSize: n / 4})
		keys, replies := upTo(n), make([]int64, n)
		for i := range keys {
			keys[i] *= uint64(i % 10 / 9)
		}
		if r.must(ring.AskBatch(r.ctx, keys, ones(n), replies)); !slices.Equal(replies, sums(map[uint64]int64{}, keys, ones(n))) {
			r.Fatalf("the replies end with %v", replies[n-10:])
		}
	})
}

func TestWithNoMemoryToGroupARoundTheQueuesDo(t *testing.T) {
	const n, limit = 20_000, 32 << 20
	r := newRig(t, "cpu-batch", actors.Options{MemoryLimit: limit})
	device, replies := r.device.(*actors.Device), make([]int64, n)
	ring := open[uint64](r, sumRing, ringkernel.Options{Lanes: 64, QueueSize: 1024, RoundSize: n})
	r.must(ring.AskBatch(r.ctx, make([]uint64, 128), ones(128), replies[:128]))
	for size := limit; size > n; size = size * 9 / 10 {
		if _, err := memory.New[byte](r.ctx, device, size); err != nil {
			r.fails(err, memory.ErrOutOfMemory)
		}
	}
	r.fails(ringkernel.TellBuffers(r.ctx, ring, memory.Host(make([]uint64, n)), memory.Host(ones(n))), memory.ErrOutOfMemory, "RoundSize")
	if r.must(ring.AskBatch(r.ctx, make([]uint64, n), ones(n), replies)); replies[n-1] != n+128 {
		r.Fatalf("the last reply is %d", replies[n-1])
	}
}

func TestWithNoMemoryForRoundsTheQueuesDo(t *testing.T) {
	r := newRig(t, "cpu-batch", actors.Options{MemoryLimit: 8 << 20})
	ring, replies := open[uint64](r, sumRing, ringkernel.Options{Lanes: 64, QueueSize: 16}), make([]int64, 1000)
	if r.must(ring.AskBatch(r.ctx, make([]uint64, 1000), ones(1000), replies)); replies[999] != 1000 {
		r.Fatalf("the last reply is %d", replies[999])
	}
	r.fails(ringkernel.TellBuffers(r.ctx, ring, memory.Host(upTo(1)), memory.Host(ones(1))), memory.ErrOutOfMemory, "RoundSize")
}

func TestRingsGoOnWhenTheGroupingDoesNotCompile(t *testing.T) {
	const n = 5000
	for _, clock := range []*ringkernel.EventTime{nil, {}} { // with one, a ring runs passes
		r := newRig(t, "spied", actors.Options{})
		ring := open[uint64](r, sumRing, ringkernel.Options{Lanes: 64, InitialKeys: n, EventTime: clock})
		spied.busy.Store(true)
		t.Cleanup(func() { spied.busy.Store(false) })
		var err error
		if clock == nil {
			err = ring.TellBatch(r.ctx, upTo(n), ones(n))
			r.fails(ringkernel.TellBuffers(r.ctx, ring, memory.Host(upTo(n)), memory.Host(ones(n))), errBusy)
		} else {
			err = errors.Join(ring.TellEvents(r.ctx, make([]ringkernel.Time, n), upTo(n), ones(n)), ring.AdvanceTime(r.ctx, 2))
		}
		err = errors.Join(err, ring.Drain(r.ctx))
		if spied.busy.Store(false); err != nil {
			r.Errorf("with the clock %v: %v", clock, err)
			continue
		}
		holds(r, ring, n-1, 1)
	}
}

// A display's watchdog, Pause and Close all wait for a launch.
func TestALaunchEndsAfterASlowMessage(t *testing.T) {
	const n, slow = 8192, 16
	r := newRig(t, "spied", actors.Options{})
	ring := open[uint64](r, spinRing, ringkernel.Options{Lanes: 1, RoundSize: n, StepBudget: 1 << 22})
	untils, launches := make([]uint64, n), spied.launches.Load()
	for i := range slow {
		untils[i] = 2
	}
	err := ringkernel.AskBuffers(r.ctx, ring, memory.Host(upTo(n)), memory.Host(untils), memory.Host(make([]uint64, n)))
	if r.fails(err, ringkernel.ErrBudget); spied.launches.Load()-launches < slow {
		r.Fatalf("%d messages spent their budgets in %d launches", slow, spied.launches.Load()-launches)
	}
}
