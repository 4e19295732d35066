package cuda_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/testing/standin"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/ringkernel"
)

//go:generate go tool kernelgen

//granary:ring
func total(_ ringkernel.Context, sum *int64, x int64) int64 {
	*sum += x
	return *sum
}

type totals = ringkernel.Ring[uint64, int64, int64, int64]

// resident returns a ring whose kernel is running, and does not park for want of work.
func resident(t *testing.T, machine *standin.Machine, d *actors.Device) *totals {
	t.Helper()
	r, err := ringkernel.Open[uint64](t.Context(), d, totalRing, ringkernel.Options{ParkAfter: time.Hour})
	ok(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for before := machine.Count("resident"); machine.Count("resident") == before; {
		_, err := r.Ask(ctx, 0, 0)
		ok(t, err)
	}
	return r
}

// Devices share their card's context, and pinned memory reaches into every card's.
func TestARingMakesWayForOtherDevices(t *testing.T) {
	machine := standin.Install(t, standin.TwoCards, standin.PeerAccess)
	r := resident(t, machine, openDevice(t, "cuda:0"))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	asked := make(chan error, 1)
	go func() {
		for want := int64(1); ctx.Err() == nil; want++ {
			if got, err := r.Ask(t.Context(), 7, 1); err != nil || got != want {
				asked <- errors.Join(err, fmt.Errorf("reply %d is %d", want, got))
				return
			}
		}
		asked <- nil
	}()
	for _, id := range []string{"cuda:0", "cuda:1"} {
		other := openDevice(t, id)
		for _, kind := range []gpu.Kind{gpu.Device, gpu.Pinned, gpu.Mapped, gpu.Unified} {
			b, err := memory.New[byte](t.Context(), other, 1<<20, memory.In(kind))
			ok(t, err)
			ok(t, b.Free())
		}
		ok(t, resident(t, machine, other).Close(t.Context()), countOn(t, other), other.Close(t.Context()))
	}
	stop()
	ok(t, <-asked, r.Close(t.Context()))
}

func TestARingLeavesBeforeTheWatchdogComes(t *testing.T) {
	machine := standin.Install(t, standin.Watchdog)
	r := resident(t, machine, openDevice(t, "cuda"))
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second) // the self-test would park it too, but later
	defer cancel()
	// An ask that the line answers too slowly ends the watch, and only a later ask starts another.
	for launches, seen := 0, time.Now(); launches == 0 || machine.Count("resident") == launches; time.Sleep(time.Millisecond) {
		ok(t, ctx.Err())
		if machine.Count("residing") > 0 {
			launches, seen = cmp.Or(launches, machine.Count("resident")), time.Now()
		} else if time.Since(seen) > 500*time.Millisecond {
			_, err := r.Ask(ctx, 0, 0)
			ok(t, err)
			launches, seen = 0, time.Now()
		}
	}
	ok(t, r.Close(t.Context()))
}

func TestPoisonEndsAResidentRing(t *testing.T) {
	machine := standin.Install(t)
	r := resident(t, machine, openDevice(t, "cuda"))
	machine.Poison(700)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var err error
	for err == nil { // a reply may come before the kernel dies
		_, err = r.Ask(ctx, 1, 1)
	}
	if !errors.Is(err, gpu.ErrDeviceLost) {
		t.Errorf("got %v", err)
	}
}
