//nolint:unconvert // T(a*b) rounds the product, which stops Go from fusing it
package kmath

// halfExp returns e^a / 2 for a ≥ 0, which is finite a little beyond where e^a is.
func halfExp[T Float](a T) T {
	r, rLow, shifted := reduceLn2Wide(clamp(a, 0, expLimit[T]()), 0)
	return scale(expm1Plus(r, rLow, 1), shifted-1)
}

// Sinh returns the hyperbolic sine of x, within 2 ulps.
//
//granary:derivative sinhSlope
func Sinh[T Float](x T) T {
	a := Abs(x)
	h := halfExp(a)
	y := h - 0.25/h
	if a < 1 {
		v := T(a * a)
		y = FMA(T(a*v), sinhCurve(v), a)
	}
	return Copysign(y, x)
}

// Cosh returns the hyperbolic cosine of x, within 1.5 ulps.
//
//granary:derivative coshSlope
func Cosh[T Float](x T) T {
	h := halfExp(Abs(x))
	return h + 0.25/h
}

// Tanh returns the hyperbolic tangent of x, within 1.5 ulps.
//
//granary:derivative tanhSlope
func Tanh[T Float](x T) T {
	a := Abs(x)
	y := 1 - 2/(Exp(a+a)+1)
	if a < 0.625 {
		v := T(a * a)
		y = FMA(T(a*v), tanhCurve(v), a)
	}
	return Copysign(y, x)
}

// Beyond farFromOne, √(x² ± 1) rounds to x; and x² has not yet overflowed.
const farFromOne = 0x1p28

// Asinh returns the inverse hyperbolic sine of x, within 2 ulps.
//
//granary:derivative asinhSlope
func Asinh[T Float](x T) T {
	a := Abs(x)
	w, doublings := FMA(a, a/(1+Sqrt(FMA(a, a, 1))), a), T(0)
	if a > farFromOne {
		w, doublings = a-1, 1
	}
	return Copysign(log1pScaled(w, doublings), x)
}

// Acosh returns the inverse hyperbolic cosine of x, within 2.5 ulps.
//
//granary:derivative acoshSlope
func Acosh[T Float](x T) T {
	t := x - 1
	w, doublings := t+Sqrt(FMA(t, t, t+t)), T(0)
	if x > farFromOne {
		w, doublings = t, 1
	}
	if x < 1 {
		w = nan[T]()
	}
	return log1pScaled(w, doublings)
}

// Atanh returns the inverse hyperbolic tangent of x, within 2 ulps.
//
//granary:derivative atanhSlope
func Atanh[T Float](x T) T {
	a := Abs(x)
	w := FMA(a+a, a/(1-a), a+a) // (1+a)/(1-a) - 1
	if a > 1 {
		w = nan[T]()
	}
	return Copysign(T(0.5*log1pScaled(w, 0)), x)
}
