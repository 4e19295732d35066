package derive

import (
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/opt"
)

const (
	// MaxPartialBytes bounds the copies of one shadow that work-items have to themselves.
	MaxPartialBytes = 64 << 20
	// minStrands is the fewest work-items that are worth running at a time.
	minStrands = 256
	// maxBoxes bounds the launches of one Gathering.
	maxBoxes = 8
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
	Spec
	// Shifts has three for each load.
	Shifts []int64
	Boxes  []Box
}

// A Box is a part of a range.
type Box struct{ First, Size [3]int }

// Plan chooses the ways to add. roles has In and Out for each parameter, and Fresh if its shadow is yet to be zeroed.
func (k *Kernel) Plan(mode Mode, roles []Role, l Launch) (Plan, error) {
	p := Plan{Spec: Spec{mode, append(slices.Clone(roles), 0)}, Flows: make([]bool, len(k.params))}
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
		if g := p.gathering(k, f, i, keepable); g != nil {
			p.Gatherings, p.Roles[i] = append(p.Gatherings, *g), 0
		} else {
			p.Roles[i] = p.Roles[i]&^way | k.wayToAdd(l, k.params[i])
		}
	}
	return p, nil
}

func accessBytes(in *ir.Instr) int64 { return opt.Accessed(in).Size() }

func (l Launch) length(p Param) int64 { return int64(ir.I64.Read(l.Block[p.Offset+8:])) }

func (k *Kernel) wayToAdd(l Launch, p Param) Role {
	strands := minStrands
	if g := k.program.Group; k.groups {
		strands = max(strands, g[0]*g[1]*g[2])
	}
	switch strands = min(strands, l.Size[0]*l.Size[1]*l.Size[2]); {
	case l.length(p)*p.Size <= MaxPartialBytes/int64(strands+1):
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

// gathering returns nil unless each load from a slice lies at a fixed distance from the first.
func (p *Plan) gathering(k *Kernel, f footprint, param int, keepable map[int]bool) *Gathering {
	g := &Gathering{Spec: Spec{Gather, make([]Role, len(p.Roles))}}
	g.Roles[param] = In
	for i, ok := range keepable {
		if !ok {
			return nil
		} else if p.Roles[i]&Out != 0 {
			g.Roles[i] = Out | Kept
		}
	}
	a, r := k.activityOf(g.Roles), k.params[param].Region
	loads := a.involvedIn(r, ir.Load)
	if p.Mode != Reverse || len(loads) == 0 || f.of(loads[0].Args[0]) == nil {
		return nil
	}
	first, whole := f.of(loads[0].Args[0]), Box{Size: f.Size}
	for _, load := range loads {
		s := f.of(load.Args[0])
		if s == nil || s.width != 0 || s.strides != first.strides {
			return nil
		}
		var shift [3]int64
		rest := s.least - first.least
		for _, d := range slices.Backward(axes(s.strides)) {
			if stride := max(s.strides[d], -s.strides[d]); stride != 0 {
				shift[d] = (rest + min(max(rest, -stride/2), stride/2)) / s.strides[d] // to the nearest
				rest -= shift[d] * s.strides[d]
			}
			end := max(whole.First[d]+whole.Size[d], f.Size[d]+int(shift[d]))
			whole.First[d] = min(whole.First[d], int(shift[d]))
			whole.Size[d] = end - whole.First[d]
		}
		if g.Shifts = append(g.Shifts, shift[:]...); rest != 0 {
			return nil
		}
	}
	if g.Boxes = cut(whole, first.strides, r.Size); g.Boxes == nil || !a.gatherable() {
		return nil
	}
	return g
}

// cut returns a box in a few parts, in each of which the work-items have elements of their own; or nil.
func cut(whole Box, strides [3]int64, size int64) []Box {
	order, piece := axes(strides), whole.Size
	for i, d := range order[:2] {
		if next := order[i+1]; strides[d] != 0 && whole.Size[next] > 1 {
			piece[d] = min(piece[d], int(max(strides[next]/strides[d], -strides[next]/strides[d])))
		}
	}
	if apart(strides, piece, size) == 0 {
		return nil
	}
	var boxes []Box
	for b := range whole.Pieces(piece) {
		if boxes = append(boxes, b); len(boxes) > maxBoxes {
			return nil
		}
	}
	return boxes
}

// Pieces yields the parts of a box that have at most that size, with x fastest.
func (b Box) Pieces(size [3]int) func(yield func(Box) bool) {
	return func(yield func(Box) bool) {
		var at [3]int
		for at[2] = 0; at[2] < b.Size[2]; at[2] += size[2] {
			for at[1] = 0; at[1] < b.Size[1]; at[1] += size[1] {
				for at[0] = 0; at[0] < b.Size[0]; at[0] += size[0] {
					var part Box
					for d := range at {
						part.First[d], part.Size[d] = b.First[d]+at[d], min(size[d], b.Size[d]-at[d])
					}
					if !yield(part) {
						return
					}
				}
			}
		}
	}
}
