package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/launch/pool"
)

// A driver is what a Device's pool allocates from. A pool calls only these methods.
type driver struct {
	gpu.Driver
	d *Device
}

func (r driver) Info() gpu.Info { return gpu.Info{ID: r.d.info.ID + " of node " + r.d.node} }

// Obtain implements pool.Remote.
func (r driver) Obtain(ctx context.Context, request pool.Request) (gpu.Memory, error) {
	d := r.d
	if request.Kind != gpu.Device {
		return nil, fmt.Errorf("%w: %v is in another process, so this one cannot reach %v memory there; leave out memory.In", errors.ErrUnsupported, d, request.Kind)
	}
	a := allocation{d, d.heap.last.Add(1), d.life}
	ctx, done := d.during(ctx)
	defer done()
	// The frees ride along, so that their memory is there to be used again.
	_, err := d.stub.Manage(ctx, &wire.ManageRequest{
		Session: d.session, Free: d.heap.unconfirmed(), Buffer: a.number, Bytes: uint64(request.Size), Align: uint32(request.Align),
	})
	if err != nil {
		_ = a.Free() // the node may have made it all the same
		return nil, d.explain(err)
	}
	return a, nil
}

// A heap numbers a Device's allocations, and tells the node of those that are freed.
type heap struct {
	last atomic.Uint64

	mu    sync.Mutex
	freed []uint64 // that the node may not have heard of; a goroutine runs while there are any
}

func (h *heap) unconfirmed() []uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.freed[:min(len(h.freed), wire.MaxFrees)])
}

func (d *Device) sendFrees() {
	for h, more := &d.heap, true; more; {
		freed := h.unconfirmed()
		_, _ = d.stub.Manage(d.life, &wire.ManageRequest{Session: d.session, Free: freed}) // it fails only if they are all gone anyway
		h.mu.Lock()
		h.freed = slices.Delete(h.freed, 0, len(freed))
		more = len(h.freed) > 0
		h.mu.Unlock()
	}
}

// An allocation is a buffer on the node, as seen under one context.
type allocation struct {
	d      *Device
	number uint64
	ctx    context.Context
}

// Under is what pool.Under looks for.
func (a allocation) Under(ctx context.Context) gpu.Memory { return allocation{a.d, a.number, ctx} }

func (a allocation) stretch(offset, bytes int) *wire.Stretch {
	return &wire.Stretch{Buffer: a.number, Offset: uint64(offset), Bytes: uint64(bytes)}
}

func (a allocation) Bytes() []byte { return nil }

// Free does not wait for the node.
func (a allocation) Free() error {
	h := &a.d.heap
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.freed = append(h.freed, a.number); len(h.freed) == 1 {
		go a.d.sendFrees()
	}
	return nil
}

func (a allocation) Write(offset int, src []byte) error {
	ctx, done := a.d.during(a.ctx)
	defer done()
	stream, err := a.d.stub.Write(ctx)
	if err != nil {
		return a.d.explain(err)
	}
	err = stream.Send(&wire.Transfer{Session: a.d.session, Stretch: a.stretch(offset, len(src))})
	var loan wire.Loan
	defer loan.End()
	for at := 0; err == nil && at < len(src); at += wire.ChunkBytes {
		err = stream.SendMsg(loan.Chunk(src[at:min(at+wire.ChunkBytes, len(src))]))
	}
	if err == nil || errors.Is(err, io.EOF) { // the node has ended it, and this says why
		_, err = stream.CloseAndRecv()
	}
	return a.d.explain(err)
}

func (a allocation) Read(offset int, dst []byte) error {
	ctx, done := a.d.during(a.ctx)
	defer done()
	stream, err := a.d.stub.Read(ctx, &wire.Transfer{Session: a.d.session, Stretch: a.stretch(offset, len(dst))})
	for err == nil && len(dst) > 0 {
		var chunk wire.Chunk
		if err = stream.RecvMsg(&chunk); err == nil {
			dst = dst[chunk.CopyTo(dst):]
			chunk.Free()
		}
	}
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%v sent %d bytes too few", a.d, len(dst))
	}
	return a.d.explain(err)
}

func (a allocation) Fill(offset, size int, pattern []byte) error {
	ctx, done := a.d.during(a.ctx)
	defer done()
	_, err := a.d.stub.Fill(ctx, &wire.FillRequest{Session: a.d.session, Stretch: a.stretch(offset, size), Pattern: pattern})
	return a.d.explain(err)
}

// CopyFrom keeps a copy within one Device off the network, and one between two out of this process.
func (a allocation) CopyFrom(offset int, src gpu.Memory, srcOffset, size int) error {
	from, ok := src.(allocation)
	if !ok || from.d.channel.Cluster() != a.d.channel.Cluster() {
		return errors.ErrUnsupported
	}
	if from.d != a.d {
		return repeat(a.ctx, []*share{
			{d: a.d, instructions: []*wire.Instruction{{Swaps: []*wire.Swap{{Peer: 1, Receives: []*wire.Stretch{a.stretch(offset, size)}}}}}},
			{d: from.d, instructions: []*wire.Instruction{{Swaps: []*wire.Swap{{Peer: 0, Sends: []*wire.Stretch{from.stretch(srcOffset, size)}}}}}},
		}, 1, nil)
	}
	ctx, done := a.d.during(a.ctx)
	defer done()
	_, err := a.d.stub.Copy(ctx, &wire.CopyRequest{Session: a.d.session, To: a.stretch(offset, size), From: from.stretch(srcOffset, size)})
	return a.d.explain(err)
}
