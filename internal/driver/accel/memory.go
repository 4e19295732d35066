package accel

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/repeat"
)

// seedBytes is how much of a long pattern's fill the host makes. The device
// doubles it from there.
const seedBytes = 64 << 10

type memory struct {
	driver *driver
	buffer *Buffer
	// host is nil for memory that the host cannot reach.
	host []byte
}

var kindNeeds = map[gpu.Kind]gpu.Feature{gpu.Device: 0, gpu.Pinned: 0, gpu.Mapped: gpu.MappedMemory, gpu.Unified: gpu.UnifiedMemory}

func (d *driver) Alloc(size int, kind gpu.Kind) (gpu.Memory, error) {
	if needs, ok := kindNeeds[kind]; !ok || !d.info.Features.Has(needs) {
		return nil, fmt.Errorf("%w: %s has no %v memory; use device or pinned memory", errors.ErrUnsupported, d.info.ID, kind)
	}
	b, err := d.alloc(size, kind)
	if err != nil {
		return nil, err
	}
	m := &memory{driver: d, buffer: b}
	if b.Host != nil {
		m.host = b.Host[:size:size]
	}
	// This is also where a driver that allocates lazily runs out.
	if err := m.Fill(0, size, nil); err != nil {
		return nil, errors.Join(err, m.Free())
	}
	return m, nil
}

func (m *memory) Bytes() []byte { return m.host }
func (m *memory) Free() error   { return m.driver.free(m.buffer) }

// Address is 0 where the driver keeps addresses to itself.
func (m *memory) Address() uintptr {
	if m.driver.limits.Offsets {
		return m.buffer.Handle
	}
	return 0
}

// do runs work on a queue, to its end, unless size is 0.
func (m *memory) do(size int, work func(*queue) error) error {
	if size == 0 {
		return nil
	}
	return m.driver.use(context.Background(), m.driver.transfers, func(q *queue) error {
		if err := work(q); err != nil {
			return err
		}
		return q.flush()
	})
}

func (m *memory) move(way direction, offset int, host []byte, pinned bool) error {
	return m.do(len(host), func(q *queue) error { return q.transfer(way, remote{host, pinned, m.buffer, offset}) })
}

func (m *memory) Write(offset int, src []byte) error {
	if m.host != nil {
		copy(m.host[offset:], src)
		return nil
	}
	return m.move(upload, offset, src, false)
}

func (m *memory) Read(offset int, dst []byte) error {
	if m.host != nil {
		copy(dst, m.host[offset:])
		return nil
	}
	return m.move(download, offset, dst, false)
}

func (m *memory) Fill(offset, size int, pattern []byte) error {
	if m.host != nil {
		repeat.Fill(m.host[offset:offset+size], pattern)
		return nil
	}
	pattern = period(pattern)
	return m.do(size, func(q *queue) error {
		if n := len(pattern); n <= 4 && n != 3 && offset%n == 0 {
			return q.stream.Fill(m.buffer, offset, size, pattern)
		}
		seed := bytes.Repeat(pattern, max(1, min(size, seedBytes)/len(pattern)))
		err := upload(q, remote{host: seed, buffer: m.buffer, offset: offset})
		for n := len(seed); n < size && err == nil; n *= 2 {
			err = q.stream.Copy(m.buffer, offset+n, m.buffer, offset, min(n, size-n))
		}
		if err == nil {
			err = q.flush()
		}
		runtime.KeepAlive(seed)
		return err
	})
}

// period shortens a pattern to one that a stream fills with, if there is one.
func period(pattern []byte) []byte {
	if len(pattern) == 0 {
		return zero
	}
	for _, n := range [...]int{1, 2, 4} {
		if len(pattern)%n == 0 && bytes.Equal(pattern[n:], pattern[:len(pattern)-n]) {
			return pattern[:n]
		}
	}
	return pattern
}

// pinnedFor reports whether a stream of d may copy this memory with no staging.
func (m *memory) pinnedFor(d *driver) bool { return m.driver == d && m.buffer.Kind == gpu.Pinned }

func (m *memory) CopyFrom(offset int, from gpu.Memory, srcOffset, size int) error {
	src, ours := from.(*memory)
	switch {
	case m.host != nil && ours && src.host == nil:
		return src.move(download, srcOffset, m.host[offset:][:size], m.pinnedFor(src.driver))
	case m.host != nil:
		return from.Read(srcOffset, m.host[offset:][:size])
	case from.Bytes() != nil:
		return m.move(upload, offset, from.Bytes()[srcOffset:][:size], ours && src.pinnedFor(m.driver))
	case !ours || src.driver.info.Backend != m.driver.info.Backend:
		return errors.ErrUnsupported
	}
	return m.do(size, func(q *queue) error {
		switch peer, ok := q.stream.(PeerStream); {
		case src.driver != m.driver && ok:
			return peer.CopyPeer(m.buffer, offset, src.driver.context, src.buffer, srcOffset, size)
		case src.driver != m.driver:
			return errors.ErrUnsupported
		case src == m && offset < srcOffset+size && srcOffset < offset+size:
			return m.shift(q, offset, srcOffset, size)
		default:
			return q.stream.Copy(m.buffer, offset, src.buffer, srcOffset, size)
		}
	})
}

// shift copies between ranges that overlap. It goes through scratch, from the
// end at which no byte is overwritten before it is read.
func (m *memory) shift(q *queue, to, from, size int) error {
	chunk := min(size, keepScratch)
	via, err := q.borrow(chunk)
	for done := 0; done < size && err == nil; done += chunk {
		n, at := min(chunk, size-done), done
		if to > from {
			at = size - done - n
		}
		if err = q.stream.Copy(via, 0, m.buffer, from+at, n); err == nil {
			err = q.stream.Copy(m.buffer, to+at, via, 0, n)
		}
	}
	return err
}

func (m *memory) Advise(offset, size int, advice gpu.Advice) error {
	if m.buffer.Kind != gpu.Unified {
		return nil
	}
	return m.do(size, func(q *queue) error {
		if s, ok := q.stream.(AdviceStream); ok {
			return s.Advise(m.buffer, offset, size, advice)
		}
		return nil
	})
}
