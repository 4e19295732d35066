//nolint:unused // directives name these functions
package kmath

import "math"

// These are the derivatives of the functions that work on bits. Each takes its function's
// arguments and then its results.

func expSlope[T Float](_, y T) T     { return y }
func exp2Slope[T Float](_, y T) T    { return y * math.Ln2 }
func expm1Slope[T Float](x, _ T) T   { return Exp(x) }
func logSlope[T Float](x, _ T) T     { return 1 / x }
func log2Slope[T Float](x, _ T) T    { return math.Log2E / x }
func log10Slope[T Float](x, _ T) T   { return math.Log10E / x }
func log1pSlope[T Float](x, _ T) T   { return 1 / (1 + x) }
func cbrtSlope[T Float](_, y T) T    { return 1 / (3 * y * y) }
func sinSlope[T Float](x, _ T) T     { return Cos(x) }
func cosSlope[T Float](x, _ T) T     { return -Sin(x) }
func tanSlope[T Float](_, y T) T     { return FMA(y, y, 1) }
func asinSlope[T Float](x, _ T) T    { return Rsqrt(FMA(-x, x, 1)) }
func acosSlope[T Float](x, _ T) T    { return -Rsqrt(FMA(-x, x, 1)) }
func atanSlope[T Float](x, _ T) T    { return 1 / FMA(x, x, 1) }
func sinhSlope[T Float](x, _ T) T    { return Cosh(x) }
func coshSlope[T Float](x, _ T) T    { return Sinh(x) }
func tanhSlope[T Float](_, y T) T    { return FMA(-y, y, 1) }
func asinhSlope[T Float](x, _ T) T   { return 1 / Hypot(x, 1) }
func acoshSlope[T Float](x, _ T) T   { return 1 / (Sqrt(x-1) * Sqrt(x+1)) }
func atanhSlope[T Float](x, _ T) T   { return 1 / FMA(-x, x, 1) }
func erfSlope[T Float](x, _ T) T     { return 2 / math.SqrtPi * Exp(-x*x) }
func erfcSlope[T Float](x, _ T) T    { return -2 / math.SqrtPi * Exp(-x*x) }
func erfinvSlope[T Float](_, y T) T  { return math.SqrtPi / 2 * Exp(y*y) }
func erfcinvSlope[T Float](_, y T) T { return -math.SqrtPi / 2 * Exp(y*y) }
func gammaSlope[T Float](x, y T) T   { return y * digamma(x) }

func lgammaSlope[T Float](x, _ T, _ int) T                 { return digamma(x) }
func frexpSlope[T Float](_, _ T, exp int) T                { return Ldexp[T](1, -exp) }
func ldexpSlope[T Float](_ T, exp int, _ T) T              { return Ldexp[T](1, exp) }
func sincosSlope[T Float](_, sin, cos T) (ofSin, ofCos T)  { return cos, -sin }
func modfSlope[T Float](_, _, _ T) (ofWhole, ofFraction T) { return 0, 1 }
func modSlope[T Float](x, y, r T) (byX, byY T)             { return 1, -RoundToEven((x - r) / y) }
func copysignSlope[T Float](f, _, y T) (byF, bySign T)     { return Copysign(1, f) * Copysign(1, y), 0 }

func absSlope[T Float](x, _ T) T {
	if x == 0 {
		return 0
	}
	return Copysign(1, x)
}

func hypotSlope[T Float](p, q, h T) (byP, byQ T) {
	if h == 0 { // as for Abs
		h = 1
	}
	return p / h, q / h
}

func atan2Slope[T Float](y, x, _ T) (byY, byX T) {
	h := Hypot(x, y)
	return x / h / h, -y / h / h
}

func powSlope[T Float](x, y, p T) (byX, byY T) {
	byX, byY = y*(p/x), p*Log(x)
	if size := Abs(p); !(size >= byWidth[T](0x1p-126, 0x1p-1022) && finite(size)) {
		byX = y * Pow(x, y-1)
	}
	if y == 0 {
		byX = 0
	}
	if p == 0 {
		byY = 0
	}
	return byX, byY
}

// digamma is the derivative of Lgamma. It reflects x to ½ or more, steps it past 12, and there sums the asymptotic series.
func digamma[T Float](x T) (sum T) {
	if x < 0.5 {
		sum, x = -math.Pi/Tan(math.Pi*(x-RoundToEven(x))), 1-x
	}
	for range 12 {
		sum -= 1 / x
		x++
	}
	r := 1 / (x * x)
	series := FMA(FMA(FMA(FMA(FMA(-691.0/32760, r, 1.0/132), r, -1.0/240), r, 1.0/252), r, -1.0/120), r, 1.0/12)
	return sum + FMA(-series, r, Log(x)-0.5/x)
}
