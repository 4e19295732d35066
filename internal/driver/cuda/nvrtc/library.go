// Package nvrtc finds NVIDIA's run-time compiler and turns CUDA C into images
// that a driver loads. It needs neither a driver nor a card.
package nvrtc

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/granary/granary/internal/driver/cuda/symbol"
)

// oldest is the first release that is supported, written as the driver writes its own.
const oldest = 12000

// A Library is one NVRTC. Its methods may be called at once.
type Library struct {
	Path string
	// Version is 1000 × major + 10 × minor.
	Version int
	// archs lists the compute capabilities that it knows, as 10 × major + minor, rising.
	archs []int32
	api
}

type api struct {
	table symbol.Table

	Programs
	version, archCount, archList, cubinSize, cubin, ptxSize, ptx *symbol.Func
}

func declare() (a api) {
	t := &a.table
	a.version = t.Add("nvrtcVersion", "int *, int *")
	a.archCount = t.Add("nvrtcGetNumSupportedArchs", "int *")
	a.archList = t.Add("nvrtcGetSupportedArchs", "int *")
	a.Programs = DeclarePrograms(t, "nvrtc")
	a.cubinSize = t.Add("nvrtcGetCUBINSize", "nvrtcProgram, size_t *")
	a.cubin = t.Add("nvrtcGetCUBIN", "nvrtcProgram, char *")
	a.ptxSize = t.Add("nvrtcGetPTXSize", "nvrtcProgram, size_t *")
	a.ptx = t.Add("nvrtcGetPTX", "nvrtcProgram, char *")
	return a
}

var loaded struct {
	sync.Mutex
	byPath map[string]*Library
}

// Open loads the library at path, once in a process.
func Open(path string) (*Library, error) {
	loaded.Lock()
	defer loaded.Unlock()
	if l := loaded.byPath[path]; l != nil {
		return l, nil
	}
	so, err := symbol.Open(path)
	if err != nil {
		return nil, err
	}
	l := &Library{Path: path, api: declare()}
	if err := so.Bind(l.table...); err != nil {
		return nil, err
	}
	var major, minor, count int32
	if l.version.Call(uintptr(unsafe.Pointer(&major)), uintptr(unsafe.Pointer(&minor))) != success ||
		l.archCount.Call(uintptr(unsafe.Pointer(&count))) != success || count <= 0 {
		return nil, fmt.Errorf("%s does not answer, so it may be a stub that is meant for linking", path)
	}
	if l.Version = int(1000*major + 10*minor); l.Version < oldest {
		return nil, fmt.Errorf("%s is NVRTC %s, and %s is the oldest that will do", path, Release(l.Version), Release(oldest))
	}
	l.archs = make([]int32, count)
	if err := check(l.archList, l.archList.Call(uintptr(unsafe.Pointer(&l.archs[0])))); err != nil {
		return nil, err
	}
	slices.Sort(l.archs)
	if filepath.IsAbs(path) {
		// NVRTC opens this by its bare name, and not every build looks beside itself.
		// If it is nowhere, the first compilation says so.
		_, _ = symbol.Open(filepath.Join(filepath.Dir(path), "libnvrtc-builtins.so."+Release(l.Version)))
	}
	if loaded.byPath == nil {
		loaded.byPath = map[string]*Library{}
	}
	loaded.byPath[path] = l
	return l, nil
}

// Release words a version of NVRTC or of the driver, as in "12.9".
func Release(version int) string { return fmt.Sprintf("%d.%d", version/1000, version%1000/10) }

// A Compiler is a Library set up for one kind of card.
type Compiler struct {
	*Library
	// Arch is the target, as in "sm_90", or "compute_90" for PTX.
	Arch string
}

// PTX reports whether the images are PTX, which the driver must finish compiling.
func (c Compiler) PTX() bool { return strings.HasPrefix(c.Arch, "compute_") }

// tegras are the capabilities of NVIDIA's systems on a chip. Their numbers lie among
// the others', but a cubin for one runs on that one alone, and none other runs there.
// CUDA 13 renamed 101 to 110.
var tegras = []int32{53, 62, 72, 87, 88, 101, 110}

// For chooses the target for a card of compute capability arch (10 × major +
// minor) under a driver of the given version.
//
// A cubin is preferred, since any driver of the same major release or a later one
// loads it, while a driver refuses PTX from a compiler newer than itself. A cubin
// also runs on later cards of its own major capability. Any other card that this
// library does not know gets PTX.
func (l *Library) For(arch, driver int) (Compiler, error) {
	name := fmt.Sprintf("%s is NVRTC %s", l.Path, Release(l.Version))
	if l.Version/1000 > driver/1000 {
		return Compiler{}, fmt.Errorf("%s, whose code a driver for CUDA %s cannot load", name, Release(driver))
	}
	nearest := 0
	for _, known := range l.archs {
		if int(known) == arch || int(known) < arch && !slices.Contains(tegras, known) {
			nearest = int(known)
		}
	}
	if nearest == 0 {
		return Compiler{}, fmt.Errorf("%s, which no longer compiles for sm_%d", name, arch)
	}
	if nearest == arch || nearest/10 == arch/10 && !slices.Contains(tegras, int32(arch)) {
		return Compiler{l, fmt.Sprintf("sm_%d", nearest)}, nil
	}
	if l.Version > driver {
		return Compiler{}, fmt.Errorf("%s, which does not know sm_%d, and a driver for CUDA %s refuses its PTX", name, arch, Release(driver))
	}
	return Compiler{l, fmt.Sprintf("compute_%d", nearest)}, nil
}

// Find returns the first NVRTC on this machine that makes cubins for the card and
// driver, or else the first that makes PTX for them. The error gives the remedy.
func Find(arch, driver int) (Compiler, error) {
	var ptx Compiler
	var reasons []string
	for _, path := range candidates() {
		l, err := Open(path)
		if err != nil {
			if !slices.Contains(sonames, path) || !strings.Contains(err.Error(), path+": cannot open") {
				reasons = append(reasons, err.Error())
			}
			continue
		}
		switch c, err := l.For(arch, driver); {
		case err != nil:
			reasons = append(reasons, err.Error())
		case !c.PTX():
			return c, nil
		case ptx.Library == nil:
			ptx = c
		}
	}
	if ptx.Library != nil {
		return ptx, nil
	}
	problem := "NVRTC, the run-time compiler, was not found"
	if len(reasons) > 0 {
		problem = "no usable NVRTC was found (" + strings.Join(reasons, "; ") + ")"
	}
	return Compiler{}, errors.New(problem + fmt.Sprintf("; install NVRTC %d (the CUDA toolkit, or cuda-nvrtc from conda-forge) and, unless it is in a usual place, set %s to its folder", NewestRelease(arch, driver), Variable))
}

// NewestRelease is the last major release of the toolkit that suits a card and a
// driver for CUDA 12 or later. CUDA 13 dropped the cards before Turing.
func NewestRelease(arch, driver int) int {
	if arch < 75 {
		return 12
	}
	return min(driver/1000, 13)
}
