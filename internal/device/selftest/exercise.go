package selftest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// exerciseWords make 32 MiB, which is past most caches and quick on any device.
const exerciseWords = 8 << 20

// A Device is one as its users have it.
type Device interface {
	kernels.Runner
	memory.Device
}

// Bandwidth is in bytes a second, the best of a few copies.
type Bandwidth struct {
	Write float64 `json:"write"`
	Read  float64 `json:"read"`
	Copy  float64 `json:"copy"`
}

// Exercise takes a device through what its users will ask of it: it allocates, copies
// in, across and out, runs a kernel, and checks every word. Its error names the step.
func Exercise(ctx context.Context, d Device) (b Bandwidth, err error) {
	var buffers [2]*memory.Buffer[uint32]
	for i := range buffers {
		if buffers[i], err = memory.New[uint32](ctx, d, exerciseWords); err != nil {
			return b, fmt.Errorf("allocating: %w", err)
		}
		defer func() { err = errors.Join(err, buffers[i].Free()) }()
	}
	const round = 1
	first, second := buffers[0], buffers[1]
	want, got := make([]uint32, exerciseWords), make([]uint32, exerciseWords)
	for i := range want {
		want[i] = mixed(uint32(i), 0)
	}
	for _, step := range []struct {
		rate *float64
		copy func() error
	}{
		{&b.Write, func() error { return first.Write(ctx, want) }},
		{&b.Copy, func() error { return memory.Copy[uint32](ctx, second, first) }},
		{&b.Read, func() error { return second.Read(ctx, got) }},
	} {
		for range 3 {
			start := time.Now()
			if err := step.copy(); err != nil {
				return b, fmt.Errorf("copying: %w", err)
			}
			*step.rate = max(*step.rate, 4*exerciseWords/max(time.Since(start), time.Microsecond).Seconds())
		}
	}
	if err := compare("a copy", got, want); err != nil {
		return b, err
	}
	if err = d.Run(ctx, mixMsg{Over: kernels.Range(exerciseWords), Round: round, Words: second}); err == nil {
		err = second.Read(ctx, got)
	}
	if err != nil {
		return b, fmt.Errorf("running a kernel: %w", err)
	}
	for i := range want {
		want[i] = mixed(want[i], round)
	}
	return b, compare("a kernel", got, want)
}
