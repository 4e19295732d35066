package lending

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/memory"
)

// A buffer comes from the pool with its last owner's data. An upload from its start
// replaces that, and any other use first zeroes what is left, so no caller sees
// another's bytes and the usual buffer is written once and not twice.
type buffer struct {
	block *pool.Block
	size  int

	mu    sync.Mutex
	clean int // the bytes before it are the session's own
}

func (b *buffer) scrub() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.clean == b.size {
		return nil
	}
	err := b.block.Copy(func(m gpu.Memory) error { return m.Fill(b.block.Start()+b.clean, b.size-b.clean, nil) })
	if err == nil {
		b.clean = b.size
	}
	return err
}

// overwrite calls write, which must set all n bytes from the place that it is given.
func (b *buffer) overwrite(offset, n int, write func(m gpu.Memory, at int) error) error {
	transfer := func(m gpu.Memory) error {
		if n == 0 {
			return nil
		}
		return write(m, b.block.Start()+offset)
	}
	b.mu.Lock()
	if offset <= b.clean && b.clean < offset+n {
		defer b.mu.Unlock()
		err := b.block.Copy(transfer)
		if err == nil {
			b.clean = offset + n
		}
		return err
	}
	beyond := offset > b.clean
	b.mu.Unlock()
	if beyond {
		if err := b.scrub(); err != nil {
			return err
		}
	}
	return b.block.Copy(transfer)
}

// Write implements wire.DevicesServer.
func (l *Lender) Write(stream wire.Devices_WriteServer) error {
	r, err := stream.Recv()
	if err != nil {
		return err
	}
	s, err := l.session(stream.Context(), r.Session)
	if err != nil {
		return err
	}
	b, err := s.find(r.Stretch)
	if err != nil {
		return err
	}
	for at, end := int(r.Stretch.Offset), int(r.Stretch.Offset+r.Stretch.Bytes); at < end; {
		var chunk wire.Chunk
		if err := stream.RecvMsg(&chunk); errors.Is(err, io.EOF) {
			return fmt.Errorf("%w: the upload ended %d bytes early", memory.ErrRange, end-at)
		} else if err != nil {
			return err
		}
		n := chunk.Len()
		if n > min(end-at, wire.ChunkBytes) {
			err = fmt.Errorf("%w: a chunk has %d bytes, with %d to come and a limit of %d", memory.ErrRange, n, end-at, wire.ChunkBytes)
		} else {
			// gRPC may go on handing out chunks that arrived before a cancellation.
			err = s.during(stream.Context(), func(context.Context) error {
				return b.block.Moved(pool.In, n, b.overwrite(at, n, func(m gpu.Memory, at int) error { return land(m, at, &chunk) }))
			})
		}
		if chunk.Free(); err != nil {
			return err
		}
		at += n
	}
	return stream.SendAndClose(new(wire.Done))
}

func land(m gpu.Memory, at int, chunk *wire.Chunk) error {
	if bytes := m.Bytes(); bytes != nil {
		chunk.CopyTo(bytes[at:])
		return nil
	}
	return chunk.Whole(func(bytes []byte) error { return m.Write(at, bytes) })
}

// Read implements wire.DevicesServer.
func (l *Lender) Read(r *wire.Transfer, stream wire.Devices_ReadServer) error {
	s, err := l.session(stream.Context(), r.Session)
	if err != nil {
		return err
	}
	region, err := s.region(r.Stretch)
	if err != nil {
		return err
	}
	return emit(region, stream.SendMsg)
}

// emit sends a region in chunks.
func emit(region pool.Region, send func(any) error) (err error) {
	for done := 0; err == nil && done < region.Bytes; done += wire.ChunkBytes {
		var chunk *wire.Chunk
		chunk, err = wire.NewChunk(min(region.Bytes-done, wire.ChunkBytes), func(bytes []byte) error {
			return region.Block.Moved(pool.Out, len(bytes), region.Block.Copy(func(m gpu.Memory) error { return m.Read(region.Offset+done, bytes) }))
		})
		if err == nil {
			err = send(chunk)
		}
	}
	return err
}

// Fill implements wire.DevicesServer.
func (l *Lender) Fill(ctx context.Context, r *wire.FillRequest) (*wire.Done, error) {
	s, err := l.session(ctx, r.Session)
	if err != nil {
		return nil, err
	}
	b, err := s.find(r.Stretch)
	if err != nil {
		return nil, err
	}
	n := int(r.Stretch.Bytes)
	if err := checkPattern(r.Pattern, n); err != nil {
		return nil, err
	}
	return new(wire.Done), s.during(ctx, func(context.Context) error {
		return b.overwrite(int(r.Stretch.Offset), n, func(m gpu.Memory, at int) error { return m.Fill(at, n, r.Pattern) })
	})
}

// Copy implements wire.DevicesServer.
func (l *Lender) Copy(ctx context.Context, r *wire.CopyRequest) (*wire.Done, error) {
	s, err := l.session(ctx, r.Session)
	if err != nil {
		return nil, err
	}
	to, from, err := s.ends(r)
	if err != nil {
		return nil, err
	}
	return new(wire.Done), s.during(ctx, func(ctx context.Context) error { return pool.Copy(ctx, to, from) })
}

func (s *session) ends(r *wire.CopyRequest) (to, from pool.Region, err error) {
	to, toErr := s.region(r.To)
	from, fromErr := s.region(r.From)
	if err = errors.Join(toErr, fromErr); err == nil && to.Bytes != from.Bytes {
		err = fmt.Errorf("%w: cannot copy %d bytes to %d", memory.ErrRange, from.Bytes, to.Bytes)
	}
	return to, from, err
}

func checkPattern(pattern []byte, n int) error {
	if len(pattern) > 0 && n%len(pattern) != 0 {
		return fmt.Errorf("%w: a pattern of %d bytes does not divide %d", memory.ErrRange, len(pattern), n)
	}
	return nil
}
