// Package host is the host's side of the back ends cuda and hip, whose libraries
// agree in nearly every call. What differs is in nvidia.go and amd.go.
package host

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

// A backend is one vendor's.
type backend struct {
	name string
	load func() (*driver.Library, error)
	// describe adds to a card what is the vendor's own, or says why it cannot be used.
	describe func(*card) error
}

func (b *backend) Name() string { return b.name }

func (b *backend) Devices(ctx context.Context) ([]gpu.Info, error) {
	cards, err := b.listCards(ctx)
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

func (b *backend) Open(ctx context.Context, id string, opts gpu.Options) (gpu.Driver, error) {
	cards, err := b.listCards(ctx)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(cards, func(c *card) bool { return c.info.ID == id })
	if i < 0 {
		return nil, fmt.Errorf("back end %s has no device %q; the last is %s", b.name, id, cards[len(cards)-1].info.ID)
	}
	c := cards[i]
	if err := c.unusable(); err != nil {
		return nil, err
	}
	var s *session
	err = accel.Quiet(b.name, func() (err error) {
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
func (b *backend) listCards(ctx context.Context) ([]*card, error) {
	return wait.Go(func() ([]*card, error) {
		lib, err := b.load()
		if err != nil {
			return nil, err
		}
		return b.cardsOf(lib)
	}).Wait(ctx)
}
