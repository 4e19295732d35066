package schedule

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

var seeds = flag.Int("seeds", 100, "how many random clusters to simulate")

const (
	ms      = time.Millisecond
	forever = 100 * time.Hour
	lease   = 3 * time.Second
)

var errWire = errors.New("connection lost")

// A model is a device that runs one attempt at a time. Its times count from the job's start.
type model struct {
	cost, latency time.Duration
	joins         time.Duration
	// From fails it is dead, or frozen, or draining, until returns; 0 is never.
	fails, returns   time.Duration
	frozen, draining bool
	refuses          error
	flaky            bool // it answers probes, and fails under every task

	free, busy time.Duration
	did        int
}

func (m *model) down(at time.Duration) bool {
	return m.fails > 0 && at >= m.fails && (m.returns == 0 || at < m.returns)
}

type ending struct {
	at      time.Duration
	attempt *Attempt
	outcome Outcome
	err     error
}

// A world runs one job on models.
type world struct {
	models        []*model
	tasks         int
	deadly, fault int // the task, from 1, that kills its device, and the one that faults

	now             time.Duration
	endings         []ending
	starts, repeats int
}

func (w *world) begin(a *Attempt, m *model, number int) {
	e := ending{at: w.now + 2*m.latency, attempt: a}
	switch {
	case m.down(w.now) && m.frozen:
		e.at, e.outcome, e.err = w.now+lease, Lost, errWire
	case m.down(w.now):
		e.outcome, e.err = Away, errWire
	case a.Task == nil:
	case m.flaky:
		e.outcome, e.err = Lost, errWire
	case m.refuses != nil:
		e.outcome, e.err = Refused, m.refuses
	case number == w.fault:
		w.starts++
		e.outcome, e.err = Faulted, errors.New("index out of range")
	default:
		m.free, m.busy = max(m.free, w.now+m.latency)+m.cost, m.busy+m.cost
		if e.at = m.free + m.latency; number == w.deadly {
			m.fails = m.free
		}
	}
	w.endings = append(w.endings, e)
}

func (w *world) run(t *testing.T) error {
	t.Helper()
	s := Scheduler{Patience: time.Minute}
	open, opened, finished := map[*Task]int{}, 0, 0
	modelOf := func(d *Device) *model { return w.models[d.ID[0]-'a'] }
	for finished < w.tasks {
		clock := time.Unix(1, 0).Add(w.now)
		var offers []Offer
		for i, m := range w.models {
			if left := m.down(w.now) && (m.draining || m.down(w.now-lease)); w.now >= m.joins && !left {
				offers = append(offers, Offer{ID: string(rune('a' + i)), Name: fmt.Sprint("node-", i), Node: fmt.Sprint(i)})
			}
		}
		s.Survey(offers)
		w.endings = slices.DeleteFunc(w.endings, func(e ending) bool {
			if m := modelOf(e.attempt.Device); e.outcome == Done && m.down(w.now) && !m.draining {
				if m.frozen && !m.down(w.now-lease) {
					return false
				}
				e.at, e.outcome, e.err = w.now, Lost, errWire
			}
			if e.at <= w.now {
				s.End(clock, e.attempt, e.outcome, e.err)
			}
			return e.at <= w.now
		})
		for opened < w.tasks && len(open) < s.Appetite() {
			opened++
			task := &Task{Kernel: "k"}
			open[task] = opened
			s.Add(task)
		}
		if len(open) > len(w.models)*(maxDepth+1)+1 || w.now > time.Hour {
			t.Fatalf("%d tasks are open after %v", len(open), w.now)
		}
		for _, o := range s.Step(clock) {
			if _, is := open[o.Task]; !is && o.Task != nil && o.Verb != Cancel {
				t.Fatalf("order %d is for a task that has ended", o.Verb)
			}
			switch o.Verb {
			case Start:
				if o.Attempt.Device.gone {
					t.Fatal("a device that has left was given work")
				}
				w.begin(o.Attempt, modelOf(o.Attempt.Device), open[o.Task])
			case Finish:
				delete(open, o.Task)
				finished, w.repeats = finished+1, w.repeats+o.Task.Repeats
				modelOf(o.Attempt.Device).did++
			case Fail:
				return o.Err
			}
		}
		next := w.now + 25*ms
		for _, e := range w.endings {
			if e.at > w.now {
				next = min(next, e.at)
			}
		}
		w.now = next
	}
	return nil
}

func TestEachTaskEndsOnceInRandomClusters(t *testing.T) {
	for seed := range uint64(*seeds) {
		r := rand.New(rand.NewPCG(seed, 7))
		upTo := func(d time.Duration) time.Duration { return 1 + time.Duration(r.Int64N(int64(d))) }
		w := world{tasks: 1 + r.IntN(200)}
		for i := range 1 + r.IntN(6) {
			m := &model{cost: upTo(200 * ms), latency: upTo(5 * ms), joins: upTo(time.Second) * time.Duration(r.IntN(2))}
			switch sort := r.IntN(4); {
			case i == 0:
				m.joins = 0
			case sort == 0:
				m.refuses = errors.New("no compiler")
			case sort == 1:
				m.fails, m.draining = upTo(3*time.Second), true
			default:
				// Two that stay dead under one task would rightly fail the job.
				if m.fails, m.frozen = upTo(3*time.Second), sort == 2; i > 1 {
					m.returns = m.fails + upTo(8*time.Second)
				}
			}
			w.models = append(w.models, m)
		}
		if err := w.run(t); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestDevicesAreKeptFedAndTheFastDoMore(t *testing.T) {
	w := world{tasks: 3000, models: []*model{
		{cost: ms / 2, latency: 2 * ms}, {cost: 5 * ms, latency: 2 * ms}, {cost: 50 * ms, latency: 2 * ms, joins: 100 * ms},
	}}
	if err := w.run(t); err != nil {
		t.Fatal(err)
	}
	for i, m := range w.models {
		if share := float64(m.busy) / float64(w.now-m.joins); share < 0.88 {
			t.Errorf("device %d worked for %.2f of the time", i, share)
		}
	}
}

func TestASlowOrFrozenDeviceIsOvertaken(t *testing.T) {
	for _, slow := range []*model{{cost: forever}, {cost: 10 * ms, fails: 50 * ms, frozen: true}} {
		w := world{tasks: 50, models: []*model{slow, {cost: 10 * ms}}}
		if err := w.run(t); err != nil || w.now > time.Second || w.repeats == 0 {
			t.Errorf("got %v after %v and %d repeats", err, w.now, w.repeats)
		}
	}
}

func healthy(n int) (models []*model) {
	for range n {
		models = append(models, &model{cost: 10 * ms, latency: ms})
	}
	return models
}

func TestADeadlyTaskKillsTwoNodesAtMost(t *testing.T) {
	w := world{tasks: 100, deadly: 20, models: healthy(5)}
	err := w.run(t)
	if alive := slices.DeleteFunc(w.models, func(m *model) bool { return m.fails > 0 }); !errors.Is(err, ErrDeadly) || len(alive) != 3 {
		t.Errorf("got %v, with %d nodes alive", err, len(alive))
	}
}

func TestAnOutageOfTheWholeNetworkIsWaitedOut(t *testing.T) {
	w := world{tasks: 100, models: healthy(3)}
	for i, m := range w.models {
		m.fails, m.returns = 50*ms+time.Duration(i)*115*ms, 10*time.Second
	}
	if err := w.run(t); err != nil {
		t.Error(err)
	}
}

func TestNodesThatDieTogetherDoNotFailAJob(t *testing.T) {
	w := world{tasks: 100, models: healthy(6)}
	for i, m := range w.models[:5] {
		m.fails = 50*ms + time.Duration(i)*8*ms
	}
	if err := w.run(t); err != nil {
		t.Error(err)
	}
}

func TestDevicesThatAlwaysFailDoNotFailAJob(t *testing.T) {
	w := world{tasks: 100, models: []*model{{flaky: true}, {flaky: true}, {cost: 300 * ms}}}
	if err := w.run(t); err != nil {
		t.Error(err)
	}
}

func TestAFaultIsTriedOnce(t *testing.T) {
	w := world{tasks: 100, fault: 20, models: healthy(3)}
	if err := w.run(t); err == nil || w.starts != 1 {
		t.Errorf("got %v after %d starts", err, w.starts)
	}
}

func TestWithNoDeviceTheErrorSaysWhy(t *testing.T) {
	noCC := errors.New("no compiler")
	w := world{tasks: 9, models: []*model{{refuses: noCC}, {refuses: errors.New("no float64")}}}
	if err := w.run(t); !errors.Is(err, noCC) || w.now > time.Second || err.Error() != "no device can run it:\n  node-0: no compiler\n  node-1: no float64" {
		t.Errorf("after %v got %v", w.now, err)
	}
	w = world{tasks: 9, models: []*model{{cost: 10 * ms, fails: 15 * ms}}}
	if err := w.run(t); !errors.Is(err, ErrNoDevice) || w.now < time.Minute || !strings.Contains(err.Error(), "node-0: connection lost") {
		t.Errorf("after %v got %v", w.now, err)
	}
}

func TestATreeHasOneOrder(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for n, want := range map[int]string{1: "0", 2: "(01)", 3: "((01)2)", 6: "(((01)(23))(45))", 9: "((((01)(23))((45)(67)))8)"} {
		for range 20 {
			tree := NewTree(n, func(a, b string) string { return "(" + a + b + ")" })
			for k, i := range r.Perm(n) {
				if got, complete := tree.Add(i, fmt.Sprint(i)); complete != (k == n-1) || complete && got != want {
					t.Fatalf("result %d of %d: got %q, %v", k, n, got, complete)
				}
			}
		}
	}
}

func TestATreeStaysSmallBehindALateChunk(t *testing.T) {
	const n = 1 << 16
	tree := NewTree(n, func(a, b int) int { return a + b })
	for i := 1; i < n; i++ {
		if tree.Add(i, 1); len(tree.waiting) > 2*16 {
			t.Fatalf("it holds %d values", len(tree.waiting))
		}
	}
	if sum, _ := tree.Add(0, 1); sum != n {
		t.Errorf("got %d", sum)
	}
}

func TestPatienceStartsAnewWhenANodeLeaves(t *testing.T) {
	s, now := Scheduler{Patience: time.Minute}, time.Now()
	s.Add(new(Task))
	s.Step(now) // before any device is known
	s.Survey([]Offer{{ID: "only"}})
	attempt := s.Step(now)[0].Attempt
	now = now.Add(time.Hour)
	s.End(now, attempt, Left, errWire)
	if orders := s.Step(now); len(orders) != 0 {
		t.Errorf("got %+v", orders)
	}
}
