package ram

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/base/wait"
)

const (
	// Go's budget is this share of the limit, less what the process holds outside Go. The
	// rest is for compilers, and for the collector's overshoot.
	budgetShare = 0.85
	// The budget is never under this share of the limit, or the collector would never rest.
	leastShare = 0.1
	// Once what Go cannot collect is over the first share of its budget, memory should be
	// freed, down to the second. Over the third it is Tight, and over the budget Full.
	excessShare, easyShare, tightShare = 0.7, 0.55, 0.8

	// Memory is read at the first period, and at the second once half of it is in use.
	idleEvery, busyEvery = 100 * time.Millisecond, 10 * time.Millisecond
	// collectEvery is the least time between two collections that are forced.
	collectEvery = 250 * time.Millisecond
)

// guard sets the collector's limit, while there is any Watch.
var guard struct {
	sync.Mutex
	watches map[*Watch]bool
	stop    func()
}

var (
	starting sync.Mutex // orders the guard's starts and stops
	pressure atomic.Int32
	busy     atomic.Bool // half of the budget is in use
)

// A Level says how near the process is to its limit.
type Level int32

// The levels. When memory is Tight it should be taken slowly, and when it is Full not at all.
const (
	Easy Level = iota
	Tight
	Full
)

// Pressure returns the level, which is Easy unless there is a Watch.
func Pressure() Level { return Level(pressure.Load()) }

// Behind reports whether Go is over its budget at this moment. Pressure follows only once the collector has caught up.
func Behind() bool { return busy.Load() && mapped() > goBudget.Load() }

// A Watch holds the process to a limit.
type Watch struct {
	limit int64
	// Excess has the share of Go's heap that should be freed, after a collection that found too much.
	Excess chan float64
}

// Start holds the process to a limit, or with 0 to the system's, until Stop. A limit that
// the program has given the collector stays in force, if it is lower. The error says that
// the cgroup's limit is unknown, and the Watch works without it.
func Start(limit int64) (*Watch, error) {
	system, err := systemLimit()
	w := &Watch{limit: least(limit, system), Excess: make(chan float64, 1)}
	starting.Lock()
	defer starting.Unlock()
	guard.Lock()
	defer guard.Unlock()
	if len(guard.watches) == 0 {
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		running.Go(func() { hold(ctx) })
		running.Go(func() { collect(ctx) })
		guard.watches, guard.stop = make(map[*Watch]bool), func() { cancel(); running.Wait() }
	}
	guard.watches[w] = true
	return w, err
}

// Stop ends the watch. The last gives the collector its own limit back.
func (w *Watch) Stop() {
	starting.Lock()
	defer starting.Unlock()
	guard.Lock()
	delete(guard.watches, w)
	last := len(guard.watches) == 0
	if guard.Unlock(); last {
		guard.stop()
	}
}

func hold(ctx context.Context) {
	own := debug.SetMemoryLimit(-1)
	set := own
	defer func() {
		debug.SetMemoryLimit(own)
		pressure.Store(int32(Easy))
		busy.Store(false)
		goBudget.Store(0)
		lastLook.Store(nil)
	}()
	var reported uint64
	for pause := time.Duration(0); wait.Sleep(ctx, pause) == nil; {
		if now := debug.SetMemoryLimit(-1); now != set { // the program has set another
			own = now
		}
		u := measure()
		guard.Lock()
		var limit int64
		for w := range guard.watches {
			limit = least(limit, w.limit)
		}
		var l *look
		budget := own
		if limit > 0 {
			l = &look{u, limit, own}
			budget = min(own, max(int64(budgetShare*float64(limit))-u.outside, int64(leastShare*float64(limit))))
		}
		share := float64(u.kept) / float64(budget)
		var over float64
		if share > excessShare {
			over = share - easyShare
		}
		if waiting := wanted.Swap(0); waiting > 0 {
			over = max(over, share+float64(waiting)/float64(budget)-(1-slackShare))
		}
		if over > 0 && u.cycles != reported {
			reported = u.cycles
			for w := range guard.watches {
				select {
				case <-w.Excess: // it is out of date
				default:
				}
				w.Excess <- min(over*float64(budget)/float64(u.live), 1)
			}
		}
		guard.Unlock()
		debug.SetMemoryLimit(budget)
		set = budget
		goBudget.Store(budget)
		lastLook.Store(l)
		level := Easy
		if share > 1 {
			level = Full
		} else if share > tightShare {
			level = Tight
		}
		pressure.Store(int32(level))
		busy.Store(u.mapped > budget/2)
		if pause = idleEvery; busy.Load() {
			pause = busyEvery
		}
	}
}

// collect forces collections under pressure. A process that takes nothing on makes no
// garbage, and would never learn that there is room again.
func collect(ctx context.Context) {
	for pause := collectEvery; wait.Sleep(ctx, pause) == nil; {
		start := time.Now()
		if Pressure() != Easy {
			releaseCaches()
			runtime.GC()
		}
		pause = max(collectEvery, 4*time.Since(start))
	}
}

// A usage is the process's memory, in bytes.
type usage struct {
	mapped  int64 // by Go
	live    int64 // of the heap, at the last collection
	kept    int64 // that, with stacks and the runtime's own
	outside int64 // resident or claimed, and not Go's: pools, the store's cache, drivers and code
	claimed int64
	cycles  uint64
}

func measure() usage {
	s := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/unused:bytes"},
		{Name: "/gc/heap/live:bytes"}, {Name: "/gc/cycles/total:gc-cycles"},
	}
	metrics.Read(s)
	at := func(i int) int64 { return int64(s[i].Value.Uint64()) }
	u := usage{mapped: at(0) - at(1), live: max(at(5), 1), cycles: s[6].Value.Uint64()}
	u.kept = u.mapped - at(2) - at(3) - at(4) + u.live
	// The system can drop mapped files, so only as much of them counts as the program's own code may take.
	const code = 32 << 20
	own, files := residentOf("self")
	u.claimed = claims.bytes.Load()
	u.outside = max(own-u.mapped, u.claimed) + min(files, code)
	return u
}

// mapped is what Go holds now, with its garbage.
func mapped() int64 {
	s := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(s)
	return int64(s[0].Value.Uint64() - s[1].Value.Uint64())
}

// residentOf returns a process's own memory and that of its mapped files. Both are 0 where there
// is no /proc, and then only Go's memory and claims count.
func residentOf(process string) (own, files int64) {
	var size, pages int64
	text, _ := os.ReadFile("/proc/" + process + "/statm")
	_, _ = fmt.Sscan(string(text), &size, &pages, &files)
	page := int64(os.Getpagesize())
	return (pages - files) * page, files * page
}
