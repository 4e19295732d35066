package grid

import (
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
	"github.com/granary/granary/ringkernel"
)

//go:generate go tool kernelgen

// stir would show a fused multiply-add, a loose division or root, or a flushed denormal.
func stir(x, y float32) float32 {
	return kmath.Sin(x*y+0.1)/kmath.Sqrt(1.5+y*y) + x*0x1p-130*0x1p127
}

//granary:kernel
func stirAll(t kernels.Thread, x, y []float32) { y[t.X()] = stir(x[t.X()], y[t.X()]) }

// A mix depends on each bit of each message, and on their order.
type mix struct {
	Sum   float64
	Level float32
	Count uint32
}

//granary:ring
func mixer(_ ringkernel.Context, m *mix, x float32) mix {
	m.Level = stir(x, m.Level)
	m.Sum = m.Sum*0.999 + float64(m.Level)/3
	m.Count++
	return *m
}
