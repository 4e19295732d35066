package main

import "github.com/granary/granary/kernels"

//go:generate go tool kernelgen

// queryBlock is the number of queries that share each load of a coordinate.
const queryBlock = 8

// Estimate gives the squared distances, scaled and rounded, from a row to queryBlock
// queries. The rows are stored a coordinate at a time, so that neighbours read
// neighbours, and the queries have been scaled already.
//
//granary:kernel
func Estimate(t kernels.Thread, scale float64, width int, columns, queries, estimates []float64) {
	var sums [queryBlock]float64
	for d := range width {
		x := scale * columns[d*t.SizeX()+t.X()]
		for i := range sums {
			gap := x - queries[(t.Y()*queryBlock+i)*width+d]
			sums[i] += gap * gap
		}
	}
	for i, sum := range sums {
		estimates[(t.Y()*queryBlock+i)*t.SizeX()+t.X()] = sum
	}
}

// Least finds a query's least estimate among every SizeX-th row.
//
//granary:kernel
func Least(t kernels.Thread, rows int, estimates, least []float64) {
	first := t.Y()*rows + t.X()
	v := estimates[first]
	for at := t.SizeX(); at < rows; at += t.SizeX() {
		if at+t.X() < rows {
			v = min(v, estimates[first+at])
		}
	}
	least[t.Y()*t.SizeX()+t.X()] = v
}

// Near numbers each pair of a query and a row, and marks those within the query's bound.
//
//granary:kernel
func Near(t kernels.Thread, estimates, bounds []float64, pairs []uint32, near []bool) {
	i := t.Y()*t.SizeX() + t.X()
	pairs[i], near[i] = uint32(i), estimates[i] <= bounds[t.Y()]
}
