package std

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"strconv"

	"golang.org/x/sys/cpu"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/blas"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
	"github.com/granary/granary/kernels/std/internal/gemm"
)

// MatMul sets c to the matrix product of a and b.
//
// Each element starts at zero and takes its terms in order, each with one fused
// multiply-add, so it has the same bits on every device and for every shape of
// which its row and column are part. No term is skipped: 0 × Inf makes it NaN.
func MatMul[T kernels.Number](c, a, b Matrix[T]) kernels.Message {
	return operation{"MatMul", func(s *signature) func(*script.Run) {
		matMulRule(s, c, a, b, MatMul[T])
		return multiply(s, c, a, b, func(r *script.Run, p product[T]) {
			switch {
			case tiled(r) && max(p.a.Len(), p.b.Len(), p.c.Len()) <= math.MaxInt32:
				inTiles[T, uint32](r, p)
			case tiled(r):
				inTiles[T, uint64](r, p)
			case !r.Info().Features.Has(gpu.Compiles), p.N >= wide && (p.M <= 4 || p.K <= 8): // a copy of b would not pay
				r.Launch(gemm.PlainMsg[T]{Over: kernels.Range(p.N, p.M), S: p.Shape, A: p.a, B: p.b, C: p.c})
			case p.N < wide && (p.N <= 4 || p.M <= 16 || p.K <= 8): // a panel would be mostly padding
				p.inChains(r)
			default:
				p.inPanels(r)
			}
		})
	}}
}

// MatMulBLAS is MatMul by the vendor's library: cuBLAS on a CUDA device, and
// OpenBLAS on devices cpu and go. The last bits depend on the library and the
// hardware, and a product that has begun runs to its end.
//
// If the library is not installed, or the device has none, the error matches
// errors.ErrUnsupported. Nothing else runs in its place.
func MatMulBLAS[T kmath.Float](c, a, b Matrix[T]) kernels.Message {
	return operation{"MatMulBLAS", func(s *signature) func(*script.Run) {
		if side := max(a.Rows, a.Columns, b.Columns); side > blas.MaxSide {
			s.Refuse("a side of %d is past the libraries' limit of %d; use MatMul", side, blas.MaxSide)
		}
		matMulRule(s, c, a, b, MatMulBLAS[T])
		return multiply(s, c, a, b, func(r *script.Run, p product[T]) { r.Launch(libraryProduct[T](p)) })
	}}
}

// MatMulTensor sets c to the product of matrices of 16-bit floats, on the tensor cores of
// a CUDA card of compute capability 8.0 or later. It adds in float32, but the order and the
// rounding are the hardware's, and a product that has begun runs to its end. It is fastest
// if the rows of a and b start at multiples of 16 bytes.
//
// On any other device the error matches errors.ErrUnsupported. Nothing else runs in its place.
func MatMulTensor[T kmath.Float16 | kmath.BFloat16](c Matrix[float32], a, b Matrix[T]) kernels.Message {
	return operation{"MatMulTensor", func(s *signature) func(*script.Run) {
		if side := max(a.Rows, a.Columns, b.Columns); side > math.MaxInt32 {
			s.Refuse("a side of %d is past the limit of %d; split the product", side, math.MaxInt32)
		}
		steps := multiplyInto(s, c, a, b, func(r *script.Run, shape gemm.Shape, a, b script.Slice[T], c script.Slice[float32]) {
			r.Launch(gemm.OnTensorCores[T](shape, a, b, c))
		})
		return func(r *script.Run) {
			info := r.Info()
			if capability, _ := strconv.ParseFloat(info.Capability, 64); info.Dialect != gpu.CUDAC || capability < 8 {
				r.Fail(fmt.Errorf("%w: device %s (%s) is no CUDA card of compute capability 8.0 or later; convert to float32 and use std.MatMul",
					errors.ErrUnsupported, info.ID, info.Name))
				return
			}
			steps(r)
		}
	}}
}

// A product has matrices whose shapes agree, and none of which is empty.
type product[T kernels.Number] struct {
	gemm.Shape
	a, b, c script.Slice[T]
}

func multiply[T kernels.Number](s *signature, c, a, b Matrix[T], steps func(*script.Run, product[T])) func(*script.Run) {
	return multiplyInto(s, c, a, b, func(r *script.Run, shape gemm.Shape, a, b, c script.Slice[T]) { steps(r, product[T]{shape, a, b, c}) })
}

// multiplyInto is multiply for a result of any type.
func multiplyInto[T, U kernels.Number](
	s *signature, c Matrix[U], a, b Matrix[T], steps func(r *script.Run, shape gemm.Shape, a, b script.Slice[T], c script.Slice[U]),
) func(*script.Run) {
	left, right := a.read(s, "a"), b.read(s, "b")
	if a.Columns != b.Rows {
		s.Refuse("a is %d×%d and b is %d×%d; b needs as many rows as a has columns", a.Rows, a.Columns, b.Rows, b.Columns)
	}
	out := c.written(s, "c", a.Rows, b.Columns)
	return func(r *script.Run) {
		if left.Len() == 0 || right.Len() == 0 {
			script.Fill[U](r, out.On(r), 0)
			return
		}
		steps(r, gemm.Shape{M: a.Rows, N: b.Columns, K: a.Columns}, left.On(r), right.On(r), out.On(r))
	}
}

func inTiles[T kernels.Number, I gemm.Index](r *script.Run, p product[T]) {
	groups := func(rows, columns int) (across, down int) {
		return parts(p.N, columns*gemm.GroupX), parts(p.M, rows*gemm.GroupY)
	}
	across, down := groups(gemm.LargeBlock[T]())
	// Large tiles pay if they keep most of the device busy, and are not mostly edge.
	if min(across, down) > 1 && 4*across*down >= 3*r.Info().Units {
		r.Launch(gemm.LargeTilesMsg[T, I]{Over: kernels.Range(across*gemm.GroupX, down*gemm.GroupY), S: p.Shape, A: p.a, B: p.b, C: p.c})
		return
	}
	across, down = groups(gemm.SmallBlock, gemm.SmallBlock)
	r.Launch(gemm.SmallTilesMsg[T, I]{Over: kernels.Range(across*gemm.GroupX, down*gemm.GroupY), S: p.Shape, A: p.a, B: p.b, C: p.c})
}

const (
	// deepest bounds a panel's rows, so that it stays well inside the second-level cache.
	deepest = 1024
	// wide is the fewest columns that fill a CPU's lanes.
	wide = 32
)

// inChains blocks the result's longer side, by taking the product of the transposes if need be.
func (p product[T]) inChains(r *script.Run) {
	m := gemm.ThinMsg[T]{S: p.Shape, A: p.a, B: p.b, C: p.c}
	m.InA, m.InB, m.InC = gemm.Steps{Row: p.K, Column: 1}, gemm.Steps{Row: p.N, Column: 1}, gemm.Steps{Row: p.N, Column: 1}
	if p.M < p.N {
		m.S.M, m.S.N, m.A, m.B = p.N, p.M, p.b, p.a
		m.InA, m.InB, m.InC = gemm.Steps{Row: 1, Column: p.N}, gemm.Steps{Row: 1, Column: p.K}, gemm.Steps{Row: 1, Column: p.N}
	}
	m.Over = kernels.Range(m.S.N, parts(m.S.M, gemm.Chains))
	r.Launch(m)
}

// blockShape returns a work-item's rows, and the bytes of a panel's row, that suit
// this processor's registers.
func blockShape() (rows, bytes int) {
	switch {
	case cpu.X86.HasAVX512F:
		return gemm.TallRows, 256
	case runtime.GOARCH == "arm64":
		return gemm.TallRows, 64
	}
	return gemm.ShortRows, 64
}

func (p product[T]) inPanels(r *script.Run) {
	rows, bytes := blockShape()
	width, depth := bytes/max(4, pool.SizeOf[T]()), parts(p.K, parts(p.K, deepest))
	count := parts(p.N, width)
	panels := script.Scratch[T](r, count*depth*width)
	sweep := func(pass gemm.Pass, count int) {
		m := gemm.TallPanelsMsg[T]{Over: kernels.Range(width, parts(p.M, rows), count), P: pass, A: p.a, Panels: panels, C: p.c}
		if rows == gemm.TallRows {
			r.Launch(inLanes{m, width})
		} else {
			r.Launch(inLanes{gemm.ShortPanelsMsg[T](m), width})
		}
	}
	for first := 0; first < p.K; first += depth {
		pass := gemm.Pass{Shape: p.Shape, First: first, Depth: min(depth, p.K-first)}
		r.Launch(gemm.PackMsg[T]{Over: kernels.Range(width, count, pass.Depth), S: p.Shape, First: first, B: p.b, Panels: panels})
		sweep(pass, p.N/width)
		pass.Panel, pass.Edge = p.N/width, true
		sweep(pass, count-pass.Panel)
	}
}

// inLanes is a message whose kernel runs so many work-items side by side.
type inLanes struct {
	kernels.Message
	lanes int
}

func (m inLanes) BindLaunch(l *kernels.Launch) {
	m.Message.BindLaunch(l)
	(*launch.Sealed)(l).Call().Lanes = m.lanes
}

// libraryKernels is by the size of a float.
var libraryKernels = map[int]*launch.Source{4: {Code: blas.Code(4)}, 8: {Code: blas.Code(8)}}

type libraryProduct[T kmath.Float] product[T]

func (p libraryProduct[T]) BindLaunch(l *kernels.Launch) {
	kernel, c := libraryKernels[pool.SizeOf[T]()], (*launch.Sealed)(l).Call()
	c.Kernel, c.Name, c.Size = kernel, kernel.Code.Name, [3]int{1, 1, 1}
	c.AddValue(pool.Bytes([]blas.Shape{{M: int32(p.M), N: int32(p.N), K: int32(p.K)}}))
	c.Args = append(c.Args, pool.RegionOf[T](p.a), pool.RegionOf[T](p.b), pool.RegionOf[T](p.c))
}
