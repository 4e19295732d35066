package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/granary/granary"
	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/internal/launch/pool"
)

// pythonTours of the million meters make one sample.
const pythonTours = 3

func init() {
	register(row{
		name: "python/ring", unit: messagesPerSecond, baseline: "the Go client, with the same batches of asks",
		target: 0.5, samples: 5, prepare: pythonAgainstGo,
	})
}

// pythonAgainstGo gives each side a ring of its own, on one node in another process.
func pythonAgainstGo(ctx context.Context) (_ *contest, err error) {
	python, err := exec.LookPath("bin/python/bin/python")
	if err != nil {
		return nil, fmt.Errorf(`%w: Python is not in bin/python; run "make python"`, errNoBaseline)
	}
	var undo cleanups
	defer undo.runAfter(&err)
	server, err := startChild(ctx, "meters", "node")
	if err != nil {
		return nil, err
	}
	undo = append(undo, server.stop)
	client, err := granary.Connect(ctx, server.greeting)
	if err != nil {
		return nil, err
	}
	undo = append(undo, client.Close)
	var both []*shardedMeters
	for _, name := range []string{"python", "go"} {
		r, err := rings.Open[uint64](ctx, client, name, metersRing, rings.Options{})
		if err != nil {
			return nil, err
		}
		both, undo = append(both, r), append(undo, func() error { return r.Close(ctx) })
	}
	side := &meterSide{tour: newTour(), replies: make([]uint64, meterCount)}
	dir, err := os.MkdirTemp("", "granary-python-")
	if err != nil {
		return nil, err
	}
	undo = append(undo, func() error { return os.RemoveAll(dir) })
	cmd := exec.CommandContext(ctx, python, "-B", "bench/python/meters.py", server.greeting, "python", dir)
	cmd.Stderr, cmd.Env = os.Stderr, append(os.Environ(), "PYTHONPATH=python/src")
	orders, errIn := cmd.StdinPipe()
	output, errOut := cmd.StdoutPipe()
	if err := errors.Join(errIn, errOut, os.WriteFile(filepath.Join(dir, "keys"), pool.Bytes(side.keys), 0o600),
		os.WriteFile(filepath.Join(dir, "readings"), pool.Bytes(side.readings), 0o600)); err != nil {
		return nil, err
	} else if err := cmd.Start(); err != nil {
		return nil, err
	}
	undo = append(undo, cmd.Wait, orders.Close)
	answers, visits := bufio.NewReader(output), []int{0, 0}
	tours := func(of int, tour func(context.Context) error) sample {
		return rate(pythonTours*meterCount, func(ctx context.Context) (err error) {
			for i := 0; i < pythonTours && err == nil; i++ {
				err, visits[of] = tour(ctx), visits[of]+meterCount
			}
			return err
		})
	}
	return &contest{
		ours: tours(0, func(context.Context) (err error) {
			var wrong int
			if _, err = fmt.Fprintln(orders); err == nil {
				_, err = fmt.Fscanln(answers, &wrong)
			}
			if wrong > 0 {
				err = fmt.Errorf("%d replies are wrong", wrong)
			}
			return err
		}),
		baseline: tours(1, func(ctx context.Context) error { return askTour(ctx, both[1], side) }),
		check: func(ctx context.Context) error {
			for i, r := range both {
				if stats, err := r.Stats(ctx); err != nil || stats.Keys != meterCount || stats.Messages != int64(visits[i]) {
					return errors.Join(err, fmt.Errorf("after %d messages a ring has %+v", visits[i], stats))
				}
			}
			return nil
		},
		close: undo.run,
	}, nil
}
