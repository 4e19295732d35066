package matrix

import "github.com/granary/granary/kernels"

// Integer is the type of a sparse matrix's indexes.
type Integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// entries returns where the entries of this work-item's row lie, of n in all.
func entries[I Integer](t kernels.Thread, starts []I, n int) (from, to int) {
	from, to = int(starts[t.X()]), int(starts[t.X()+1])
	if from < 0 || from > to || to > n || t.X() == 0 && from != 0 || t.X() == t.SizeX()-1 && to != n {
		panic("Starts must go from 0 to the number of Values, and never fall")
	}
	return from, to
}

// SparseRows sums one row's products, in the order in which they are stored.
//
//granary:kernel
func SparseRows[T kernels.Number, I Integer](t kernels.Thread, y []T, starts, indexes []I, values, x []T) {
	from, to := entries(t, starts, len(values))
	var sum T
	for i := from; i < to; i++ {
		sum += T(values[i] * x[indexes[i]]) //nolint:unconvert // it keeps Go from fusing
	}
	y[t.X()] = sum
}

// stretch is the number of products that a group holds at once.
const stretch = 1024

// SparseGroups gives the same sums. A group makes all its rows' products together,
// so that neighbours read neighbouring entries however long the rows are.
//
//granary:kernel group=128
func SparseGroups[T kernels.Number, I Integer](t kernels.Thread, y []T, starts, indexes []I, values, x []T) {
	from, to := entries(t, starts, len(values))
	products := kernels.Shared[[stretch]T](t)
	const groupLen = 128
	first := t.GroupX() * groupLen
	// The group goes on even if one of its rows has failed the test of its bounds.
	begin, end := max(0, int(starts[first])), min(len(values), int(starts[first+t.GroupLen()]))
	var sum T
	for at := begin; at < end; at += stretch {
		for i := t.Local(); i < min(stretch, end-at); i += t.GroupLen() {
			products[i] = values[at+i] * x[indexes[at+i]]
		}
		t.Barrier()
		for i := max(from, at); i < min(to, at+stretch); i++ {
			sum += products[i-at]
		}
		t.Barrier()
	}
	y[t.X()] = sum
}
