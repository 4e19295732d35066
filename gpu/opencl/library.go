//go:build (linux || darwin) && (amd64 || arm64)

package opencl

import (
	"fmt"
	"reflect"
	"runtime"
	"syscall"

	"github.com/ebitengine/purego"
)

// load opens the loader, which finds the vendors' drivers, and fills in cl.
func load() error {
	path := "libOpenCL.so.1"
	if runtime.GOOS == "darwin" {
		path = "/System/Library/Frameworks/OpenCL.framework/OpenCL"
	}
	handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return fmt.Errorf("%w; install the OpenCL loader (on Debian, ocl-icd-libopencl1) and %s", err, installDriver)
	}
	for field, value := range reflect.ValueOf(&cl).Elem().Fields() {
		address, err := purego.Dlsym(handle, "cl"+field.Name)
		if err != nil && field.Tag == "" {
			return fmt.Errorf("%s lacks cl%s; install a loader for OpenCL 1.2 or later", path, field.Name)
		}
		value.SetUint(uint64(address))
	}
	return nil
}

func invoke(f function, args []uintptr) uintptr {
	if simulator.present {
		simulator.Lock()
		defer simulator.Unlock()
	}
	result, _, _ := purego.SyscallN(uintptr(f), args...)
	return result
}

// threadStack is the least stack that the C library gives a driver's thread. glibc
// takes the process's limit or, if there is none, 2 MiB.
func threadStack() int {
	if runtime.GOOS == "darwin" {
		return 512 << 10
	}
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_STACK, &limit); err != nil || int64(limit.Cur) <= 0 {
		return 2 << 20
	}
	return int(limit.Cur)
}
