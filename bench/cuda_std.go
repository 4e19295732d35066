package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

func init() {
	register(row{name: "cuda/sort", unit: unit{"Gkeys/s", false}, baseline: "CUB's radix sort", target: 0.8, onGPU: true, prepare: againstCUB("sort", 1<<26, 1, cudaSort)})
	register(row{name: "cuda/reduce", unit: unit{"GB/s", false}, baseline: "CUB's sum", target: 0.9, onGPU: true, prepare: againstCUB("reduce", 1<<28, 4, cudaReduce)})
}

// A libraryJob is our side of a row that is set beside CUB.
type libraryJob struct {
	message kernels.Message
	// restore, unless nil, puts back the input that the message spoils.
	restore func(context.Context) error
	// digest checks the result, and sums it up as cub.cu does.
	digest func(context.Context) (uint64, error)
}

// scrambled is the same as in cub.cu.
func scrambled(index int) uint32 {
	i := uint64(index+1) * 0x9e3779b97f4a7c15
	i = (i ^ i>>30) * 0xbf58476d1ce4e5b9
	return uint32((i ^ i>>27) * 0x94d049bb133111eb >> 32)
}

func cudaSort(ctx context.Context, d *actors.Device, n int) (libraryJob, error) {
	host, want := make([]uint32, n), uint64(0)
	for i := range host {
		host[i] = scrambled(i)
		want += uint64(scrambled(int(host[i])))
	}
	input, inputErr := memory.From(ctx, d, host)
	keys, keysErr := memory.New[uint32](ctx, d, n)
	return libraryJob{
		message: std.Sort(keys),
		restore: func(ctx context.Context) error { return memory.Copy(ctx, keys, input) },
		digest: func(ctx context.Context) (digest uint64, err error) {
			err = errors.Join(keys.Read(ctx, host), keys.Free(), input.Free())
			for _, key := range host {
				digest, want = digest*31+uint64(key), want-uint64(scrambled(int(key)))
			}
			if err == nil && (want != 0 || !slices.IsSorted(host)) {
				err = errors.New("the keys are not those of the input, in order")
			}
			return digest, err
		},
	}, errors.Join(inputErr, keysErr)
}

// cudaReduce adds so few ones that every order gives the same sum.
func cudaReduce(ctx context.Context, d *actors.Device, n int) (libraryJob, error) {
	host, want := make([]float32, n), float32(0)
	for i := range host {
		if scrambled(i)%32 == 0 {
			host[i], want = 1, want+1
		}
	}
	x, xErr := memory.From(ctx, d, host)
	sum, sumErr := memory.New[float32](ctx, d, 1)
	return libraryJob{
		message: std.Sum(sum, x),
		digest: func(ctx context.Context) (uint64, error) {
			got := make([]float32, 1)
			err := errors.Join(sum.Read(ctx, got), sum.Free(), x.Free())
			if err == nil && got[0] != want {
				err = fmt.Errorf("the sum is %v, want %v", got[0], want)
			}
			return uint64(got[0]), err
		},
	}, errors.Join(xErr, sumErr)
}

// nanoseconds times the job as cub.cu does: by the host, from the call to its end.
func (j libraryJob) nanoseconds(ctx context.Context, d *actors.Device) (float64, error) {
	const repeats = 10
	var took time.Duration
	for range repeats {
		if j.restore != nil {
			if err := j.restore(ctx); err != nil {
				return 0, err
			}
		}
		start := time.Now()
		if err := d.Run(ctx, j.message); err != nil {
			return 0, err
		}
		took += time.Since(start)
	}
	return float64(took) / repeats, nil
}

// againstCUB counts each of n elements as so many of the row's units.
func againstCUB(name string, n, units int, newJob func(context.Context, *actors.Device, int) (libraryJob, error)) func(context.Context) (*contest, error) {
	return func(ctx context.Context) (*contest, error) {
		d, err := actors.Open(ctx, "cuda", actors.Options{})
		if err != nil {
			return nil, err
		}
		n := n / cudaShrink
		theirs, err := startCUB(ctx, d.Info(), name, n)
		if err != nil {
			return nil, errors.Join(err, d.Close(ctx))
		}
		release := func() error { return errors.Join(theirs.close(), d.Close(ctx)) }
		j, err := newJob(ctx, d, n)
		if err != nil {
			return nil, errors.Join(err, release())
		}
		return &contest{
			ours: func(ctx context.Context) (float64, error) {
				ns, err := j.nanoseconds(ctx, d)
				return float64(n*units) / ns, err
			},
			baseline: func(context.Context) (float64, error) {
				ns, _, err := theirs.run("time")
				return float64(n*units) / ns, err
			},
			check: func(ctx context.Context) error {
				sharesErr := printShares(ctx, d, "cuda/"+name, j)
				got, err := j.digest(ctx)
				_, want, theirErr := theirs.run("digest")
				if err = errors.Join(sharesErr, err, theirErr); err == nil && got != want {
					err = fmt.Errorf("our result has the digest %d, and CUB's %d", got, want)
				}
				return err
			},
			close: release,
		}, nil
	}
}
