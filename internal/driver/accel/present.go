package accel

import (
	"path/filepath"
	"runtime"
)

// deviceFiles are how Linux's drivers for GPUs are reached.
var deviceFiles = []string{"dri/renderD*", "nvidia[0-9]*", "kfd", "dxg", "mali*", "kgsl*", "galcore", "accel/*"}

// MayHaveGPU is false if this machine surely has none. It loads no driver.
func MayHaveGPU() bool {
	for _, pattern := range deviceFiles {
		if found, _ := filepath.Glob("/dev/" + pattern); len(found) > 0 {
			return true
		}
	}
	return runtime.GOOS != "linux"
}
