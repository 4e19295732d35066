//go:build !((linux || darwin) && (amd64 || arm64))

package opencl

import (
	"fmt"
	"runtime"
)

func load() error {
	return fmt.Errorf("OpenCL is used on Linux and macOS on amd64 or arm64, and this is %s on %s", runtime.GOOS, runtime.GOARCH)
}

func invoke(function, []uintptr) uintptr { panic("no library is open") }

func threadStack() int { return 0 }
