package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/gpu/opencl"
	"github.com/granary/granary/internal/driver/signals"
)

// A poclQueue launches one kernel on PoCL with none of Granary between: an
// enqueue and a finish. The kernel's one argument is words, in fine-grained
// shared memory, so that a message and its reply need no call of their own.
type poclQueue struct {
	// device is PoCL's id in Granary.
	device string
	words  *[8]uint64

	library, context, queue, program, kernel uintptr
	enqueue, finish                          uintptr
	args                                     []uintptr
	err                                      error
}

// call keeps the first error, and does nothing after it.
//
//go:uintptrescapes
func (q *poclQueue) call(name string, args ...uintptr) (result uintptr) {
	if q.err != nil {
		return 0
	}
	function, err := purego.Dlsym(q.library, name)
	if q.err = err; err != nil {
		return 0
	}
	result, _, _ = purego.SyscallN(function, args...)
	if makes := strings.HasPrefix(name, "clCreate") || name == "clSVMAlloc"; makes && result == 0 || !makes && name != "clSVMFree" && int32(result) != 0 {
		q.err = fmt.Errorf("%s failed (%d)", name, int32(result))
	}
	return result
}

var oneItem uintptr = 1

func newPoclQueue(ctx context.Context, body string) (*poclQueue, error) {
	const (
		cpuDevice, deviceName = 1 << 1, 0x102B
		fineGrained           = 1<<0 | 1<<10
	)
	listed, err := opencl.Backend().Devices(ctx)
	if err != nil {
		return nil, err
	}
	defer signals.Guard()()
	q := new(poclQueue)
	q.library, q.err = purego.Dlopen("libOpenCL.so.1", purego.RTLD_NOW)
	var platforms [16]uintptr
	var device uintptr
	q.call("clGetPlatformIDs", uintptr(len(platforms)), uintptr(unsafe.Pointer(&platforms)), 0)
	for _, platform := range platforms {
		var name [256]byte
		if platform != 0 && device == 0 {
			q.call("clGetPlatformInfo", platform, 0x0902, uintptr(len(name)), uintptr(unsafe.Pointer(&name)), 0)
		}
		if strings.HasPrefix(string(name[:]), "Portable Computing Language") {
			q.call("clGetDeviceIDs", platform, cpuDevice, 1, uintptr(unsafe.Pointer(&device)), 0)
			q.call("clGetDeviceInfo", device, deviceName, uintptr(len(name)), uintptr(unsafe.Pointer(&name)), 0)
			text, _, _ := strings.Cut(string(name[:]), "\x00")
			if at := slices.IndexFunc(listed, func(d gpu.Info) bool { return d.Name == strings.TrimSpace(text) }); at >= 0 {
				q.device = listed[at].ID
			}
		}
	}
	if q.device == "" {
		return nil, errors.Join(q.err, errors.New("the baseline needs PoCL; install pocl-opencl-icd"))
	}
	source := &[]byte("__kernel void k(__global ulong *w) {" + body + "}\x00")[0]
	q.context = q.call("clCreateContext", 0, 1, uintptr(unsafe.Pointer(&device)), 0, 0, 0)
	q.queue = q.call("clCreateCommandQueue", q.context, device, 0, 0)
	q.program = q.call("clCreateProgramWithSource", q.context, 1, uintptr(unsafe.Pointer(&source)), 0, 0)
	q.call("clBuildProgram", q.program, 0, 0, 0, 0, 0)
	q.kernel = q.call("clCreateKernel", q.program, uintptr(unsafe.Pointer(&[]byte("k\x00")[0])), 0)
	words := q.call("clSVMAlloc", q.context, fineGrained, unsafe.Sizeof(*q.words), 0)
	if q.call("clSetKernelArgSVMPointer", q.kernel, 0, words); q.err != nil {
		return nil, q.err
	}
	q.words = *(**[8]uint64)(unsafe.Pointer(&words))
	q.enqueue, _ = purego.Dlsym(q.library, "clEnqueueNDRangeKernel") // listing the devices found both
	q.finish, _ = purego.Dlsym(q.library, "clFinish")
	one := uintptr(unsafe.Pointer(&oneItem))
	q.args = []uintptr{q.queue, q.kernel, 1, 0, one, one, 0, 0, 0}
	err = q.launch() // PoCL compiles now
	*q.words = [8]uint64{}
	return q, err
}

func (q *poclQueue) launch() error {
	status, _, _ := purego.SyscallN(q.enqueue, q.args...)
	if int32(status) == 0 {
		status, _, _ = purego.SyscallN(q.finish, q.args[:1]...)
	}
	if int32(status) != 0 {
		return fmt.Errorf("PoCL's launch failed (%d)", int32(status))
	}
	return nil
}

func (q *poclQueue) close() error {
	q.call("clSVMFree", q.context, uintptr(unsafe.Pointer(q.words)))
	q.call("clReleaseKernel", q.kernel)
	q.call("clReleaseProgram", q.program)
	q.call("clReleaseCommandQueue", q.queue)
	q.call("clReleaseContext", q.context)
	return q.err
}
