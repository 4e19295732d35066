package grad_test

import (
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
)

//go:generate go tool kernelgen

// Mixture is the objective of ADBench's Gaussian mixture in two dimensions, without its constant.
//
//granary:kernel grad
func Mixture(t kernels.Thread, alpha []float64, mean [][2]float64, factor [][3]float64, x [][2]float64, objective []float64) {
	logSumExp := func(term func(k int) float64) float64 {
		peak, sum := term(0), 0.0
		for k := range alpha {
			peak = max(peak, term(k))
		}
		for k := range alpha {
			sum += kmath.Exp(term(k) - peak)
		}
		return peak + kmath.Log(sum)
	}
	sum := logSumExp(func(k int) float64 {
		u, w, f := x[t.X()][0]-mean[k][0], x[t.X()][1]-mean[k][1], factor[k]
		a, b := kmath.Exp(f[0])*u, f[2]*u+kmath.Exp(f[1])*w
		return alpha[k] + f[0] + f[1] - (a*a+b*b)/2
	}) - logSumExp(func(k int) float64 { return alpha[k] })
	for _, f := range factor {
		sum += (kmath.Exp(2*f[0]) + kmath.Exp(2*f[1]) + f[2]*f[2]) / 2
	}
	objective[t.X()] = sum
}

// Wave is a damped sine.
//
//granary:kernel grad
func Wave[T kmath.Float](t kernels.Thread, decay T, x, y []T) {
	y[t.X()] = kmath.Exp(-decay*x[t.X()]) * kmath.Sin(x[t.X()])
}

// Ratios divides each element of a row by the first, which it takes for a constant.
//
//granary:kernel grad
func Ratios(t kernels.Thread, m kernels.Matrix[float64]) {
	row := m.Row(t.X())
	first := kernels.StopGradient(row[0])
	for i := range row {
		row[i] /= first
	}
}

// Surprise is the cross-entropy of each row of odds.
//
//granary:kernel
func Surprise(t kernels.Thread, odds kernels.Matrix[float64], labels []int, losses []float64) {
	losses[t.X()] = -kmath.Log(odds.At(t.X(), labels[t.X()]))
}

// Squash is an element function with a derivative of its own.
//
//granary:func
//granary:derivative squashSlope
func Squash(x float64) float64 { return kmath.Tanh(x) }

func squashSlope(_, y float64) float64 { return 1 - y*y } //nolint:unused // a directive names it

// Blend is an element function.
//
//granary:func
func Blend(x, y float64) float64 { return x + 0.3*x*y }
