//go:build unix

package remote_test

import (
	"context"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/grains/remote"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/internal/testing/standin"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/messages"
)

const rodSteps, rodSaves = 12, 3

var rodStart = noise(rand.New(rand.NewPCG(5, 5)), 101)

// A rod is a loop whose every cell depends on its neighbours, on a sum over all, and on a hot end.
type rod struct {
	remote.Loop
	cells  []float64
	last   remote.Progress
	setups int
	// The hooks are called unless they are nil.
	onSetup, onProgress, onFinish func()
}

func newRod() *rod {
	r := &rod{cells: make([]float64, len(rodStart))}
	call := func(hook func()) {
		if hook != nil {
			hook()
		}
	}
	r.Loop = remote.Loop{Steps: rodSteps, SaveEvery: rodSaves, OnProgress: func(p remote.Progress) { r.last = p; call(r.onProgress) }}
	r.Setup = func(ctx context.Context, devices []*remote.Device) (body remote.Body, err error) {
		r.setups++
		var u, v, total *remote.Array[float64]
		if u, err = remote.ArrayFrom(ctx, devices, rodStart, remote.Halo(1)); err == nil {
			err = must(u.Part(0).Buffer.View(0, 1)).Fill(ctx, 1e9)
		}
		if err == nil {
			v, err = remote.NewArray[float64](ctx, devices, u.Len(), remote.Halo(1))
		}
		if err == nil {
			total, err = remote.NewArray[float64](ctx, devices, 1, remote.Replicated())
		}
		if err != nil {
			return body, err
		}
		heat := func(from, to *remote.Array[float64]) remote.Op {
			return from.Launch(func(p remote.Part[float64]) kernels.Message {
				return HeatMsg{Over: kernels.Range(p.Own().Len()), U: p.Buffer, Next: to.Part(p.Index).Buffer}
			})
		}
		call(r.onSetup)
		return remote.Body{
			Step: []remote.Op{
				heat(u, v), v.ExchangeHalos(), heat(v, u), remote.AllReduce(total, u, remote.Sum),
				u.Launch(func(p remote.Part[float64]) kernels.Message {
					return LevelMsg{Over: kernels.Range(p.Own().Len()), Total: total.Part(p.Index).Own(), U: p.Own()}
				}),
				u.ExchangeHalos(),
			},
			State:  []remote.State{u},
			Finish: func(ctx context.Context) error { call(r.onFinish); return u.Read(ctx, r.cells) },
		}, nil
	}
	return r
}

// check runs the loop, and holds it to plain Go.
func (r *rod) check(t *testing.T, devices []*remote.Device) {
	t.Helper()
	ok(t, r.Run(t.Context(), devices))
	n := len(rodStart)
	u, v := slices.Concat([]float64{1e9}, rodStart, []float64{0}), make([]float64, n+2)
	for range r.Steps {
		for range 2 {
			for i := 1; i <= n; i++ {
				v[i] = u[i] + (u[i-1]+u[i+1]-2*u[i])/4
			}
			u, v = v, u
		}
		total := tree(u[1:n+1], 1, 0, func(a, b float64) float64 { return a + b })
		for i := 1; i <= n; i++ {
			u[i] -= total / 4096
		}
	}
	if !slices.Equal(r.cells, u[1:n+1]) || r.last.Done != r.Steps {
		t.Errorf("after %+v: got %v, want %v", r.last, r.cells[:3], u[1:4])
	}
}

func TestALoopHasTheSameBitsOnAnyNodesAndLeavesNothing(t *testing.T) {
	t.Parallel()
	c, devices := spread(t, 5)
	for _, n := range []int{0, 1, 4} {
		r := newRod()
		r.SaveEvery = (n + 1) % 5
		r.check(t, devices[:n+1])
	}
	awaitEmpty(t, c)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r := newRod()
	r.Steps, r.onProgress = math.MaxInt, func() {
		if r.last.Saved > 0 {
			cancel()
		}
	}
	is(t, r.Run(ctx, devices), context.Canceled)
	awaitEmpty(t, c)

	r = newRod()
	r.onSetup = func() { c.Nodes[3].Devices()[0].Inject(actors.Injection{Skip: 30, Err: os.ErrInvalid}) }
	if err := r.Run(t.Context(), devices); err == nil || r.setups != 1 {
		t.Errorf("a launch's own error gave %v after %d attempts", err, r.setups)
	}
	awaitEmpty(t, c)
}

func TestALoopOutlivesItsDevicesFailures(t *testing.T) {
	t.Parallel()
	c, devices := spread(t, 3)
	local := func(i int) *actors.Device { return c.Nodes[i].Devices()[0] }
	// Two neighbours that fail together take both copies of a part with them.
	r := newRod()
	r.onProgress = func() {
		if r.setups == 1 && r.last.Done == 2*rodSaves {
			for i := range 2 {
				local(i).Inject(actors.Injection{On: actors.OnAlloc})
				_, _ = memory.New[byte](t.Context(), local(i), 1<<20)
			}
		}
	}
	if r.check(t, devices); r.last.Repeated != 2*rodSaves || len(r.last.Devices) != 3 {
		t.Errorf("it ended with %+v", r.last)
	}

	r = newRod()
	r.onProgress = func() {
		if r.setups == 1 && r.last.Done == 2*rodSaves {
			local(2).Inject(actors.Injection{On: actors.OnRestart, Times: -1, Err: gpu.ErrDeviceLost})
			local(2).Inject(actors.Injection{Err: gpu.ErrDeviceLost})
		}
	}
	if r.check(t, devices); r.last.Repeated > rodSaves || len(r.last.Devices) != 2 {
		t.Errorf("it ended with %+v", r.last)
	}
}

func TestALoopThatAlwaysFailsAtOnePlaceEnds(t *testing.T) {
	t.Parallel()
	c, devices := spread(t, 1)
	r, local := newRod(), c.Nodes[0].Devices()[0]
	r.Steps, r.onFinish = rodSaves+1, func() { // a restart, which loses the save
		local.Inject(actors.Injection{On: actors.OnAlloc})
		_, _ = memory.New[byte](t.Context(), local, 1<<20)
	}
	if err := r.Run(t.Context(), devices); err == nil || !strings.Contains(err.Error(), "6 times in a row") || r.setups != 6 {
		t.Errorf("got %v after %d attempts", err, r.setups)
	}
}

func TestTwoCardsOfOneNodeExchangeDirectly(t *testing.T) {
	machine, c, ctx := standin.Install(t, standin.TwoCards, standin.PeerAccess), granarytest.Start(t, 0), t.Context()
	node, client := c.Add(granary.Config{Devices: []string{"cuda:0", "cuda:1"}}), c.Client()
	devices := []*remote.Device{open(t, client, node.Address(), "cuda:0"), open(t, client, node.Address(), "cuda:1")}
	newRod().check(t, devices)

	values := noise(rand.New(rand.NewPCG(3, 3)), 300_000) // each card sends while it receives
	whole := must(remote.NewArray[float64](ctx, devices, len(values), remote.Replicated()))
	split, before := must(remote.ArrayFrom(ctx, devices, values)), machine.Count("cuMemcpyPeerAsync")
	if ok(t, remote.Do(ctx, split.Gather(whole))); machine.Count("cuMemcpyPeerAsync") != before+2 {
		t.Errorf("%d copies went from card to card", machine.Count("cuMemcpyPeerAsync")-before)
	}
	for i := range devices {
		holds(t, "the gather", whole.Part(i).Buffer, values)
	}
}

func TestALoopOutlivesAKillAtAnyMoment(t *testing.T) {
	t.Parallel()
	ctx, dir, c := t.Context(), t.TempDir(), granarytest.Start(t, 0)
	survivor := c.Add(granary.Config{DataDir: dir, Devices: []string{"go"}})
	client := c.Client()
	devices := []*remote.Device{open(t, client, survivor.Address(), "go")}
	var victims []*os.Process
	for range 4 {
		node, address := child(t, nodeVariable, dir)
		victims, devices = append(victims, node), append(devices, open(t, client, address, "go"))
	}
	ok(t, survivor.WaitForMembers(ctx, len(devices)))
	// kill strikes while the survivor's next operation of some kind is held up.
	kill := func(victim int, on actors.Operation) {
		survivor.Devices()[0].Inject(actors.Injection{On: on, Delay: 200 * time.Millisecond})
		time.AfterFunc(50*time.Millisecond, func() { _ = victims[victim].Kill() })
	}
	r := newRod()
	r.onProgress = func() {
		if r.setups == 1 && r.last.Done == 2*rodSaves {
			kill(0, actors.OnTransfer) // in the second save
		} else if r.setups == 3 && r.last.Done == 3*rodSaves {
			kill(1, actors.OnLaunch) // in a step
		}
	}
	r.onSetup = func() {
		if r.setups == 2 {
			kill(2, actors.OnTransfer) // in the restore
		}
	}
	r.onFinish = func() {
		if ok(t, victims[3].Kill()); len(r.last.Devices) > 1 {
			eventually(t, "the last was lost", func() bool { return devices[4].Err() != nil })
		}
	}
	if r.check(t, devices); r.setups < 2 {
		t.Errorf("it ended with %+v", r.last)
	}
	t.Logf("%d attempts, %+v", r.setups, r.last)
	awaitEmpty(t, c)
	is(t, newRod().Run(ctx, devices[4:]), messages.ErrNodeLost)
}

func TestASaveIsRestoredToOtherDevices(t *testing.T) {
	t.Parallel()
	c, devices := spread(t, 3)
	ctx := t.Context()
	a := must(remote.ArrayFrom(ctx, devices, []int32{1, 2, 3, 4, 5}, remote.Halo(1)))
	saved := must(remote.Save(ctx, a))
	ok(t, a.Free())
	ok(t, devices[1].Close(ctx))
	b := must(remote.NewArray[int32](ctx, []*remote.Device{devices[2], devices[0]}, 5, remote.Halo(1), remote.Cuts(1)))
	ok(t, saved.Restore(ctx, b))
	holds(t, "the first part", b.Part(0).Buffer, []int32{0, 1, 2})
	holds(t, "the second", b.Part(1).Buffer, []int32{1, 2, 3, 4, 5, 0})
	other := must(remote.NewArray[float32](ctx, devices[:1], 5, remote.Halo(1)))
	is(t, saved.Restore(ctx, other), memory.ErrRange)
	is(t, saved.Restore(ctx), memory.ErrRange)
	ok(t, devices[2].Close(ctx))
	is(t, saved.Restore(ctx, b), remote.ErrSaveLost)
	for _, free := range []func() error{saved.Free, b.Free, other.Free} {
		ok(t, free())
	}
	awaitEmpty(t, c)
}
