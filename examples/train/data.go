package main

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/granary/granary/examples/internal/table"
)

const (
	maxInputs, maxClasses = 4096, 1000
	// maxScaled bounds a scaled input, so that no row of the test overflows a sum.
	maxScaled = 1e100
)

// A set is rows of inputs, one after another, and their classes if it has any.
type set struct {
	inputs  int
	values  []float64
	classes []int32
}

func (s *set) rows() int { return len(s.values) / s.inputs }

// read closes the text. Given the number of inputs, it takes rows with a class or without.
func read(text *table.Text, notes io.Writer, inputs int) (*set, error) {
	defer text.Close()
	r, err := table.NewHeaderless(text, notes)
	if err != nil {
		return nil, err
	}
	s, first := &set{inputs: inputs}, 0
	for r.Next() {
		if first == 0 {
			switch n := r.Columns(); {
			case inputs > 0 && n != inputs && n != inputs+1:
				return nil, fmt.Errorf("%s: line %d has %d columns: want the %d of the training rows, or all but their class", text.Name, r.Line(), n, inputs+1)
			case inputs == 0 && (n < 2 || n > maxInputs+1):
				return nil, fmt.Errorf("%s: line %d has %d column(s): want 1 to %d inputs, and then the class", text.Name, r.Line(), n, maxInputs)
			case inputs == 0:
				s.inputs = n - 1
			}
			first = r.Line()
		}
		for column := range s.inputs {
			s.values = append(s.values, r.Float(column))
		}
		if r.Columns() > s.inputs {
			class := r.Float(s.inputs)
			if class < 0 || class >= maxClasses || class != math.Trunc(class) {
				r.Reject(s.inputs, fmt.Sprintf("is not a class: want a whole number from 0 to %d", maxClasses-1))
			}
			s.classes = append(s.classes, int32(class))
		}
	}
	switch err := r.Err(); {
	case err != nil && len(s.values) == s.inputs && r.Line() == first:
		return nil, fmt.Errorf("%w; if that line is a header or a title, put # before it", err)
	case err != nil:
		return nil, err
	case s.inputs == 0:
		return nil, fmt.Errorf("%s has no rows to learn from: want a row of numbers for each, with its class last", text.Name)
	}
	return s, nil
}

// scaling returns each input's mean and standard deviation. It works in units of the largest
// value, so that no square overflows or vanishes.
func (s *set) scaling() (means, deviations []float64) {
	means, deviations = make([]float64, s.inputs), make([]float64, s.inputs)
	column, n := make([]float64, s.rows()), float64(s.rows())
	for i := range means {
		for row := range column {
			column[row] = s.values[row*s.inputs+i]
		}
		least, most := slices.Min(column), slices.Max(column)
		if means[i] = least; least == most {
			continue
		}
		unit, sum, squares := max(-least, most), 0.0, 0.0
		for _, x := range column {
			sum += x / unit
		}
		for _, x := range column {
			squares = math.FMA(x/unit-sum/n, x/unit-sum/n, squares)
		}
		means[i], deviations[i] = sum/n*unit, math.Sqrt(squares/n)*unit
	}
	return means, deviations
}

// scale makes an input 0 if it never varied in training.
func (s *set) scale(means, deviations []float64) {
	for at, x := range s.values {
		i := at % s.inputs
		if s.values[at] = 0; deviations[i] > 0 {
			s.values[at] = min(max((x/2-means[i]/2)/deviations[i]*2, -maxScaled), maxScaled)
		}
	}
}

// spirals is the sample: three arms that no straight line can tell apart.
func spirals(seed uint64, rows int) *set {
	s, random := &set{inputs: 2}, rand.New(rand.NewPCG(seed, 0))
	for row := range rows {
		radius := 0.1 + random.Float64()
		y, x := math.Sincos(2*math.Pi*float64(row%3)/3 + 5*radius + random.Float64())
		s.values, s.classes = append(s.values, radius*x, radius*y), append(s.classes, int32(row%3))
	}
	return s
}
