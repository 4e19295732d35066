package wire

import (
	"sync"

	"google.golang.org/grpc/mem"
)

const (
	// ChunkBytes is the most that one message of a transfer holds. One stays in a
	// core's cache on its way to the socket.
	ChunkBytes = 256 << 10
	// MaxInline bounds the host slices that travel inside a LaunchRequest.
	MaxInline = 1 << 20
)

var chunks = newChunkPool(ChunkBytes)

// A chunkPool does not clear what it hands out, as gRPC's own pool would. Each user
// fills all that it takes.
type chunkPool struct {
	size  int
	spare sync.Pool
}

func newChunkPool(size int) *chunkPool {
	return &chunkPool{size, sync.Pool{New: func() any { return new(make([]byte, size)) }}}
}

func (p *chunkPool) Get(n int) *[]byte {
	if n < p.size/16 {
		return new(make([]byte, n))
	}
	bytes := p.spare.Get().(*[]byte)
	*bytes = (*bytes)[:n]
	return bytes
}

func (p *chunkPool) Put(bytes *[]byte) {
	if cap(*bytes) == p.size {
		p.spare.Put(bytes)
	}
}

// A Chunk is a message of plain bytes, which spares bulk data protobuf's copies.
type Chunk struct{ mem.BufferSlice }

// NewChunk returns a chunk of n bytes that fill has written in full. Sending the
// chunk frees it.
func NewChunk(n int, fill func([]byte) error) (*Chunk, error) {
	bytes := chunks.Get(n)
	if err := fill(*bytes); err != nil {
		chunks.Put(bytes)
		return nil, err
	}
	return &Chunk{mem.BufferSlice{mem.NewBuffer(bytes, chunks)}}, nil
}

// MarshalBulk implements transport.Bulk.
func (c *Chunk) MarshalBulk() mem.BufferSlice { return c.BufferSlice }

// UnmarshalBulk implements transport.Bulk. The receiver calls Free.
func (c *Chunk) UnmarshalBulk(data mem.BufferSlice) error {
	data.Ref()
	c.BufferSlice = data
	return nil
}

// Whole calls use with the bytes in one piece.
func (c *Chunk) Whole(use func([]byte) error) error {
	whole := c.MaterializeToBuffer(chunks)
	defer whole.Free()
	return use(whole.ReadOnlyData())
}
