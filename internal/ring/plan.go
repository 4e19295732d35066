package ring

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/ring/timeline"
)

// A plan is all that is settled before memory is taken. It does not change after, so
// its geometry has the tables as they start.
type plan struct {
	specs    []Spec
	sizes    Sizes
	clock    timeline.Clock
	mode     gpu.RingMode
	shape    *layout.Shape
	geometry layout.Geometry
	outputs  []ir.Handle
	buffers  []pool.Region

	// roundBytes is the memory of one round.
	queuesBytes, workBytes, roundBytes int
}

func (p *plan) name() string { return p.specs[0].Code.Name }

func newPlan(traits gpu.RingTraits, specs []Spec) (*plan, error) {
	if len(specs) == 0 || len(specs) > layout.MaxRings {
		return nil, fmt.Errorf("%w: %d rings cannot be opened together; give 1 to %d", ErrOptions, len(specs), layout.MaxRings)
	}
	p := &plan{specs: slices.Clone(specs), mode: traits.Mode}
	rings, outgoing := make([]layout.Ring, len(specs)), -1
	for i, s := range specs {
		if err := p.take(s); err != nil {
			return nil, fmt.Errorf("%w: ring %s: %w", ErrOptions, s.Code.Name, err)
		}
		rings[i] = s.Shape()
		for _, h := range s.Code.Handles {
			link, err := p.link(i, h)
			if err != nil {
				return nil, fmt.Errorf("%w: ring %s: %w", ErrOptions, s.Code.Name, err)
			}
			if rings[i].Links = append(rings[i].Links, link); h.Kind != ir.Buffer {
				outgoing = max(outgoing, h.Size)
			}
		}
	}
	if p.shape = layout.NewShape(rings, outgoing); Timed(specs) {
		p.shape.KeepTime()
	}
	return p, p.layOut(traits.Workers)
}

func (p *plan) take(s Spec) error {
	for _, o := range []struct {
		name        string
		value, most int64
	}{
		{"MaxKeyLen", int64(s.MaxKeyLen), layout.MaxKeyLen}, {"MaxKeys", int64(s.MaxKeys), MaxKeys},
		{"InitialKeys", int64(s.InitialKeys), int64(cmp.Or(s.MaxKeys, MaxKeys))}, {"IdleExpiry", int64(s.IdleExpiry), int64(MaxExpiry)},
		{"Lanes", int64(s.Lanes), MaxLanes}, {"QueueSize", int64(s.QueueSize), MaxQueueSize}, {"SpillSize", int64(s.SpillSize), MaxSpillSize},
		{"RoundSize", int64(s.RoundSize), MaxRoundSize}, {"StepBudget", s.StepBudget, 1 << 40}, {"ParkAfter", int64(s.ParkAfter), int64(time.Hour)},
		{"EventTime.Lateness", s.Clock.Lateness, layout.Latest}, {"EventTime.Producers", int64(s.Clock.Producers), maxProducers},
	} {
		if o.value < 0 || o.value > o.most {
			return fmt.Errorf("%s is %d; give 1 to %d, or 0 for the default", o.name, o.value, o.most)
		}
	}
	for name := range s.Buffers {
		if !slices.ContainsFunc(s.Code.Handles, func(h ir.Handle) bool { return h.Kind == ir.Buffer && h.Name == name }) {
			return fmt.Errorf("its handler reads no buffer %q; leave that binding out", name)
		}
	}
	if s.IdleExpiry > 0 && s.Code.Wakes {
		return errors.New("IdleExpiry would delete actors whose timers have yet to fire; leave it out, and call Delete in the timer handler")
	}
	p.clock = p.clock.With(s.Clock)
	z := &p.sizes
	z.Lanes, z.QueueSize, z.SpillSize = max(z.Lanes, s.Lanes), max(z.QueueSize, s.QueueSize), max(z.SpillSize, s.SpillSize)
	z.RoundSize, z.StepBudget, z.ParkAfter = max(z.RoundSize, s.RoundSize), max(z.StepBudget, s.StepBudget), max(z.ParkAfter, s.ParkAfter)
	return nil
}

// link numbers what a handle of ring i stands for.
func (p *plan) link(i int, h ir.Handle) (int, error) {
	switch h.Kind {
	case ir.Target:
		is := func(s Spec) bool { return s.Code.Path == h.Name }
		target := slices.IndexFunc(p.specs, is)
		switch {
		case is(p.specs[i]):
			target = i
		case target < 0:
			return 0, fmt.Errorf("it sends to ring %s, which is not opened with it; pass both to OpenTogether", h.Name)
		case slices.ContainsFunc(p.specs[target+1:], is):
			return 0, fmt.Errorf("it sends to ring %s, which is opened twice; open one with it", h.Name)
		}
		if size := source.Sizes.Sizeof(p.specs[target].Code.MessageType); int(size) != h.Size {
			return 0, fmt.Errorf("it sends %d bytes to ring %s, whose messages have %d; build both from the same source", h.Size, h.Name, size)
		}
		return target, nil
	case ir.Output:
		p.outputs = append(p.outputs, h)
		return len(p.outputs) - 1, nil
	}
	region, bound := p.specs[i].Buffers[h.Name]
	switch {
	case !bound:
		return 0, fmt.Errorf("its handler reads buffer %q; bind it in Options.Buffers", h.Name)
	case region.Bytes != region.Len*h.Size:
		return 0, fmt.Errorf("buffer %q has %d bytes for %d elements of %d; bind it through the variable that the handler uses", h.Name, region.Bytes, region.Len, h.Size)
	case len(p.buffers) == layout.MaxBuffers:
		return 0, fmt.Errorf("buffer %q is past the limit of %d; join some into a slice of structs", h.Name, layout.MaxBuffers)
	}
	p.buffers = append(p.buffers, region)
	return len(p.buffers) - 1, nil
}

func (p *plan) layOut(workers int) error {
	z, s := &p.sizes, p.shape
	z.Lanes = cmp.Or(z.Lanes, workers)
	s.Mail = p.mode != gpu.RingOnHost
	if z.QueueSize == 0 {
		fits := defaultQueueBytes / (z.Lanes * (s.RecordBytes + s.ReplyBytes + s.EventBytes + ticketBytes))
		z.QueueSize = 1 << (bits.Len(uint(min(max(fits, 16), defaultQueue))) - 1)
	}
	z.QueueSize = 1 << bits.Len(uint(z.QueueSize-1))
	if z.Lanes*z.QueueSize > maxQueued {
		return fmt.Errorf("%w: %d lanes with queues of %d hold more than %d messages; lower Lanes or QueueSize", ErrOptions, z.Lanes, z.QueueSize, maxQueued)
	}
	z.SpillSize = cmp.Or(z.SpillSize, min(defaultSpill, defaultSpillBytes/s.NodeBytes))
	z.StepBudget, z.ParkAfter = cmp.Or(z.StepBudget, defaultBudget), cmp.Or(z.ParkAfter, defaultParking)
	p.geometry = layout.Geometry{
		Seed: rand.Uint64(), Budget: z.StepBudget, Lanes: uint32(z.Lanes), Workers: uint32(min(z.Lanes, workers)), Queue: uint32(z.QueueSize),
		Spill: uint32(z.SpillSize), SpillNodes: uint32(z.SpillSize + z.SpillSize/8 + 1), Patience: corePatience,
	}
	z.RoundSize = cmp.Or(z.RoundSize, min(defaultRound, defaultRoundBytes/(s.RecordBytes+s.ReplyBytes+s.FailureBytes())))
	for ring := range s.Rings {
		p.roundBytes = max(p.roundBytes, p.placeRound(new(layout.Round), ring, z.RoundSize, 0))
	}
	p.queuesBytes, p.workBytes = s.Place(&p.geometry)
	for i := range p.specs {
		spec := &p.specs[i]
		spec.MaxKeys = cmp.Or(spec.MaxKeys, spec.DefaultKeys())
		p.geometry.Tables[i] = layout.Table{MaxKeys: uint32(spec.MaxKeys)}
		if spec.IdleExpiry > 0 {
			p.geometry.Tables[i].Idle = TicksAfter(spec.IdleExpiry)
		}
		p.resize(&p.geometry.Tables[i], p.share(max(spec.InitialKeys, firstTableBytes/s.Rings[i].SlotBytes, 1)))
	}
	p.placeTables(&p.geometry.Tables)
	for i, b := range p.buffers {
		p.geometry.Buffers[i] = layout.Buffer{Offset: uint64(b.Offset), Len: int64(b.Len)}
	}
	return nil
}

// share is how many of some keys one lane may get: its even share, and eight
// standard deviations. Seeded hashing keeps anybody from aiming at one lane.
func (p *plan) share(keys int) int {
	if p.sizes.Lanes == 1 {
		return keys
	}
	mean := float64(keys) / float64(p.sizes.Lanes)
	return min(keys, int(mean+8*math.Sqrt(mean))+16)
}

// resize gives each lane room for that many keys, within the table's limit. A
// quarter of the slots stay free, which keeps linear probing short.
func (p *plan) resize(t *layout.Table, room int) {
	most := p.share(int(t.MaxKeys))
	t.Room, t.Final = uint32(min(room, most)), 0
	if t.Slots = t.Room + t.Room/3 + 1; room >= most {
		t.Final = 1
	}
}

// placeTables fills in the tables' offsets, and returns their size.
func (p *plan) placeTables(tables *tableSizes) (bytes int) {
	for i, r := range p.shape.Rings {
		tables[i].Offset = uint64(bytes)
		bytes += layout.RoundUp(p.sizes.Lanes*int(tables[i].Slots)*r.SlotBytes, layout.Line)
	}
	return bytes
}

func (p *plan) queueBytes() int64 {
	bytes := p.queuesBytes + p.workBytes + p.sizes.Lanes*p.sizes.QueueSize*ticketBytes
	if p.shape.Mail {
		bytes += p.queuesBytes
	}
	for _, b := range p.buffers {
		bytes += len(b.Host)
	}
	return int64(bytes)
}

func (p *plan) cost() Cost {
	tables := p.geometry.Tables
	c := Cost{Queues: p.queueBytes(), Table: int64(p.placeTables(&tables))}
	for i := range p.specs {
		p.resize(&tables[i], MaxKeys)
	}
	c.MaxTable = int64(p.placeTables(&tables))
	return c
}
