package host

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/gpu/nvml"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/cuda/driver"
)

// A session is one reference to a card's primary context: an accel.Context.
type session struct {
	*card
	// current is the card's context, which does not change while a session lasts.
	current driver.Context

	sensor   *nvml.Sensor
	noSensor error // why there is no sensor
}

// opening orders the first and last references to contexts, and so their links.
var opening sync.Mutex

func (c *card) open() (*session, error) {
	opening.Lock()
	defer opening.Unlock()
	current, err := c.lib.Retain(c.device)
	if err != nil {
		return nil, c.watch(err)
	}
	s := &session{card: c, current: current}
	if c.sessions == 0 {
		c.context = current
		if err := s.link(); err != nil {
			return nil, errors.Join(err, c.lib.Release(c.device))
		}
	}
	c.sessions++
	if c.openSensor == nil {
		s.noSensor = fmt.Errorf("%w: back end %s has no sensors", errors.ErrUnsupported, c.info.Backend)
	} else {
		s.sensor, s.noSensor = c.openSensor()
	}
	return s, nil
}

// link opens peer access, both ways, with each card that is in use. That may
// wait for either card, so it is not left to the first copy.
func (s *session) link() error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	enable := func(from, to *card) error {
		if err := s.lib.SetCurrent(from.context); err != nil {
			return err
		}
		return s.lib.EnablePeer(to.context)
	}
	for _, peer := range s.peers {
		// Where the driver refuses, as it does past eight peers, copies go through the host.
		if peer.sessions > 0 && enable(s.card, peer) == nil && enable(peer, s.card) == nil {
			s.linked.Store(peer, true)
			peer.linked.Store(s.card, true)
		}
	}
	return s.lib.SetCurrent(0)
}

func (s *session) Close() error {
	var err error
	if s.sensor != nil {
		err = s.sensor.Close()
	}
	opening.Lock()
	defer opening.Unlock()
	if s.sessions--; s.sessions == 0 {
		for _, peer := range s.peers {
			s.linked.Delete(peer)
			peer.linked.Delete(s.card)
		}
	}
	return errors.Join(err, s.lib.SetCurrent(0), s.watch(s.lib.Release(s.device)))
}

// watch passes an error on, and remembers one that poisons the context: the
// driver would hand the same dead context to the next Open.
func (c *card) watch(err error) error {
	if err != nil && errors.Is(err, gpu.ErrDeviceLost) {
		first := err
		c.lost.CompareAndSwap(nil, &first)
	}
	return err
}

func (s *session) Bind() error { return s.watch(s.lib.SetCurrent(s.current)) }

func (s *session) Compile(ctx context.Context, src accel.Source) (image []byte, log string, err error) {
	return s.compile(ctx, src)
}

func (s *session) Sense(ctx context.Context) (gpu.Readings, error) {
	if s.sensor == nil {
		return gpu.Readings{}, s.noSensor
	}
	return s.sensor.Sense(ctx)
}

func (s *session) Alloc(size int, kind gpu.Kind) (*accel.Buffer, error) {
	b := &accel.Buffer{Kind: kind}
	var p driver.Pointer
	var err error
	switch kind {
	case gpu.Device:
		p, err = s.lib.Alloc(size)
	case gpu.Pinned:
		b.Host, err = s.lib.AllocHost(size, false)
	case gpu.Mapped:
		if b.Host, err = s.lib.AllocHost(size, true); err == nil {
			if p, err = s.lib.Mapping(b.Host); err != nil {
				err = errors.Join(err, s.lib.FreeHost(b.Host))
			}
		}
	case gpu.Unified:
		p, b.Host, err = s.allocManaged(size)
	default:
		err = fmt.Errorf("%w: memory of %v", errors.ErrUnsupported, kind)
	}
	if err != nil {
		return nil, s.watch(err)
	}
	b.Handle = uintptr(p)
	return b, nil
}

// allocManaged refuses more than the card has free. The driver would grant it,
// and using it can hang the card. Pages that have not moved there yet do not show
// as taken, so all unified memory is counted on top.
func (s *session) allocManaged(size int) (p driver.Pointer, host []byte, err error) {
	free, err := s.lib.FreeBytes()
	if err != nil {
		return 0, nil, err
	}
	if total := s.managed.Add(int64(size)); size > free || total > int64(free) {
		err = fmt.Errorf("%w: %d bytes of unified memory, beside the %d in use, exceed the %d that the card has free", gpu.ErrOutOfMemory, size, total-int64(size), free)
	} else {
		p, host, err = s.lib.AllocManaged(size)
	}
	if err != nil {
		s.managed.Add(-int64(size))
	}
	return p, host, err
}

func (s *session) Free(b *accel.Buffer) error {
	switch b.Kind {
	case gpu.Pinned, gpu.Mapped:
		return s.watch(s.lib.FreeHost(b.Host))
	case gpu.Unified:
		s.managed.Add(-int64(len(b.Host)))
	}
	return s.watch(s.lib.Free(driver.Pointer(b.Handle)))
}
