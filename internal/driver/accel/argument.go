package accel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/abi"
)

// spanAlign is the alignment of the widest element.
const spanAlign = 16

// A place is where a kernel finds one slice argument.
type place struct {
	// host is set if the slice must be copied to the device, and pinned if that
	// needs no staging.
	remote
	// origin is set for a copy of device memory that the driver cannot point into.
	origin       *Buffer
	originOffset int
	size         int
	// streamed is set while the slice is moved in parts, beside the kernel.
	streamed bool
}

// A span is a stretch of host memory that arguments cover with no gap. They share
// its copy, and so overlap on the device as they do on the host.
type span struct {
	start, end uintptr
	parts      int
	buffer     *Buffer
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// locate fills q.places, and makes room for what must be copied.
func (q *queue) locate(code *gpu.Code, l *gpu.Launch) error {
	q.places = slices.Grow(q.places[:0], len(l.Args))[:len(l.Args)]
	q.spans = q.spans[:0]
	// An emitted kernel adds offsets itself.
	offsets := code.Raw == nil || q.limits.Offsets
	for i, arg := range l.Args {
		p := &q.places[i]
		*p = place{size: arg.Len * code.Params[i].Size}
		if !code.Params[i].Slice || p.size == 0 {
			continue
		}
		m, _ := arg.Memory.(*memory)
		switch {
		case arg.Memory == nil:
			p.host = arg.Host
		case m == nil || m.driver != q.driver:
			return fmt.Errorf("argument %d is not memory of %s", i+1, q.info.ID)
		case m.buffer.Kind == gpu.Pinned:
			p.host, p.pinned = m.host[arg.Offset:][:p.size], true
		case offsets || arg.Offset == 0 || m.host != nil:
			p.buffer, p.offset = m.buffer, arg.Offset
		case l.Overlap:
			return errRawOverlap
		default:
			p.origin, p.originOffset = m.buffer, arg.Offset
		}
		if p.host != nil {
			q.cover(span{start: address(p.host), end: address(p.host) + uintptr(p.size), parts: 1})
		}
	}
	for i := range q.places {
		if err := q.assignBuffer(&q.places[i]); err != nil {
			return err
		}
		if p := &q.places[i]; p.host != nil && p.offset != 0 && !offsets {
			return errRawOverlap
		}
	}
	return nil
}

var errRawOverlap = errors.New("on this device the slices of a raw kernel may overlap only if they start together at a buffer's start; pass the whole and an offset")

// cover adds a span, merged with those that it overlaps.
func (q *queue) cover(s span) {
	q.spans = slices.DeleteFunc(q.spans, func(other span) bool {
		if other.start >= s.end || s.start >= other.end {
			return false
		}
		s = span{start: min(s.start, other.start), end: max(s.end, other.end), parts: s.parts + other.parts}
		return true
	})
	q.spans = append(q.spans, s)
}

func (q *queue) spanOf(p *place) *span {
	at := address(p.host)
	return &q.spans[slices.IndexFunc(q.spans, func(s span) bool { return s.start <= at && at < s.end })]
}

func (q *queue) assignBuffer(p *place) (err error) {
	switch {
	case p.origin != nil:
		p.buffer, err = q.borrow(p.size)
	case p.host != nil:
		s := q.spanOf(p)
		// Slices that start elsewhere in the span must keep their alignment.
		lead := 0
		if slices.ContainsFunc(q.places, func(o place) bool { return s.start < address(o.host) && address(o.host) < s.end }) {
			lead = int(s.start % spanAlign)
		}
		if s.buffer == nil {
			s.buffer, err = q.borrow(lead + int(s.end-s.start))
		}
		p.buffer, p.offset = s.buffer, lead+int(address(p.host)-s.start)
	}
	return err
}

// send enqueues the copies that come before the kernel. A slice that is only
// written goes too, since the kernel may leave any part of it as it was.
func (q *queue) send(code *gpu.Code) (err error) {
	for i := 0; i < len(q.places) && err == nil; i++ {
		switch p, param := &q.places[i], &code.Params[i]; {
		case p.streamed || !param.Read && !param.Written:
		case p.origin != nil:
			err = q.stream.Copy(p.buffer, 0, p.origin, p.originOffset, p.size)
		case p.host != nil:
			err = q.transfer(upload, p.remote)
		}
	}
	return err
}

// fetch enqueues the copies of what the kernel may have written.
func (q *queue) fetch(code *gpu.Code) (err error) {
	for i := 0; i < len(q.places) && err == nil; i++ {
		switch p := &q.places[i]; {
		case p.streamed || !code.Params[i].Written:
		case p.origin != nil:
			err = q.stream.Copy(p.origin, p.originOffset, p.buffer, 0, p.size)
		case p.host != nil:
			err = q.transfer(download, p.remote)
		}
	}
	return err
}

// bind fills q.values for an emitted kernel, but for the first three.
func (q *queue) bind(code *gpu.Code, l *gpu.Launch) error {
	size := max(8, code.ArgBytes)
	q.block = slices.Grow(q.block[:0], size)[:size]
	clear(q.block)
	q.values = append(q.values[:0], Value{}, Value{}, Value{}, Value{Bytes: q.block})
	for i, param := range code.Params {
		if !param.Slice {
			copy(q.block[param.Offset:], l.Args[i].Host)
			continue
		}
		binary.NativeEndian.PutUint64(q.block[param.Offset:], uint64(q.places[i].offset))
		binary.NativeEndian.PutUint64(q.block[param.Offset+8:], uint64(l.Args[i].Len))
		q.values = append(q.values, Value{Buffer: q.places[i].buffer})
	}
	if size <= abi.InlineArgBytes {
		return nil
	}
	b, err := q.borrow(size)
	if err != nil {
		return err
	}
	q.values[3] = Value{Buffer: b}
	return upload(q, remote{host: q.block, buffer: b})
}

// bindRaw fills q.values with one for each argument.
func (q *queue) bindRaw(code *gpu.Code, l *gpu.Launch) {
	q.values = q.values[:0]
	for i, param := range code.Params {
		v := Value{Buffer: q.places[i].buffer, Offset: q.places[i].offset}
		if !param.Slice {
			v.Bytes = l.Args[i].Host
		}
		q.values = append(q.values, v)
	}
}
