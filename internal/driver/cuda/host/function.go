package host

import (
	"errors"
	"fmt"
	"strings"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/blas"
	"github.com/granary/granary/internal/driver/cuda/driver"
)

// blockLimit caps the block size that occupancy suggests. Of two sizes that fill
// a card equally the driver takes the larger, which leaves more of it idle at the
// end of a range, and all but one multiprocessor idle on a short one.
const blockLimit = 256

// A function is a module with its one kernel.
type function struct {
	*session
	module    driver.Module
	handle    driver.Function
	occupancy accel.Occupancy
	// sizes has that of each parameter, if the driver can tell.
	sizes []int
	sized bool
	// dynamicBytes bounds a launch's dynamic shared memory.
	dynamicBytes int
}

func (s *session) Load(src accel.Source, image []byte) (accel.Function, error) {
	if src.Dialect == blas.Dialect {
		return s.loadProduct(src.Name)
	}
	module, log, err := s.lib.LoadModule(image)
	if errors.Is(err, driver.ErrImage) {
		return nil, &gpu.CompileError{Log: strings.TrimSpace(err.Error() + "\n" + log)}
	}
	if err != nil {
		return nil, s.watch(err)
	}
	f := &function{session: s, module: module}
	if err := f.prepare(src); err != nil {
		return nil, errors.Join(s.watch(err), f.Close())
	}
	return f, nil
}

func (f *function) prepare(src accel.Source) (err error) {
	f.handle, err = f.lib.Function(f.module, src.Entry)
	if driver.Is(err, driver.NotFound) {
		return &gpu.CompileError{Log: fmt.Sprintf(`there is no kernel %s; in CUDA C, declare it extern "C" __global__`, src.Entry)}
	}
	if err != nil {
		return err
	}
	f.sizes, err = f.lib.ParameterSizes(f.handle)
	if f.sized = err == nil; !f.sized && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	// A launch would grow the stacks itself, but it would wait for the whole card to do so.
	local, err := f.lib.FunctionAttribute(f.handle, driver.FunctionLocalBytes)
	if err != nil {
		return err
	}
	if err := f.lib.GrowStack(local); err != nil {
		return fmt.Errorf("no room for %d bytes of local arrays in each of the card's threads; pass a scratch slice: %w", local, err)
	}
	if src.Raw && f.sharedBytes > 0 {
		// Past 48 KiB a kernel must ask.
		static, err := f.lib.FunctionAttribute(f.handle, driver.FunctionSharedBytes)
		if err != nil {
			return err
		}
		f.dynamicBytes = f.sharedBytes - static
		if err := f.lib.SetFunctionAttribute(f.handle, driver.FunctionDynamicShared, f.dynamicBytes); err != nil {
			return err
		}
	}
	return f.measure()
}

func (f *function) measure() (err error) {
	o := &f.occupancy
	if o.MaxGroup, err = f.lib.FunctionAttribute(f.handle, driver.FunctionMaxThreads); err != nil {
		return err
	}
	if o.BestGroup, err = f.lib.BestBlock(f.handle, min(o.MaxGroup, blockLimit)); err != nil {
		return err
	}
	if o.BestGroup == 0 {
		return fmt.Errorf("not one block of the kernel fits on %s; give it less shared memory", f.info.Name)
	}
	return nil
}

func (f *function) Occupancy() accel.Occupancy { return f.occupancy }

func (f *function) Close() error { return f.watch(f.lib.CloseModule(f.module)) }

// checkLaunch refuses a launch that the driver would misread. It takes as many arguments
// as the kernel has, of the kernel's sizes, whatever it was given; and it sees
// only the low 32 bits of each extent.
func (f *function) checkLaunch(shape accel.Shape, args []accel.Value) error {
	items := 1
	for axis := range 3 {
		groups, group := shape.Groups[axis], shape.Group[axis]
		if groups < 1 || groups > f.limits.Groups[axis] || group < 1 || group > f.limits.Group[axis] {
			return fmt.Errorf("cannot launch %v groups of %v; the card's limits are %v and %v", shape.Groups, shape.Group, f.limits.Groups, f.limits.Group)
		}
		items *= group
	}
	if items > f.occupancy.MaxGroup {
		return fmt.Errorf("a group has %d work-items, and this kernel's registers or bounds allow %d", items, f.occupancy.MaxGroup)
	}
	if shape.SharedBytes < 0 || shape.SharedBytes > f.dynamicBytes {
		return fmt.Errorf("%d bytes of dynamic shared memory were asked for, and this kernel may have %d", shape.SharedBytes, f.dynamicBytes)
	}
	if !f.sized {
		return nil
	}
	if len(args) != len(f.sizes) {
		return fmt.Errorf("the kernel has %d parameters and was given %d arguments", len(f.sizes), len(args))
	}
	for i, arg := range args {
		size := 8
		if arg.Bytes != nil {
			size = len(arg.Bytes)
		}
		if size != f.sizes[i] {
			return fmt.Errorf("argument %d has %d bytes and its parameter has %d", i+1, size, f.sizes[i])
		}
	}
	return nil
}
