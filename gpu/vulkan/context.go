package vulkan

import (
	"sync"
	"unsafe"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/signals"
	"github.com/granary/granary/internal/driver/vk"
)

// A session is an open device.
type session struct {
	device *vk.Device
	// mends is the value of spirv.Mend.
	mends bool

	mu sync.RWMutex
	// buffers has each allocation by its address on the device, and pinned those that copies name by their host memory.
	buffers map[uintptr]*vk.Buffer
	pinned  map[*vk.Buffer]bool
}

func open(p *vk.Physical, mends bool) (*session, error) {
	defer signals.Guard()()
	d, err := p.Open()
	if err != nil {
		return nil, err
	}
	return &session{device: d, mends: mends, buffers: map[uintptr]*vk.Buffer{}, pinned: map[*vk.Buffer]bool{}}, nil
}

// Bind has nothing to do: Vulkan's objects belong to no thread.
func (c *session) Bind() error { return nil }

// Close frees what is left too, which a driver need not.
func (c *session) Close() error {
	for _, b := range c.buffers {
		c.device.Free(b)
	}
	c.device.Close()
	return nil
}

func (c *session) Alloc(size int, kind gpu.Kind) (*accel.Buffer, error) {
	place := vk.OnHost
	if c.device.SharedHost {
		place = vk.Unified
	} else if kind == gpu.Device {
		place = vk.OnDevice
	}
	b, err := c.device.Alloc(size, place)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.buffers[b.Address] = b; kind == gpu.Pinned {
		c.pinned[b] = true
	}
	if kind == gpu.Device {
		return &accel.Buffer{Handle: b.Address, Kind: kind}, nil
	}
	return &accel.Buffer{Handle: b.Address, Host: b.Host, Kind: kind}, nil
}

func (c *session) Free(buffer *accel.Buffer) error {
	c.mu.Lock()
	b := c.buffers[buffer.Handle]
	delete(c.buffers, buffer.Handle)
	delete(c.pinned, b)
	c.mu.Unlock()
	c.device.Free(b)
	return nil
}

func (c *session) find(b *accel.Buffer) *vk.Buffer {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.buffers[b.Handle]
}

// holder returns the pinned buffer of which host is a part, and where in it that starts.
func (c *session) holder(host []byte) (*vk.Buffer, int) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for b := range c.pinned {
		if offset := uintptr(unsafe.Pointer(&host[0])) - uintptr(unsafe.Pointer(&b.Host[0])); offset < uintptr(len(b.Host)) {
			return b, int(offset)
		}
	}
	panic("vulkan: a copy of memory that is not pinned")
}
