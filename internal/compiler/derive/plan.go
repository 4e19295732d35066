package derive

import (
	"encoding/binary"
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/opt"
)

const (
	// maxPartialBytes bounds the copies of one shadow that work-items have to themselves. Up to
	// cachedBytes, they cost little to clear and to add up.
	maxPartialBytes, cachedBytes = 64 << 20, 2 << 20
	// minStrands is the fewest work-items that are worth running at a time. Each takes up to maxRounds, if memory allows.
	minStrands, maxRounds = 256, 256
	// maxPlans bounds those that a Kernel remembers.
	maxPlans = 32
)

// A Plan is the derivatives that serve one launch. It follows from the kernel, the range, the slices' lengths and
// the other integer arguments, and so is the same on every device.
type Plan struct {
	// Gatherings run first.
	Gatherings []Gathering
	Spec
	// Flows says, for each parameter, whether the derivatives need its shadow.
	Flows []bool
}

// A Gathering is the launches that add up the adjoints of one slice.
type Gathering struct {
	Roles []Role
	// Shifts has three for each load.
	Shifts []int64
	// Boxes has those for mode Gather, and for GatherInside.
	Boxes [2][]Box
}

// A Box is a part of a range.
type Box struct{ First, Size [3]int }

// Plan chooses the ways to add. roles has In and Out for each parameter, and Fresh if its shadow is yet to be zeroed.
// Launches that differ only in floats and in memory share a Plan, so it must not be changed.
func (k *Kernel) Plan(mode Mode, roles []Role, l Launch) (Plan, error) {
	key := Spec{Mode: mode, Roles: roles}.Encode()
	for _, n := range l.Size {
		key = binary.AppendVarint(key, int64(n))
	}
	for _, p := range k.params {
		if p.Region != nil {
			key = binary.AppendVarint(key, l.bytes(p))
		}
	}
	for _, x := range k.integers {
		key = binary.AppendUvarint(key, x.Type.Read(l.Block[x.Bits:]))
	}
	if p, ok := k.plans.Get(string(key)); ok {
		return p, nil
	}
	p, err := k.plan(mode, roles, l)
	if err == nil {
		k.plans.Add(string(key), p)
	}
	return p, err
}

func (k *Kernel) plan(mode Mode, roles []Role, l Launch) (Plan, error) {
	p := Plan{Spec: Spec{Mode: mode, Roles: append(slices.Clone(roles), 0)}, Flows: make([]bool, len(k.params))}
	a, f := k.activityOf(p.Roles), footprint{l, map[*ir.Instr]*span{}}
	if a.err != nil {
		return p, a.err
	}
	var contended []int
	for i, param := range k.params {
		r, fresh := param.Region, p.Roles[i]&Fresh != 0
		p.Roles[i] &^= Fresh
		p.Flows[i] = r != nil && a.active(r)
		if r != nil && r.Space == ir.Args {
			p.Flows[i] = a.varied[r]
		}
		switch loads, atomics := a.involvedIn(r, ir.Load), a.involvedIn(r, ir.Atomic); {
		case !p.Flows[i], mode == Forward && len(atomics) == 0:
		case r.Space == ir.Args:
			p.Roles[i] |= Partial
		case f.own(k.accesses[r], accessBytes):
			if mode == Reverse && fresh && a.coversOwn(f, param) {
				p.Roles[i] |= Fresh
			}
		case mode == Forward && len(atomics) < len(k.accesses[r]):
			p.Roles[i] |= Unordered
		case mode == Reverse && (len(loads) == 0 || p.Roles[i]&In == 0):
			p.Roles[i] |= Dropped
		default:
			p.Roles[i], contended = p.Roles[i]|Dropped, append(contended, i)
		}
	}
	keepable := map[int]bool{}
	for i, param := range k.params {
		if r := param.Region; mode == Reverse && p.Flows[i] && k.written(r) {
			stores := a.involvedIn(r, ir.Store)
			keepable[i] = len(stores) == 0 || p.Roles[i]&way == Own && storesOnce(k.program.Body, stores)
			if keepable[i] && p.Roles[i]&In == 0 && len(a.involvedIn(r, ir.Load)) == 0 {
				p.Roles[i] |= Kept
			}
		}
	}
	for _, i := range contended {
		if g := p.gathering(k, f, i, roles[i]&Fresh, keepable); g != nil {
			p.Gatherings, p.Roles[i] = append(p.Gatherings, *g), g.Roles[i]&Fresh
		} else {
			p.Roles[i] = p.Roles[i]&^way | k.wayToAdd(l, k.params[i])
		}
	}
	p.Scale = k.scale(l, p.Roles)
	return p, nil
}

func (l Launch) items() int { return l.Size[0] * l.Size[1] * l.Size[2] }

// fewest returns a Spec with the least Scale that is worth running.
func (k *Kernel) fewest(l Launch) (s Spec) {
	strands := minStrands
	if g := k.program.Group; k.groups {
		strands = max(strands, g[0]*g[1]*g[2])
	}
	for s.Strands() < min(strands, l.items()) {
		s.Scale++
	}
	return s
}

func (k *Kernel) scale(l Launch, roles []Role) uint8 {
	var bytes int64
	for i, p := range k.params {
		if roles[i]&way == Partial {
			bytes = max(bytes, 1, l.bytes(p))
		}
	}
	if bytes == 0 {
		return 0
	}
	s := k.fewest(l)
	for s.Scale < maxScale && s.Strands() < l.items() {
		more := 4 * int64(s.Strands())
		if more*bytes > maxPartialBytes || more*bytes > cachedBytes && more*maxRounds > int64(l.items()) {
			break
		}
		s.Scale++
	}
	return s.Scale
}

func accessBytes(in *ir.Instr) int64 { return opt.Accessed(in).Size() }

func (l Launch) length(p Param) int64 { return int64(ir.I64.Read(l.Block[p.Offset+8:])) }

func (l Launch) bytes(p Param) int64 {
	if p.Region.Space == ir.Args {
		return p.Size
	}
	return l.length(p) * p.Size
}

func (k *Kernel) wayToAdd(l Launch, p Param) Role {
	switch {
	case l.bytes(p) <= maxPartialBytes/k.fewest(l).Stride():
		return Partial
	case k.fast:
		return Unordered
	}
	return Exact
}

// coversOwn reports whether a slice of floats is only read, and has one element for each work-item, at its x.
func (a *activity) coversOwn(f footprint, p Param) bool {
	return f.Size == [3]int{int(f.length(p)), 1, 1} && !slices.ContainsFunc(a.accesses[p.Region], func(in *ir.Instr) bool {
		s := f.of(in.Args[0])
		return in.Op != ir.Load || !in.Type.IsFloat() || in.Type.Size() != p.Size || s == nil || *s != span{strides: [3]int64{p.Size}}
	})
}

// storesOnce reports whether no work-item stores twice to one place through some stores.
func storesOnce(body, stores []*ir.Instr) bool {
	once := true
	var visit func(body, before []*ir.Instr, looping bool) []*ir.Instr
	visit = func(body, before []*ir.Instr, looping bool) []*ir.Instr {
		for _, in := range body {
			if slices.Contains(stores, in) {
				once = once && !looping && !slices.ContainsFunc(before, func(other *ir.Instr) bool {
					difference, _ := ir.Difference(in.Args[0], other.Args[0])
					distance, known := difference.Constant()
					return !known || distance == 0
				})
				before = append(slices.Clip(before), in)
			}
			if in.Op.IsConstruct() {
				before = slices.Concat(visit(in.Body, before, looping || in.Op == ir.Loop), visit(in.Else, before, looping)[len(before):])
			}
		}
		return before
	}
	visit(body, nil, false)
	return once
}
