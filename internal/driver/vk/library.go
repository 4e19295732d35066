//go:build (linux || darwin) && (amd64 || arm64)

package vk

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/ebitengine/purego"
)

// loaders are tried in order. On macOS the driver serves without a loader, and dyld does not look in Homebrew's folder.
var loaders = map[string][]string{
	"linux":   {"libvulkan.so.1"},
	"android": {"libvulkan.so"},
	"darwin":  {"libvulkan.1.dylib", "/opt/homebrew/lib/libvulkan.1.dylib", "/usr/local/lib/libvulkan.1.dylib", "libMoltenVK.dylib", "/opt/homebrew/lib/libMoltenVK.dylib"},
}

// openLoader returns vkGetInstanceProcAddr.
func openLoader() (function, error) {
	var errs []error
	for _, path := range loaders[runtime.GOOS] {
		handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
		if err == nil {
			address, err := purego.Dlsym(handle, "vkGetInstanceProcAddr")
			return function(address), err
		}
		errs = append(errs, err)
	}
	return 0, fmt.Errorf("%w; install the Vulkan loader (on Debian, libvulkan1) and %s", errors.Join(errs[:min(1, len(errs))]...), InstallDriver)
}

func invoke(f function, args []uintptr) uintptr {
	result, _, _ := purego.SyscallN(uintptr(f), args...)
	return result
}
