package cpu

import (
	"context"
	"fmt"
	"sync"

	"github.com/granary/granary/gpu"
)

// maxRingWorkers is about as many as one host keeps fed with messages.
const maxRingWorkers = 16

// A ringWorker runs one worker of a ring's kernel.
type ringWorker func(l *gpu.RingLaunch, worker int) error

type ringModule struct {
	run   ringWorker
	close func() error
}

func (d *driver) RingTraits() gpu.RingTraits {
	return gpu.RingTraits{Mode: gpu.RingOnHost, Workers: min(d.team.threads, maxRingWorkers)}
}

func (d *driver) LoadRing(ctx context.Context, code gpu.RingCode) (gpu.RingModule, error) {
	if d.loadRing != nil {
		return d.loadRing(ctx, code)
	}
	if code.Linked == nil {
		return nil, fmt.Errorf("device go runs only rings that are linked into the program, and %s is not; use device cpu", code.Name)
	}
	run := func(l *gpu.RingLaunch, worker int) error {
		memory := make([][]byte, len(l.Memory))
		for i, m := range l.Memory {
			memory[i] = m.(*hostMemory).bytes
		}
		return code.Linked(memory, l.Task, worker)
	}
	return &ringModule{run, func() error { return nil }}, nil
}

func (m *ringModule) Launch(l *gpu.RingLaunch) error {
	if l.Count == 1 {
		return m.run(l, l.First)
	}
	var workers sync.WaitGroup
	errs := make(chan error, l.Count)
	for i := range l.Count {
		workers.Go(func() {
			if err := m.run(l, l.First+i); err != nil {
				errs <- err
			}
		})
	}
	workers.Wait()
	close(errs)
	return <-errs
}

func (m *ringModule) Close() error { return m.close() }
