package opencl

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/signals"
)

// bestGroup is a few of every vendor's waves, and fits every register file.
const bestGroup = 256

// A kernel is a loaded function.
type kernel struct {
	program, handle uintptr
	fit             accel.Occupancy
	// spaces has the kind of each parameter.
	spaces []space
	// freeLocal is the local memory that the kernel leaves free.
	freeLocal uint64

	// A kernel holds its arguments, so launches take turns to set them and enqueue.
	mu sync.Mutex
}

func (c *session) Load(s accel.Source, image []byte) (accel.Function, error) {
	defer signals.Guard()()
	spaces, image, _ := bytes.Cut(image, []byte{0})
	image = bytes.Clone(image) // which aligns it
	var pinner runtime.Pinner
	defer pinner.Unpin()
	id, size, first := c.id, len(image), &image[0]
	pinner.Pin(first)
	program, result := cl.CreateProgramWithBinary.create(c.context, 1, uintptr(unsafe.Pointer(&id)), uintptr(unsafe.Pointer(&size)), uintptr(unsafe.Pointer(&first)), 0)
	if err := result.check("loading " + s.Name); err != nil {
		return nil, err
	}
	k := &kernel{program: program, spaces: bytes.Clone(spaces)}
	if err := c.prepare(k, s); err != nil {
		return nil, errors.Join(err, k.Close())
	}
	return k, nil
}

func (c *session) prepare(k *kernel, s accel.Source) error {
	if _, err := c.build(k.program, s.Name, c.options(s)); err != nil {
		return err
	}
	var err error
	if k.handle, err = kernelOf(k.program, s); err != nil {
		return err
	}
	fit := about(cl.GetKernelWorkGroupInfo, k.handle, c.id)
	most, err := get[int](fit, clKernelWorkGroupSize)
	if err != nil {
		return err
	}
	best := min(most, bestGroup)
	if wave := known[int](fit, clKernelPreferredWorkGroupSizeMultiple); wave > 0 && wave <= best {
		best -= best % wave
	}
	k.fit = accel.Occupancy{MaxGroup: most, BestGroup: best}
	local := known[uint64](fit, clKernelLocalMemSize)
	if local > c.localBytes {
		return fmt.Errorf("a group shares %d bytes, and %s has %d for that; share less", local, c.info.ID, c.localBytes)
	}
	k.freeLocal = c.localBytes - local
	return nil
}

func (k *kernel) Occupancy() accel.Occupancy { return k.fit }

func (k *kernel) Close() (err error) {
	if k.handle != 0 {
		err = cl.ReleaseKernel.call(k.handle).check("releasing a kernel")
	}
	return errors.Join(err, cl.ReleaseProgram.call(k.program).check("releasing a program"))
}

// bind refuses what does not match the parameters: a driver would take a number
// for a pointer, and follow it.
func (k *kernel) bind(args []accel.Value, sharedBytes int) error {
	given := len(args) + min(sharedBytes, 1)
	if given != len(k.spaces) {
		return fmt.Errorf("the kernel has %d parameters, and got %d arguments", len(k.spaces), given)
	}
	if uint64(sharedBytes) > k.freeLocal {
		return fmt.Errorf("%d bytes of shared memory are more than the %d that are free", sharedBytes, k.freeLocal)
	}
	for i, space := range k.spaces {
		var result status
		switch index := uintptr(i); {
		case space != unchecked && (space == sharedSpace) != (i == len(args)):
			return fmt.Errorf("argument %d does not match its parameter: shared memory goes to a last parameter that is __local, and nothing else does", i+1)
		case i == len(args):
			result = cl.SetKernelArg.call(k.handle, index, uintptr(sharedBytes), 0)
		case space != unchecked && (space == valueSpace) != (args[i].Bytes != nil):
			return fmt.Errorf("argument %d does not match its parameter: a pointer takes a slice, and any other type a value", i+1)
		case args[i].Bytes != nil:
			result = cl.SetKernelArg.call(k.handle, index, uintptr(len(args[i].Bytes)), uintptr(unsafe.Pointer(&args[i].Bytes[0])))
		case args[i].Buffer == nil:
			result = cl.SetKernelArg.call(k.handle, index, unsafe.Sizeof(index), uintptr(unsafe.Pointer(&noObject)))
		case shared(args[i].Buffer):
			result = cl.SetKernelArgSVMPointer.call(k.handle, index, args[i].Buffer.Handle+uintptr(args[i].Offset))
		default:
			result = cl.SetKernelArg.call(k.handle, index, unsafe.Sizeof(index), uintptr(unsafe.Pointer(&args[i].Buffer.Handle)))
		}
		if result != 0 {
			return fmt.Errorf("argument %d does not match its parameter (%w); check its type's size", i+1, result)
		}
	}
	return nil
}

var noObject uintptr
