package device

import (
	"fmt"
	"log/slog"
	"runtime"

	"github.com/granary/granary/gpu"
	_ "github.com/granary/granary/kernels/kmath" // compiled kernels call it in place of package math
)

// Options tune a device. The zero value is the default.
type Options struct {
	// Logger takes restarts and fallbacks; nil means slog.Default.
	Logger *slog.Logger
	// Threads is the most host threads that one launch runs on; 0 means GOMAXPROCS.
	Threads int
	// MemoryLimit bounds the bytes in buffers; 0 means three quarters of the
	// device's memory.
	MemoryLimit int64
	// MaxLaunches bounds the launches that run at once; the callers of others
	// wait. 0 means twice GOMAXPROCS, and at least 16.
	MaxLaunches int
	// Needs are the features that the device must have, and NeedsMemory its least
	// size in bytes. Open takes the best device that meets both.
	Needs       gpu.Feature
	NeedsMemory int64
	// Supervision tunes self-tests, restarts and the breaker.
	Supervision Supervision
}

// Complete checks options, and fills in their defaults.
func Complete(o Options) (Options, error) {
	if o.MemoryLimit < 0 || o.MaxLaunches < 0 {
		return o, fmt.Errorf("MemoryLimit is %d and MaxLaunches is %d, and neither may be negative; 0 means the default", o.MemoryLimit, o.MaxLaunches)
	}
	if o.Logger == nil {
		o.Logger = slog.Default()
	}
	if o.MaxLaunches == 0 {
		o.MaxLaunches = max(16, 2*runtime.GOMAXPROCS(0))
	}
	err := o.Supervision.complete()
	return o, err
}
