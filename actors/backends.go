package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/gpu/cpu"
	"github.com/granary/granary/gpu/cuda"
	"github.com/granary/granary/gpu/hip"
	"github.com/granary/granary/gpu/opencl"
	"github.com/granary/granary/gpu/vulkan"
	"github.com/granary/granary/internal/device"
	"github.com/granary/granary/internal/launch/pool"
)

var (
	backendsMu sync.Mutex
	// backends breaks ties between devices of one rank.
	backends = []gpu.Backend{cuda.Backend(), hip.Backend(), opencl.Backend(), vulkan.Backend(), cpu.Compiled(), cpu.Go()}
)

var backendName = regexp.MustCompile(`^[a-z][a-z0-9-]{0,31}$`)

// Register adds a back end to those that Discover and Open know, for the life of
// the process. Its name is up to 32 lower-case letters, digits and hyphens, and
// each of its devices' ids is that name, alone or followed by a colon and more.
// Package devicetest checks it.
func Register(b gpu.Backend) error {
	if b == nil {
		return errors.New("cannot register a nil back end")
	}
	name := b.Name()
	if !backendName.MatchString(name) || name == "auto" {
		return fmt.Errorf("a back end cannot be called %q; use up to 32 lower-case letters, digits and hyphens, and not auto", name)
	}
	backendsMu.Lock()
	defer backendsMu.Unlock()
	if slices.ContainsFunc(backends, func(other gpu.Backend) bool { return other.Name() == name }) {
		return fmt.Errorf("there is a back end called %s already; give this one another name", name)
	}
	backends = append(backends, b)
	return nil
}

func registered() []gpu.Backend {
	backendsMu.Lock()
	defer backendsMu.Unlock()
	return slices.Clone(backends)
}

// rank puts accelerators first. Device cpu beats a driver that runs on the same cores, and anything beats
// device go. Nearly every machine has a GPU with Vulkan, so that comes first only if it can do all that cpu does, with the same bits.
func rank(c device.Candidate) int {
	switch has := c.Info.Features.Has; {
	case has(gpu.Accelerator) && (c.Info.Backend != "vulkan" || has(gpu.Exact|gpu.Float64|gpu.Atomics64)):
		return 0
	case c.Info.ID == "cpu":
		return 1
	case has(gpu.Accelerator):
		return 2
	case c.Info.ID == "go":
		return 4
	}
	return 3
}

// survey lists the devices of some back ends, best first.
func survey(ctx context.Context, backends []gpu.Backend) (found []device.Candidate, missing []gpu.Missing) {
	for _, b := range backends {
		devices, err := list(ctx, b)
		if err != nil {
			missing = append(missing, gpu.Missing{Backend: b.Name(), Reason: err.Error()})
		}
		found = append(found, devices...)
	}
	slices.SortStableFunc(found, func(a, b device.Candidate) int { return cmp.Compare(rank(a), rank(b)) })
	return found, missing
}

func list(ctx context.Context, b gpu.Backend) (found []device.Candidate, err error) {
	var devices []gpu.Info
	err = pool.Guard(func() (err error) {
		devices, err = b.Devices(ctx)
		return err
	})
	if err == nil && len(devices) == 0 {
		err = errors.New("it lists no device")
	}
	if err != nil {
		return nil, err
	}
	for _, info := range devices {
		if name, _, _ := strings.Cut(info.ID, ":"); name != b.Name() {
			return nil, fmt.Errorf("it lists a device %q, whose id does not start with the back end's name", info.ID)
		}
		found = append(found, device.Candidate{Backend: b, Info: info})
	}
	return found, nil
}

// Discover lists this machine's devices, best first, and says why each back end
// that has none is missing.
func Discover(ctx context.Context) (devices []gpu.Info, missing []gpu.Missing) {
	found, missing := survey(ctx, registered())
	for _, c := range found {
		if len(devices) == 0 && c.Info.ID == "go" {
			c.Info.Note = fallbackNote(missing)
		}
		devices = append(devices, c.Info)
	}
	return devices, missing
}

// fallbackNote is for device go when it is the best there is.
func fallbackNote(missing []gpu.Missing) string {
	note := "kernels run as plain Go, without vector instructions and so several times slower, and only if they are linked into the program"
	for _, m := range missing {
		note += fmt.Sprintf("; device %s is missing: %s", m.Backend, m.Reason)
	}
	return note
}
