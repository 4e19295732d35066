package pool

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/granary/granary/gpu"
)

// card is a driver with a fixed amount of memory.
type card struct {
	gpu.Driver
	size int64
	used atomic.Int64
}

type chip struct {
	gpu.Memory
	card  *card
	bytes []byte
}

func (*card) Info() gpu.Info { return gpu.Info{ID: "card"} }

func (c *card) Alloc(size int, _ gpu.Kind) (gpu.Memory, error) {
	if c.used.Add(int64(size)) > c.size {
		c.used.Add(-int64(size))
		return nil, gpu.ErrOutOfMemory
	}
	return &chip{card: c, bytes: make([]byte, size)}, nil
}

func (c *chip) Fill(offset, size int, _ []byte) error {
	clear(c.bytes[offset : offset+size])
	return nil
}

func (c *chip) Free() error {
	c.card.used.Add(-int64(len(c.bytes)))
	return nil
}

func newPool(size, limit int64) (*Pool, *card) {
	c := &card{size: size}
	return New(c, limit, Hooks{Check: func(err error) error { return err }}), c
}

func TestClassesWasteLittle(t *testing.T) {
	for size := minClass; size < 1<<40; size += size/7 + 1 {
		if c := class(size); c < size || c-size > c/5 || class(c) != c {
			t.Errorf("class(%d) = %d", size, c)
		}
	}
}

func TestTheCacheMakesRoom(t *testing.T) {
	for name, sizes := range map[string][2]int64{"under the limit": {math.MaxInt64, 64 << 10}, "on the card": {64 << 10, math.MaxInt64}} {
		p, c := newPool(sizes[0], sizes[1])
		for _, size := range []int{32 << 10, 48 << 10, 48<<10 - 1} {
			b, err := p.Alloc(size)
			if err != nil || b.Free() != nil {
				t.Fatalf("%s: %d bytes: %v", name, size, err)
			}
		}
		if _, err := p.Alloc(64<<10 + 1); !errors.Is(err, gpu.ErrOutOfMemory) {
			t.Errorf("%s: got %v", name, err)
		}
		if s := p.Stats(); s.Hits != 1 || s.InUse != 0 || s.Blocks != 0 || s.Cached != c.used.Load() {
			t.Errorf("%s: %+v, and the card has %d", name, s, c.used.Load())
		}
	}
}

func TestRoundingRefusesNothingThatFits(t *testing.T) {
	p, c := newPool(math.MaxInt64, 1100)
	b, err := p.Alloc(1099)
	if err != nil || b.Free() != nil || c.used.Load() != 0 {
		t.Errorf("got %v, with %d bytes left on the card", err, c.used.Load())
	}
}

func TestManyUsersGetZeroedBlocksOfTheirOwn(t *testing.T) {
	const limit = 40_000
	p, c := newPool(math.MaxInt64, limit)
	closed := errors.New("closed")
	var users sync.WaitGroup
	for seed := range uint64(4) {
		users.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for i := 0; ; i++ {
				if i == 2000 {
					p.Close(closed)
				}
				size := 1 + random.IntN(15_000)
				b, err := p.Alloc(size)
				if err == nil {
					err = b.Copy(func(m gpu.Memory) error {
						bytes := m.(*chip).bytes[:size]
						if err := b.Free(); err != nil || slices.Max(bytes) != 0 {
							t.Errorf("a new block is not zeroed, or %v", err)
						}
						bytes[0], bytes[size-1] = 1, 1
						return nil
					})
				}
				if s := p.Stats(); s.InUse+s.Cached > limit {
					t.Errorf("over the limit: %+v", s)
				}
				if errors.Is(err, closed) {
					return
				}
			}
		})
	}
	users.Wait()
	if err := p.Drain(); err != nil || c.used.Load() != 0 || p.Stats().InUse != 0 {
		t.Errorf("Drain gave %v and left %d bytes: %+v", err, c.used.Load(), p.Stats())
	}
}

func TestOverlaps(t *testing.T) {
	s, a, b := make([]int32, 4), new(Block), new(Block)
	for _, c := range []struct {
		x, y Region
		want bool
	}{
		{HostRegion(s[:2]), HostRegion(s[2:]), false},
		{HostRegion(s[:3]), HostRegion(s[2:]), true},
		{HostRegion(s), HostRegion(s[1:1]), false},
		{Region{Block: a, Bytes: 8}, Region{Block: b, Bytes: 8}, false},
		{Region{Block: a, Bytes: 8}, Region{Block: a, Offset: 8, Bytes: 8}, false},
		{Region{Block: a, Bytes: 9}, Region{Block: a, Offset: 8, Bytes: 8}, true},
	} {
		if c.x.Overlaps(&c.y) != c.want || c.y.Overlaps(&c.x) != c.want {
			t.Errorf("%+v and %+v: want %v", c.x, c.y, c.want)
		}
	}
}
