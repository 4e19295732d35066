// Package driver is the part of NVIDIA's driver API that Granary uses, and the
// same part of AMD's HIP runtime, bound at run time. A context is current per thread, so
// apart from the methods that take a Device, each must be called on a locked thread after
// [Library.SetCurrent].
package driver

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"unsafe"

	"github.com/granary/granary/internal/driver/cuda/nvrtc"
	"github.com/granary/granary/internal/driver/cuda/symbol"
)

// Variable names the driver's library, in place of the usual search.
const Variable = "GRANARY_CUDA_DRIVER"

const (
	soname = "libcuda.so.1"
	oldest = 12000

	installDriver = "install NVIDIA's driver, release 525 or later"
)

// places follow the loader's own: container runtimes, WSL and NixOS put the
// driver where the loader may not look.
var places = []string{
	soname, "/usr/local/nvidia/lib64/" + soname, "/usr/local/nvidia/lib/" + soname,
	"/usr/lib/wsl/lib/" + soname, "/run/opengl-driver/lib/" + soname,
}

// A Library is an initialised driver.
type Library struct {
	Path string
	// Version is the newest CUDA that it supports, as 1000 × major + 10 × minor,
	// or HIP's own, as 10,000,000 × major + 100,000 × minor + the build.
	Version int
	// NoCard is the error for a library that works and offers no card.
	NoCard error
	api
}

var loaded struct {
	sync.Mutex
	byPath map[string]*Library
}

// A vendor says how to start its library, and what to tell of one that is missing.
type vendor struct {
	start func(*symbol.Library) (*Library, error)
	// unnamed is the remedy when variable names no library, and absent the error when a search finds none.
	variable, unnamed, install, absent string
}

var nvidia = vendor{
	start: start, variable: Variable, unnamed: "set it to the path of " + soname, install: installDriver,
	absent: soname + " was not found; if this machine has an NVIDIA card, " + installDriver + ", or set " + Variable + " to the library's path",
}

// Load finds and initialises NVIDIA's driver. The error gives the cause and the remedy.
func Load() (*Library, error) {
	if chosen := os.Getenv(Variable); chosen != "" {
		return Open(chosen)
	}
	return nvidia.open(false, places...)
}

// Open initialises NVIDIA's driver at a path.
func Open(path string) (*Library, error) { return nvidia.open(true, path) }

// open initialises the first library that is at one of the paths, which a user may have named.
func (v vendor) open(named bool, paths ...string) (*Library, error) {
	loaded.Lock()
	defer loaded.Unlock()
	var broken, last error
	for _, path := range paths {
		if l := loaded.byPath[path]; l != nil {
			return l, nil
		}
		so, err := symbol.Open(path)
		if last = err; err != nil {
			if broken == nil && !strings.Contains(err.Error(), path+": cannot open") {
				broken = err
			}
			continue
		}
		l, err := v.start(so)
		if err != nil {
			return nil, err
		}
		if loaded.byPath == nil {
			loaded.byPath = map[string]*Library{}
		}
		loaded.byPath[path] = l
		return l, nil
	}
	switch {
	case named:
		return nil, fmt.Errorf("%s: %w; %s, or unset it", v.variable, cmp.Or(broken, last), v.unnamed)
	case broken != nil:
		return nil, fmt.Errorf("%w; %s", broken, v.install)
	}
	return nil, errors.New(v.absent)
}

func start(so *symbol.Library) (*Library, error) {
	l := &Library{Path: so.Path, NoCard: errNoCard, api: declare()}
	// The version comes first, since it explains a missing function.
	if err := so.Bind(l.version, l.errorName, l.errorString); err != nil {
		return nil, fmt.Errorf("%w, so it is not a CUDA driver; %s", err, installDriver)
	}
	var version int32
	if err := l.call(l.version, uintptr(unsafe.Pointer(&version))); err != nil {
		return nil, l.explain(err)
	}
	if l.Version = int(version); l.Version < oldest {
		return nil, fmt.Errorf("the driver (%s) supports CUDA %s, and %s is the oldest that will do; %s", l.Path, nvrtc.Release(l.Version), nvrtc.Release(oldest), installDriver)
	}
	if err := so.Bind(l.table...); err != nil {
		return nil, fmt.Errorf("%w; %s", err, installDriver)
	}
	if err := l.call(l.init, 0); err != nil {
		return nil, l.explain(err)
	}
	return l, nil
}

var errNoCard = errors.New("the driver sees no card; check nvidia-smi and CUDA_VISIBLE_DEVICES, and that a container was given the GPU")

// explain words a failure to start.
func (l *Library) explain(err error) error {
	switch {
	case Is(err, StubLibrary):
		return fmt.Errorf("%s is the toolkit's stub, which is only for linking; take its folder off the library path, and %s", l.Path, installDriver)
	case Is(err, NoDevice):
		return errNoCard
	case Is(err, DriverMismatch), Is(err, CompatUnsupported):
		return fmt.Errorf("%s does not match the kernel's NVIDIA module (%w); restart the machine after an upgrade, and keep cuda-compat off the library path", l.Path, err)
	case Is(err, SystemNotReady):
		return fmt.Errorf("%w; start NVIDIA's system services, such as nvidia-fabricmanager", err)
	}
	return fmt.Errorf("the driver (%s) does not start: %w; check that nvidia-smi works", l.Path, err)
}
