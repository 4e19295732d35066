package actors

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kerneltest"
	"github.com/granary/granary/memory"
)

// growMsg doubles v, by way of scratch memory, until its first element reaches a bound.
type growMsg struct {
	v     memory.Slice[int32]
	bound int32
}

func (m growMsg) BindLaunch(l *kernels.Launch) {
	s := script.Begin(l, "grow")
	v := script.InOut(s, "v", m.v)
	s.Body(func(r *script.Run) error {
		work := script.Scratch[int32](r, v.Len())
		script.Copy[int32](r, work, v.On(r))
		r.Launch(doubleMsg[int32]{Over: kernels.Range(v.Len()), V: work})
		first, err := script.At(r, work, 0)
		if first < m.bound {
			r.Launch(growMsg{work, m.bound})
		}
		script.Copy[int32](r, v.On(r), work)
		return err
	})
}

func TestAMessageMayStandForSeveralLaunches(t *testing.T) {
	want := []int32{8, 16, 24}
	onEachDevice(t, func(t *testing.T, d *Device) {
		host := []int32{1, 2, 3}
		mustRun(t, d, growMsg{memory.Host(host), 5})
		if stats := d.Stats(); !slices.Equal(host, want) || stats.Launches != 3 || stats.Memory.InUse != 0 {
			t.Errorf("got %v, with %+v", host, stats)
		}

		buffer := must(memory.From(t.Context(), d, []int32{1, 2, 3}))
		open := make([]int32, 1)
		gate := d.Start(t.Context(), spinMsg{Over: kernels.Range(1), Started: memory.Host(make([]int32, 1)), Flag: memory.Host(open)})
		l := d.Start(t.Context(), growMsg{buffer, 5}, gate)
		if err := buffer.Free(); err != nil {
			t.Fatal(err)
		}
		atomic.StoreInt32(&open[0], 1)
		if err := l.Wait(t.Context()); err != nil || l.Elapsed() == 0 {
			t.Errorf("a script whose buffer was freed after Start took %v and gave %v", l.Elapsed(), err)
		}
		wantError(t, d.Run(t.Context(), growMsg{buffer, 5}), memory.ErrFreed, "grow: argument v")
		wantError(t, d.Run(t.Context(), growMsg{}), kernels.ErrMessage, "grow: ")
	})
	host := []int32{1, 2, 3}
	if err := kerneltest.Check(t.Context(), growMsg{memory.Host(host), 5}); err != nil || !slices.Equal(host, want) {
		t.Errorf("the interpreter gave %v and %v", host, err)
	}
}
