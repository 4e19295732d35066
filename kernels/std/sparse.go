package std

import (
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std/internal/matrix"
	"github.com/granary/granary/memory"
)

// A CSR is a sparse matrix in compressed rows. The entries of row i are those of
// Indexes and Values from Starts[i] up to Starts[i+1].
type CSR[T kernels.Number, I integer] struct {
	Rows, Columns int
	// Starts has Rows+1 elements. It goes from 0 to the number of Values, and never falls.
	Starts memory.Slice[I]
	// Indexes has each entry's column. A row may have them in any order, and one several times.
	Indexes memory.Slice[I]
	Values  memory.Slice[T]
}

// SparseMatVec sets y to the product of a and the vector x. Each element starts
// at zero and adds its row's products in the order in which they are stored, each
// rounded by itself. An index outside x, or Starts out of order, is a *kernels.Fault.
func SparseMatVec[T kernels.Number, I integer](y memory.Slice[T], a CSR[T, I], x memory.Slice[T]) kernels.Message {
	return operation{"SparseMatVec", func(s *signature) func(*script.Run) {
		out, in := writes(s, "y", y), reads(s, "x", x)
		starts, indexes, values := reads(s, "Starts", a.Starts), reads(s, "Indexes", a.Indexes), reads(s, "Values", a.Values)
		s.sameLength(indexes, values)
		switch {
		case out.Len() != a.Rows || in.Len() != a.Columns:
			s.Refuse("a is %d×%d, y has %d elements and x has %d; give y one for each row, and x one for each column", a.Rows, a.Columns, out.Len(), in.Len())
		case starts.Len() != a.Rows+1:
			s.Refuse("Starts has %d elements for %d rows; give it one more than there are rows", starts.Len(), a.Rows)
		case a.Rows == 0 && values.Len() > 0:
			s.Refuse("a has %d Values and no rows; mend Rows", values.Len())
		}
		return func(r *script.Run) {
			m := matrix.SparseRowsMsg[T, I]{
				Over: kernels.Range(a.Rows), Y: out.On(r), Starts: starts.On(r), Indexes: indexes.On(r), Values: values.On(r), X: in.On(r),
			}
			if tiled(r) {
				r.Launch(matrix.SparseGroupsMsg[T, I](m))
			} else {
				r.Launch(m)
			}
		}
	}}
}
