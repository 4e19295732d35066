// Package actors runs each device as a supervised actor.
//
// [Open] starts one. Its [Device] runs kernel messages, and is what buffers are
// allocated on. A mistake in a kernel fails that launch alone; a failure of the
// driver restarts the device.
//
// The types are aliases, so that a client can mention them without linking the actor
// system. Their fields and methods are documented in [device]:
//
//	go doc github.com/granary/granary/internal/device Device
package actors

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/device"
	_ "github.com/granary/granary/kernels/kmath" // compiled kernels call it in place of package math
)

// ErrNoDevice means that the device asked for is not on this machine.
var ErrNoDevice = errors.New("no such device")

// Open starts a device. The name is a device's id, a back end's name for its
// best device, or "auto" (or "") for the best of all. Only "auto" falls back.
// The context bounds the start alone; Close ends the device.
func Open(ctx context.Context, name string, opts Options) (*Device, error) {
	return open(ctx, registered(), name, opts)
}

func open(ctx context.Context, backends []gpu.Backend, name string, opts Options) (*Device, error) {
	opts, err := device.Complete(opts)
	if err != nil {
		return nil, err
	}
	if name == "auto" || name == "" {
		return openBest(ctx, backends, opts)
	}
	wanted, _, _ := strings.Cut(name, ":")
	at := slices.IndexFunc(backends, func(b gpu.Backend) bool { return b.Name() == wanted })
	if at < 0 {
		names := []string{"auto"}
		for _, b := range backends {
			names = append(names, b.Name())
		}
		return nil, fmt.Errorf("%w: %q; use one of %s", ErrNoDevice, name, strings.Join(names, ", "))
	}
	found, err := list(ctx, backends[at])
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrNoDevice, name, err)
	}
	var reasons []string
	for _, c := range found {
		if name != wanted && name != c.Info.ID {
			reasons = append(reasons, "there is "+c.Info.ID)
		} else if lack := unmet(opts, c.Info); lack != "" {
			reasons = append(reasons, lack)
		} else {
			return device.Start(ctx, spawn, c, nil, opts)
		}
	}
	return nil, fmt.Errorf("%w: %q: %s", ErrNoDevice, name, strings.Join(reasons, "; "))
}

// openBest leaves a back end that is slow to list, and says that it has no
// accelerator, until nothing better than device go is left.
func openBest(ctx context.Context, backends []gpu.Backend, opts Options) (*Device, error) {
	likely := slices.DeleteFunc(slices.Clone(backends), func(b gpu.Backend) bool {
		hint, ok := b.(interface{ MayAccelerate() bool })
		return ok && !hint.MayAccelerate()
	})
	found, missing := survey(ctx, likely)
	if len(likely) < len(backends) && !slices.ContainsFunc(found, func(c device.Candidate) bool { return c.Info.ID != "go" && unmet(opts, c.Info) == "" }) {
		found, missing = survey(ctx, backends)
	}
	found = slices.DeleteFunc(found, func(c device.Candidate) bool {
		lack := unmet(opts, c.Info)
		if lack != "" {
			missing = append(missing, gpu.Missing{Backend: c.Info.ID, Reason: lack})
		}
		return lack != ""
	})
	for i, c := range found {
		if c.Info.ID == "go" && ctx.Err() == nil {
			c.Note = fallbackNote(missing)
			opts.Logger.Warn("device auto falls back to go", "note", c.Note)
		}
		d, err := device.Start(ctx, spawn, c, found[i+1:], opts)
		if err == nil || ctx.Err() != nil {
			return d, err
		}
		opts.Logger.Warn("device auto passes over a device that does not open", "error", err)
		missing = append(missing, gpu.Missing{Backend: c.Info.ID, Reason: err.Error()})
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	var reasons []string
	for _, m := range missing {
		reasons = append(reasons, m.Backend+": "+m.Reason)
	}
	return nil, fmt.Errorf("%w: none will do: %s", ErrNoDevice, strings.Join(reasons, "; "))
}

// unmet says which need a device does not meet, or is empty.
func unmet(o Options, info gpu.Info) string {
	switch {
	case !info.Features.Has(o.Needs):
		return fmt.Sprintf("%s lacks %v", info.ID, o.Needs&^info.Features)
	case info.Memory < o.NeedsMemory:
		return fmt.Sprintf("%s has %d bytes of memory, and %d are needed", info.ID, info.Memory, o.NeedsMemory)
	}
	return ""
}
