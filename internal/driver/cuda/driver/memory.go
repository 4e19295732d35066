package driver

import (
	"encoding/binary"
	"fmt"
	"unsafe"
)

// A Pointer is an address as the card sees it. The host must not follow it.
type Pointer uintptr

// FreeBytes returns how much of the card's memory nobody has taken.
func (l *Library) FreeBytes() (free int, err error) {
	var total int
	err = l.call(l.memoryInfo, uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total)))
	return free, err
}

// Alloc takes memory on the card. Like every call that allocates or frees, it
// may wait for the whole card.
func (l *Library) Alloc(size int) (p Pointer, err error) {
	err = l.call(l.alloc, uintptr(unsafe.Pointer(&p)), uintptr(size))
	return p, err
}

// AllocManaged takes memory that moves between host and card.
func (l *Library) AllocManaged(size int) (Pointer, []byte, error) {
	var p *byte
	if err := l.call(l.allocManaged, uintptr(unsafe.Pointer(&p)), uintptr(size), memAttachGlobal); err != nil {
		return 0, nil, err
	}
	return Pointer(unsafe.Pointer(p)), unsafe.Slice(p, size), nil
}

// Free returns what Alloc or AllocManaged took.
func (l *Library) Free(p Pointer) error { return l.call(l.free, uintptr(p)) }

// AllocHost takes pinned host memory, which every card can copy to and from.
func (l *Library) AllocHost(size int, mapped bool) ([]byte, error) {
	flags := uintptr(hostAllocPortable)
	if mapped {
		flags |= hostAllocDeviceMap
	}
	if mapped && l.hip {
		flags |= hipHostCoherent
	}
	var p *byte
	if err := l.call(l.allocHost, uintptr(unsafe.Pointer(&p)), uintptr(size), flags); err != nil {
		return nil, err
	}
	return unsafe.Slice(p, size), nil
}

// Mapping returns the card's address for mapped memory.
func (l *Library) Mapping(host []byte) (p Pointer, err error) {
	err = l.call(l.hostPointer, uintptr(unsafe.Pointer(&p)), address(host), 0)
	return p, err
}

// FreeHost returns what AllocHost took.
func (l *Library) FreeHost(host []byte) error { return l.call(l.freeHost, address(host)) }

// address is for the driver's own memory, which Go neither moves nor frees.
func address(host []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(host))) }

// Upload enqueues a copy from memory of AllocHost.
func (l *Library) Upload(s Stream, dst Pointer, src []byte) error {
	return l.call(l.upload, uintptr(dst), address(src), uintptr(len(src)), uintptr(s))
}

// Download enqueues a copy to memory of AllocHost.
func (l *Library) Download(s Stream, dst []byte, src Pointer) error {
	return l.call(l.download, address(dst), uintptr(src), uintptr(len(dst)), uintptr(s))
}

// Copy enqueues a copy between two ranges that do not overlap.
func (l *Library) Copy(s Stream, dst, src Pointer, size int) error {
	return l.call(l.copy, uintptr(dst), uintptr(src), uintptr(size), uintptr(s))
}

// CopyPeer enqueues a copy between two cards.
func (l *Library) CopyPeer(s Stream, dst Pointer, to Context, src Pointer, from Context, size int) error {
	return l.call(l.copyPeer, uintptr(dst), l.handle(to), uintptr(src), l.handle(from), uintptr(size), uintptr(s))
}

// Fill enqueues a fill with a pattern of 1, 2 or 4 bytes, to which dst is aligned.
func (l *Library) Fill(s Stream, dst Pointer, size int, pattern []byte) error {
	switch len(pattern) {
	case 1:
		return l.call(l.set8, uintptr(dst), uintptr(pattern[0]), uintptr(size), uintptr(s))
	case 2:
		return l.call(l.set16, uintptr(dst), uintptr(binary.LittleEndian.Uint16(pattern)), uintptr(size/2), uintptr(s))
	case 4:
		return l.call(l.set32, uintptr(dst), uintptr(binary.LittleEndian.Uint32(pattern)), uintptr(size/4), uintptr(s))
	}
	return fmt.Errorf("a card fills with patterns of 1, 2 or 4 bytes, and this has %d", len(pattern))
}

// Prefetch enqueues a move of managed memory to a card or to Host.
func (l *Library) Prefetch(s Stream, p Pointer, size int, to Device) error {
	if l.prefetch.Present() {
		return l.call(l.prefetch, uintptr(p), uintptr(size), location(to), 0, uintptr(s))
	}
	return l.call(l.prefetchOld, uintptr(p), uintptr(size), uintptr(to), uintptr(s))
}

// Advise tells the driver how a card or Host will use managed memory.
func (l *Library) Advise(p Pointer, size int, advice Advice, by Device) error {
	if l.advise.Present() {
		return l.call(l.advise, uintptr(p), uintptr(size), uintptr(advice), location(by))
	}
	return l.call(l.adviseOld, uintptr(p), uintptr(size), uintptr(advice), uintptr(by))
}
