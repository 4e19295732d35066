package driver

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/granary/granary/internal/driver/cuda/symbol"
)

// A Device is a card.
type Device int32

// A Context is this process's state on one card. HIP has deprecated its own and goes by
// the card, so there it is the Device plus 1.
type Context uintptr

// handle returns what the library takes for a context.
func (l *Library) handle(c Context) uintptr {
	if l.hip {
		return uintptr(c - 1)
	}
	return uintptr(c)
}

// Devices lists the cards in the driver's order.
func (l *Library) Devices() ([]Device, error) {
	var count int32
	if err := l.call(l.deviceCount, uintptr(unsafe.Pointer(&count))); err != nil {
		return nil, err
	}
	devices := make([]Device, count)
	for i := range devices {
		if err := l.call(l.device, uintptr(unsafe.Pointer(&devices[i])), uintptr(i)); err != nil {
			return nil, err
		}
	}
	return devices, nil
}

// Name returns the card's product name.
func (l *Library) Name(d Device) (string, error) { return l.text(l.deviceName, d) }

// BusID returns the card's PCI address, by which NVML knows it too.
func (l *Library) BusID(d Device) (string, error) { return l.text(l.deviceBus, d) }

// UUID returns the card's or, under MIG, that of the instance which stands for it here.
func (l *Library) UUID(d Device) (string, error) {
	var id [16]byte
	err := l.call(l.deviceUUID, uintptr(unsafe.Pointer(&id)), uintptr(d))
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]), err
}

func (l *Library) text(f *symbol.Func, d Device) (string, error) {
	var text [257]byte
	err := l.call(f, uintptr(unsafe.Pointer(&text)), uintptr(len(text)-1), uintptr(d))
	return symbol.GoString(&text[0]), err
}

// Memory returns the size of the card's memory.
func (l *Library) Memory(d Device) (bytes int64, err error) {
	err = l.call(l.deviceMemory, uintptr(unsafe.Pointer(&bytes)), uintptr(d))
	return bytes, err
}

// Attribute returns one of the card's properties.
func (l *Library) Attribute(d Device, a Attribute) (int, error) {
	if l.hip {
		known, ok := hipAttributes[a]
		if !ok {
			return 0, fmt.Errorf("%w: attribute %d in HIP", errors.ErrUnsupported, a)
		}
		a = known.number
	}
	var value int32
	err := l.call(l.deviceAttribute, uintptr(unsafe.Pointer(&value)), uintptr(a), uintptr(d))
	return int(value), err
}

// CanAccessPeer reports whether d can reach the memory of another card.
func (l *Library) CanAccessPeer(d, peer Device) (bool, error) {
	var can int32
	err := l.call(l.canAccessPeer, uintptr(unsafe.Pointer(&can)), uintptr(d), uintptr(peer))
	return can != 0, err
}

// Retain takes a reference to the card's primary context.
func (l *Library) Retain(d Device) (c Context, err error) {
	if l.hip {
		return Context(d + 1), nil
	}
	err = l.call(l.retain, uintptr(unsafe.Pointer(&c)), uintptr(d))
	return c, err
}

// Release drops a reference. The last one frees all that the context holds.
func (l *Library) Release(d Device) error {
	if l.hip {
		return nil
	}
	return l.call(l.release, uintptr(d))
}

// SetCurrent binds a context to the calling thread, or with 0 unbinds it.
func (l *Library) SetCurrent(c Context) error {
	if l.hip && c == 0 { // a thread always has some card
		return nil
	}
	return l.call(l.setCurrent, l.handle(c))
}

// EnablePeer lets the current context reach the memory of another, if it does not already.
func (l *Library) EnablePeer(peer Context) error {
	if err := l.call(l.enablePeer, l.handle(peer), 0); !Is(err, PeerAlreadyOpen) {
		return err
	}
	return nil
}

// GrowStack makes each thread's stack at least so large. It may wait for the whole card.
func (l *Library) GrowStack(bytes int) error {
	if l.hip { // each launch gets the stack that its kernel needs
		return nil
	}
	var now int
	if err := l.call(l.limit, uintptr(unsafe.Pointer(&now)), limitStackSize); err != nil || now >= bytes {
		return err
	}
	return l.call(l.setLimit, limitStackSize, uintptr(bytes))
}
