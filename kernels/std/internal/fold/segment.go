package fold

import "github.com/granary/granary/kernels"

// Stretch is the number of values that a work-item of Segments takes.
const Stretch = 32

// Segments combines the values of each segment: neighbours with one id, counted
// from 1. Those that lie wholly inside a stretch go to results. The first and last
// of each stretch may go on beyond it, so they go to restIDs and rest, to be
// combined in their turn. With no rest, there is one stretch and it settles all.
//
// So a long segment is shared among work-items, in an order that its place fixes.
//
//granary:kernel
func Segments[T kernels.Number](t kernels.Thread, op int, identity T, ids []uint32, values []T, restIDs []uint32, rest, results []T) {
	first, end := t.X()*Stretch, min(len(ids), (t.X()+1)*Stretch)
	id, v, opening := ids[first], identity, len(rest) > 0
	for i := first; i < end; i++ {
		if next := ids[i]; next != id {
			if opening {
				restIDs[2*t.X()], rest[2*t.X()] = id, v
			} else {
				results[id-1] = v
			}
			id, v, opening = next, identity, false
		}
		switch op {
		case OpSum:
			v += values[i]
		case OpMin:
			v = min(v, values[i])
		default:
			v = max(v, values[i])
		}
	}
	if len(rest) == 0 {
		results[id-1] = v
		return
	}
	if opening {
		restIDs[2*t.X()], rest[2*t.X()] = id, identity
	}
	restIDs[2*t.X()+1], rest[2*t.X()+1] = id, v
}
