package main

import (
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
)

// roughBlackScholes does the work of c/baselines.comp: it has the same erfc, and the device's own exp and log.
//
//granary:kernel fast
func roughBlackScholes(t kernels.Thread, rate, vol float32, spot, strike, years, call []float32) {
	i := t.X()
	spread := vol * kmath.Sqrt(years[i])
	d1 := (kmath.Log(spot[i]/strike[i]) + (rate+vol*vol/2)*years[i]) / spread
	call[i] = spot[i]*roughNormal(d1) - strike[i]*kmath.Exp(-rate*years[i])*roughNormal(d1-spread)
}

func roughNormal(x float32) float32 {
	z := kmath.Abs(x) * 0.70710678
	t := 1 / (1 + 0.3275911*z)
	tail := 0.5 * t * (0.254829592 + t*(-0.284496736+t*(1.421413741+t*(-1.453152027+t*1.061405429)))) * kmath.Exp(-z*z)
	if x < 0 {
		return tail
	}
	return 1 - tail
}
