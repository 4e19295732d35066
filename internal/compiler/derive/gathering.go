package derive

import (
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
)

const (
	// maxBoxes bounds the parts of a Gathering that must run one after another.
	maxBoxes = 8
	// minInside is the fewest work-items for which a second kernel and the launches of the edges pay.
	minInside = 1 << 14
)

// gathering returns nil unless each load from a slice lies at a fixed distance from the first.
func (p *Plan) gathering(k *Kernel, f footprint, param int, fresh Role, keepable map[int]bool) *Gathering {
	g := &Gathering{Roles: make([]Role, len(p.Roles))}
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
	if p.Mode != Reverse || f.items() == 0 || len(loads) == 0 || f.of(loads[0].Args[0]) == nil {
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
	pieces := cut(whole, first.strides, r.Size)
	if pieces == nil || !a.gatherable() {
		return nil
	}
	var inside Box
	for d := range inside.First {
		inside.First[d] = whole.First[d] + whole.Size[d] - f.Size[d]
		inside.Size[d] = 2*f.Size[d] - whole.Size[d]
	}
	bytes := f.bytes(k.params[param])
	if lo, hi := inside.reach(first); lo < 0 || hi >= bytes || whole.items() < minInside {
		inside = Box{}
	}
	for _, piece := range pieces {
		edges, middle := piece.around(inside)
		if g.Boxes[0] = append(g.Boxes[0], edges...); middle.items() > 0 {
			g.Boxes[1] = append(g.Boxes[1], middle)
		}
	}
	if lo, hi := whole.reach(first); len(pieces) == 1 && lo == 0 && hi+r.Size == bytes && int64(whole.items())*r.Size == bytes {
		g.Roles[param] |= fresh
	}
	return g
}

func (b Box) items() int { return max(0, b.Size[0]) * max(0, b.Size[1]) * max(0, b.Size[2]) }

// reach returns the least and the greatest value of a span that has no width.
func (b Box) reach(s *span) (lo, hi int64) {
	lo, hi = s.least, s.least
	for d, stride := range s.strides {
		first, last := stride*int64(b.First[d]), stride*int64(b.First[d]+b.Size[d]-1)
		lo, hi = lo+min(first, last), hi+max(first, last)
	}
	return lo, hi
}

// around cuts a box into what it has in common with another, and the rest.
func (b Box) around(other Box) (edges []Box, middle Box) {
	middle = b
	for d := 2; d >= 0; d-- {
		first, end := max(b.First[d], other.First[d]), min(b.First[d]+b.Size[d], other.First[d]+other.Size[d])
		if first >= end {
			return []Box{b}, Box{}
		}
		before, after := middle, middle
		before.Size[d], after.First[d], after.Size[d] = first-b.First[d], end, b.First[d]+b.Size[d]-end
		edges, middle.First[d], middle.Size[d] = append(edges, before, after), first, end-first
	}
	return slices.DeleteFunc(edges, func(b Box) bool { return b.items() == 0 }), middle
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
