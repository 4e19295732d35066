package protocol

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/granary/granary/internal/sharded/schema"
)

const (
	// A reader with no name holds a full stream back for Patience after it was last heard
	// from, and is forgotten after forgetReader.
	Patience, forgetReader = 2 * time.Second, 15 * time.Second
	// MaxReaders bounds those of one output.
	MaxReaders = 256
	// shortBlock is the size up to which the publications of several rounds share a block.
	shortBlock = 1 << 10
)

// The errors of Listen.
var (
	ErrFenced  = errors.New("it has been opened again elsewhere, or deleted")
	ErrReaders = fmt.Errorf("the output has %d subscribers and consumers, which is the limit; close or delete one", MaxReaders)
	ErrAhead   = errors.New("the cursor is past all that has been published")
)

// A stream is as schema.Stream says. It keeps a publication until all its readers are
// done with it, and with no reader until room is needed.
type stream struct {
	output                     *schema.Output
	origin                     *schema.Origin
	first, end, heard, dropped uint64
	readers                    []*reader
	blocks                     []*schema.Block
	bytes                      int
	changed                    bool
}

type reader struct {
	name              string
	incarnation, next uint64
	// seen is the tick at which it was last heard from, or 0 if that was before a load.
	seen int64
}

func (l *Ledger) stream(output *schema.Output, origin *schema.Origin) *stream {
	for _, s := range l.streams {
		if s.origin.Is(origin) && s.output.Is(output) {
			return s
		}
	}
	l.streams = append(l.streams, &stream{output: output, origin: origin})
	return l.streams[len(l.streams)-1]
}

func copyOf(b *schema.Block) *schema.Block {
	return &schema.Block{First: b.First, Count: b.Count, Bytes: slices.Clip(b.Bytes)}
}

func (s *stream) note() *schema.Note {
	n := &schema.Stream{Output: s.output, Origin: s.origin, First: s.first, Heard: s.heard, Dropped: s.dropped}
	for _, r := range s.readers {
		n.Readers = append(n.Readers, &schema.Reader{Name: r.name, Incarnation: r.incarnation, Next: r.next})
	}
	return &schema.Note{Stream: n}
}

func (l *Ledger) takeStream(n *schema.Stream) {
	s := l.stream(n.Output, n.Origin)
	s.heard, s.dropped, s.readers = n.Heard, n.Dropped, nil
	for _, r := range n.Readers {
		s.readers = append(s.readers, &reader{name: r.Name, incarnation: r.Incarnation, next: r.Next})
	}
	s.dropTo(n.First)
	for _, b := range n.Blocks {
		if b.End() > s.end {
			s.blocks, s.end, s.bytes = append(s.blocks, copyOf(b)), b.End(), s.bytes+len(b.Bytes)
		}
	}
}

func (s *stream) publish(blocks []*schema.Block) {
	for _, b := range blocks {
		if n := len(s.blocks); n > 0 && len(s.blocks[n-1].Bytes) < shortBlock {
			s.blocks[n-1].Count, s.blocks[n-1].Bytes = s.blocks[n-1].Count+b.Count, append(s.blocks[n-1].Bytes, b.Bytes...)
		} else {
			s.blocks = append(s.blocks, &schema.Block{First: s.end, Count: b.Count, Bytes: b.Bytes})
		}
		s.end, s.bytes = s.end+uint64(b.Count), s.bytes+len(b.Bytes)
	}
}

func (s *stream) dropTo(first uint64) {
	s.first, s.end = max(s.first, first), max(s.end, first)
	for len(s.blocks) > 0 && s.blocks[0].End() <= s.first {
		s.bytes -= len(s.blocks[0].Bytes)
		s.blocks[0], s.blocks = nil, s.blocks[1:]
	}
}

// release drops what every reader is done with.
func (s *stream) release() {
	if s.changed = true; len(s.readers) == 0 {
		return
	}
	least := s.end
	for _, r := range s.readers {
		least = min(least, r.next)
	}
	s.heard = max(s.heard, least)
	s.dropTo(s.heard)
}

// Trim forgets the readers that have fallen silent, and brings each of the shard's own
// streams within its ring's limit. It reports whether a reader keeps one over it.
func (l *Ledger) Trim(tick int64, limit func(ring uint32) int) (full bool) {
	for _, s := range l.streams {
		before, needed := len(s.readers), s.end
		s.readers = slices.DeleteFunc(s.readers, func(r *reader) bool {
			if r.seen == 0 {
				r.seen = tick
			}
			if r.incarnation > 0 || tick-r.seen <= schema.Ticks(Patience) {
				needed = min(needed, r.next)
			}
			return r.incarnation == 0 && tick-r.seen > schema.Ticks(forgetReader)
		})
		if len(s.readers) < before {
			s.release()
		}
		for s.origin.Is(l.origin) && s.bytes > limit(s.output.Ring) {
			end := s.blocks[0].End()
			if end > needed {
				full = true
				break
			}
			s.dropped, s.changed = s.dropped+end-s.first, true
			s.dropTo(end)
		}
	}
	return full
}

// Listen makes, moves or removes a reader. A new one starts after what others have heard.
func (l *Ledger) Listen(r *schema.ListenRequest, tick int64) (*schema.ListenReply, error) {
	named := func(c *reader) bool { return c.name == r.Reader }
	own := l.stream(r.Output, l.origin)
	switch i := slices.IndexFunc(own.readers, named); {
	case i >= 0 && own.readers[i].incarnation > r.Incarnation, i < 0 && r.Incarnation > 0 && !r.Join:
		return nil, ErrFenced
	case i < 0 && len(own.readers) >= MaxReaders && !r.Leave:
		return nil, ErrReaders
	}
	reply := new(schema.ListenReply)
	for _, s := range l.streams {
		if !s.output.Is(r.Output) {
			continue
		}
		place := slices.IndexFunc(r.Places, func(p *schema.Place) bool { return p.Origin.Is(s.origin) })
		if place >= 0 && r.Places[place].Next > s.end {
			return nil, ErrAhead
		}
		i := slices.IndexFunc(s.readers, named)
		if i < 0 {
			i, s.readers, s.changed = len(s.readers), append(s.readers, &reader{name: r.Reader, next: s.heard}), true
		}
		c := s.readers[i]
		s.changed, c.incarnation, c.seen = s.changed || c.incarnation != r.Incarnation, r.Incarnation, tick
		if place >= 0 && r.Places[place].Next > c.next {
			c.next = r.Places[place].Next
			s.release()
		}
		if r.Leave {
			s.readers = slices.Delete(s.readers, i, i+1)
			s.release()
		}
		reply.Places, reply.Ends = append(reply.Places, &schema.Place{Origin: s.origin, Next: c.next}), append(reply.Ends, s.end)
	}
	return reply, nil
}

// Pull returns about so many bytes of publications from a place, or nil if there are none yet.
func (l *Ledger) Pull(r *schema.PullRequest, bytes int) *schema.PullReply {
	for _, s := range l.streams {
		if next := r.Place.GetNext(); s.output.Is(r.Output) && s.origin.Is(r.Place.GetOrigin()) && next < s.end {
			reply := &schema.PullReply{First: max(next, s.first)}
			for i := sort.Search(len(s.blocks), func(i int) bool { return s.blocks[i].End() > next }); i < len(s.blocks) && bytes > 0; i++ {
				reply.Blocks, bytes = append(reply.Blocks, copyOf(s.blocks[i])), bytes-len(s.blocks[i].Bytes)
			}
			return reply
		}
	}
	return nil
}

// Publications counts those of a ring that are kept, and those that went for want of room.
func (l *Ledger) Publications(ring uint32) (kept, dropped uint64) {
	for _, s := range l.streams {
		if s.output.Ring == ring {
			kept, dropped = kept+s.end-s.first, dropped+s.dropped
		}
	}
	return kept, dropped
}
