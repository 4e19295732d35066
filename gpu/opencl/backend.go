// Package opencl is the back end for devices with OpenCL 1.2 or later: AMD's,
// Intel's, Apple's and NVIDIA's GPUs, and CPUs through PoCL. Its devices are
// "opencl:0", "opencl:1" and so on, with GPUs first.
//
// The system's loader is opened at run time, without cgo, when devices are first
// listed. Programs reach a device through package actors.
package opencl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/signals"
)

const (
	name          = "opencl"
	installDriver = "your GPU's OpenCL driver, or PoCL (pocl-opencl-icd) for the CPU"
	// maxListed bounds the platforms, and the devices of each.
	maxListed = 64
)

// Backend returns the back end "opencl".
func Backend() gpu.Backend { return backend{} }

type backend struct{}

func (backend) Name() string { return name }

// MayAccelerate is false if there is surely no GPU. It loads no driver, as
// listing the devices must.
func (backend) MayAccelerate() bool { return accel.MayHaveGPU() }

func (backend) Devices(ctx context.Context) (infos []gpu.Info, err error) {
	found, err := devices(ctx)
	for _, d := range found {
		infos = append(infos, d.info)
	}
	return infos, err
}

func (backend) Open(ctx context.Context, id string, opts gpu.Options) (gpu.Driver, error) {
	found, err := devices(ctx)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(found, func(d *device) bool { return d.info.ID == id })
	if i < 0 {
		return nil, fmt.Errorf("back end %s has no device %q; its last is %s", name, id, found[len(found)-1].info.ID)
	}
	c, err := found[i].open()
	if err != nil {
		return nil, err
	}
	return accel.New(c, c.info, c.limits, opts)
}

// listing is made once, as a loader finds its drivers once. It goes on beside a
// caller who gives up on a driver that hangs.
var listing = sync.OnceValue(func() *wait.Future[[]*device] {
	return wait.Go(func() ([]*device, error) {
		defer signals.Guard()()
		if err := load(); err != nil {
			return nil, err
		}
		return list()
	})
})

// simulator makes all calls take turns if Oclgrind is among the drivers, since it
// is not safe for several threads. The listing sets present.
var simulator struct {
	sync.Mutex
	present bool
}

func devices(ctx context.Context) ([]*device, error) {
	if _, err := wait.For(ctx, listing().Done()); err != nil {
		return nil, fmt.Errorf("waiting for the OpenCL drivers: %w", err)
	}
	return listing().Result()
}

func list() (found []*device, err error) {
	var platforms, ids [maxListed]uintptr
	var count, n uint32
	if cl.GetPlatformIDs.call(maxListed, uintptr(unsafe.Pointer(&platforms)), uintptr(unsafe.Pointer(&count))) != 0 || count == 0 {
		return nil, errors.New("the OpenCL loader finds no driver; install " + installDriver)
	}
	var reasons []string
	for _, platform := range platforms[:min(count, maxListed)] {
		vendor := about(cl.GetPlatformInfo, platform).text(clPlatformName)
		simulator.present = simulator.present || vendor == "Oclgrind"
		if s := cl.GetDeviceIDs.call(platform, clDeviceTypeAll, maxListed, uintptr(unsafe.Pointer(&ids)), uintptr(unsafe.Pointer(&n))); s != 0 || n == 0 {
			reasons = append(reasons, fmt.Sprintf("%s has no device (%v)", vendor, s))
			continue
		}
		for _, id := range ids[:min(n, maxListed)] {
			p := readProperties(platform, id)
			if p.isPoCL() {
				// Otherwise it compiles a kernel again at the first launch with each shape of
				// group: in this process, with no limit, and while other launches wait.
				if err := os.Setenv("POCL_WORK_GROUP_SPECIALIZATION", "0"); err != nil {
					return nil, err
				}
			}
			if d, err := p.describe(); err != nil {
				reasons = append(reasons, p.name+" "+err.Error())
			} else {
				d.platform, d.id = platform, id
				found = append(found, d)
			}
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%s; install or update %s", strings.Join(reasons, "; "), installDriver)
	}
	slices.SortStableFunc(found, func(a, b *device) int { return cmp.Compare(a.rank(), b.rank()) })
	for i, d := range found {
		d.info.ID = fmt.Sprintf("%s:%d", name, i)
	}
	return found, nil
}
