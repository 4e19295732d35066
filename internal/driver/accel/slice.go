package accel

import (
	"iter"
	"sync/atomic"
	"time"
)

const (
	// sliceTime is the aim for one launch on the device: a thousand times its
	// cost, and far inside a display's watchdog limit.
	sliceTime = 20 * time.Millisecond
	// growth bounds a slice by the last, in case that was cheap by luck.
	growth = 16
	// maxStride keeps the arithmetic on strides from overflowing.
	maxStride = 1 << 40
)

var one = [3]int{1, 1, 1}

func volume(v [3]int) int { return v[0] * v[1] * v[2] }

func within(v, limit [3]int) bool { return v[0] <= limit[0] && v[1] <= limit[1] && v[2] <= limit[2] }

func ceilDiv(a, b int) int { return (a-1)/b + 1 }

// A box is the work-items [first, end), in work-groups of one shape.
type box struct{ first, end, group [3]int }

func (b box) items() int {
	return (b.end[0] - b.first[0]) * (b.end[1] - b.first[1]) * (b.end[2] - b.first[2])
}

func (b box) groups() (n [3]int) {
	for axis := range n {
		n[axis] = ceilDiv(b.end[axis]-b.first[axis], b.group[axis])
	}
	return n
}

// exact yields the parts of b, at most eight, whose groups are all of one size:
// the inside, and the faces, edges and corner where the range cuts groups short.
func (b box) exact() iter.Seq[box] {
	return func(yield func(box) bool) {
		for edges := range 8 {
			part := b
			for axis := range 3 {
				rest := (b.end[axis] - b.first[axis]) % b.group[axis]
				if edges>>axis&1 == 0 {
					part.end[axis] -= rest
				} else {
					part.first[axis], part.group[axis] = b.end[axis]-rest, rest
				}
			}
			if part.items() > 0 && !yield(part) {
				return
			}
		}
	}
}

// slices yields b in index order, in boxes of at most limit groups along each
// axis and about stride() work-items, but at least one group.
func (b box) slices(limit [3]int, stride func() int) iter.Seq[box] {
	return func(yield func(box) bool) {
		total := b.groups()
		for at := [3]int{}; at[2] < total[2]; {
			// A slice grows into the next axis only once it spans this one.
			n, room, axis := one, max(1, stride()/volume(b.group)), 0
			for ; ; axis++ {
				n[axis] = min(room, total[axis]-at[axis], limit[axis])
				if axis == 2 || n[axis] < total[axis] {
					break
				}
				room /= n[axis]
			}
			part := b
			for i := range 3 {
				part.first[i] = b.first[i] + at[i]*b.group[i]
				part.end[i] = min(b.end[i], part.first[i]+n[i]*b.group[i])
			}
			if !yield(part) {
				return
			}
			for at[axis] += n[axis]; axis < 2 && at[axis] == total[axis]; axis++ {
				at[axis], at[axis+1] = 0, at[axis+1]+1
			}
		}
	}
}

// A pace is the number of work-items that take about sliceTime.
type pace struct {
	stride atomic.Int64
	// least is the smallest stride, and opening the greatest that a launch starts with.
	least, opening int
}

// start takes the first guess. A kernel with loops comes back to it for each
// launch, since other arguments may make it slower by any factor.
func (p *pace) start(least int, loops bool) {
	p.least, p.opening = max(1, least), maxStride
	p.stride.Store(int64(p.least * growth))
	if loops {
		p.opening = p.least * growth
	}
}

func (p *pace) first() int { return min(p.opening, int(p.stride.Load())) }

// next returns the stride after a slice of so many items. A small slice that
// was quick says nothing, as its time is the launch's own cost.
func (p *pace) next(stride, items int, took time.Duration) int {
	if took < sliceTime && items < stride/2 {
		return stride
	}
	fit := float64(items) * min(growth, float64(sliceTime)/float64(max(1, took)))
	stride = max(p.least, int(min(fit, maxStride)))
	p.stride.Store(int64(stride))
	return stride
}
