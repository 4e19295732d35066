package main

import (
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
)

// The mixture is one of ADBench's sizes.
const (
	dimensions, components = 10, 25
	belowDiagonal          = dimensions * (dimensions - 1) / 2
)

// A component is a Gaussian, by a triangular factor of its inverse covariance.
type component struct {
	Alpha          float64
	Mean, Diagonal [dimensions]float64
	Lower          [belowDiagonal]float64
}

// exponentiate takes components whose Diagonal is logarithms, and adds their determinants to their weights.
//
//granary:kernel grad
func exponentiate(t kernels.Thread, from, to []component) {
	c, out := &from[t.X()], &to[t.X()]
	out.Alpha, out.Mean, out.Lower = c.Alpha, c.Mean, c.Lower
	for i, q := range c.Diagonal {
		out.Alpha += q
		out.Diagonal[i] = kmath.Exp(q)
	}
}

// likelihood is the logarithm of that of each point.
//
//granary:kernel grad
func likelihood(t kernels.Thread, mixture []component, points [][dimensions]float64, out []float64) {
	x := points[t.X()]
	var terms [components]float64
	for k := range mixture {
		c := &mixture[k]
		var centred [dimensions]float64
		square := 0.0
		for i := range dimensions {
			centred[i] = x[i] - c.Mean[i]
			y := c.Diagonal[i] * centred[i]
			for j := range i {
				y += c.Lower[i*(i-1)/2+j] * centred[j]
			}
			square += y * y
		}
		terms[k] = c.Alpha - square/2
	}
	peak, sum := kernels.StopGradient(terms[0]), 0.0
	for k := range mixture {
		peak = max(peak, kernels.StopGradient(terms[k]))
	}
	for k := range mixture {
		sum += kmath.Exp(terms[k] - peak)
	}
	out[t.X()] = peak + kmath.Log(sum)
}

// diffuse is a step of the Allen-Cahn equation. u has a border of one cell.
//
//granary:kernel grad
func diffuse(t kernels.Thread, u, next []float64) {
	width := t.SizeX() + 2
	i := (t.Y()+1)*width + t.X() + 1
	v := u[i]
	next[t.Y()*t.SizeX()+t.X()] = v + 0.2*(u[i-1]+u[i+1]+u[i-width]+u[i+width]-4*v) + 0.1*(v-v*v*v)
}
