package host

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/gpu/nvml"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/cuda/driver"
)

// A card is what all sessions of one device share. It lasts as long as the process.
type card struct {
	lib    *driver.Library
	device driver.Device

	info    gpu.Info
	limits  accel.Limits
	compile func(context.Context, accel.Source) (image []byte, log string, err error)
	// openSensor is nil if the back end has no sensors.
	openSensor  func() (*nvml.Sensor, error)
	arch        int     // an NVIDIA card's 10 × major + minor
	sharedBytes int     // the most that a block may ask for, or 0 if none can ask
	peers       []*card // those that it and that can reach each other
	// unfit, unless nil, says why it is not offered.
	unfit error

	// lost is the error that poisoned the context.
	lost atomic.Pointer[error]
	// managed counts the bytes of unified memory.
	managed atomic.Int64

	// sessions and context are guarded by the mutex opening.
	sessions int
	context  driver.Context
	// linked holds each card that this one copies from and to directly.
	linked sync.Map
}

var listed struct {
	sync.Mutex
	cards map[*driver.Library][]*card
}

func (b *backend) cardsOf(lib *driver.Library) ([]*card, error) {
	listed.Lock()
	defer listed.Unlock()
	if cards := listed.cards[lib]; cards != nil {
		return cards, nil
	}
	devices, err := lib.Devices()
	if err != nil {
		return nil, err
	}
	if len(devices) == 0 {
		return nil, lib.NoCard
	}
	cards := make([]*card, len(devices))
	for i, d := range devices {
		c := &card{lib: lib, device: d, info: gpu.Info{ID: fmt.Sprintf("%s:%d", b.name, i), Backend: b.name}}
		if c.unfit = c.describe(); c.unfit == nil {
			c.unfit = b.describe(c)
		}
		for _, other := range cards[:i] {
			if c.unfit == nil && other.unfit == nil && c.reaches(other) && other.reaches(c) {
				c.peers, other.peers = append(c.peers, other), append(other.peers, c)
				c.info.Features |= gpu.PeerMemory
				other.info.Features |= gpu.PeerMemory
			}
		}
		cards[i] = c
	}
	if listed.cards == nil {
		listed.cards = map[*driver.Library][]*card{}
	}
	listed.cards[lib] = cards
	return cards, nil
}

// reaches takes a failure for a no, since copies then go through the host.
func (c *card) reaches(other *card) bool {
	can, err := c.lib.CanAccessPeer(c.device, other.device)
	return can && err == nil
}

// attributes returns a function that reads them, and leaves its first failure in err.
func (c *card) attributes(err *error) func(driver.Attribute) int {
	return func(a driver.Attribute) int {
		value, failure := c.lib.Attribute(c.device, a)
		*err = cmp.Or(*err, failure)
		return value
	}
}

// describe fills in what both vendors tell of a card.
func (c *card) describe() (err error) {
	if c.info.Name, err = c.lib.Name(c.device); err != nil {
		return err
	}
	if c.info.Memory, err = c.lib.Memory(c.device); err != nil {
		return err
	}
	get := c.attributes(&err)
	c.info.Units, c.info.MaxGroup = get(driver.Multiprocessors), get(driver.MaxThreadsPerBlock)
	c.info.Features = gpu.Float64 | gpu.Exact | gpu.Atomics64 | gpu.Compiles | gpu.Accelerator
	if get(driver.CanMapHostMemory) != 0 {
		c.info.Features |= gpu.MappedMemory
	}
	// Without this the host may not touch managed memory while any kernel runs.
	if get(driver.ConcurrentManagedAccess) != 0 {
		c.info.Features |= gpu.UnifiedMemory
	}
	c.limits = accel.Limits{Offsets: true, WholeGroups: true}
	for axis := range 3 {
		c.limits.Group[axis] = get(driver.MaxBlockX + driver.Attribute(axis))
		c.limits.Groups[axis] = get(driver.MaxGridX + driver.Attribute(axis))
	}
	return err
}

// unusable says why the card cannot be opened, or is nil.
func (c *card) unusable() error {
	err := c.unfit
	if lost := c.lost.Load(); lost != nil {
		err = *lost
	}
	if err != nil {
		return fmt.Errorf("%s (%s): %w", c.info.ID, c.info.Name, err)
	}
	return nil
}
