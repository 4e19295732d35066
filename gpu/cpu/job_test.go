package cpu

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/abi"
)

// A script is a routine that a test writes.
type script func(w *worker) (abi.Status, error)

func (script) bind(*job, []gpu.Arg)                        {}
func (s script) run(_ *job, w *worker) (abi.Status, error) { return s(w) }
func (script) close() error                                { return nil }

func over(n int) *gpu.Launch { return &gpu.Launch{Size: [3]int{n, 1, 1}} }

func untilStopped(w *worker) (abi.Status, error) {
	for atomic.LoadInt32(&w.launch.Stop) == 0 {
		runtime.Gosched()
	}
	return abi.Stopped, nil
}

func TestEachUnitRunsOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		threads, n := 1+random.IntN(6), 1+random.IntN(1<<random.IntN(17))
		code := gpu.Code{Work: random.IntN(3) * 1000, Lanes: 1 << random.IntN(7)}
		counts, team := make([]int, n), newTeam(threads)
		m := newModule(team, script(func(w *worker) (abi.Status, error) {
			for i := w.begin; i < w.end; i++ {
				counts[i]++
			}
			return abi.Done, nil
		}), code)
		if err := errors.Join(m.Launch(t.Context(), over(n)), m.Launch(t.Context(), over(n))); err != nil || team.busy.Load() != 0 {
			t.Fatalf("got %v, with %d threads still busy", err, team.busy.Load())
		}
		for i, count := range counts {
			if count != 2 {
				t.Fatalf("%d threads and %+v: unit %d of %d ran %d times in two launches", threads, code, i, n, count)
			}
		}
	}
}

func TestAChunkIsBoundedHoweverCheapTheLastWere(t *testing.T) {
	const work = 100
	m := newModule(newTeam(1), script(func(w *worker) (abi.Status, error) {
		if (w.end-w.begin)*work > maxInstructions {
			return abi.Faulted, fmt.Errorf("a chunk has %d work-items", w.end-w.begin)
		}
		return abi.Done, nil
	}), gpu.Code{Work: work})
	if err := m.Launch(t.Context(), over(1<<32)); err != nil {
		t.Error(err)
	}
}

func TestAllThreadsJoinALongLaunch(t *testing.T) {
	var together sync.WaitGroup
	together.Add(4)
	m := newModule(newTeam(4), script(func(*worker) (abi.Status, error) {
		together.Done()
		together.Wait()
		return abi.Done, nil
	}), gpu.Code{})
	if err := m.Launch(t.Context(), over(4)); err != nil {
		t.Error(err)
	}
}

func TestATinyLaunchIsOneCall(t *testing.T) {
	team, calls := newTeam(8), 0
	m := newModule(team, script(func(w *worker) (abi.Status, error) {
		if calls++; team.busy.Load() != 1 {
			t.Errorf("%d threads are busy with [%d, %d)", team.busy.Load(), w.begin, w.end)
		}
		return abi.Done, nil
	}), gpu.Code{Work: 10})
	if err := m.Launch(t.Context(), over(1000)); err != nil || calls != 1 {
		t.Errorf("got %v after %d calls", err, calls)
	}
}

// Unit 1 faults first. Unit 2 never ends by itself, and unit 0 faults only once
// that has been stopped.
func TestTheLowestFaultIsReported(t *testing.T) {
	running, stopped := make(chan struct{}), make(chan struct{})
	m := newModule(newTeam(3), script(func(w *worker) (abi.Status, error) {
		switch w.begin {
		case 0:
			<-stopped
		case 1:
			<-running
		default:
			close(running)
			defer close(stopped)
			return untilStopped(w)
		}
		return abi.Faulted, fmt.Errorf("unit %d, stop %d", w.begin, atomic.LoadInt32(&w.launch.Stop))
	}), gpu.Code{})
	if err := m.Launch(t.Context(), over(3)); fmt.Sprint(err) != "unit 0, stop 0" {
		t.Errorf("got %v", err)
	}
}

func TestALaunchIsStopped(t *testing.T) {
	for _, want := range []error{context.Canceled, gpu.ErrHalted} {
		for _, work := range []int{0, 10} {
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			team := newTeam(3)
			if errors.Is(want, gpu.ErrHalted) {
				stop = team.halt
			}
			m := newModule(team, script(func(w *worker) (abi.Status, error) {
				if stop(); work > 0 { // bounded work does not poll
					return abi.Done, nil
				}
				return untilStopped(w)
			}), gpu.Code{Work: work})
			if err := m.Launch(ctx, over(1<<62)); !errors.Is(err, want) {
				t.Errorf("with work %d got %v, want %v", work, err, want)
			}
		}
	}
}
