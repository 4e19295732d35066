package host

import (
	"unsafe"

	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/blas"
	"github.com/granary/granary/internal/driver/cuda/driver"
)

// A product is cuBLAS's matrix multiply, as a raw kernel of one work-item.
type product struct {
	*blas.Handle
	size int
}

func (s *session) loadProduct(name string) (accel.Function, error) {
	library, err := blas.FindCUBLAS(s.lib.Version, s.arch)
	if err != nil {
		return nil, err
	}
	p := &product{size: 4}
	if name == blas.Name(8) {
		p.size = 8
	}
	if p.Handle, err = library.NewHandle(); err != nil {
		return nil, err
	}
	return p, nil
}

func (*product) Occupancy() accel.Occupancy {
	return accel.Occupancy{MaxGroup: 1, BestGroup: 1}
}

func (p *product) enqueue(q *stream, timed bool, args []accel.Value) error {
	mark := func(event driver.Event) error {
		if !timed {
			return nil
		}
		return q.watch(q.lib.Record(q.handle, event))
	}
	if err := mark(q.start); err != nil {
		return err
	}
	a, b, c := args[1], args[2], args[3]
	shape := *(*blas.Shape)(unsafe.Pointer(&args[0].Bytes[0]))
	if err := p.Multiply(q.handle, p.size, shape, at(a.Buffer, a.Offset), at(b.Buffer, b.Offset), at(c.Buffer, c.Offset)); err != nil {
		return err
	}
	return mark(q.end)
}
