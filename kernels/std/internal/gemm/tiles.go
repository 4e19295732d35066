package gemm

import (
	"unsafe"

	"github.com/granary/granary/kernels"
)

// A group of GroupX by GroupY work-items computes one tile of c.
const (
	GroupX = 8
	GroupY = 16

	// step is how far along k a group goes between barriers.
	step = 8
	// A work-item's rows and columns come in runs of four neighbours, each of
	// which a GPU loads from shared memory at once.
	run = 4
	// A work-item has at most so many rows and columns.
	maxRows, maxColumns = 8, 16
)

// A slab is one step's part of a, transposed, and of b. The padding spreads the
// stores that transpose over the banks of shared memory.
type slab[T kernels.Number] struct {
	a [step][GroupY*maxRows + run]T
	b [step][GroupX * maxColumns]T
}

// LargeBlock returns the rows and columns of a work-item of LargeTiles: as many
// as leave a thread some registers for the rest.
func LargeBlock[T kernels.Number]() (rows, columns int) {
	var x T
	if unsafe.Sizeof(x) == 8 {
		return maxRows, maxColumns / 2
	}
	return maxRows, maxColumns
}

// SmallBlock is the rows, and the columns, of a work-item of SmallTiles.
const SmallBlock = run

// Index is the type of the tiles' indexes. A GPU's registers have 32 bits, which
// will do if each matrix has fewer than 2³¹ elements.
type Index interface{ uint32 | uint64 }

// LargeTiles is for products that have enough tiles to fill a GPU.
//
//granary:kernel group=8x16
func LargeTiles[T kernels.Number, I Index](t kernels.Thread, s Shape, a, b, c []T) {
	rows, columns := LargeBlock[T]()
	tile(t, I(s.M), I(s.N), I(s.K), rows, columns, a, b, c)
}

// SmallTiles is for the others.
//
//granary:kernel group=8x16
func SmallTiles[T kernels.Number, I Index](t kernels.Thread, s Shape, a, b, c []T) {
	tile(t, I(s.M), I(s.N), I(s.K), SmallBlock, SmallBlock, a, b, c)
}

// at points to s[i], or past the end to the last element. That needs no check
// but that s is not empty.
func at[T kernels.Number, I Index](s []T, i I) *T { return &s[min(i, I(len(s)-1))] }

// tile needs whole groups, and matrices that are not empty. While they multiply one slab, the next is on its way
// through registers into the other, so one barrier a step is enough.
func tile[T kernels.Number, I Index](t kernels.Thread, m, n, depth I, rows, columns int, a, b, c []T) {
	_, _, _ = *at(a, m), *at(b, m), *at(c, m) // the only checks
	height, width := I(GroupY*rows), I(GroupX*columns)
	top, left := I(t.GroupY())*height, I(t.GroupX())*width
	x, y := I(t.LocalX()), I(t.LocalY())
	slabs := kernels.Shared[[2]slab[T]](t)

	var sums [maxRows][maxColumns]T
	var nextA [maxRows]T
	var nextB [step]T
	// Of b, a work-item fetches one column, in every stride-th row.
	stride := GroupY / columns
	bRow, bColumn := (y*GroupX+x)/width%I(stride), (y*GroupX+x)%width

	// Rows and columns past the edge get any numbers, and are not stored. Only the
	// first slab is padded: it begins with as many zeros as make the others whole,
	// which leave a sum at zero. Its k starts below 0, and so wraps round.
	fetch := func(k I, whole bool) {
		for i := range rows {
			nextA[i] = 0
			if whole || k+x < depth {
				nextA[i] = *at(a, (top+I(i*GroupY)+y)*depth+k+x)
			}
		}
		for i := range step / stride {
			nextB[i] = 0
			if row := k + I(i*stride) + bRow; whole || row < depth {
				nextB[i] = *at(b, row*n+left+bColumn)
			}
		}
	}
	share := func(to *slab[T]) {
		for i := range rows {
			to.a[x][I(i*GroupY)+y] = nextA[i]
		}
		for i := range step / stride {
			to.b[I(i*stride)+bRow][bColumn] = nextB[i]
		}
	}
	row := func(i int) int { return (i/run*GroupY+t.LocalY())*run + i%run }
	column := func(j int) int { return (j/run*GroupX+t.LocalX())*run + j%run }

	padding := -depth % step
	fetch(-padding, false)
	for done := I(0); done < depth; done += step {
		now := &slabs[done/step&1]
		share(now)
		fetch(done+step-padding, true) // behind the barrier, a compiler would put it off
		t.Barrier()
		var fromA [2][maxRows]T
		var fromB [2][maxColumns]T
		load := func(k int) {
			for i := range rows {
				fromA[k&1][i] = now.a[k][row(i)]
			}
			for j := range columns {
				fromB[k&1][j] = now.b[k][column(j)]
			}
		}
		load(0)
		for k := range step {
			if k+1 < step { // it is on its way while this k is multiplied
				load(k + 1)
			}
			for i := range rows {
				for j := range columns {
					sums[i][j] = mulAdd(fromA[k&1][i], fromB[k&1][j], sums[i][j])
				}
			}
		}
	}
	for i := range rows {
		for j := range columns {
			if r, col := top+I(row(i)), left+I(column(j)); r < m && col < n {
				*at(c, r*n+col) = sums[i][j]
			}
		}
	}
}
