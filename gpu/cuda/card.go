package cuda

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/cuda/driver"
	"github.com/granary/granary/internal/driver/cuda/nvrtc"
)

const (
	// oldestArch is the first whose threads make progress independently and can
	// order their accesses with the host's, both of which rings need.
	oldestArch = 70
	// watchdog is the shortest time after which a display's driver kills a kernel.
	watchdog = 2 * time.Second
)

// A card is what all sessions of one device share. It lasts as long as the process.
type card struct {
	lib    *driver.Library
	device driver.Device

	info        gpu.Info
	limits      accel.Limits
	compiler    nvrtc.Compiler
	arch        int // 10 × major + minor
	busID, uuid string
	sharedBytes int     // the most that a block may have
	exclusive   bool    // to one process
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

func cardsOf(lib *driver.Library) ([]*card, error) {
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
		return nil, driver.ErrNoCard
	}
	cards := make([]*card, len(devices))
	for i, d := range devices {
		c := &card{lib: lib, device: d, info: gpu.Info{ID: fmt.Sprintf("%s:%d", name, i), Backend: name}}
		c.unfit = c.describe()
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

// describe fills in the card, or says why it cannot be used.
func (c *card) describe() (err error) {
	if c.info.Name, err = c.lib.Name(c.device); err != nil {
		return err
	}
	if c.info.Memory, err = c.lib.Memory(c.device); err != nil {
		return err
	}
	c.busID, _ = c.lib.BusID(c.device) // a card on no PCI bus lacks only its sensor
	c.uuid, _ = c.lib.UUID(c.device)
	get := func(a driver.Attribute) int {
		value, failure := c.lib.Attribute(c.device, a)
		err = cmp.Or(err, failure)
		return value
	}
	major, minor := get(driver.CapabilityMajor), get(driver.CapabilityMinor)
	c.info.Capability, c.info.Dialect = fmt.Sprintf("%d.%d", major, minor), gpu.CUDAC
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
	if get(driver.KernelTimeout) != 0 {
		c.limits.Watchdog = watchdog
		c.info.Note = "it drives a display, whose watchdog ends long kernels"
	}
	c.sharedBytes = get(driver.MaxSharedBytes)
	mode, unified := get(driver.ComputeMode), get(driver.UnifiedAddressing) != 0
	c.exclusive = mode == driver.ComputeModeExclusive
	c.arch = 10*major + minor
	switch {
	case err != nil:
		return err
	case c.arch < oldestArch:
		return fmt.Errorf("it has compute capability %s, and 7.0 is the oldest that will do; use it as device opencl", c.info.Capability)
	case mode == driver.ComputeModeProhibited:
		return fmt.Errorf("its compute mode is prohibited; run nvidia-smi -c DEFAULT")
	case !unified:
		return fmt.Errorf("it lacks unified addressing; use it as device opencl")
	}
	if c.compiler, err = nvrtc.Find(c.arch, c.lib.Version); err != nil {
		return err
	}
	if c.compiler.PTX() && c.exclusive {
		return fmt.Errorf("NVRTC %s does not know sm_%d, and its compute mode keeps out the process that would assemble PTX; install a later NVRTC, or run nvidia-smi -c DEFAULT",
			nvrtc.Release(c.compiler.Version), c.arch)
	}
	// The driver's part is to assemble PTX.
	c.limits.Compiler = fmt.Sprint(c.compiler.Path, c.compiler.Version, c.compiler.Options(nvrtc.Source{}), c.compiler.Options(nvrtc.Source{Fast: true}), c.lib.Version, c.arch, c.exclusive)
	return nil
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
