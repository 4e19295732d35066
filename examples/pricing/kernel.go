package main

import (
	"math"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
)

//go:generate go tool kernelgen

// BlackScholes prices European options on an asset with a continuous yield.
// Side is 1 for a call and -1 for a put. It calls kmath rather than math so
// that device "go" gives the same bits as the compiled devices.
//
//granary:kernel grad
func BlackScholes(t kernels.Thread, side, strike, spot, yield, rate, years, vol, price []float64) {
	i := t.X()
	s, expiry := side[i], years[i]
	asset := spot[i] * kmath.Exp(-yield[i]*expiry) // both as they are worth today
	cash := strike[i] * kmath.Exp(-rate[i]*expiry)
	spread := vol[i] * math.Sqrt(expiry)

	moneyness := kmath.Log(asset/cash) / spread
	assetOdds, cashOdds := normal(s*(moneyness+spread/2)), normal(s*(moneyness-spread/2))
	if spread == 0 || asset == 0 || cash == 0 { // nothing is left to chance, and the formula may be 0/0
		assetOdds, cashOdds = 1, 1
	}
	// The conversions stop Go from fusing these on arm64.
	p := s * (float64(asset*assetOdds) - float64(cash*cashOdds))
	if p <= 0 { // an option is not exercised at a loss
		p = 0
	}
	price[i] = p
}

// normal is the standard normal distribution function. Erfc keeps the digits of its far tail.
func normal(x float64) float64 { return kmath.Erfc(x*(-1/math.Sqrt2)) / 2 }
