package host

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/base/meter"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/kernels"
)

const (
	// FaultsFor is how long a node remembers a fault, and the tally of a ring that has left it.
	FaultsFor = time.Hour
	// FaultSpell is how long a ring must go without a fault to count as well again.
	FaultSpell = 5 * time.Minute
	// recentFaults bounds those of one ring, and maxIdle the tallies of rings that have left.
	recentFaults, maxIdle = 16, 128
	// maxAlike of them are from one line, so that a flood from there hides no other fault.
	maxAlike  = 4
	maxReason = 400
)

var errUnreadable = errors.New("a source's record cannot be read")

// A tally is what one ring has done on this node, through all its runs and generations, so its counts never fall.
type tally struct {
	messages, faults atomic.Int64
	// frames are timed from their coming until their answer, which waits for the log.
	frames meter.Meter

	// These are under the host's lock. used is when the last group ended.
	groups int
	used   time.Time

	mu     sync.Mutex
	recent []timedFault // latest first
	began  time.Time    // the latest spell
}

type timedFault struct {
	*ring.Fault
	at time.Time
}

// tallyOf returns the tally for a new group. The host's lock is held.
func (h *Host) tallyOf(kind string) *tally {
	ringKind := schema.FirstKind(kind)
	if h.tallies[ringKind] == nil {
		h.forgetTallies()
		h.tallies[ringKind] = new(tally)
	}
	h.tallies[ringKind].groups++
	return h.tallies[ringKind]
}

func (h *Host) forgetTallies() {
	idle := slices.DeleteFunc(slices.Collect(maps.Keys(h.tallies)), func(kind string) bool { return h.tallies[kind].groups > 0 })
	slices.SortFunc(idle, func(a, b string) int { return h.tallies[b].used.Compare(h.tallies[a].used) })
	for i, kind := range idle {
		if i >= maxIdle || time.Since(h.tallies[kind].used) > FaultsFor {
			delete(h.tallies, kind)
		}
	}
}

func (t *tally) count(messages, faults int64) {
	if t.messages.Add(messages); faults > 0 {
		t.faults.Add(faults)
	}
}

// note keeps the last few of a pass's failures.
func (t *tally) note(now time.Time, lists ...[]ring.Failure) {
	var fresh []timedFault
	for _, failures := range slices.Backward(lists) {
		for _, f := range slices.Backward(failures) {
			if !errors.Is(f.Err.Err, ring.ErrNoActor) { // which is an answer, and counts as no fault
				fresh = admit(fresh, f.Err, now)
			}
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.recent) == 0 || now.Sub(t.recent[0].at) > FaultSpell {
		t.began = now
	}
	for _, f := range t.recent {
		fresh = admit(fresh, f.Fault, f.at)
	}
	t.recent = fresh
}

// admit adds a fault to later ones, if there is room for it.
func admit(later []timedFault, f *ring.Fault, at time.Time) []timedFault {
	alike := 0
	for _, other := range later {
		if other.Line == f.Line && other.File == f.File && other.Ring == f.Ring {
			alike++
		}
	}
	if alike == maxAlike || len(later) == recentFaults {
		return later
	}
	return append(later, timedFault{f, at})
}

// A Fault is a message that failed lately. Package status documents it.
type Fault struct {
	Time    time.Time `json:"time"`
	Began   time.Time `json:"began"`
	Ring    string    `json:"ring"`
	RingID  string    `json:"ring_id"`
	Handler string    `json:"handler"`
	File    string    `json:"file"`
	Line    int       `json:"line"`
	Cause   string    `json:"cause"`
	Key     string    `json:"key,omitempty"`
	Reason  string    `json:"reason,omitempty"`
}

// Place names the handler, and the line if there is one.
func (f *Fault) Place() string {
	if f.Line == 0 {
		return f.Handler
	}
	return fmt.Sprintf("%s at %s:%d", f.Handler, f.File, f.Line)
}

// A Tally is what a ring has done on this node.
type Tally struct {
	Name, ID string
	// Reading counts messages and their faults, and times frames.
	meter.Reading
	// Faults are latest first.
	Faults []Fault
}

// Tallies returns that of each ring that is here or lately was. now is on the store's clock.
func (h *Host) Tallies(now time.Time) (all []Tally) {
	h.mu.Lock()
	h.forgetTallies()
	tallies := maps.Clone(h.tallies)
	h.mu.Unlock()
	for kind, t := range tallies {
		one := Tally{Name: schema.NameIn(kind), ID: kind[strings.LastIndexByte(kind, ' ')+1:], Reading: t.frames.Read()}
		one.Failures, one.Count = uint64(t.faults.Load()), uint64(t.messages.Load())
		t.mu.Lock()
		t.recent = slices.DeleteFunc(t.recent, func(f timedFault) bool { return now.Sub(f.at) > FaultsFor })
		for _, f := range t.recent {
			one.Faults = append(one.Faults, Fault{f.at, t.began, one.Name, one.ID, f.Ring, f.File, f.Line, cause(f.Err), legible(f.Key), meter.Text(f.Reason, maxReason)})
		}
		t.mu.Unlock()
		all = append(all, one)
	}
	return all
}

// cause words one of the few errors that a fault may have.
func cause(err error) string {
	if errors.Is(err, kernels.ErrFault) {
		return "the handler panicked"
	}
	return err.Error()
}

// legible quotes a key, as Go does, if it is empty or any of it would not show as itself.
func legible(key string) string {
	if key == "" || key != strings.TrimSpace(key) || key[0] == '"' || strings.ContainsFunc(key, func(r rune) bool { return r == '\uFFFD' || !strconv.IsPrint(r) }) {
		return strconv.Quote(key)
	}
	return key
}
