package main

import "github.com/granary/granary/kernels"

const plateWidth = 1024

func warmed(u []float32, i int) float32 {
	return u[i] + (u[i-1]+u[i+1]+u[i-plateWidth]+u[i+plateWidth]-4*u[i])/8
}

// heat is a step of the heat equation. Both plates have a border of one cell.
//
//granary:kernel
func heat(t kernels.Thread, u, next []float32) {
	i := (t.Y()+1)*plateWidth + t.X() + 1
	next[i] = warmed(u, i)
}
