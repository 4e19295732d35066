// Package rounds runs the shards of sharded rings on a device.
//
// Each shard has a [Table] for each ring, in memory of its own, so that to load, grow,
// scan or drop one costs the others nothing. A [Pass] does one operation on many keys of
// one table, and returns when it is done. Its results depend only on the table, the pass
// and the tick, and never on the device, the lanes or timing, unless it reports a verdict.
//
// A table has one user at a time. Passes over different tables may run at once.
package rounds

import (
	"context"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
)

// A Machine is what the shards of one group of rings share on a device.
type Machine struct {
	*ring.Tenant
	bytes atomic.Int64

	mu      sync.Mutex
	idle    []*worker
	buffers map[string]*buffer // by hash
}

// A buffer is shared by the programs that bind the same bytes.
type buffer struct {
	*ring.Memory
	users int
}

// Open returns a machine with nothing loaded.
func Open(site *ring.Handle) (*Machine, error) {
	tenant, err := site.Enter()
	if err != nil {
		return nil, err
	}
	return &Machine{Tenant: tenant, buffers: map[string]*buffer{}}, nil
}

// Close follows that of its programs and tables.
func (m *Machine) Close() {
	for _, w := range m.idle {
		m.release(w.work)
		m.release(w.area)
	}
	m.Leave()
}

// Bytes returns the device's memory that the machine holds.
func (m *Machine) Bytes() int64 { return m.bytes.Load() }

// Threads is how many passes are worth running at once.
func (m *Machine) Threads() int {
	if m.onHost() {
		return m.Traits.Workers
	}
	return ring.RoundsInFlight
}

func (m *Machine) onHost() bool { return m.Traits.Mode == gpu.RingOnHost }

func (m *Machine) alloc(size int) (*ring.Memory, error) {
	memory, err := m.Alloc(size)
	if err == nil {
		m.bytes.Add(int64(size))
	}
	return memory, err
}

func (m *Machine) release(memory *ring.Memory) {
	if memory != nil {
		m.bytes.Add(-int64(memory.Size))
		memory.Release()
	}
}

// A Source has the bytes of a buffer.
type Source struct {
	Hash string
	Copy func(to io.Writer) error
}

// A Program is handlers with their buffers.
type Program struct {
	*ring.Code
	machine *Machine
	bound   [layout.MaxBuffers]gpu.Memory
	lengths [layout.MaxBuffers]layout.Buffer
	hashes  []string
}

// Load compiles handlers, and copies those of their buffers that the machine lacks.
func (m *Machine) Load(ctx context.Context, specs []ring.Spec, source func(ring int, name string) Source) (*Program, error) {
	code, err := m.Tenant.Load(ctx, specs)
	if err != nil {
		return nil, err
	}
	p := &Program{Code: code, machine: m}
	for i, s := range specs {
		for j, h := range s.Code.Handles {
			if h.Kind != ir.Buffer {
				continue
			}
			from, region, link := source(i, h.Name), s.Buffers[h.Name], code.Shape.Rings[i].Links[j]
			memory, err := m.bind(from, region.Bytes)
			if err != nil {
				p.Close()
				return nil, err
			}
			p.bound[link], p.lengths[link].Len, p.hashes = memory.Memory, int64(region.Len), append(p.hashes, from.Hash)
		}
	}
	return p, nil
}

func (m *Machine) bind(from Source, size int) (*ring.Memory, error) {
	if memory := m.share(from.Hash, nil); memory != nil {
		return memory, nil
	}
	memory, err := m.alloc(size)
	if err == nil {
		err = from.Copy(&filler{Memory: memory})
	}
	if err != nil {
		m.release(memory)
		return nil, err
	}
	shared := m.share(from.Hash, memory)
	if shared != memory {
		m.release(memory)
	}
	return shared, nil
}

// share counts a user of the buffer of a hash, which is fresh if there is none yet.
func (m *Machine) share(hash string, fresh *ring.Memory) *ring.Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.buffers[hash] == nil && fresh == nil {
		return nil
	} else if m.buffers[hash] == nil {
		m.buffers[hash] = &buffer{Memory: fresh}
	}
	m.buffers[hash].users++
	return m.buffers[hash].Memory
}

// A filler writes memory from its start.
type filler struct {
	*ring.Memory
	at int
}

func (f *filler) Write(p []byte) (int, error) {
	if len(p) > f.Size-f.at {
		return 0, io.ErrShortWrite
	}
	f.at += len(p)
	return len(p), f.Memory.Write(f.at-len(p), p)
}

// Close unloads the program, with the buffers that no other has.
func (p *Program) Close() {
	p.Code.Close()
	m := p.machine
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, hash := range slices.Backward(p.hashes) {
		if m.buffers[hash].users--; m.buffers[hash].users == 0 {
			m.release(m.buffers[hash].Memory)
			delete(m.buffers, hash)
		}
	}
}
