package testdata

import "github.com/granary/granary/kernels"

//granary:kernel
func Saxpy(t kernels.Thread, a float32, x, y []float32) {
	y[t.X()] += a * x[t.X()]
}

type Body struct {
	Fixed bool
	Pos   [2]float64
	ID    int32
}

type Scene struct {
	Step   float64
	Bodies []Body
}

//granary:kernel
func Move(t kernels.Thread, s Scene, speeds kernels.Matrix[float64], timeout int32) {
	if b := &s.Bodies[t.X()]; !b.Fixed {
		b.Pos[0] += s.Step * speeds.At(t.X(), 0)
		b.Pos[1] += s.Step * speeds.At(t.X(), 1)
		b.ID += timeout
	}
}

//granary:kernel
func Spin(t kernels.Thread) {
	for {
	}
}
