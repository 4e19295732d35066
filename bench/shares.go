package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
)

var showShares = flag.Bool("shares", false, "print each kernel's share of the time in cuda/sort and cuda/reduce")

// A stopwatch waits for each launch of a script, and times it by the host's clock.
type stopwatch struct {
	script.Device
	took map[string][]time.Duration
}

func (w stopwatch) Launch(m kernels.Message) error {
	var sealed launch.Sealed
	m.BindLaunch((*kernels.Launch)(&sealed))
	name, start := sealed.Call().Name, time.Now()
	err := errors.Join(w.Device.Launch(m), w.Wait())
	w.took[name] = append(w.took[name], time.Since(start))
	return err
}

// shares runs the job once, and returns the times of each kernel's launches.
func shares(ctx context.Context, d *actors.Device, j libraryJob) (map[string][]time.Duration, error) {
	if j.restore != nil {
		if err := j.restore(ctx); err != nil {
			return nil, err
		}
	}
	took := map[string][]time.Duration{}
	return took, d.Run(ctx, script.Through(j.message, func(d script.Device) script.Device { return stopwatch{d, took} }))
}

func printShares(ctx context.Context, d *actors.Device, name string, j libraryJob) error {
	if !*showShares {
		return nil
	}
	took, err := shares(ctx, d, j)
	for _, kernel := range slices.Sorted(maps.Keys(took)) {
		fmt.Fprintf(os.Stderr, "%s: %s took %v\n", name, kernel, took[kernel])
	}
	return err
}
