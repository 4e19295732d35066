//go:build !((linux || darwin) && (amd64 || arm64))

package vk

import (
	"fmt"
	"runtime"
)

func openLoader() (function, error) {
	return 0, fmt.Errorf("the Vulkan back end is for Linux, Android and macOS on amd64 or arm64, and this is %s on %s", runtime.GOOS, runtime.GOARCH)
}

func invoke(function, []uintptr) uintptr { panic("no library is open") }
