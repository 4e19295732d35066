package main

import (
	"math"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
)

//go:generate go tool kernelgen

//granary:kernel
func saxpy(t kernels.Thread, a float32, x, y []float32) {
	i := t.X()
	y[i] += a * x[i]
}

//granary:kernel grad
func blackScholes[T float32 | float64](t kernels.Thread, rate, vol T, spot, strike, years, call []T) {
	i := t.X()
	spread := vol * kmath.Sqrt(years[i])
	d1 := (kmath.Log(spot[i]/strike[i]) + (rate+vol*vol/2)*years[i]) / spread
	call[i] = spot[i]*normal(d1) - strike[i]*kmath.Exp(-rate*years[i])*normal(d1-spread)
}

func normal[T float32 | float64](x T) T { return 0.5 * kmath.Erfc(x*(-1/math.Sqrt2)) }

//granary:kernel
func mandelbrot(t kernels.Thread, step float32, limit int32, counts []int32) {
	cx, cy := float32(t.X())*step-2, float32(t.Y())*step-1.25
	var x, y float32
	var n int32
	for n < limit && x*x+y*y <= 4 {
		x, y = x*x-y*y+cx, 2*x*y+cy
		n++
	}
	counts[t.Y()*t.SizeX()+t.X()] = n
}

type body struct{ X, Y, Z, Mass float32 }

type force struct{ X, Y, Z float32 }

const softening = 0.01

//granary:kernel
func nbody(t kernels.Thread, bodies []body, forces []force) {
	me := bodies[t.X()]
	var f force
	for _, other := range bodies {
		dx, dy, dz := other.X-me.X, other.Y-me.Y, other.Z-me.Z
		square := dx*dx + dy*dy + dz*dz + softening
		pull := other.Mass / (square * kmath.Sqrt(square))
		f.X, f.Y, f.Z = f.X+dx*pull, f.Y+dy*pull, f.Z+dz*pull
	}
	forces[t.X()] = f
}

// stencil smooths the inside of a grid whose rows have a border cell at each end.
//
//granary:kernel
func stencil(t kernels.Thread, width int, in, out []float32) {
	i := (t.Y()+1)*width + t.X() + 1
	out[i] = 0.2 * (in[i] + in[i-1] + in[i+1] + in[i-width] + in[i+width])
}
