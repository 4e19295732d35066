package main

import (
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
)

//go:generate go tool kernelgen

// hidden is the number of units in the hidden layer.
const hidden = 32

// A Shape is that of the network. Its weights are a row of hidden numbers for each input, one for
// the units' biases, and one for each class. The classes' biases come last.
type Shape struct{ Inputs, Classes int }

func (s Shape) weights() int { return (s.Inputs+1+s.Classes)*hidden + s.Classes }

func activate(s Shape, weights, rows []float64, row int) (units [hidden]float64) {
	for u := range hidden {
		sum := weights[s.Inputs*hidden+u]
		for i := range s.Inputs {
			sum += weights[i*hidden+u] * rows[row*s.Inputs+i]
		}
		units[u] = kmath.Tanh(sum)
	}
	return units
}

func score(s Shape, weights []float64, units *[hidden]float64, class int) float64 {
	sum := weights[(s.Inputs+1+s.Classes)*hidden+class]
	for u := range hidden {
		sum += weights[(s.Inputs+1+class)*hidden+u] * units[u]
	}
	return sum
}

// Loss is the cross-entropy of one row. It has no backward pass: that is derived.
//
//granary:kernel grad
func Loss(t kernels.Thread, s Shape, weights, rows []float64, classes []int32, losses []float64) {
	units := activate(s, weights, rows, t.X())
	right, odds := score(s, weights, &units, int(classes[t.X()])), 0.0
	for class := range s.Classes {
		odds += kmath.Exp(min(score(s, weights, &units, class)-right, 600)) // so the sum stays finite
	}
	losses[t.X()] = kmath.Log(odds)
}

// Classify picks the class with the best score, or the first of several.
//
//granary:kernel
func Classify(t kernels.Thread, s Shape, weights, rows []float64, classes []int32) {
	units := activate(s, weights, rows, t.X())
	best, most := 0, score(s, weights, &units, 0)
	for class := 1; class < s.Classes; class++ {
		if x := score(s, weights, &units, class); x > most {
			best, most = class, x
		}
	}
	classes[t.X()] = int32(best)
}

// Moments are the running means of one weight's gradient and of its square, and how many steps they have seen.
type Moments struct{ Mean, Square, Steps float64 }

// A Schedule has the first step's rate, which falls to 0 over all the steps, and the penalty on each weight's square.
type Schedule struct{ Rate, Steps, Penalty float64 }

// Descend moves one weight by Adam (Kingma and Ba, 2015).
//
//granary:kernel
func Descend(t kernels.Thread, s Schedule, gradient []float64, moments []Moments, weights []float64) {
	const keepMean, keepSquare = 0.9, 0.99
	m, slope := &moments[t.X()], gradient[t.X()]+s.Penalty*weights[t.X()]
	rate := s.Rate * (1 - m.Steps/s.Steps)
	m.Steps++
	m.Mean = keepMean*m.Mean + (1-keepMean)*slope
	m.Square = keepSquare*m.Square + (1-keepSquare)*slope*slope
	mean, square := m.Mean/(1-kmath.Pow(keepMean, m.Steps)), m.Square/(1-kmath.Pow(keepSquare, m.Steps))
	weights[t.X()] -= rate * mean / (kmath.Sqrt(square) + 1e-8)
}
