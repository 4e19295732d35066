package main

import (
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
)

//go:generate go tool kernelgen

// hidden is the number of units in the hidden layer.
const hidden = 32

// Activate works out one hidden unit for each row. The weights are a row of hidden numbers for each
// input, and then the biases. So a work-item has a column of its own, which makes its gradient cheap.
//
//granary:kernel
func Activate(t kernels.Thread, inputs int, weights, rows, units []float64) {
	u := t.X()
	for row := range len(units) / hidden {
		sum := weights[inputs*hidden+u]
		for i := range inputs {
			sum += weights[i*hidden+u] * rows[row*inputs+i]
		}
		units[row*hidden+u] = kmath.Tanh(sum)
	}
}

// score takes weights that have, for each class, one for each unit and then a bias.
func score(weights, units []float64, row, class int) float64 {
	sum := weights[class*(hidden+1)+hidden]
	for u := range hidden {
		sum += weights[class*(hidden+1)+u] * units[row*hidden+u]
	}
	return sum
}

// Loss is the cross-entropy of one row.
//
//granary:kernel
func Loss(t kernels.Thread, weights, units []float64, classes []int32, losses []float64) {
	right, odds := score(weights, units, t.X(), int(classes[t.X()])), 0.0
	for class := range len(weights) / (hidden + 1) {
		odds += kmath.Exp(min(score(weights, units, t.X(), class)-right, 600)) // so the sum stays finite
	}
	losses[t.X()] = kmath.Log(odds)
}

// Classify picks the class with the best score, or the first of several.
//
//granary:kernel
func Classify(t kernels.Thread, weights, units []float64, classes []int32) {
	best, most := 0, score(weights, units, t.X(), 0)
	for class := range len(weights) / (hidden + 1) {
		if x := score(weights, units, t.X(), class); x > most {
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
