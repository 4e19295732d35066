package wire

import (
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/mem"
)

// pieceBytes is what a Loan copies at a time.
const pieceBytes = 64 << 10

var pieces = newChunkPool(pieceBytes)

// A Loan makes chunks of a caller's own bytes, until End. The zero Loan is ready.
//
// gRPC cannot simply have those bytes: it may read them long after a transfer has been
// given up, as when the node has frozen, and does not always say when it has done. So
// they are copied, but only when gRPC's writer comes to them, on its goroutine, where
// the copy is still in the cache when it is read.
type Loan struct{ out []*piece }

// Chunk returns a chunk of bytes, which must not change before End.
func (l *Loan) Chunk(bytes []byte) *Chunk {
	for len(l.out) > 0 && l.out[0].refs.Load() == 0 {
		l.out = l.out[1:]
	}
	c := new(Chunk)
	for part := range slices.Chunk(bytes, pieceBytes) {
		p := &piece{lent: part}
		p.refs.Store(1)
		l.out, c.BufferSlice = append(l.out, p), append(c.BufferSlice, p)
	}
	return c
}

// End copies what gRPC may yet want. It never waits for the network.
func (l *Loan) End() {
	for _, p := range l.out {
		p.own()
	}
	l.out = nil
}

// A piece is a mem.Buffer that is filled when it is first read.
type piece struct {
	mem.Buffer // the copy; its unexported methods serve only what is received
	lent       []byte
	copied     sync.Once
	refs       atomic.Int32
}

func (p *piece) own() mem.Buffer {
	p.copied.Do(func() {
		bytes := pieces.Get(len(p.lent))
		copy(*bytes, p.lent)
		p.Buffer = mem.NewBuffer(bytes, pieces)
	})
	return p.Buffer
}

func (p *piece) ReadOnlyData() []byte            { return p.own().ReadOnlyData() }
func (p *piece) Slice(start, end int) mem.Buffer { return p.own().Slice(start, end) }
func (p *piece) Len() int                        { return len(p.lent) }
func (p *piece) Ref()                            { p.refs.Add(1) }

func (p *piece) Free() {
	if p.refs.Add(-1) > 0 {
		return
	}
	if p.copied.Do(func() {}); p.Buffer != nil {
		p.Buffer.Free()
	}
}
