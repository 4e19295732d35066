// Package derive differentiates kernels, from IR to IR. docs/internals/gradients.md has the method.
//
// Each slice that a derivative flows through has a shadow of the same shape. In forward mode that holds
// tangents. In reverse mode it holds the adjoints of the slice's final contents when the launch starts,
// and those of its first contents when the launch ends.
package derive

import (
	"errors"
	"fmt"
	"go/token"
	"slices"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/opt"
	"github.com/granary/granary/internal/compiler/source"
)

// A Kernel is a program to differentiate. Goroutines may share it.
type Kernel struct {
	program *ir.Program
	// params ends with one for the argument block, whose shadow serves all that are not slices.
	params       []Param
	site         *ir.Site
	fast, groups bool
	all          []*ir.Instr
	accesses     map[*ir.Region][]*ir.Instr
	activities   sync.Map // by roles, as a string
	analysed     atomic.Int64
	// plans has the latest. integers are all that they depend on in the argument block, but for the slices' lengths.
	plans    *lru.Cache[string, Plan]
	integers []*ir.Instr
}

// A Param is a parameter of a Kernel.
type Param struct {
	Offset, Size int64
	// Grain is the size of its smallest float.
	Grain int64
	// Region is nil unless it is a slice.
	Region *ir.Region
}

// New takes a program that has its Slopes, whose pointers are resolved, and which has no Shuffle.
func New(p *ir.Program, params []Param, argBytes int64, pos token.Position, fast, groups bool) *Kernel {
	p = opt.UnrollShort(opt.Unroll(p))
	block := Param{Size: argBytes, Grain: 4, Region: p.Regions[slices.IndexFunc(p.Regions, func(r *ir.Region) bool { return r.Space == ir.Args })]}
	k := &Kernel{
		program: p, params: append(slices.Clip(params), block), site: &ir.Site{Pos: pos}, fast: fast, groups: groups,
		all: slices.Collect(ir.All(p.Body)), accesses: map[*ir.Region][]*ir.Instr{},
	}
	k.plans, _ = lru.New[string, Plan](maxPlans) // the size is positive
	seen := map[*ir.Instr]bool{}
	for _, in := range k.all {
		for _, x := range in.Args {
			if x.Op == ir.Arg && !x.Type.IsFloat() && !seen[x] {
				seen[x], k.integers = true, append(k.integers, x)
			}
		}
		if in.Op.IsAccess() {
			k.accesses[in.Region] = append(k.accesses[in.Region], in)
		}
	}
	return k
}

// Plain returns p without its Slopes.
func Plain(p *ir.Program) *ir.Program {
	plain := ir.Rewritten(p, func(c *ir.Copier, in *ir.Instr) *ir.Instr {
		if in.Op == ir.Slope {
			return c.Value(in.Args[0])
		}
		return c.Copy(in)
	})
	plain.Variables = p.Variables
	return plain
}

// block is the index of the parameter that stands for the argument block.
func (k *Kernel) block() int { return len(k.params) - 1 }

// paramOf returns the index of the parameter whose memory r is, or -1.
func (k *Kernel) paramOf(r *ir.Region) int {
	return slices.IndexFunc(k.params, func(p Param) bool { return p.Region == r })
}

func (k *Kernel) written(r *ir.Region) bool {
	return slices.ContainsFunc(k.accesses[r], func(in *ir.Instr) bool { return in.Op != ir.Load })
}

func refusal(site *ir.Site, format string, args ...any) source.Error {
	return source.Error{Pos: site.Pos, Msg: fmt.Sprintf(format, args...)}
}

// A Mode is a kind of derivative.
type Mode uint8

// The modes. Forward and Reverse also do what the kernel does.
const (
	Forward Mode = iota
	Reverse
	// Gather has a work-item for each element of the one slice that is In, which adds up that element's adjoint.
	Gather
	// GatherInside is Gather far from the edges, where the element and all work-items that may read it exist.
	GatherInside
)

// A Role says what a derivative does with a parameter. It is flags, and one way to add.
type Role uint8

// The flags.
const (
	// In is set if the derivative is by the parameter's first contents, and Out if it is of its final ones.
	In Role = 8 << iota
	Out
	// Kept leaves the shadow of a written slice as it is.
	Kept
	// Fresh has each work-item overwrite its own element of the shadow.
	Fresh
)

// The ways in which work-items add to a shadow.
const (
	// Own is for a slice of which no two work-items touch one element.
	Own Role = iota
	// Dropped is for sums that nobody wants.
	Dropped
	// Partial gives each work-item of a launch a copy of the shadow.
	Partial
	// Exact adds integers, in units that follow from the greatest term.
	Exact
	// Unordered adds floats atomically.
	Unordered

	way = In - 1
)

// A Spec says which derivative of a kernel is meant.
type Spec struct {
	Mode Mode
	// Roles has one for each parameter, and then one for the argument block.
	Roles []Role
	// Scale gives the Strands, if some role is Partial.
	Scale uint8
}

const maxScale = 9

// Strands returns how many work-items have partial sums. As a constant it makes their places cheap to find.
func (s Spec) Strands() int { return 1 << (2 * s.Scale) }

// Stride returns the length of a row of partial sums. A long one is an odd multiple of 16, so that rows fall
// in different sets of the cache, and two threads do not share a line, nor a pair that is fetched together.
func (s Spec) Stride() int64 {
	if s.Strands() > 64 {
		return int64(s.Strands()) + 16
	}
	return max(2, int64(s.Strands()))
}

// Encode returns the form in which a Spec travels.
func (s Spec) Encode() []byte {
	encoded := []byte{byte(s.Mode) | s.Scale<<4}
	for _, r := range s.Roles {
		encoded = append(encoded, byte(r))
	}
	return encoded
}

// Decode undoes Encode, for bytes that are not empty.
func Decode(encoded []byte) Spec {
	s := Spec{Mode: Mode(encoded[0] & 15), Scale: encoded[0] >> 4}
	for _, r := range encoded[1:] {
		s.Roles = append(s.Roles, Role(r))
	}
	return s
}

var errSpec = errors.New("the derivative that is asked for does not fit the kernel; use one version of Granary throughout")

// A Derivative is a kernel that takes the arguments of the one that it came from, and then its Extras.
type Derivative struct {
	Program  *ir.Program
	Extras   []Extra
	ArgBytes int64
	// Stranded is set if the range that the kernel sees is the one in its Control, of which a launch does a part.
	Stranded bool
}

// An Extra is a further argument, for the parameter Of.
type Extra struct {
	Kind ExtraKind
	Of   int
	Param
}

// An ExtraKind says what an Extra holds.
type ExtraKind uint8

// The kinds. A cell is a Grain of a parameter. All but Controls are slices.
const (
	// Controls is a Control and then, in mode Gather, the three shifts of each load.
	Controls ExtraKind = iota
	Shadow
	// Partials has, for each float of the shadow, Spec.Stride of them.
	Partials
	// Peaks has an int32 for each cell: the greatest biased exponent of its terms.
	Peaks
	// Limbs has three int64 for each cell, which count units of 2^48, 2^24 and 1. A unit is 2^-71 of the peak.
	// If the peak is not finite, the first two count the terms that are not -Inf and not +Inf.
	Limbs
	// Marks has a uint32 for each cell, which is set once the kernel has written it.
	Marks
	// Log has Control.Capacity words for each of Control.Stride work-items.
	Log
	// Longest is an int32: the most words that a work-item would log.
	Longest
)

// A Control steers a launch of a Derivative.
type Control struct {
	// The launch stands for the work-items from First on, in a range of that Size. Each takes Rounds of them, along x.
	First, Size [3]int64
	Rounds      int64
	// Stride, for the Log, is at least the number of work-items in the launch, and below MaxStride.
	Stride, Capacity int64
	Phase            Phase
}

// MaxStride keeps the products of a Control's fields from overflowing.
const MaxStride = 1 << 20

// A Phase is one run of all work-items.
type Phase = int64

// The phases, of which the first is for a Derivative that has a Log, and the second for one that has Peaks.
const (
	Measuring Phase = iota
	Peaking
	Adding
)

// Derive makes a derivative. If the kernel has none, the error is a source.Errors.
func (k *Kernel) Derive(s Spec) (*Derivative, error) {
	if s.Mode > GatherInside || s.Scale > maxScale || len(s.Roles) != len(k.params) || slices.ContainsFunc(s.Roles, func(r Role) bool { return r&way > Unordered }) {
		return nil, errSpec
	}
	a := k.activityOf(s.Roles)
	if a.err != nil {
		return nil, a.err
	}
	w := newWriter(a, s)
	var err error
	switch s.Mode {
	case Forward:
		w.forward()
	case Reverse:
		err = w.reverse()
	default:
		err = w.gather()
	}
	if err != nil {
		return nil, err
	}
	return w.finish(), nil
}
