package interp

import (
	"math/bits"
	"slices"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/launch/pool"
)

// A memory is the storage of a region.
type memory struct {
	bytes []byte
	// arena is nil if nothing watches the region.
	arena *arena
	// base is where the region starts in its arena, or in private memory.
	base  int
	param *compiler.Param
}

// An arena is watched memory: a shared variable, or slices that overlap. It is
// cut into cells of 1<<shift bytes, the size of the smallest access.
type arena struct {
	shift int
	// shadow is nil where no race is possible or looked for.
	shadow *shadow
	// read and written have a bit for each cell, when traffic is counted.
	read, written []uint64
}

func (m *machine) mapMemory(k *compiler.Kernel, block []byte, args [][]byte, o Options) {
	m.relaxed = k.Relaxed
	regions := k.Program().Regions
	m.memories = make([]memory, len(regions))
	var used []*ir.Region
	var spans []pool.Region
	for _, r := range regions {
		switch mem := &m.memories[r.ID]; r.Space {
		case ir.Args:
			mem.bytes = block
		case ir.Table:
			mem.bytes = r.Data
		case ir.Private:
			mem.base = m.privateAt[r]
		case ir.Shared:
			mem.bytes, m.shared = make([]byte, r.Size), append(m.shared, mem)
			if o.Races && m.grains[r] > 0 {
				mem.arena = &arena{shift: bits.TrailingZeros(uint(m.grains[r]))}
				mem.arena.shadow = newShadow(len(mem.bytes) >> mem.arena.shift)
			}
		case ir.Param:
			i := slices.IndexFunc(k.Params, func(p compiler.Param) bool { return p.Slice && p.Offset == int(r.Offset) })
			if i < 0 { // nothing watches the log, whose atomics would hide races
				mem.bytes = m.log
				continue
			}
			mem.bytes, mem.param = args[i], &k.Params[i]
			if m.grains[r] > 0 && (o.Races || o.Traffic) {
				used, spans = append(used, r), append(spans, pool.HostRegion(args[i]))
			}
		}
	}
	for _, span := range pool.Spans(spans) {
		a, grains, written := new(arena), 0, false
		for _, part := range span.Parts {
			mem := &m.memories[used[part.Index].ID]
			mem.arena, mem.base = a, part.Offset
			grains |= m.grains[used[part.Index]] | part.Offset
			written = written || mem.param.Written
		}
		a.shift = bits.TrailingZeros(uint(grains))
		cells := span.Bytes >> a.shift
		if o.Races && written {
			a.shadow = newShadow(cells)
		}
		if o.Traffic {
			a.read, a.written = make([]uint64, cells/64+1), make([]uint64, cells/64+1)
		}
		m.arenas = append(m.arenas, a)
	}
}

// clear zeroes a shared variable, which is then new to all.
func (mem *memory) clear() {
	clear(mem.bytes)
	if mem.arena != nil {
		mem.arena.shadow.forget()
	}
}

func (m *machine) watch(it *item, s *step, mem *memory, offset int, kind accessKind) error {
	a := mem.arena
	first := (mem.base + offset) >> a.shift
	end := first + int(s.t.Size())>>a.shift
	for cell := first; a.read != nil && cell < end; cell++ {
		if s.op != ir.Store {
			a.read[cell/64] |= 1 << (cell % 64)
		}
		if kind.writes() {
			a.written[cell/64] |= 1 << (cell % 64)
		}
	}
	if a.shadow == nil {
		return nil
	}
	if s.op == ir.Atomic && !m.relaxed {
		a.shadow.synchronise(m.order, it, first, s.in.Bits != ir.AtomicStore, kind.writes())
	}
	now := m.order.stamp(it, kind)
	for cell := first; cell < end; cell++ {
		if earlier, was, races := a.shadow.record(m.order, it, cell, kind, now); races {
			return m.race(cell<<a.shift, earlier, was, now, kind)
		}
	}
	m.steps, m.order.work = m.steps+m.order.work, 0
	return nil
}

func (m *machine) traffic() (t Traffic) {
	for _, a := range m.arenas {
		for i, read := range a.read {
			t.OnlyRead += int64(bits.OnesCount64(read&^a.written[i])) << a.shift
			t.OnlyWritten += int64(bits.OnesCount64(a.written[i]&^read)) << a.shift
			t.Updated += int64(bits.OnesCount64(a.written[i]&read)) << a.shift
		}
	}
	return t
}
