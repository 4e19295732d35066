package cpu

import (
	"fmt"
	"unsafe"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/ram"
	"github.com/granary/granary/internal/driver/repeat"
)

const (
	// alignment is a cache line, and the widest vector.
	alignment = 64
	// mapFrom is the size from which memory is mapped instead of taken from the
	// Go heap. A mapping that fails is an error where the heap would end the
	// process, and it does not count towards the next collection.
	mapFrom = 64 << 10
	// hugeFrom is the size from which a mapping asks for huge pages. Without them
	// each visit to a ring's table misses the TLB as well as the cache.
	hugeFrom = 4 << 20
)

type hostMemory struct {
	bytes  []byte
	mapped bool
}

// Alloc makes no difference between the kinds: the host has one memory.
func (d *driver) Alloc(size int, _ gpu.Kind) (gpu.Memory, error) {
	if size < mapFrom {
		return &hostMemory{bytes: aligned(size)}, nil
	}
	if err := ram.Claim(int64(size)); err != nil {
		return nil, fmt.Errorf("%w: %w", gpu.ErrOutOfMemory, err)
	}
	bytes, err := mapMemory(size)
	if err != nil {
		ram.Unclaim(int64(size))
		return nil, fmt.Errorf("%w: the system refused %d bytes: %w", gpu.ErrOutOfMemory, size, err)
	}
	if size >= hugeFrom {
		preferHugePages(bytes)
	}
	return &hostMemory{bytes: bytes, mapped: true}, nil
}

func aligned(size int) []byte {
	b := make([]byte, size+alignment)
	skip := int(-uintptr(unsafe.Pointer(&b[0])) & (alignment - 1))
	return b[skip : skip+size]
}

func (m *hostMemory) Write(offset int, src []byte) error {
	copy(m.bytes[offset:], src)
	return nil
}

func (m *hostMemory) Read(offset int, dst []byte) error {
	copy(dst, m.bytes[offset:])
	return nil
}

func (m *hostMemory) Fill(offset, size int, pattern []byte) error {
	repeat.Fill(m.bytes[offset:offset+size], pattern)
	return nil
}

func (m *hostMemory) Bytes() []byte { return m.bytes }

func (m *hostMemory) CopyFrom(offset int, src gpu.Memory, srcOffset, size int) error {
	return src.Read(srcOffset, m.bytes[offset:offset+size])
}

func (m *hostMemory) Free() error {
	bytes := m.bytes
	m.bytes = nil
	if m.mapped {
		ram.Unclaim(int64(len(bytes)))
		return unmapMemory(bytes)
	}
	return nil
}

// nothing is where arguments of no bytes point, so that no address is nil.
var nothing uint64

func address(a *gpu.Arg) unsafe.Pointer {
	bytes := a.Host
	if a.Memory != nil {
		bytes = a.Memory.(*hostMemory).bytes[a.Offset:]
	}
	if len(bytes) == 0 {
		return unsafe.Pointer(&nothing)
	}
	return unsafe.Pointer(&bytes[0])
}
