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
	// Patience is how long a reader with no name holds a full stream back after it was
	// last heard from. It is forgotten after forgetReader.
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
	// owed is as in schema.Stream, and saved is the end when Blocks was last called.
	owed, saved uint64
	readers     []*reader
	blocks      []*schema.Block
	bytes       int
	changed     bool
}

type reader struct {
	name              string
	incarnation, next uint64
	succeeded         bool
	// seen is the tick at which it was last heard from, or 0 if its silence is to count from now.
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
	n := &schema.Stream{Output: s.output, Origin: s.origin, First: s.first, Heard: s.heard, Dropped: s.dropped, Owed: s.owed}
	for _, r := range s.readers {
		n.Readers = append(n.Readers, &schema.Reader{Name: r.name, Incarnation: r.incarnation, Next: r.next, Succeeded: r.succeeded})
	}
	return &schema.Note{Stream: n}
}

func (l *Ledger) takeStream(n *schema.Stream) {
	s := l.stream(n.Output, n.Origin)
	s.heard, s.dropped, s.owed, s.readers = n.Heard, n.Dropped, n.Owed, nil
	for _, r := range n.Readers {
		s.readers = append(s.readers, &reader{name: r.Name, incarnation: r.Incarnation, next: r.Next, succeeded: r.Succeeded})
	}
	s.dropTo(n.First)
}

// addBlocks adds those that are new. One may be the last again, with more in it.
func (s *stream) addBlocks(blocks []*schema.Block) {
	for _, b := range blocks {
		if b.End() <= s.end {
			continue
		} else if n := len(s.blocks); n > 0 && s.blocks[n-1].First == b.First {
			s.blocks, s.bytes = s.blocks[:n-1], s.bytes-len(s.blocks[n-1].Bytes)
		}
		s.blocks, s.end, s.bytes = append(s.blocks, copyOf(b)), b.End(), s.bytes+len(b.Bytes)
	}
}

func (s *stream) from(next uint64) []*schema.Block {
	return s.blocks[sort.Search(len(s.blocks), func(i int) bool { return s.blocks[i].End() > next }):]
}

// Blocks returns notes of the publications that are kept: all, or those since the last call of Saved.
func (l *Ledger) Blocks(all bool) (notes []*schema.Note) {
	for _, s := range l.streams {
		blocks := s.blocks
		if !all {
			blocks = s.from(s.saved)
		}
		for _, b := range blocks {
			notes = append(notes, &schema.Note{Stream: &schema.Stream{Output: s.output, Origin: s.origin, Blocks: []*schema.Block{copyOf(b)}}, More: true})
		}
	}
	return notes
}

// Saved says that a checkpoint has all publications so far.
func (l *Ledger) Saved() {
	for _, s := range l.streams {
		s.saved = s.end
	}
}

// KeptBytes is the size of the publications that are kept.
func (l *Ledger) KeptBytes() (n int) {
	for _, s := range l.streams {
		n += s.bytes
	}
	return n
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

// release drops what every reader is done with. With none left, that is what has been heard and is not owed.
func (s *stream) release() {
	least := s.heard
	if s.changed = true; len(s.readers) == 0 && s.owed > 0 {
		least = min(least, s.owed-1)
	}
	for _, r := range s.readers {
		least = min(least, r.next)
	}
	s.dropTo(least)
}

// start returns where a new reader does: after all that has been heard. One with no name
// may be the successor of another that has died, and so starts with what that still needed.
func (s *stream) start(named bool) uint64 {
	next := s.heard
	if named {
		return next
	} else if s.owed > 0 {
		next, s.owed = min(next, s.owed-1), 0
	}
	for _, r := range s.readers {
		if r.incarnation == 0 && !r.succeeded {
			next, r.succeeded = min(next, r.next), true
		}
	}
	return next
}

// forget removes the readers that have fallen silent, and returns the least place of those that the stream waits for.
func (s *stream) forget(tick int64) (needed uint64) {
	before, needed := len(s.readers), s.end
	s.readers = slices.DeleteFunc(s.readers, func(r *reader) bool {
		if r.seen == 0 {
			r.seen = tick
		}
		if r.incarnation > 0 || tick-r.seen <= schema.Ticks(Patience) {
			needed = min(needed, r.next)
		}
		gone := r.incarnation == 0 && tick-r.seen > schema.Ticks(forgetReader)
		if gone && !r.succeeded {
			s.owed = min(s.owed-1, r.next) + 1
		}
		return gone
	})
	if len(s.readers) < before {
		s.release()
	}
	return needed
}

// Excuse has every reader's silence count from now, since the shard may not have been listening.
func (l *Ledger) Excuse() {
	for _, s := range l.streams {
		for _, r := range s.readers {
			r.seen = 0
		}
	}
}

// Trim forgets the readers that have fallen silent, and brings each stream within its output's
// limit. If a reader keeps one over that which may yet grow, it says who.
func (l *Ledger) Trim(tick int64, limitOf func(*schema.Output) (bytes int, grows bool)) (full string) {
	for _, s := range l.streams {
		needed, own := s.forget(tick), s.origin.Is(l.origin)
		if s.bytes == 0 {
			continue
		}
		limit, grows := limitOf(s.output)
		if !own {
			limit = l.inheritedRoom(s, limit)
		}
		for s.bytes > limit {
			end := s.blocks[0].End()
			if end > needed {
				if own && grows {
					full = s.blame(needed)
				}
				break
			}
			s.dropped, s.changed = s.dropped+end-s.first, true
			s.dropTo(end)
		}
	}
	return full
}

func (s *stream) blame(needed uint64) string {
	who := "a subscriber, which is reading too slowly"
	for _, r := range s.readers {
		if r.next == needed && r.incarnation > 0 {
			who = fmt.Sprintf("consumer %q; run it and have it commit, or call DeleteConsumer", r.name[1:])
		}
	}
	return fmt.Sprintf("it keeps its limit of publications of output %q for %s", s.output.Name, who)
}

// inheritedRoom is the limit of a stream of an earlier sharding. It keeps what its own shard
// could, less what later ones have, so all such streams together stay within one more limit.
func (l *Ledger) inheritedRoom(s *stream, limit int) int {
	limit = limit*l.shards/int(l.shardings[s.origin.GetSharding()]) + 1
	for _, later := range l.streams {
		if later.output.Is(s.output) && !later.origin.Is(l.origin) && later.origin.GetSharding() > s.origin.GetSharding() {
			limit -= later.bytes
		}
	}
	return max(limit, 0)
}

// Keeps reports whether the shard has a stream of an output.
func (l *Ledger) Keeps(o *schema.Output) bool {
	return slices.ContainsFunc(l.streams, func(s *stream) bool { return s.output.Is(o) })
}

// Consumed reports whether a ring's output of a name has a consumer, whatever its type.
func (l *Ledger) Consumed(ring int, name string) bool {
	return slices.ContainsFunc(l.streams, func(s *stream) bool {
		return int(s.output.Ring) == ring && s.output.Name == name && slices.ContainsFunc(s.readers, func(r *reader) bool { return r.incarnation > 0 })
	})
}

// Listen makes, moves or removes a reader.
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
		if !s.output.Is(r.Output) && (!r.Leave || !isSink(r.Reader) || !s.hasAnyTypeOf(r.Output)) {
			continue
		}
		place := slices.IndexFunc(r.Places, func(p *schema.Place) bool { return p.Origin.Is(s.origin) })
		if place >= 0 && r.Places[place].Next > s.end {
			return nil, ErrAhead
		}
		i := slices.IndexFunc(s.readers, named)
		if i < 0 {
			c := &reader{name: r.Reader, next: s.heard}
			if place >= 0 {
				if c.next = r.Places[place].Next; r.Incarnation == 0 { // it was forgotten, and is back
					s.owed = 0
				}
			} else if !r.Leave {
				c.next = s.start(r.Incarnation > 0)
			}
			i, s.readers, s.changed, s.heard = len(s.readers), append(s.readers, c), true, max(s.heard, c.next)
		}
		c := s.readers[i]
		s.changed, c.incarnation, c.seen, c.succeeded = s.changed || c.incarnation != r.Incarnation || c.succeeded, r.Incarnation, tick, false
		if place >= 0 && r.Places[place].Next > c.next {
			c.next, s.heard = r.Places[place].Next, max(s.heard, r.Places[place].Next)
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
			for blocks := s.from(next); len(blocks) > 0 && bytes > 0; blocks = blocks[1:] {
				reply.Blocks, bytes = append(reply.Blocks, copyOf(blocks[0])), bytes-len(blocks[0].Bytes)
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

// A Consumer is a reader's place in one of a shard's streams.
type Consumer struct {
	Ring   uint32
	Output string
	// Name is empty for a subscriber.
	Name string
	// Behind counts the publications that it is not done with.
	Behind uint64
}

// Consumers yields them. Only the subscriber that is furthest behind stands for all of a stream's.
func (l *Ledger) Consumers(yield func(Consumer) bool) {
	for _, s := range l.streams {
		subscribed, worst := false, uint64(0)
		for _, r := range s.readers {
			if behind := s.end - min(r.next, s.end); r.incarnation == 0 {
				subscribed, worst = true, max(worst, behind)
			} else if !yield(Consumer{s.output.Ring, s.output.Name, r.name[1:], behind}) {
				return
			}
		}
		if subscribed && !yield(Consumer{s.output.Ring, s.output.Name, "", worst}) {
			return
		}
	}
}
