package rings

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"time"
	"unsafe"

	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded/producer"
	"github.com/granary/granary/ringkernel"
)

// mostCombined bounds the messages of a part, so that their table stays in a core's cache.
const mostCombined = 1 << 15

// A Combiner adds up events in their producer, so that the ring logs and runs one message for
// many. It is for one goroutine. See [Combine].
type Combiner[K ringkernel.KeyType, M any] struct {
	ring *member
	pane ringkernel.Time
	err  error
	// release, unless nil, tells the producer that it no longer has to hold the watermark for events here.
	release func()

	// start and end are those of the latest event's pane. While it holds no events they are equal, and terms are zero.
	terms      producer.Terms
	start, end ringkernel.Time
	last       int64
	// The messages are told in parts, and the last part has those from first.
	positions []int64
	times     []ringkernel.Time
	keys      []K
	messages  []M
	parts     []combined
	first     int
	// slots is a hash table of each key's latest message in that part, by its number there from 1.
	slots *[2 * mostCombined]uint16
	seed  maphash.Seed
}

type combined struct {
	producer.Combined
	first int
}

// Combine returns a Combiner for a ring that keeps event time. Events may share a message if they
// have one key and lie in one pane, which is a span of that length that starts at a multiple of it
// since 1970. The message has the earliest of their times. So choose a pane that divides the
// windows' size and step, and a message that means the same however the events are grouped.
// It combines within 32,768 messages at most, so it gains little where a batch has more keys than that.
//
//	counts := rings.Combine(r, time.Second)
//	for i, click := range clicks {
//		*counts.Add(first+int64(i), click.Time, click.Page)++
//	}
//	err := counts.Flush(ctx)
func Combine[K ringkernel.KeyType, S, M, R any](r *Ring[K, S, M, R], pane time.Duration) *Combiner[K, M] {
	return &Combiner[K, M]{ring: &r.member, pane: pane, last: -1, slots: new([2 * mostCombined]uint16), seed: maphash.MakeSeed()}
}

// Add returns the message that an event is to be added to, before the next call. A new one is zero.
// The position is as for [Ring.TellEventsAt], and rises even if the producer has no name. The same
// events are late, and are left out as repeats, as if each were told by that. A late one is alone in its message.
func (c *Combiner[K, M]) Add(position int64, at ringkernel.Time, key K) *M {
	// Most events find their message at the first try, and so need no call.
	if isNumber(key) && position > c.last && at >= c.start && at < c.end && int64(at) >= c.terms.Watermark {
		if i := c.first + int(c.slots[hashNumber(key)]) - 1; i >= c.first && c.keys[i] == key && c.times[i] >= c.start && c.times[i] <= at {
			c.last, c.terms.Watermark = position, max(c.terms.Watermark, int64(at)-c.terms.Lateness)
			return &c.messages[i]
		}
	}
	return c.add(position, at, key)
}

func (c *Combiner[K, M]) add(position int64, at ringkernel.Time, key K) *M {
	if len(c.keys)-c.first >= c.terms.Most || position <= c.last || at < c.start || at >= c.end {
		if c.prepare(position, at); c.err != nil {
			return new(M)
		}
	}
	c.last = position
	if c.terms.Late(int64(at), c.terms.Lateness) {
		part := &c.parts[len(c.parts)-1]
		part.Late = append(part.Late, int32(len(c.keys)-c.first))
	} else if position >= c.terms.Fresh {
		slot := c.hash(key)
		for ; c.slots[slot] != 0; slot++ {
			if i := c.first + int(c.slots[slot]) - 1; c.keys[i] != key {
				continue
			} else if t := c.times[i]; t >= c.start && t < c.end {
				c.times[i] = min(t, at)
				return &c.messages[i]
			}
			break
		}
		c.slots[slot] = uint16(len(c.keys) - c.first + 1)
	}
	c.positions, c.times, c.keys, c.messages = append(c.positions, position), append(c.times, at), append(c.keys, key), append(c.messages, *new(M))
	return &c.messages[len(c.messages)-1]
}

func (c *Combiner[K, M]) hash(key K) uint16 {
	if isNumber(key) {
		return hashNumber(key)
	}
	return uint16(maphash.Comparable(c.seed, key))
}

// isNumber is known when it is compiled, unlike a type switch.
func isNumber[K ringkernel.KeyType](key K) bool { return unsafe.Sizeof(key) != unsafe.Sizeof("") }

func hashNumber[K ringkernel.KeyType](key K) uint16 {
	n := *(*uint64)(unsafe.Pointer(&key))
	return uint16((n ^ n>>32) * 0x9E3779B97F4A7C15 >> 48)
}

// prepare is what Add seldom needs to do: it checks an event, finds its pane, and starts a part.
func (c *Combiner[K, M]) prepare(position int64, at ringkernel.Time) {
	p, err := c.ring.opened()
	switch {
	case err != nil:
	case c.pane <= 0:
		err = fmt.Errorf("%w: a Combiner's pane is %v; give one above zero", ringkernel.ErrOptions, c.pane)
	case position <= c.last:
		err = fmt.Errorf("%w: an event has position %d after one with %d; positions start at 0 or later, and always rise", ringkernel.ErrOptions, position, c.last)
	case at <= ringkernel.Earliest+c.pane || at >= ringkernel.Latest-c.pane:
		err = fmt.Errorf("%w: the event at position %d has the time %d ns, whose pane is not between the years 1824 and 2116; check its unit", ringkernel.ErrOptions, position, at)
	}
	if c.err = cmp.Or(c.err, err); c.err != nil {
		c.end = c.start // so that every Add comes here
		return
	}
	if c.start = at - at%c.pane; c.start > at {
		c.start -= c.pane
	}
	if c.end = c.start + c.pane; len(c.keys)-c.first < c.terms.Most {
		return
	}
	if len(c.parts) == 0 {
		p.Withhold(1)
		c.terms, c.release = p.Terms(p.ring), func() { p.Withhold(-1) }
		c.terms.Most = min(c.terms.Most, mostCombined)
	} else {
		c.endPart()
	}
	clear(c.slots[:])
	c.first, c.parts = len(c.keys), append(c.parts, combined{producer.Combined{From: c.terms.Watermark}, len(c.keys)})
}

func (c *Combiner[K, M]) endPart() {
	part := &c.parts[len(c.parts)-1]
	part.To, part.Last = c.terms.Watermark, c.last
}

// Flush tells the ring all that has been added. Call it before the producer does anything else, such as
// [Ring.Advance]: until then the events are only in this process, and keep the watermark where it is.
// After an error some may not have been told, and the Combiner takes no more.
func (c *Combiner[K, M]) Flush(ctx context.Context) error {
	if c.release != nil {
		defer c.release()
		c.release = nil
	}
	if c.err != nil || len(c.parts) == 0 {
		return c.err
	}
	c.endPart()
	c.err = c.ring.with(func(p *place) (err error) {
		for i := 0; i < len(c.parts) && err == nil; i++ {
			from, to := c.parts[i].first, len(c.keys)
			if i+1 < len(c.parts) {
				to = c.parts[i+1].first
			}
			call := &producer.Call{Call: ring.Call{Ring: p.ring, Op: layout.OpTell, Times: ring.Times(c.times[from:to]), Messages: pool.Bytes(c.messages[from:to])}, Combined: &c.parts[i].Combined}
			if ring.SetKeys(&call.Call, c.keys[from:to]); c.terms.Named {
				call.Positions = c.positions[from:to]
			}
			_, err = p.Do(ctx, call)
		}
		return err
	})
	c.positions, c.times, c.keys, c.messages, c.parts = c.positions[:0], c.times[:0], c.keys[:0], c.messages[:0], c.parts[:0]
	c.terms, c.first, c.end = producer.Terms{}, 0, c.start
	return c.err
}
