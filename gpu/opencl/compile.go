package opencl

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/signals"
)

// An image is a space for each of the kernel's parameters, a zero, and the driver's
// binary. A driver need only tell the spaces of a program that it built from source.
type space = byte

const (
	unchecked    space = '?' // in emitted code, whose arguments are ours
	valueSpace   space = 'v'
	sharedSpace  space = 's'
	pointerSpace space = 'p'

	// imageForm keeps images of another form out of the cache's keys.
	imageForm = "spaces, binary"
)

// A target is what a child must know to find a device and compile for it.
type target struct{ Model, Options string }

// The child runs no kernel, so it needs no thread for each core.
var compiler = accel.Compiler[target]{Name: name, Env: []string{"POCL_MAX_PTHREAD_COUNT=1"}, Build: build}

func init() { compiler.Serve() }

func (c *session) Compile(ctx context.Context, s accel.Source) (image []byte, log string, err error) {
	return compiler.Compile(ctx, target{c.model, c.options(s)}, s)
}

func (c *session) options(s accel.Source) string {
	switch {
	case s.Raw:
		return "-cl-kernel-arg-info"
	case s.Resident:
		return c.atomicFlags + " -w"
	}
	return c.flags + " -w"
}

// sessions has a child's one for each model. They stay open, since PoCL reads its
// library of functions again for each.
var sessions sync.Map

func build(t target, s accel.Source) (image []byte, log string, err error) {
	if c, ok := sessions.Load(t.Model); ok {
		return c.(*session).compile(s, t.Options)
	}
	found, err := devices(context.Background())
	if err != nil {
		return nil, "", err
	}
	i := slices.IndexFunc(found, func(d *device) bool { return d.model == t.Model })
	if i < 0 {
		return nil, "", fmt.Errorf("it finds no device %s; restart the program after a change of drivers", t.Model)
	}
	c, err := found[i].open()
	if err != nil {
		return nil, "", err
	}
	sessions.Store(t.Model, c)
	return c.compile(s, t.Options)
}

func (c *session) compile(s accel.Source, options string) (image []byte, log string, err error) {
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
	if log, err = c.build(program, s.Name, options); err != nil {
		return nil, "", err
	}
	spaces, err := spacesOf(program, s)
	if err != nil {
		return nil, "", err
	}
	// PoCL makes its machine code now.
	info := about(cl.GetProgramInfo, program)
	size, err := get[int](info, clProgramBinarySizes)
	if err != nil {
		return nil, "", err
	}
	if size == 0 {
		return nil, "", fmt.Errorf("the driver of %s gives no binary for %s; update it", c.info.ID, s.Name)
	}
	image = slices.Concat(spaces, make([]byte, 1+size))
	first := &image[len(spaces)+1]
	pinner.Pin(first)
	return image, log, info.ask(clProgramBinaries, unsafe.Sizeof(first), uintptr(unsafe.Pointer(&first)), 0).check("reading a program's binary")
}

// build returns the log, and a *gpu.CompileError if the source is at fault.
func (c *session) build(program uintptr, name, options string) (string, error) {
	id := c.id
	result := cl.BuildProgram.call(program, 1, uintptr(unsafe.Pointer(&id)), uintptr(unsafe.Pointer(cText(options))), 0, 0)
	log := about(cl.GetProgramBuildInfo, program, c.id).text(clProgramBuildLog)
	if result == clBuildProgramFailure {
		return "", &gpu.CompileError{Log: log}
	}
	return log, result.check("building " + name)
}

func kernelOf(program uintptr, s accel.Source) (uintptr, error) {
	handle, result := cl.CreateKernel.create(program, uintptr(unsafe.Pointer(cText(s.Entry))))
	if result == clInvalidKernelName {
		return 0, &gpu.CompileError{Log: "the source has no __kernel function " + s.Entry}
	}
	return handle, result.check("creating kernel " + s.Name)
}

func spacesOf(program uintptr, s accel.Source) (spaces []space, err error) {
	handle, err := kernelOf(program, s)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, cl.ReleaseKernel.call(handle).check("releasing a kernel")) }()
	count, err := get[uint32](about(cl.GetKernelInfo, handle), clKernelNumArgs)
	spaces = slices.Repeat([]space{unchecked}, int(count))
	for i := 0; s.Raw && i < len(spaces) && err == nil; i++ {
		var qualifier uint32
		switch qualifier, err = get[uint32](about(cl.GetKernelArgInfo, handle, uintptr(i)), clKernelArgAddressQualifier); qualifier {
		case clKernelArgAddressPrivate:
			spaces[i] = valueSpace
		case clKernelArgAddressLocal:
			spaces[i] = sharedSpace
		default:
			spaces[i] = pointerSpace
		}
	}
	return spaces, err
}
