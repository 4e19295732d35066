package rings_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/internal/node/status"
	"github.com/granary/granary/internal/sharded/host"
	"github.com/granary/granary/internal/sharded/protocol"
	"github.com/granary/granary/ringkernel"
)

type clocks = rings.Ring[uint64, Chain, Tick, struct{}]

func eventTime(e ringkernel.EventTime, producer string) rings.Options {
	return rings.Options{Shards: 4, Producer: producer, Ring: ringkernel.Options{EventTime: &e}}
}

func (g *grid) tick(r *clocks, at ringkernel.Time, key uint64, t Tick) {
	g.must(r.TellEvents(g.ctx, []ringkernel.Time{at}, []uint64{key}, []Tick{t}))
}

// expectTime drains a ring, and compares its counters of time.
func (g *grid) expectTime(r *clocks, watermark ringkernel.Time, waiting, late int64) {
	g.t.Helper()
	g.must(r.Drain(g.ctx))
	if s := g.stats(r); s.Watermark != watermark || s.Waiting != waiting || s.Late != late {
		g.t.Fatalf("got %+v; want a watermark of %d, %d waiting and %d late", s.Stats, watermark, waiting, late)
	}
}

func chainOf(xs ...uint64) (c Chain) {
	for _, x := range xs {
		c = c.with(x)
	}
	return c
}

func expectChain[M any](g *grid, r *rings.Ring[uint64, Chain, M, struct{}], key uint64, xs ...uint64) {
	g.t.Helper()
	if got, err := r.Read(g.ctx, key); got != chainOf(xs...) {
		g.t.Fatalf("actor %d is %v, which is not %v in order: %v", key, got, xs, err)
	}
}

func expectChime[M any](g *grid, r *rings.Ring[uint64, Chain, M, struct{}], want ringkernel.Time) {
	g.t.Helper()
	heard, err := rings.Subscribe(g.ctx, r, rang)
	g.must(err)
	defer heard.Close()
	if _, at, err := heard.Next(g.ctx); at != want {
		g.t.Fatalf("a timer fired for %d, not %d: %v", at, want, err)
	}
}

func TestWhichProducersTheWatermarkWaitsFor(t *testing.T) {
	g := start(t, "cpu", "cpu")
	e := ringkernel.EventTime{Lateness: 10, Producers: 2}
	named, passing := open[uint64](g, ClockRing, eventTime(e, "named")), open[uint64](g, ClockRing, rings.Options{})
	late, err := rings.Subscribe(g.ctx, passing, ClockRing.Late())
	g.must(err)
	g.tick(named, 50, 0, Tick{X: 2})
	g.expectTime(named, ringkernel.Earliest, 1, 0)
	g.tick(passing, 100, 0, Tick{X: 3})
	g.expectTime(passing, 40, 2, 0)
	g.tick(named, 39, 0, Tick{X: 9})
	g.tick(named, 40, 0, Tick{X: 1})
	g.must(named.Advance(3))
	g.must(named.Close(g.ctx))
	g.crashAll("cpu")
	g.expectTime(passing, 40, 3, 1)
	if key, got, err := late.Next(g.ctx); key != 0 || got != (ringkernel.Late[Tick]{Time: 39, Message: Tick{X: 9}}) {
		t.Fatalf("late: %d, %v, %v", key, got, err)
	}

	named = open[uint64](g, ClockRing, eventTime(e, "named"))
	g.must(named.Idle(g.ctx))
	g.expectTime(named, 90, 1, 1)
	g.tick(named, 60, 0, Tick{X: 9}) // by which the ring has gone on without it
	g.tick(named, 500, 0, Tick{X: 4})
	g.expectTime(named, 90, 2, 2)
	g.must(passing.Close(g.ctx))
	g.expectTime(named, 490, 1, 2)
	expectChain(g, named, 0, 1, 2, 3)
}

func TestTheGreatestWatermarkOutlastsItsProducer(t *testing.T) {
	g := start(t, "cpu")
	o := eventTime(ringkernel.EventTime{}, "")
	first, last := open[uint64](g, ClockRing, o), open[uint64](g, ClockRing, o)
	g.tick(last, 10, 0, Tick{X: 1})
	g.must(last.Checkpoint(g.ctx))
	g.tick(first, 50, 0, Tick{X: 2})
	g.must(errors.Join(first.AdvanceTime(g.ctx, 100), first.Close(g.ctx), last.Close(g.ctx)))
	g.expectTime(open[uint64](g, ClockRing, o), 100, 0, 0)
}

func TestAProducerThatComesBackCountsOnce(t *testing.T) {
	g := start(t, "cpu")
	r := open[uint64](g, ClockRing, eventTime(ringkernel.EventTime{Producers: 2}, ""))
	g.must(errors.Join(r.Idle(g.ctx), r.Checkpoint(g.ctx)))
	g.tick(r, 10, 0, Tick{})
	g.expectTime(r, ringkernel.Earliest, 1, 0)
}

func TestAResumedProducerJudgesAsItsFirstRunWould(t *testing.T) {
	g := start(t, "cpu")
	o := eventTime(ringkernel.EventTime{Lateness: 10, Producers: 2}, "p") // so that only the producer can find one late
	r := open[uint64](g, ClockRing, o)
	g.tick(r, 100, 0, Tick{})
	g.must(errors.Join(r.Advance(1), r.Checkpoint(g.ctx)))
	g.tick(r, 95, 0, Tick{})
	g.must(r.Checkpoint(g.ctx))
	r = open[uint64](g, ClockRing, o)
	g.fails(r.TellEvents(g.ctx, []ringkernel.Time{96}, []uint64{0}, []Tick{{}}), rings.ErrDiverged)
	r = open[uint64](g, ClockRing, o)
	g.tick(r, 95, 0, Tick{})
	g.tick(r, 89, 0, Tick{})
	g.expectTime(r, ringkernel.Earliest, 2, 1)
}

func TestWaitingMessagesAreBounded(t *testing.T) {
	full, most := host.FullWaiting, host.MaxWaiting
	t.Cleanup(func() { host.FullWaiting, host.MaxWaiting = full, most })
	host.FullWaiting, host.MaxWaiting = 64<<10, 1<<20
	g := startAlone(t, t.TempDir(), "cpu")
	o := eventTime(ringkernel.EventTime{Lateness: time.Hour}, "slow")
	slow := open[uint64](g, ClockRing, o)
	g.must(errors.Join(slow.AdvanceTime(g.ctx, 0), slow.Checkpoint(g.ctx)))
	o.Producer = "fast"
	fast := open[uint64](g, ClockRing, o)
	const n = 2000
	tell := func(r *clocks, at ringkernel.Time) error {
		return r.TellEvents(g.ctx, slices.Repeat([]ringkernel.Time{at}, n), count[uint64](0, n), make([]Tick, n))
	}
	g.must(errors.Join(tell(fast, 2*time.Hour), fast.Checkpoint(g.ctx), tell(fast, 2*time.Hour)))
	g.eventually("the fast producer waits", func() bool {
		err := fast.Checkpoint(soon(g.ctx, t))
		if err == nil {
			t.Fatal("the ring took more")
		}
		return bytes.Contains([]byte(err.Error()), []byte("far ahead"))
	})
	g.must(errors.Join(slow.AdvanceTime(g.ctx, 3*time.Hour), fast.Checkpoint(g.ctx)))

	// It is now the one that the ring waits for.
	var err error
	for i := 0; i < 20 && err == nil; i++ {
		err = errors.Join(tell(fast, 2*time.Hour), fast.Checkpoint(g.ctx))
	}
	g.fails(err, ringkernel.ErrClosed, "over 1048576 bytes of messages wait")
	g.must(slow.Checkpoint(g.ctx))
}

func TestAProducerThatIsFarAheadOutlastsASilentOne(t *testing.T) {
	full, silence := host.FullWaiting, protocol.WaitForSilent
	t.Cleanup(func() { host.FullWaiting, protocol.WaitForSilent = full, silence })
	host.FullWaiting, protocol.WaitForSilent = 1, time.Second
	g := startAlone(t, t.TempDir(), "cpu")
	o := eventTime(ringkernel.EventTime{}, "")
	silent, fast := open[uint64](g, ClockRing, o), open[uint64](g, ClockRing, o)
	g.must(errors.Join(silent.AdvanceTime(g.ctx, 0), silent.Checkpoint(g.ctx)))
	g.tick(fast, 10, 0, Tick{X: 1})
	g.must(fast.Checkpoint(g.ctx))
	g.tick(fast, 20, 0, Tick{X: 2})
	g.must(fast.Checkpoint(g.ctx))
	expectChain(g, fast, 0, 1)
}

func TestAProducerWithMessagesInHandIsNotIdleWhileItLives(t *testing.T) {
	silence := protocol.WaitForSilent
	t.Cleanup(func() { protocol.WaitForSilent = silence })
	protocol.WaitForSilent = 1500 * time.Millisecond
	g := startAlone(t, t.TempDir(), "cpu")
	o := eventTime(ringkernel.EventTime{}, "")
	o.Shards, o.KeepBytes = 2, 1
	blocked, combining := open[uint64](g, ClockRing, o), open[uint64](g, ClockRing, o)
	o.Producer = "ahead"
	ahead := open[uint64](g, ClockRing, o)
	_, err := rings.Consume(g.ctx, ahead, ClockRing.Late(), "stuck", nil)
	g.must(err)
	g.must(errors.Join(blocked.AdvanceTime(g.ctx, 10), blocked.Checkpoint(g.ctx), combining.AdvanceTime(g.ctx, 20), combining.Checkpoint(g.ctx)))
	const keys, n = 8, 4000
	combiner := rings.Combine(combining, 1)
	for key := range uint64(keys) {
		combiner.Add(int64(key), 30, key)
	}
	g.must(errors.Join(ahead.AdvanceTime(g.ctx, 100), ahead.Checkpoint(g.ctx)))

	// One shard fills with late messages that nobody reads. The producer has nothing for the other.
	var late int64
	g.eventually("the producer is blocked", func() bool {
		g.must(blocked.TellEvents(g.ctx, make([]ringkernel.Time, n), make([]uint64, n), make([]Tick, n)))
		late += n
		err := blocked.Checkpoint(soon(g.ctx, t))
		return err != nil && strings.Contains(err.Error(), "stuck")
	})
	time.Sleep(3 * protocol.WaitForSilent / 2) // in which nothing must happen
	g.must(blocked.TellEvents(g.ctx, slices.Repeat([]ringkernel.Time{15}, keys), count[uint64](0, keys), make([]Tick, keys)))
	g.must(errors.Join(rings.DeleteConsumer(g.ctx, ahead, ClockRing.Late(), "stuck"), blocked.Close(g.ctx)))
	g.expectTime(ahead, 20, 0, late)
	g.must(errors.Join(combiner.Flush(g.ctx), combining.Checkpoint(g.ctx)))
	g.expectTime(ahead, 30, keys, late)

	combiner.Add(keys, 40, 0)
	abandon(combining)
	g.eventually("the watermark goes on without the dead", func() bool { return g.stats(ahead).Watermark == 100 })
}

// A round in which a handler runs out of steps is logged by its outcome, and is not run again.
func TestTimeSurvivesARoundThatIsNotReplayed(t *testing.T) {
	g := start(t, "cpu")
	o := eventTime(ringkernel.EventTime{Lateness: 10}, "p")
	o.Shards, o.Ring.StepBudget = 1, 1000
	r := open[uint64](g, ClockRing, o)
	g.must(r.TellEvents(g.ctx, []ringkernel.Time{1, 2, 3, 20}, []uint64{0, 0, 0, 0}, []Tick{{X: 1, After: 30}, {Steps: 1 << 20}, {X: 2}, {X: 3}}))
	g.expectTime(r, 10, 1, 0)
	g.crashAll("cpu")
	g.must(r.AdvanceTime(g.ctx, 40))
	expectChain(g, r, 0, 1, 2, 3)
	expectChime(g, r, 31)
	f, err := r.NextFault(g.ctx)
	g.must(err)
	g.fails(f, ringkernel.ErrBudget)
}

// Whether a timer fires just ahead of a message or by itself depends on the batches.
func TestTimersTakeNoneOfAMessagesSteps(t *testing.T) {
	g := start(t, "cpu")
	o := eventTime(ringkernel.EventTime{}, "")
	o.Ring.StepBudget = 24
	r := open[uint64](g, ClockRing, o)
	g.must(r.TellEvents(g.ctx, []ringkernel.Time{1, 5, 9}, []uint64{0, 0, 0}, []Tick{{After: 1}, {Steps: 12}, {}}))
	g.expectTime(r, 9, 1, 0)
	if s := g.stats(r); s.Faults != 0 {
		t.Fatalf("%+v", s.Stats)
	}
}

func TestATimersFaultThatFindsNoRoomIsNotReplayed(t *testing.T) {
	most := host.MaxOutbox
	t.Cleanup(func() { host.MaxOutbox = most })
	host.MaxOutbox = 0
	g := startAlone(t, t.TempDir(), "cpu")
	r := open[uint64](g, FuseRing, eventTime(ringkernel.EventTime{}, "p"))
	g.must(r.TellEvents(g.ctx, []ringkernel.Time{1, 5, 9}, []uint64{0, 0, 0}, []Tick{{X: 1}, {X: 2}, {X: 3}}))
	want, err := r.Read(g.ctx, 0)
	g.must(errors.Join(err, r.Checkpoint(g.ctx)))
	host.MaxOutbox = most
	g.crashAll("cpu")
	if got, err := r.Read(g.ctx, 0); got != want {
		t.Fatalf("the actor was %v and is %v: %v", want, got, err)
	}
	_, err = r.NextFault(g.ctx)
	g.must(err)
}

// The parts of one call come together again, one after the other, in a ring that has shrunk.
func TestAReshardingMakesNoMessageLate(t *testing.T) {
	g := start(t, "cpu")
	r := open[uint64](g, ClockRing, eventTime(ringkernel.EventTime{AsTheyCome: true}, "p"))
	g.must(errors.Join(r.AdvanceTime(g.ctx, 0), r.Checkpoint(g.ctx), r.Pause(g.ctx)))
	const n = 64
	times := make([]ringkernel.Time, n)
	for i := range times {
		times[i] = ringkernel.Time(i + 1)
	}
	g.must(r.TellEvents(g.ctx, times, count[uint64](0, n), make([]Tick, n)))
	g.must(errors.Join(rings.Reshard(g.ctx, g.client, "r", 1), r.Resume(g.ctx)))
	g.expectTime(r, n, 0, 0)
}

func TestSendsInACircleEndUnderEventTime(t *testing.T) {
	g := start(t, "cpu", "cpu")
	r := open[uint64](g, ClockRing, eventTime(ringkernel.EventTime{}, ""))
	g.tick(r, 1, 0, Tick{X: 7, Hops: 5})
	g.must(r.AdvanceTime(g.ctx, 10))
	g.must(r.Drain(g.ctx))
	expectChain(g, r, 5, 7)
}

func TestADeploymentKeepsTimersAndWaitingMessages(t *testing.T) {
	g := start(t, "cpu", "cpu")
	o := eventTime(ringkernel.EventTime{Lateness: 10}, "")
	r := open[uint64](g, ClockRing, o)
	g.tick(r, 1, 0, Tick{X: 1, After: 30})
	g.tick(r, 20, 0, Tick{X: 2})
	g.expectTime(r, 10, 1, 0)
	_, err := rings.Open[uint64](g.ctx, g.client, "r", ClockRing, eventTime(ringkernel.EventTime{Lateness: 11}, ""))
	g.fails(err, rings.ErrDiffers, "Lateness of 10ns")
	_, err = rings.Open[uint64](g.ctx, g.client, "r", ClockRing, rings.Options{Version: 1})
	g.fails(err, rings.ErrDiffers, "event time")
	o.Version = 1
	_, err = rings.Open[uint64](g.ctx, g.client, "r", FoldRing, o)
	g.fails(err, rings.ErrDiffers, "can only gain fields")
	g.must(r.Close(g.ctx))

	next := open[uint64](g, WatchRing, o)
	g.crashAll("cpu")
	g.must(next.AdvanceTime(g.ctx, 40))
	expectChain(g, next, 0, 1, 2)
	expectChime(g, next, 31)
}

func TestASnapshotUnderEventTime(t *testing.T) {
	g := start(t, "cpu", "cpu")
	o := eventTime(ringkernel.EventTime{Lateness: 10}, "")
	r := open[uint64](g, ClockRing, o)
	g.tick(r, 1, 0, Tick{X: 1, After: 30})
	g.tick(r, 20, 0, Tick{X: 3})
	g.tick(r, 15, 0, Tick{X: 2})
	var snapshot bytes.Buffer
	g.must(r.Snapshot(g.ctx, &snapshot))
	g.must(rings.Delete(g.ctx, g.client, "r"))

	o.Shards = 3
	r = open[uint64](g, ClockRing, o)
	g.tick(r, 5, 0, Tick{X: 9})
	g.must(r.Restore(g.ctx, &snapshot))
	g.expectTime(r, 10, 2, 0)
	g.must(r.AdvanceTime(g.ctx, 40))
	expectChain(g, r, 0, 1, 2, 3)
	expectChime(g, r, 31)
}

func TestWallTimersFireThoughEveryNodeDiesAndNobodyCalls(t *testing.T) {
	g := start(t, "cpu")
	r := open[uint64](g, ClockRing, rings.Options{Shards: 2})
	g.fails(r.AdvanceTime(g.ctx, 1), ringkernel.ErrOptions, "wall clock")
	g.must(r.Pause(g.ctx))
	g.must(r.Tell(g.ctx, 0, Tick{After: 300 * time.Millisecond, Hops: 1}))
	before := ringkernel.TimeOf(time.Now())
	g.must(errors.Join(r.Resume(g.ctx), r.Close(g.ctx)))
	g.crashAll("cpu")
	g.eventually("the ring is placed", func() bool {
		shards := 0
		for _, n := range g.Nodes {
			for _, share := range status.Of(n).Rings() {
				shards += share.Shards
			}
		}
		return shards == 2
	})
	r = open[uint64](g, ClockRing, rings.Options{})
	heard, err := rings.Subscribe(g.ctx, r, rang)
	g.must(err)
	_, at, err := heard.Next(g.ctx)
	if g.must(errors.Join(err, r.Drain(g.ctx))); at < before+300*time.Millisecond || at > ringkernel.TimeOf(time.Now()) {
		t.Errorf("a timer that was set after %d fired for %d", before, at)
	}
	if _, again, err := heard.Next(soon(g.ctx, t)); err == nil {
		t.Errorf("it fired again, for %d", again)
	}
}
