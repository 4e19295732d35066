package schedule

// A Tree combines the results of chunks 0 to n-1, which arrive in any order, in
// an order that depends on n alone: neighbours, then neighbouring pairs, and so
// on, with the lower always on the left. It holds two values a level for each gap
// among the chunks so far, so a late chunk neither holds up the rest nor costs memory.
type Tree[R any] struct {
	n       int
	combine func(R, R) R
	waiting map[branch]R
}

type branch struct{ level, index int }

// NewTree returns a tree for n chunks.
func NewTree[R any](n int, combine func(R, R) R) *Tree[R] {
	return &Tree[R]{n, combine, map[branch]R{}}
}

// Add takes the result of chunk i, once. With the last it returns the whole, and true.
func (t *Tree[R]) Add(i int, r R) (whole R, complete bool) {
	for level, last := 0, t.n-1; last > 0; level, i, last = level+1, i/2, last/2 {
		sibling := branch{level, i ^ 1}
		if sibling.index > last {
			continue
		}
		other, there := t.waiting[sibling]
		if !there {
			t.waiting[branch{level, i}] = r
			return whole, false
		}
		delete(t.waiting, sibling)
		if i%2 == 0 {
			r = t.combine(r, other)
		} else {
			r = t.combine(other, r)
		}
	}
	return r, true
}
