package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/mesh"
)

const (
	recoveryActors, recoveryBatch = 10_000_000, 1_000_000
	// settleTime is longer than the survivor takes to write its checkpoints.
	settleTime = 8 * time.Second
)

func init() {
	register(row{
		name: "grid/ring-recovery", unit: unit{"MB", true}, baseline: "its memory once it serves them all, against its peak", target: 1 / 1.3, samples: 1,
		prepare: recoveryContest(func(r recovery) (float64, float64) { return r.peak / 1000, r.steady / 1000 }),
	})
	register(row{
		name: "grid/ring-recovery-time", unit: unit{"s", true}, baseline: "the lease and 5 s", target: 1, samples: 1,
		prepare: recoveryContest(func(r recovery) (float64, float64) {
			return r.took.Seconds(), (mesh.DefaultTerm + 5*time.Second).Seconds()
		}),
	})
}

// A recovery is that of ten million actors on two nodes, one of which is killed just after
// each actor has had a second message. Memory is in kB.
type recovery struct {
	took         time.Duration
	peak, steady float64
}

func recoveryContest(figures func(recovery) (ours, baseline float64)) func(context.Context) (*contest, error) {
	return onNodes(2, func(ctx context.Context, s *site) (*contest, error) {
		r, err := rings.Open[uint64](ctx, s.client, "meters", metersRing, rings.Options{})
		if err != nil {
			return nil, err
		}
		s.opened = append(s.opened, r)
		keys, readings, replies := make([]uint64, recoveryBatch), make([]uint64, recoveryBatch), make([]uint64, recoveryBatch)
		// visit gives some actors a reading of 0, to which each replies with its count.
		visit := func(ctx context.Context, first, end int, count uint64) (err error) {
			for ; first < end && err == nil; first += recoveryBatch {
				n := min(recoveryBatch, end-first)
				for i := range n {
					keys[i] = uint64(first + i)
				}
				err = r.AskBatch(ctx, keys[:n], readings[:n], replies[:n])
				for i := 0; i < n && err == nil; i++ {
					err = wanted(replies[i], count)
				}
			}
			return err
		}
		const probes = 10_000 // which are in every shard
		if err := errors.Join(visit(ctx, 0, recoveryActors, 1), visit(ctx, 0, recoveryActors, 2)); err != nil {
			return nil, err
		}
		found, err := s.recover(ctx, func() error { return visit(ctx, 0, probes, 3) })
		ours, baseline := figures(found)
		return &contest{
			ours:     func(context.Context) (float64, error) { return ours, nil },
			baseline: func(context.Context) (float64, error) { return baseline, nil },
			check:    func(ctx context.Context) error { return visit(ctx, probes, recoveryActors, 3) },
		}, err
	})
}

// recover kills the first node, and watches the second until some time after all answer.
func (s *site) recover(ctx context.Context, answer func() error) (r recovery, err error) {
	victim, survivor := s.nodes[0], s.nodes[1]
	if err := os.WriteFile(fmt.Sprint("/proc/", survivor.cmd.Process.Pid, "/clear_refs"), []byte("5"), 0); err != nil { // which starts its peak afresh
		return r, err
	}
	start := time.Now()
	if err := victim.cmd.Process.Kill(); err != nil {
		return r, err
	}
	_, s.nodes = victim.stop(), s.nodes[1:] // it reports the signal
	if err := answer(); err != nil {
		return r, err
	}
	r.took = time.Since(start)
	if err := wait.Sleep(ctx, settleTime); err != nil {
		return r, err
	}
	steady, err := survivor.figure("status", "VmRSS")
	peak, err2 := survivor.figure("status", "VmHWM")
	r.steady, r.peak = steady, peak
	return r, errors.Join(err, err2)
}
