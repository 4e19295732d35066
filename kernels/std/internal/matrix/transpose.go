package matrix

import "github.com/granary/granary/kernels"

// TransposeBands walks along bands of rows, from row first on, so that each line
// of src is still in the cache when its next element is wanted. The range's axes
// are a band's rows, the columns and the bands.
//
//granary:kernel
func TransposeBands[T kernels.Number](t kernels.Thread, rows, first int, dst, src []T) {
	row := first + t.Z()*t.SizeX() + t.X()
	dst[t.Y()*rows+row] = src[row*t.SizeY()+t.Y()]
}

// A group of Side by TileRows work-items transposes a square of Side.
const (
	Side     = 32
	TileRows = 8
)

// TransposeTiles turns a square in shared memory, so that neighbours both read and
// write neighbouring elements. It needs whole groups.
//
//granary:kernel group=32x8
func TransposeTiles[T kernels.Number](t kernels.Thread, rows, columns int, dst, src []T) {
	square := kernels.Shared[[Side][Side + 1]T](t) // the odd width spreads a column over the banks
	top, left, x := t.GroupY()*Side, t.GroupX()*Side, t.LocalX()
	var part [Side / TileRows]T // so that all its loads are under way before the first is needed
	for i := range part {
		if row := top + i*TileRows + t.LocalY(); row < rows && left+x < columns {
			part[i] = src[row*columns+left+x]
		}
	}
	for i, v := range part {
		square[i*TileRows+t.LocalY()][x] = v
	}
	t.Barrier()
	for i := range part {
		if y := i*TileRows + t.LocalY(); left+y < columns && top+x < rows {
			dst[(left+y)*rows+top+x] = square[x][y]
		}
	}
}
