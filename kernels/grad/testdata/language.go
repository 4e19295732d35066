// Package language has a kernel for each part of the language. The tests give every float a value
// between 0.3 and 1.3, and every integer in a slice one below 8.
package language

import (
	"math"
	"math/cmplx"
	"slices"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
)

//granary:kernel
func Saxpy(t kernels.Thread, a float64, x, y []float64) { y[t.X()] += a * x[t.X()] }

//granary:kernel
func Exponentials(t kernels.Thread, x, y []float64, out [][12]float64) {
	a, b := x[t.X()], y[t.X()]
	lg, _ := math.Lgamma(a - 3)
	out[t.X()] = [12]float64{
		math.Exp(a), math.Exp2(a), math.Expm1(a), math.Log(a), math.Log2(a), math.Log10(a), math.Log1p(a),
		math.Pow(a, b) + math.Pow(-a, 3), math.Cbrt(-a), kmath.Rsqrt(a), math.Gamma(a), lg,
	}
}

//granary:kernel
func Geometry(t kernels.Thread, x, y []float64, out [][18]float64) {
	a, b := x[t.X()], y[t.X()]
	sin, cos := math.Sincos(a)
	out[t.X()] = [18]float64{
		math.Sin(a), math.Cos(a), sin + 2*cos, math.Tan(a), math.Asin(a / 2), math.Acos(a / 2), math.Atan(a), math.Atan2(a, -b), math.Hypot(a, b),
		math.Sinh(a), math.Cosh(a), math.Tanh(a), math.Asinh(a), math.Acosh(a + 1), math.Atanh(a / 2),
		math.Erf(a) + 3*math.Erfc(b), math.Erfinv(a / 2), math.Erfcinv(a),
	}
}

//granary:kernel
func Pieces(t kernels.Thread, x, y []float64, out [][12]float64) {
	a, b := x[t.X()], y[t.X()]
	whole, fraction := math.Modf(-5 * a)
	frac, _ := math.Frexp(7 * a)
	out[t.X()] = [12]float64{
		math.Abs(a - b), math.Copysign(a-0.8, b-0.8), min(a, b, 1), math.Max(a, b), max(a-b, 0), math.Dim(a, b), math.Mod(9*a, b), math.Remainder(9*a, b),
		whole + 2*fraction, frac + math.Ldexp(b, 3), math.Round(a) + math.Floor(b) + float64(int(3*a)), math.FMA(a, b, a),
	}
}

//granary:kernel
func Singles(t kernels.Thread, a float32, x, y []float32, wide []float64) {
	v := x[t.X()]
	y[t.X()] = kmath.Abs(v-2)*kmath.Exp(a*v) + kmath.Sqrt(v) + kmath.Copysign(v, -1) + float32(math.Sin(wide[t.X()]))
}

//granary:kernel
func Complex(t kernels.Thread, z []complex128, x []float64) {
	a, r := z[t.X()], complex(x[t.X()], 0)
	z[t.X()] = a*a/(a+r) + cmplx.Sqrt(a) + cmplx.Exp(a)*cmplx.Log(a) + cmplx.Pow(a, r) + cmplx.Sqrt(r)
}

//granary:kernel
func Branches(t kernels.Thread, x, y []float64, kinds []int) {
	v := x[t.X()]
	if v < 0.4 {
		return
	}
	root := math.Sqrt(v - 0.8) // NaN where it is thrown away
	if v < 0.9 {
		root = v * v
	}
	switch kinds[t.X()] {
	case 0, 1:
		v *= root
		fallthrough
	case 2:
		v = math.Sin(v)
	case 3:
		y[t.X()] = root
		return
	default:
		v /= root
	}
	y[t.X()] *= v
}

//granary:kernel
func Loops(t kernels.Thread, x, y []float64, n []int) {
	v, w := x[t.X()], 1.0
outer:
	for i := range n[t.X()] {
		for j := i; j >= 0; j -= 2 {
			if v = math.Sin(v*x[j]) + w; v > 1.9 {
				continue outer
			} else if j == 5 {
				break outer
			}
			w = 0.5*w + 0.3*v
		}
		if i == 4 && t.X()%2 == 0 {
			y[t.X()] = v * w
			return
		}
		w *= 0.9
	}
	for v < 20 {
		v *= 1 + w
	}
	y[t.X()] = v + w
}

// Long needs checkpoints on three levels.
//
//granary:kernel
func Long(t kernels.Thread, rate float64, x []float64) {
	p, v := x[t.X()], 0.0
	for i := range 4200 + 300*t.X() {
		v -= 0.001 * rate * p * (1 + 0.1*p*p + 1e-4*float64(i))
		p += 0.001 * v
	}
	x[t.X()] = p
}

//granary:kernel
func Arrays(t kernels.Thread, weights [8]float64, x, y []float64, n []int) {
	var a [8]float64
	for i := range a {
		a[i] = x[i] * weights[n[i]]
	}
	for i := range n[t.X()] + 1 {
		a[n[i]] = math.Tanh(a[n[i+1]] * a[i] * x[t.X()])
		var b [200]float64
		for j := range i + 2 {
			b[j] = a[j%8] * x[j]
		}
		for j := range i + 1 {
			y[t.X()] += b[j] * b[j+1]
		}
	}
	slices.Sort(a[:])
	y[t.X()] += a[n[t.X()]] * a[7]
}

type body struct {
	Mass  float32
	Kind  int32
	Place [2]float64
}

type world struct {
	Bodies []body
	Step   float64
	Pull   kernels.Matrix[float64]
}

func (b *body) move(by float64) { b.Place[b.Kind%2] += by * float64(b.Mass) }

//granary:kernel
func Pointers(t kernels.Thread, w world, others []body, centre body) {
	b, sum := &w.Bodies[t.X()], 0.0
	p := &sum
	if b.Kind > 3 {
		p = &b.Place[1]
	}
	for _, o := range others[:3] {
		*p += o.Place[0] * float64(o.Mass) * b.Place[1] * w.Pull.At(1, 2) * centre.Place[0] / 4
	}
	b.move(sum * w.Step * float64(centre.Mass))
}

//granary:kernel
func Rows(t kernels.Thread, x []float64) {
	row := x[8*t.X():][:8]
	for range 3 {
		for i := 1; i < len(row); i++ {
			row[i] = math.Sin(row[i] * row[i-1])
		}
		copy(row, row[1:4])
	}
}

// RedBlack writes the even elements from the odd ones, which its neighbours read too.
//
//granary:kernel
func RedBlack(t kernels.Thread, x []float64) {
	i := 2*t.X() + 2
	for range 2 {
		x[i] = x[i] * x[i-1] * x[i+1]
	}
}

//granary:kernel
func Stencil(t kernels.Thread, k float64, u, v []float64) {
	w := t.SizeX()
	i := t.Y()*w + t.X()
	if t.Y() == 0 || t.Y() == t.SizeY()-1 {
		v[i] = u[i]
		return
	}
	v[i] += k*u[i]*(u[i-1]+u[i+1]) + u[i-w]*u[i+w]
}

// Padded and Shifted are large enough to have their insides gathered apart.
//
//granary:kernel
func Padded(t kernels.Thread, table, tableOut []float64) {
	i := (t.Y()+1)*200 + t.X() + 1
	tableOut[i] = table[i-1]*table[i+200] + table[i+1]*table[i-200]
}

//granary:kernel
func Shifted(t kernels.Thread, table, tableOut []float64) {
	if i := t.X()*t.SizeY() + t.Y(); i > 0 {
		tableOut[i] = table[i-1] * table[i+2*t.SizeY()]
	}
}

//granary:kernel
func Clamped(t kernels.Thread, u, v []float64) {
	i := t.X()
	v[i] = u[max(i-1, 0)] * u[min(i+1, t.SizeX()-1)] * math.Exp(u[i])
}

//granary:kernel
func Multiply(t kernels.Thread, a, b, c []float64) {
	sum := 0.0
	for k := range t.SizeY() {
		sum += a[t.Y()*t.SizeY()+k] * b[k*t.SizeX()+t.X()]
	}
	c[t.Y()*t.SizeX()+t.X()] = sum
}

// Gather has a table that is too long for partial sums.
//
//granary:kernel
func Gather(t kernels.Thread, table, y []float64, at []int) {
	for k := range at[t.X()] {
		y[t.X()] *= table[at[k]*4001] * table[t.X()/3]
	}
}

//granary:kernel
func GatherSingles(t kernels.Thread, table []body, y []float64, at []int) {
	b := table[at[t.X()]*1001]
	y[t.X()] = float64(b.Mass) * b.Place[1]
}

//granary:kernel
func Scatter(t kernels.Thread, x, table []float64, at []int) {
	kernels.AtomicAdd(&table[at[t.X()]*4001], x[t.X()]*x[t.X()])
}

//granary:kernel
func Sum(t kernels.Thread, x, sums []float64, at []int) {
	kernels.AtomicAdd(&sums[at[t.X()]], math.Log(x[t.X()]))
}

//granary:kernel
func Compact(t kernels.Thread, x, kept []float64, count []int32) {
	for k := range 9 {
		if v := x[t.X()] * x[k]; v > 1.2 {
			kept[kernels.AtomicAdd(&count[0], 1)] = v * v
		}
	}
}

//granary:kernel group=8
func Reductions(t kernels.Thread, x, y, sums []float64) {
	v := x[t.X()]
	e := math.Exp(v - kernels.GroupMax(t, v*v))
	sum := kernels.GroupSum(t, e)
	y[t.X()] = e/sum + kernels.GroupScan(t, v, func(a, b float64) float64 { return a * b })
	if t.Local() == 0 {
		sums[t.GroupX()] = sum
	}
}

//granary:kernel group=40
func Subgroups(t kernels.Thread, x, y []float64) {
	v := x[t.X()]
	y[t.X()] = kernels.SubgroupSum(t, v*v) * kernels.SubgroupShuffle(t, v, t.SubgroupLocal()/2) * kernels.SubgroupMin(t, v)
}

//granary:kernel group=4x2
func Tiles(t kernels.Thread, scale float64, x, y []float64) {
	i, tile := t.Y()*t.SizeX()+t.X(), kernels.Shared[[9]float64](t)
	v := x[i]
	for round := 1; ; round *= 2 {
		tile[t.Local()] = v * x[t.GroupX()+t.GroupY()]
		t.Barrier()
		if tile[0] < 0.2 || round > 8 {
			break
		}
		for k := range t.GroupLen() {
			v += scale * math.Sin(tile[k]*v) / 8
		}
		if round != 2 {
			v *= kernels.GroupMin(t, v)
		}
		t.Barrier()
	}
	y[i] = v
}

//granary:kernel group=8
func InGlobalMemory(t kernels.Thread, x []float64) {
	first := 8 * t.GroupX()
	x[t.X()] *= x[len(x)-1]
	t.Barrier()
	v := x[first] * x[first+(t.Local()+1)%t.GroupLen()]
	t.Barrier()
	x[t.X()] = v
}

//granary:kernel group=8
func SharedSum(t kernels.Thread, x []float64) {
	sum := kernels.Shared[float64](t)
	kernels.AtomicAdd(sum, x[t.X()]*x[t.X()])
	t.Barrier()
	x[t.X()] /= *sum
}

// scramble is the identity, by way of bits.
//
//granary:derivative scrambleSlopes
func scramble(p [2]float64, _ int) (float64, float64) {
	return math.Float64frombits(math.Float64bits(p[0]) ^ 1<<63), p[0] * p[1]
}

func scrambleSlopes(p [2]float64, _ int, _, _ float64) (first, second [2]float64) {
	return [2]float64{-1, 0}, [2]float64{p[1], p[0]}
}

//granary:kernel
func OwnRule(t kernels.Thread, x, y []float64) {
	a, b := scramble([2]float64{x[t.X()], y[t.X()]}, 3)
	y[t.X()] = a*b + kmath.Normal[float64](1, uint64(t.X()))*a
}

// Triangles has trips whose way back holds more floats than there are registers.
//
//granary:kernel
func Triangles(t kernels.Thread, points [][10]float64, w, y []float64, n int) {
	x, sum := points[t.X()], 0.0
	for k := range n / 7 {
		c := w[65*k:][:65]
		var centred [10]float64
		for i := range 10 {
			centred[i] = x[i] - c[55+i]
			row := 0.0
			for j := range i + 1 {
				row += c[i*(i+1)/2+j] * centred[j]
			}
			sum += row * row
		}
	}
	y[t.X()] = sum
}
