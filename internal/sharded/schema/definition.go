package schema

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/cluster/naming"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/ring/timeline"
)

// KindPrefix starts the kind of every ring's shards.
const KindPrefix = "(ring) "

// NameIn returns the name of the ring whose shards have a kind.
func NameIn(kind string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(kind, KindPrefix), " ")
	return name
}

// FirstKind returns the kind of a ring's first generation, given that of any.
func FirstKind(kind string) string {
	name, rest, _ := strings.Cut(strings.TrimPrefix(kind, KindPrefix), " ")
	id, _, _ := strings.Cut(rest, " ")
	return KindPrefix + name + " " + id
}

// KindOf is the kind under which a generation's shards are placed and stored.
func (d *Definition) KindOf(generation uint64) string {
	if generation == 0 {
		return KindPrefix + d.Name + " " + d.Id
	}
	return fmt.Sprint(d.KindOf(0), " ", generation)
}

// Kind is that of the generation that counts.
func (d *Definition) Kind() string { return d.KindOf(d.Generation) }

// Owns reports whether a kind is that of any generation of the ring.
func (d *Definition) Owns(kind string) bool { return strings.HasPrefix(kind+" ", d.KindOf(0)+" ") }

// Shard names one of the ring's shards.
func (d *Definition) Shard(n int) naming.ShardID {
	return naming.ShardID{Kind: d.Kind(), Name: strconv.Itoa(n)}
}

// Sharding is the index of the number of shards that counts.
func (d *Definition) Sharding() uint32 { return uint32(len(d.Shardings) - 1) }

// Shards is that number.
func (d *Definition) Shards() int { return int(d.Shardings[d.Sharding()]) }

// Seed is that of the generation's tables. Actors that went from one table to a smaller
// one of the same seed, in order, would all crowd into the same few slots.
func (d *Definition) Seed() uint64 { return xxhash.Sum64String(d.Kind()) }

// Program returns the one that counts. While the ring is being made, that is the hold's, or nil.
func (d *Definition) Program() *Program {
	if len(d.Programs) == 0 {
		return d.Hold.GetProgram()
	}
	return d.Programs[len(d.Programs)-1]
}

// Ticket names this ring, and no later one.
func (d *Definition) Ticket(name string) *Ticket { return &Ticket{Ring: d.Name, Id: d.Id, Name: name} }

// Staged returns the ring as the shards of its hold's generation see it, or nil if there are none.
func (d *Definition) Staged() *Definition {
	if d.Hold.GetGeneration() == 0 {
		return nil
	}
	next := proto.CloneOf(d)
	next.Generation, next.Programs, next.Format1 = d.Hold.Generation, []*Program{d.Program()}, nil
	if next.Hold.Stop = Hold_ALL; d.Hold.Program != nil {
		next.Programs[0] = d.Hold.Program
	}
	if int(d.Hold.Shards) != d.Shards() {
		next.Shardings = append(next.Shardings, d.Hold.Shards)
	}
	return next
}

// AllNeeds adds to the needs that the user stated those of the handlers.
func (p *Program) AllNeeds() gpu.Feature {
	if slices.ContainsFunc(p.Members, func(m *Member) bool { return m.Form.Float64 }) {
		return gpu.Feature(p.Needs) | gpu.Float64
	}
	return gpu.Feature(p.Needs)
}

// Blobs returns the sources and the buffers.
func (p *Program) Blobs() (all []*Blob) {
	for _, m := range p.GetMembers() {
		all = append(all, m.GetSource())
		for _, b := range m.GetBuffers() {
			all = append(all, b.GetBlob())
		}
	}
	return all
}

// Handlers returns the names of the rings' handlers.
func (p *Program) Handlers() (all []string) {
	for _, m := range p.GetMembers() {
		all = append(all, m.GetForm().GetHandler())
	}
	return all
}

// Shapes returns those of the rings.
func (p *Program) Shapes() (all []layout.Ring) {
	for _, m := range p.Members {
		all = append(all, m.Form.Shape())
	}
	return all
}

// Buffer returns that of a name, or nil.
func (m *Member) Buffer(name string) *Buffer {
	if i := slices.IndexFunc(m.GetBuffers(), func(b *Buffer) bool { return b.Name == name }); i >= 0 {
		return m.Buffers[i]
	}
	return nil
}

// Idle is how many ticks an actor outlives its last message, or 0 for ever.
func (m *Member) Idle() uint32 {
	if m.IdleExpiry == 0 {
		return 0
	}
	return ring.TicksAfter(time.Duration(m.IdleExpiry))
}

// Shape returns the sizes of the ring's keys and values.
func (f *Form) Shape() layout.Ring {
	return ring.ShapeOf(int(f.MaxKeyLen), int(f.StateBytes), int(f.MessageBytes), int(f.ReplyBytes)).WithTimers(int(min(f.Timers, layout.MaxTimers)))
}

// Layout hashes the types that an operation uses.
func (f *Form) Layout(op layout.Op) uint64 {
	switch op {
	case layout.OpTell, layout.OpBroadcast, layout.OpAside: // a new handler may be able to read the record
		return xxhash.Sum64String(f.Message)
	case layout.OpAsk:
		return xxhash.Sum64String(f.Message + " " + f.Reply)
	case layout.OpRead, layout.OpWrite:
		return xxhash.Sum64String(f.State)
	}
	return 0
}

// Publishes reports whether the ring has an output.
func (f *Form) Publishes(o *Output) bool {
	return slices.ContainsFunc(f.Outputs, o.Is) || o != nil && o.Is(f.OwnOutput(int(o.Ring), o.Name))
}

// OwnOutput returns one of the outputs that the engine publishes to, or nil if the ring has none of that name.
func (f *Form) OwnOutput(of int, name string) *Output {
	o := &Output{Ring: uint32(of), Name: name}
	switch {
	case name == layout.LateOutput && f.EventTime:
		o.Type = "{Time int64;Message " + f.Message + ";}"
	case name == layout.RepliesOutput:
		o.Type = f.Reply
	case name == layout.FaultsOutput:
		o.Type = f.Message
	default:
		return nil
	}
	return o
}

// Clock returns how the member keeps time.
func (m *Member) Clock() timeline.Clock {
	return timeline.Clock{Event: m.Form.GetEventTime(), Lateness: m.Lateness, Producers: int(m.Producers)}
}

// Wakes reports whether the wall clock alone can make a handler run.
func (p *Program) Wakes() bool {
	return slices.ContainsFunc(p.GetMembers(), func(m *Member) bool { return m.Form.Timers > 0 && !m.Form.EventTime })
}
