package main

import "math"

// These are the kernels of cpu_kernels.go as a Go programmer would write them
// without Granary. Slices are cut to one length where that spares bounds checks.

func saxpyLoop(a float32, x, y []float32) {
	y = y[:len(x)]
	for i, v := range x {
		y[i] += a * v
	}
}

// blackScholesLoop is a fair baseline only in float64, the one width of package math.
func blackScholesLoop[T float32 | float64](rate, vol T, spot, strike, years, call []T) {
	normal := func(x T) T { return 0.5 * T(math.Erfc(float64(x*(-1/math.Sqrt2)))) }
	for i := range call {
		spread := vol * T(math.Sqrt(float64(years[i])))
		d1 := (T(math.Log(float64(spot[i]/strike[i]))) + (rate+vol*vol/2)*years[i]) / spread
		call[i] = spot[i]*normal(d1) - strike[i]*T(math.Exp(float64(-rate*years[i])))*normal(d1-spread)
	}
}

func mandelbrotLoop(side int, step float32, limit int32, counts []int32) {
	for row := range side {
		for column := range side {
			cx, cy := float32(column)*step-2, float32(row)*step-1.25
			var x, y float32
			var n int32
			for n < limit && x*x+y*y <= 4 {
				x, y = x*x-y*y+cx, 2*x*y+cy
				n++
			}
			counts[row*side+column] = n
		}
	}
}

func nbodyLoop(bodies []body, forces []force) {
	for i, me := range bodies {
		var f force
		for _, other := range bodies {
			dx, dy, dz := other.X-me.X, other.Y-me.Y, other.Z-me.Z
			square := dx*dx + dy*dy + dz*dz + softening
			pull := other.Mass / (square * float32(math.Sqrt(float64(square))))
			f.X, f.Y, f.Z = f.X+dx*pull, f.Y+dy*pull, f.Z+dz*pull
		}
		forces[i] = f
	}
}

func stencilLoop(width int, in, out []float32) {
	for start := width; start+width < len(in); start += width {
		above, row, below := in[start-width:][:width], in[start:][:width], in[start+width:][:width]
		result := out[start:][:width]
		for x := 1; x < width-1; x++ {
			result[x] = 0.2 * (row[x] + row[x-1] + row[x+1] + above[x] + below[x])
		}
	}
}
