package telemetry

import "time"

const (
	// A leak is a level whose low point has risen in each of trendSpells spells.
	trendSpell, trendSpells = time.Minute, 10
	// Growth is explained unless it outruns that of the holders by this factor.
	unexplained = 1.05
)

// A trend follows the low points of a level. Work in progress comes and goes, so
// only what is never given back raises those.
type trend struct {
	began   time.Time
	current low
	past    []low
}

type low struct{ level, holders int64 }

// rise takes a level and the number of grains and keys that may rightly hold
// some of it. It returns how far the level has leaked, or 0.
func (t *trend) rise(now time.Time, level, holders int64) int64 {
	switch {
	case t.began.IsZero():
		t.began, t.current = now, low{level, holders}
	case now.Sub(t.began) >= trendSpell:
		t.past = append(t.past[max(0, len(t.past)-trendSpells):], t.current)
		t.began, t.current = now, low{level, holders}
	case level < t.current.level:
		t.current = low{level, holders}
	}
	if len(t.past) <= trendSpells {
		return 0
	}
	for i, l := range t.past[1:] {
		if l.level <= t.past[i].level {
			return 0
		}
	}
	first, last := t.past[0], t.past[trendSpells]
	if last.holders > first.holders && float64(last.level)*float64(first.holders) < unexplained*float64(first.level)*float64(last.holders) {
		return 0
	}
	return last.level - first.level
}
