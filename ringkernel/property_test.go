package ringkernel_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/testing/testdevice"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/ringkernel"
)

type ledgers[K ringkernel.KeyType] = ringkernel.Ring[K, account, entry, int64]

// A sender has keys of its own, so that a plain map predicts all of its replies.
type sender[K ringkernel.KeyType] struct {
	rig
	*rand.Rand
	keys  []K
	model map[K]account
	// unasked counts the faults that went to the fault queue.
	unasked int
}

func (s *sender[K]) draw(n int) (keys []K, entries []entry) {
	// Few keys make repeats inside one batch.
	among := s.keys[:1+s.IntN(len(s.keys))]
	for range n {
		keys = append(keys, among[s.IntN(len(among))])
		entries = append(entries, entry{Amount: s.Int64N(2000) - 1000, Divisor: s.Int32N(30) - 3, Close: s.IntN(12) == 0})
	}
	return keys, entries
}

func (s *sender[K]) predict(key K, e entry) (reply int64, faults bool) {
	if e.Divisor == 0 {
		return 0, true
	}
	a := s.model[key]
	reply = a.post(e)
	if s.model[key] = a; e.Close {
		delete(s.model, key)
	}
	return reply, false
}

func (s *sender[K]) compare(key K, e entry, got int64, err error) error {
	if want, faults := s.predict(key, e); got != want || faults != errors.Is(err, ringkernel.ErrFault) || !faults && err != nil {
		return fmt.Errorf("key %v, %+v: got %d, %w; want %d, fault %t", key, e, got, err, want, faults)
	}
	return nil
}

func (s *sender[K]) told(keys []K, entries []entry, err error) error {
	for i, key := range keys {
		if _, faults := s.predict(key, entries[i]); faults {
			s.unasked++
		}
	}
	return err
}

func (s *sender[K]) step(r *ledgers[K]) error {
	keys, entries := s.draw(1 + s.IntN(1<<s.IntN(10)))
	key, e := keys[0], entries[0]
	switch s.IntN(9) {
	case 0:
		reply, err := r.Ask(s.ctx, key, e)
		return s.compare(key, e, reply, err)
	case 1:
		return s.told(keys[:1], entries, r.Tell(s.ctx, key, e))
	case 2:
		return s.told(keys, entries, r.TellBatch(s.ctx, keys, entries))
	case 3:
		return s.askBatch(r, keys, entries)
	case 4:
		return s.stream(r, keys, entries)
	case 5:
		s.model[key] = account{Total: e.Amount, History: [200]float64{199: 1}}
		return r.Write(s.ctx, key, s.model[key])
	case 6:
		delete(s.model, key)
		return r.Delete(s.ctx, key)
	case 7:
		return errors.Join(r.Pause(s.ctx), r.Resume(s.ctx))
	}
	return s.read(r, key)
}

func (s *sender[K]) read(r *ledgers[K], key K) error {
	got, err := r.Read(s.ctx, key)
	if want, exists := s.model[key]; got != want || exists != (err == nil) || !exists && !errors.Is(err, ringkernel.ErrNoActor) {
		return fmt.Errorf("key %v: read total %d of %d entries, %w; want %d of %d, exists %t", key, got.Total, got.Count, err, want.Total, want.Count, exists)
	}
	return nil
}

func (s *sender[K]) askBatch(r *ledgers[K], keys []K, entries []entry) (wrong error) {
	replies := make([]int64, len(keys))
	batch, _ := errors.AsType[*ringkernel.BatchError](r.AskBatch(s.ctx, keys, entries, replies))
	for i := 0; i < len(keys) && wrong == nil; i++ {
		var err error
		if batch != nil && batch.Faults[i] != nil {
			err = batch.Faults[i]
		}
		wrong = s.compare(keys[i], entries[i], replies[i], err)
	}
	return wrong
}

func (s *sender[K]) stream(r *ledgers[K], keys []K, entries []entry) error {
	stream := r.Stream()
	for i, key := range keys {
		if err := stream.Send(s.ctx, key, entries[i]); err != nil {
			return err
		}
	}
	for _, e := range entries {
		key, reply, err := stream.Receive(s.ctx)
		if err := s.compare(key, e, reply, err); err != nil {
			return err
		}
	}
	return nil
}

var underOclgrind = flag.Bool("oclgrind", false, "this process is TestOclgrindFindsNothing's")

func TestAgreesWithAMap(t *testing.T) {
	names := *devices + ",opencl,vulkan," + testdevice.StandIn
	if *underOclgrind {
		names = "opencl"
	}
	onDevices(t, names, func(r rig) {
		seeds := uint64(1)
		if r.name == "cpu" {
			seeds = 3
		}
		for seed := range seeds {
			agreeWithAMap(r, seed, func(n uint64) uint64 { return n << 40 })
			// The keys differ only at their ends, and have every length.
			if !*underOclgrind {
				agreeWithAMap(r, seed+100, func(n uint64) string { return fmt.Sprint(strings.Repeat("\x00", int(n%252)), n) })
			}
		}
	})
}

// Oclgrind reads its settings once, and exits with 0 whatever it finds.
func TestOclgrindFindsNothing(t *testing.T) {
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-oclgrind", "-test.run", "TestAgreesWithAMap")
	cmd.Env = append(os.Environ(), testenv.Oclgrind(t)...)
	if out, err := cmd.CombinedOutput(); err != nil || !regexp.MustCompile(`^PASS\n(coverage: .*\n)?$`).Match(out) {
		t.Errorf("%v:\n%.8000s", err, out)
	}
}

func agreeWithAMap[K ringkernel.KeyType](r rig, seed uint64, keyOf func(uint64) K) {
	const rounds = 3
	senders, keysEach, steps := uint64(6), uint64(150), 25
	if *underOclgrind {
		senders, keysEach, steps = 2, 20, 8
	}
	random := rand.New(rand.NewPCG(seed, 0))
	reopen := func() *ledgers[K] {
		lanes := 1 + random.IntN(7)
		if r.name != "cpu" && r.name != "go" {
			lanes += 63 // as on a GPU, where the larger batches go as rounds
		}
		return open[K](r, ledgerRing, ringkernel.Options{Lanes: lanes, QueueSize: 4 << random.IntN(6), RoundSize: 32 << random.IntN(5), MaxKeyLen: 255})
	}
	var all []*sender[K]
	for i := range senders {
		s := &sender[K]{rig: r, Rand: rand.New(rand.NewPCG(seed, i+1)), model: map[K]account{}}
		for n := range keysEach {
			s.keys = append(s.keys, keyOf(n*senders+i))
		}
		all = append(all, s)
	}
	current := reopen()
	for round := range rounds {
		var group errgroup.Group
		for _, s := range all {
			group.Go(func() (err error) {
				for i := 0; i < steps && err == nil; i++ {
					err = s.step(current)
				}
				return err
			})
		}
		group.Go(func() error { return current.Snapshot(r.ctx, new(bytes.Buffer)) })
		if err := group.Wait(); err != nil {
			r.Fatalf("seed %d, round %d: %v", seed, round, err)
		}

		// A snapshot undoes what follows it, in this ring or in one of another shape.
		var snapshot bytes.Buffer
		r.must(current.Snapshot(r.ctx, &snapshot))
		parks, saved := current.Stats().Parks, maps.Clone(all[0].model)
		for range 5 {
			r.must(all[0].step(current))
		}
		r.must(errors.Join(current.Broadcast(r.ctx, entry{Amount: 5, Divisor: 1}), current.Drain(r.ctx)))
		r.eventually("the idle ring parks", func() bool { return current.Stats().Parks > parks })
		if all[0].model = saved; round%2 == 0 {
			checkFaultQueue(r, current, all)
			r.must(current.Close(r.ctx))
			current = reopen()
		}
		r.must(current.Restore(r.ctx, &snapshot))
		keys := 0
		for _, s := range all {
			keys += len(s.model)
			for _, key := range s.keys {
				r.must(s.read(current, key))
			}
		}
		if got := current.Stats().Keys; got != int64(keys) {
			r.Fatalf("seed %d: the ring counts %d keys, want %d", seed, got, keys)
		}
	}
	r.must(current.Close(r.ctx))
}

func checkFaultQueue[K ringkernel.KeyType](r rig, in *ledgers[K], all []*sender[K]) {
	want := -int(in.Stats().FaultsDropped)
	for _, s := range all {
		want, s.unasked = want+s.unasked, 0
	}
	for range want {
		fault, err := in.NextFault(r.ctx)
		r.must(err)
		r.fails(fault, ringkernel.ErrFault, "divide by zero")
	}
	if fault, err := in.NextFault(r.briefly()); err == nil {
		r.Fatalf("the fault queue has more than %d: %v", want, fault)
	}
}

func TestSendersShareAKey(t *testing.T) {
	onEachDevice(t, func(r rig) {
		const senders, each = 8, 500
		sums := open[uint64](r, sumRing, ringkernel.Options{QueueSize: 4})
		var seen [senders*each + 1]bool
		var group errgroup.Group
		for range senders {
			group.Go(func() error {
				for range each {
					total, err := sums.Ask(r.ctx, 7, 1)
					if err != nil || seen[total] {
						return fmt.Errorf("total %d came twice, or with error %w", total, err)
					}
					seen[total] = true
				}
				return nil
			})
		}
		r.must(group.Wait())
		holds(r, sums, 7, senders*each)
	})
}

// Among this many keys, hundreds share all the bits of the hash that a table keeps.
func TestManyKeysStayApart(t *testing.T) {
	r := newRig(t, "cpu", actors.Options{})
	sums, keys := open[uint64](r, sumRing, ringkernel.Options{Lanes: 1}), upTo(400_000)
	amounts, replies := make([]int64, len(keys)), make([]int64, len(keys))
	for i := range amounts {
		amounts[i] = int64(i)
	}
	r.must(errors.Join(sums.TellBatch(r.ctx, keys, amounts), sums.AskBatch(r.ctx, keys, amounts, replies)))
	for i, got := range replies {
		if got != 2*amounts[i] {
			t.Fatalf("key %d has %d, want %d", i, got, 2*i)
		}
	}
	if s := sums.Stats(); s.Keys != int64(len(keys)) || s.Messages != 2*s.Keys || s.Load < 0.49 || s.Load > 0.75 || s.Queued != 0 {
		t.Fatalf("stats are %+v", s)
	}
}
