package rounds

import (
	"math/bits"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
)

// firstArea is how many outgoing messages a worker has room for at first.
const firstArea = 1024

// A worker is the memory of one pass at a time.
type worker struct {
	work, area *ring.Memory
	// image is work memory itself, or the host's copy of it. outgoing is a copy of the area.
	image, outgoing []byte
	indexes         []int32
	// lanes has that of each message, when the host groups them.
	lanes  []uint32
	args   [layout.Args]gpu.Memory
	launch gpu.RingLaunch
}

func (m *Machine) take() *worker {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.idle) == 0 {
		return new(worker)
	}
	w := m.idle[len(m.idle)-1]
	m.idle = m.idle[:len(m.idle)-1]
	return w
}

func (m *Machine) give(w *worker) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.idle = append(m.idle, w)
}

// reserve sees to it that there is so much work memory, and an area.
func (w *worker) reserve(p *Program, size int) (err error) {
	m := p.machine
	if w.work == nil || w.work.Size < size {
		m.release(w.work)
		size = 1 << bits.Len(uint(size-1))
		if w.work, err = m.alloc(size); err != nil {
			return err
		}
		if w.image = w.work.Bytes(); w.image == nil {
			w.image = layout.Bytes(make([]uint64, size/8))
		}
	}
	if p.Shape.Outgoing && w.room(p) == 0 {
		m.release(w.area)
		w.area, err = m.alloc(min(firstArea, p.Sizes.SpillSize) * p.Shape.NodeBytes)
	}
	return err
}

// room is how many of a program's outgoing messages the area takes.
func (w *worker) room(p *Program) int {
	if w.area == nil {
		return 0
	}
	return min(w.area.Size/p.Shape.NodeBytes, p.Sizes.SpillSize)
}

// widen enlarges the area, and reports false if it is at its limit or the device's.
func (w *worker) widen(p *Program) bool {
	if w.room(p) == p.Sizes.SpillSize {
		return false
	}
	wider, err := p.machine.alloc(min(4*w.room(p), p.Sizes.SpillSize) * p.Shape.NodeBytes)
	if err == nil {
		p.machine.release(w.area)
		w.area = wider
	}
	return err == nil
}

// put and get copy a part of the image to work memory and back, unless those are one.
func (w *worker) put(from, to uint64) error {
	if w.work.Bytes() != nil {
		return nil
	}
	return w.work.Write(int(from), w.image[from:to])
}

func (w *worker) get(from uint64, size int) error {
	if w.work.Bytes() != nil || size == 0 {
		return nil
	}
	return w.work.Read(int(from), w.image[from:][:size])
}

// run launches the pass that is in work memory.
func (w *worker) run(p *Program, t *Table, workers int) error {
	for i := range w.args {
		w.args[i] = w.work.Memory
	}
	for i, memory := range p.bound {
		if memory != nil {
			w.args[layout.BoundArg+i] = memory
		}
	}
	if w.args[layout.TableArg] = t.memory.Memory; w.area != nil {
		w.args[layout.OutgoingArg] = w.area.Memory
	}
	w.launch = gpu.RingLaunch{Memory: w.args[:], Count: workers}
	return p.Launch(&w.launch)
}

// sent returns the first bytes of the area.
func (w *worker) sent(size int) ([]byte, error) {
	if direct := w.area.Bytes(); direct != nil {
		return direct[:size], nil
	}
	if len(w.outgoing) < size {
		w.outgoing = layout.Bytes(make([]uint64, w.area.Size/8))
	}
	return w.outgoing[:size], w.area.Read(0, w.outgoing[:size])
}
