package meter

import (
	"math"
	"slices"
	"sync"
	"time"
)

const (
	// A spell is at least spellSamples timings over at least spellLength, and is
	// judged by the median of its latest spellSamples.
	spellSamples, spellLength = 9, 10 * time.Second
	// A history is the last maxSpells, and is judged once it has minSpells.
	minSpells, maxSpells = 5, 120
	// Work is slow if each of its last slowSpells took slowFactor times the
	// usual, and noticeably more.
	slowSpells, slowFactor, noticeably = 2, 2, 50 * time.Microsecond
	// maxSizes bounds the histories of one piece of work.
	maxSizes = 16
)

// A Pace compares a piece of work with its own past. A larger input is no
// slowdown, so each size has a history of its own. The zero value is ready.
type Pace struct {
	mu        sync.Mutex
	histories map[size]*history
}

// A size is in steps of a quarter of an octave.
type size struct{ items, bytes int }

func step(n int) int { return int(4 * math.Log2(float64(max(n, 1)))) }

type history struct {
	began, used time.Time
	latest      [spellSamples]time.Duration
	samples     int
	spells      []time.Duration
}

// A Verdict is what a history says at the end of a spell.
type Verdict struct {
	At            time.Time
	Usual, Lately time.Duration
}

// Slow reports whether the work has become slower than it was.
func (v Verdict) Slow() bool { return v.Lately >= slowFactor*v.Usual && v.Lately-v.Usual >= noticeably }

// Note records a timing. Now and then that gives a verdict.
func (p *Pace) Note(now time.Time, items, bytes int, took time.Duration) (v Verdict, judged bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	h := p.history(size{step(items), step(bytes)}, now)
	h.latest[h.samples%spellSamples], h.used = took, now
	if h.samples++; h.samples < spellSamples || now.Sub(h.began) < spellLength {
		return v, false
	}
	h.began, h.samples = now, 0
	h.spells = append(h.spells[max(0, len(h.spells)+1-maxSpells):], median(h.latest[:]))
	if len(h.spells) < minSpells {
		return v, false
	}
	past := len(h.spells) - slowSpells
	return Verdict{At: now, Usual: median(h.spells[:past]), Lately: slices.Min(h.spells[past:])}, true
}

func (p *Pace) history(s size, now time.Time) *history {
	if h := p.histories[s]; h != nil {
		return h
	}
	if p.histories == nil {
		p.histories = make(map[size]*history)
	}
	if len(p.histories) >= maxSizes {
		oldest, used := s, now
		for other, h := range p.histories {
			if !h.used.After(used) {
				oldest, used = other, h.used
			}
		}
		delete(p.histories, oldest)
	}
	p.histories[s] = &history{began: now}
	return p.histories[s]
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
