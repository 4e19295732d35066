// Package vulkan is the back end for devices with Vulkan 1.2 or later: AMD's, Intel's, NVIDIA's and mobile
// GPUs, Apple's through MoltenVK, and CPUs through lavapipe. Its devices are "vulkan:0", "vulkan:1" and so on, with GPUs first.
//
// The system's loader is opened at run time, without cgo, when devices are first
// listed. Programs reach a device through package actors.
package vulkan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/signals"
	"github.com/granary/granary/internal/driver/vk"
)

const name = "vulkan"

// Backend returns the back end "vulkan".
func Backend() gpu.Backend { return backend{} }

type backend struct{}

func (backend) Name() string { return name }

// MayAccelerate is false if there is surely no GPU. It loads no driver, as
// listing the devices must.
func (backend) MayAccelerate() bool { return accel.MayHaveGPU() }

// Unproven has a device that claims to be exact show it, with more than the probe does, before it is used.
func (backend) Unproven() bool { return true }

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
	c, err := open(found[i].Physical, found[i].mends)
	if err != nil {
		return nil, err
	}
	return accel.New(c, found[i].info, found[i].limits, opts)
}

// listing is made once, as it tries each device out. It goes on beside a caller who gives up on a driver that hangs.
var listing = sync.OnceValue(func() *wait.Future[[]*device] { return wait.Go(list) })

func devices(ctx context.Context) ([]*device, error) {
	if _, err := wait.For(ctx, listing().Done()); err != nil {
		return nil, fmt.Errorf("waiting for the Vulkan drivers: %w", err)
	}
	return listing().Result()
}

func list() (found []*device, err error) {
	defer signals.Guard()()
	all, err := vk.List()
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(all, func(a, b *vk.Physical) int { return cmp.Compare(a.Kind, b.Kind) })
	var reasons []string
	for _, p := range all {
		if d, err := describe(p, probe); err != nil {
			reasons = append(reasons, p.Name+" "+err.Error())
		} else {
			d.info.ID = fmt.Sprintf("%s:%d", name, len(found))
			found = append(found, d)
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%s; install or update %s", strings.Join(reasons, "; "), vk.InstallDriver)
	}
	if len(reasons) > 0 {
		found[0].note("passed over: " + strings.Join(reasons, "; "))
	}
	return found, nil
}
