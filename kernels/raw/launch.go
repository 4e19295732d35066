package raw

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// A Launch is a kernels.Message for one run of a raw kernel.
type Launch struct {
	Kernel *Kernel
	// Over counts work-items, not blocks. CUDA rounds it up to whole blocks, so the
	// kernel there compares its index with a bound of its own. OpenCL does not,
	// and Group must divide it.
	Over kernels.Extent
	// Group is the shape of a block or work-group; the zero value leaves that to
	// the device.
	Group kernels.Extent
	// SharedBytes is CUDA's dynamic shared memory. On OpenCL it goes to a last
	// parameter that is __local and has no Arg.
	SharedBytes int
	// Args has one for each parameter.
	Args []Arg
}

// An Arg is one argument, made by Value, In or InOut.
type Arg struct {
	param  gpu.Param
	region pool.Region
	err    error
}

// Value passes v by value, in Go's layout. T is a bool or a number of a stated
// width (so not int), or an array or struct of those.
func Value[T any](v T) Arg {
	if t := reflect.TypeFor[T](); slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Interface}, t.Kind()) || binary.Size(v) <= 0 {
		return Arg{err: fmt.Errorf("%v has no layout that C shares; use types such as int32 and float64, and arrays and structs of them", t)}
	}
	return Arg{param: gpu.Param{Size: pool.SizeOf[T]()}, region: pool.HostRegion([]T{v})}
}

// In passes a pointer to elements that the kernel only reads. It is null if
// there are none.
func In[T any](s memory.Slice[T]) Arg {
	if b, isBuffer := s.(*memory.Buffer[T]); s == nil || isBuffer && b == nil {
		return Arg{}
	}
	return Arg{param: gpu.Param{Slice: true, Size: pool.SizeOf[T](), Read: true}, region: pool.RegionOf[T](s)}
}

// InOut is In for elements that the kernel may write. A host slice is copied back.
func InOut[T any](s memory.Slice[T]) Arg {
	a := In(s)
	a.param.Written = a.param.Slice
	return a
}

func (a Arg) appendForm(key []byte) []byte {
	form := uint64(a.param.Size) << 2
	if a.param.Slice {
		form |= 1
	}
	if a.param.Written {
		form |= 2
	}
	return binary.AppendUvarint(key, form)
}

// BindLaunch makes Launch a kernels.Message.
func (m Launch) BindLaunch(l *kernels.Launch) {
	c := (*launch.Sealed)(l).Call()
	if m.Kernel == nil || m.Kernel.code.Raw == nil {
		c.Fail(fmt.Errorf("%w: Kernel is not set; give it the result of raw.CUDA, raw.PTX or raw.OpenCL", kernels.ErrMessage))
		return
	}
	c.Name, c.Size, c.Group, c.SharedBytes = m.Kernel.code.Name, m.Over.Size(), m.Group.Size(), m.SharedBytes
	c.Fail(m.Kernel.err)
	c.Fail(m.Over.Err())
	if m.Group != (kernels.Extent{}) && (m.Group.Err() != nil || m.Group.Len() == 0) {
		c.Fail(fmt.Errorf("%w: Group is no shape; give it a kernels.Range of sizes from 1 up, or leave it out", kernels.ErrMessage))
	}
	if m.SharedBytes < 0 {
		c.Fail(fmt.Errorf("%w: SharedBytes is %d", kernels.ErrMessage, m.SharedBytes))
	}
	for i, a := range m.Args {
		switch {
		case a.err != nil:
			c.Fail(fmt.Errorf("%w: argument %d: %w", kernels.ErrMessage, i+1, a.err))
		case a.param == gpu.Param{}:
			c.Fail(fmt.Errorf("%w: argument %d is not set; give it a value, a buffer, a view or memory.Host(slice)", kernels.ErrMessage, i+1))
		case a.param.Slice:
			c.Args = append(c.Args, a.region)
		default:
			c.AddValue(a.region.Host)
		}
	}
	if c.Err == nil {
		c.Kernel = m.Kernel.form(m.Args)
	}
}
