package std

import (
	"math"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std/internal/matrix"
	"github.com/granary/granary/memory"
)

// A Matrix gives a slice a shape. Its rows lie one after another with no gap, so
// Values has Rows × Columns elements.
type Matrix[T kernels.Number] struct {
	Rows, Columns int
	Values        memory.Slice[T]
}

// shaped refuses a slice whose length is not the product of the sides.
func (s *signature) shaped(values sized, sides ...int) {
	n := 1
	for _, side := range sides {
		if side < 0 {
			s.Refuse("%v has the shape %v; no side may be negative", values, sides)
			return
		}
		if side > 0 && n > math.MaxInt/side {
			n = math.MaxInt // no slice is so long, and a later 0 still counts
		} else {
			n *= side
		}
	}
	if n != values.Len() {
		s.Refuse("%v has %d elements, which is not the product of its shape %v; mend the shape, or pass a view", values, values.Len(), sides)
	}
}

func (m Matrix[T]) read(s *signature, name string) argument[T] {
	a := reads(s, name, m.Values)
	s.shaped(a, m.Rows, m.Columns)
	return a
}

// written declares a result, which must have that shape.
func (m Matrix[T]) written(s *signature, name string, rows, columns int) argument[T] {
	a := writes(s, name, m.Values)
	if m.Rows != rows || m.Columns != columns {
		s.Refuse("%s is %d×%d and the result is %d×%d; give it that shape", name, m.Rows, m.Columns, rows, columns)
	}
	s.shaped(a, rows, columns)
	return a
}

// tiled reports whether the device gets the kernels that use shared memory. OpenCL
// gets them on a CPU too, so that they run wherever there is an OpenCL to test on.
func tiled(r *script.Run) bool { return inGroups(r) || r.Info().Dialect == gpu.OpenCLC }

// bandRows is the number of rows that a CPU transposes side by side.
const bandRows = 16

// Transpose makes the rows of src the columns of dst.
func Transpose[T kernels.Number](dst, src Matrix[T]) kernels.Message {
	return operation{"Transpose", func(s *signature) func(*script.Run) {
		rows, columns := src.Rows, src.Columns
		in := src.read(s, "src")
		out := dst.written(s, "dst", columns, rows)
		differentiable(s, func(r *script.Run, _, d []script.Slice[T]) { r.Launch(Transpose(dst.with(d[1]), src.with(d[0]))) },
			func(r *script.Run, _, d []script.Slice[T]) { r.Launch(Transpose(src.with(d[0]), dst.with(d[1]))) })
		return func(r *script.Run) {
			to, from := out.On(r), in.On(r)
			switch {
			case rows <= 1 || columns <= 1:
				script.Copy[T](r, to, from)
			case tiled(r):
				over := kernels.Range(parts(columns, matrix.Side)*matrix.Side, parts(rows, matrix.Side)*matrix.TileRows)
				r.Launch(matrix.TransposeTilesMsg[T]{Over: over, Rows: rows, Columns: columns, Dst: to, Src: from})
			default:
				bands, rest := rows/bandRows, rows%bandRows
				r.Launch(matrix.TransposeBandsMsg[T]{Over: kernels.Range(bandRows, columns, bands), Rows: rows, Dst: to, Src: from})
				r.Launch(matrix.TransposeBandsMsg[T]{Over: kernels.Range(rest, columns), Rows: rows, First: rows - rest, Dst: to, Src: from})
			}
		}
	}}
}
