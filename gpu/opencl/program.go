package opencl

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/signals"
)

// bestGroup is a few of every vendor's waves, and fits every register file.
const bestGroup = 256

func (c *session) options(s accel.Source) string {
	switch {
	case s.Raw:
		return "-cl-kernel-arg-info"
	case s.Resident:
		return c.atomicFlags + " -w"
	}
	return c.flags + " -w"
}

// build returns the log, and a *gpu.CompileError if the source is at fault.
func (c *session) build(program uintptr, s accel.Source) (string, error) {
	id := c.id
	result := cl.BuildProgram.call(program, 1, uintptr(unsafe.Pointer(&id)), uintptr(unsafe.Pointer(cText(c.options(s)))), 0, 0)
	log := about(cl.GetProgramBuildInfo, program, c.id).text(clProgramBuildLog)
	if result == clBuildProgramFailure {
		return "", &gpu.CompileError{Log: log}
	}
	return log, result.check("building " + s.Name)
}

func (c *session) Compile(_ context.Context, s accel.Source) (image []byte, log string, err error) {
	defer signals.Guard()()
	// Macros go in the text, as drivers differ in how they split options.
	var text strings.Builder
	for _, define := range s.Defines {
		macro, value, _ := strings.Cut(define, "=")
		fmt.Fprintf(&text, "#define %s %s\n", macro, value)
	}
	text.WriteString("#line 1\n" + s.Text + "\n")
	var pinner runtime.Pinner
	defer pinner.Unpin()
	source := cText(text.String())
	pinner.Pin(source)
	program, result := cl.CreateProgramWithSource.create(c.context, 1, uintptr(unsafe.Pointer(&source)), 0)
	if err := result.check("creating a program"); err != nil {
		return nil, "", err
	}
	defer func() { err = errors.Join(err, cl.ReleaseProgram.call(program).check("releasing a program")) }()
	if log, err = c.build(program, s); err != nil {
		return nil, "", err
	}
	info := about(cl.GetProgramInfo, program)
	size, err := get[int](info, clProgramBinarySizes)
	if err != nil || size == 0 {
		return nil, log, err
	}
	image = make([]byte, size)
	first := &image[0]
	pinner.Pin(first)
	return image, log, info.ask(clProgramBinaries, unsafe.Sizeof(first), uintptr(unsafe.Pointer(&first)), 0).check("reading a program's binary")
}

// A kernel is a loaded function.
type kernel struct {
	program, handle uintptr
	fit             accel.Occupancy
	// spaces has each parameter's address space, or 0 where the driver does not tell.
	spaces []uint32
	// freeLocal is the local memory that the kernel leaves free.
	freeLocal uint64

	// A kernel holds its arguments, so launches take turns to set them and enqueue.
	mu sync.Mutex
	// shapes has the work-groups that it has been launched with.
	shapes map[[3]int]bool
}

func (c *session) Load(s accel.Source, image []byte) (accel.Function, error) {
	defer signals.Guard()()
	if len(image) == 0 {
		return nil, fmt.Errorf("the driver of %s gives no binary for %s; update it", c.info.ID, s.Name)
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	id, size, first := c.id, len(image), &image[0]
	pinner.Pin(first)
	program, result := cl.CreateProgramWithBinary.create(c.context, 1, uintptr(unsafe.Pointer(&id)), uintptr(unsafe.Pointer(&size)), uintptr(unsafe.Pointer(&first)), 0)
	if err := result.check("loading " + s.Name); err != nil {
		return nil, err
	}
	k := &kernel{program: program, shapes: map[[3]int]bool{}}
	if err := c.prepare(k, s); err != nil {
		return nil, errors.Join(err, k.Close())
	}
	return k, nil
}

func (c *session) prepare(k *kernel, s accel.Source) error {
	if _, err := c.build(k.program, s); err != nil {
		return err
	}
	var result status
	if k.handle, result = cl.CreateKernel.create(k.program, uintptr(unsafe.Pointer(cText(s.Entry)))); result == clInvalidKernelName {
		return fmt.Errorf("the source has no __kernel function %s", s.Entry)
	} else if result != 0 {
		return result.check("creating kernel " + s.Name)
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
	k.fit = accel.Occupancy{MaxGroup: most, BestGroup: best, Resident: c.info.Units}
	local := known[uint64](fit, clKernelLocalMemSize)
	if local > c.localBytes {
		return fmt.Errorf("a group shares %d bytes, and %s has %d for that; share less", local, c.info.ID, c.localBytes)
	}
	k.freeLocal = c.localBytes - local
	count, err := get[uint32](about(cl.GetKernelInfo, k.handle), clKernelNumArgs)
	k.spaces = make([]uint32, count)
	for i := 0; s.Raw && i < len(k.spaces); i++ {
		k.spaces[i] = known[uint32](about(cl.GetKernelArgInfo, k.handle, uintptr(i)), clKernelArgAddressQualifier)
	}
	return err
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
		case space != 0 && (space == clKernelArgAddressLocal) != (i == len(args)):
			return fmt.Errorf("argument %d does not match its parameter: shared memory goes to a last parameter that is __local, and nothing else does", i+1)
		case i == len(args):
			result = cl.SetKernelArg.call(k.handle, index, uintptr(sharedBytes), 0)
		case space != 0 && (space == clKernelArgAddressPrivate) != (args[i].Bytes != nil):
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
