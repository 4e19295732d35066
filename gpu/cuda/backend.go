// Package cuda is the back end for NVIDIA cards.
//
// It opens the driver and NVRTC, NVIDIA's run-time compiler, when it is first
// asked for its devices, so a program builds without cgo and starts on a machine
// that has neither. It needs Linux, a driver for CUDA 12 or 13, and a card of
// compute capability 7.0 or later. Most programs reach it through package actors,
// as device "cuda".
package cuda

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/cuda/driver"
)

const name = "cuda"

// Backend returns the back end of the devices "cuda:N", which are numbered as
// the driver numbers them under CUDA_VISIBLE_DEVICES.
func Backend() gpu.Backend { return backend{} }

type backend struct{}

func (backend) Name() string { return name }

func (backend) Devices(ctx context.Context) ([]gpu.Info, error) {
	cards, err := listCards(ctx)
	if err != nil {
		return nil, err
	}
	var devices []gpu.Info
	var unfit []string
	for _, c := range cards {
		if err := c.unusable(); err != nil {
			unfit = append(unfit, err.Error())
		} else {
			devices = append(devices, c.info)
		}
	}
	if len(devices) == 0 {
		return nil, errors.New(strings.Join(unfit, "; "))
	}
	if len(unfit) > 0 {
		devices[0].Note = strings.TrimPrefix(devices[0].Note+"; ", "; ") + "left out: " + strings.Join(unfit, "; ")
	}
	slices.SortStableFunc(devices, func(a, b gpu.Info) int {
		return cmp.Or(cmp.Compare(b.Units, a.Units), cmp.Compare(b.Memory, a.Memory))
	})
	return devices, nil
}

func (backend) Open(ctx context.Context, id string, opts gpu.Options) (gpu.Driver, error) {
	cards, err := listCards(ctx)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(cards, func(c *card) bool { return c.info.ID == id })
	if i < 0 {
		return nil, fmt.Errorf("back end %s has no device %q; the last is %s", name, id, cards[len(cards)-1].info.ID)
	}
	c := cards[i]
	if err := c.unusable(); err != nil {
		return nil, err
	}
	var s *session
	err = accel.Quiet(name, func() (err error) {
		s, err = c.open()
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s (%s) cannot be opened: %w", id, c.info.Name, err)
	}
	return accel.New(s, c.info, c.limits, opts)
}

// listCards returns at least one card. Starting a driver takes seconds on a large
// machine and can hang on a broken one, so the caller may give up on it.
func listCards(ctx context.Context) ([]*card, error) {
	return wait.Go(func() ([]*card, error) {
		lib, err := driver.Load()
		if err != nil {
			return nil, err
		}
		return cardsOf(lib)
	}).Wait(ctx)
}
