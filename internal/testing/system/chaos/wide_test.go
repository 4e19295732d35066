//go:build chaos && linux

package chaos

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/cluster/trust"
)

var (
	delays = flag.String("delays", "", "run TestAWideCluster with each of these between any two hosts, each way: such as 1ms,20ms")
	width  = flag.Int("nodes", 12, "the nodes of TestAWideCluster")
)

type timings struct {
	sync.Mutex
	all []time.Duration
}

func (t *timings) add(d time.Duration) {
	t.Lock()
	defer t.Unlock()
	t.all = append(t.all, d)
}

// take describes the times so far, and forgets them.
func (t *timings) take() string {
	t.Lock()
	defer t.Unlock()
	all := slices.Sorted(slices.Values(t.all))
	if t.all = nil; len(all) == 0 {
		return "none ended"
	}
	at := func(share float64) time.Duration { return all[int(share*float64(len(all)-1))].Round(time.Millisecond) }
	return fmt.Sprintf("median %v, 99th percentile %v, of %d", at(0.5), at(0.99), len(all))
}

// TestAWideCluster has the default settings, certificates and PostgreSQL. It logs the figures of the manual.
func TestAWideCluster(t *testing.T) {
	for i, text := range strings.FieldsFunc(*delays, func(r rune) bool { return r == ',' }) {
		t.Run(text, func(t *testing.T) {
			enter(t)
			delay, err := time.ParseDuration(text)
			if err != nil {
				t.Fatal(err)
			}
			g := newGrid(t, i+1, true, mesh.DefaultTerm, &slowNetwork{delay: delay})
			g.certs = t.TempDir()
			_, err = trust.Issue(g.certs, time.Hour)
			g.check(err)
			g.spread()
		})
	}
}

func (g *grid) spread() {
	const calm = 20 * time.Second
	start := time.Now()
	for range *width {
		g.order(g.boot(), "start") // all at once, as a Deployment does
	}
	for _, m := range g.machines {
		g.hear(m, "start")
	}
	g.t.Logf("%d nodes started in %v", *width, time.Since(start).Round(100*time.Millisecond))
	g.connect()
	g.t.Log("idle, the store has ", g.storeWork(calm))
	g.load = &load{began: time.Now()}
	stop := g.load.run(g.t.Context(), g.client)
	g.t.Cleanup(stop)
	g.t.Log("the first shards were placed in ", g.await("the cluster forms", g.whole))
	var records timings
	stopJobs, stopStream := g.runJobs(), g.runStream(&records)
	stopRings, auditRings := g.runRings()
	time.Sleep(calm / 2) // for the rings' shards to be placed
	records.take()
	g.jobTimes.take()
	start = time.Now()
	g.t.Log("loaded, the store has ", g.storeWork(calm))
	g.t.Logf("a record: %s; a job: %s", records.take(), g.jobTimes.take())
	g.logCalls(start)
	if members, err := g.members(g.t.Context()); err != nil || len(members) != *width || g.postgres.Query("SELECT max(id) FROM granary.leases") != strconv.Itoa(*width) {
		g.t.Errorf("with no fault, a node has lost its lease: there are %d members (%v)", len(members), err)
	}
	if failures := g.load.failedSince(g.load.began); len(failures) > 0 {
		g.t.Errorf("with no fault, %d calls failed, such as: %s", len(failures), failures[0])
	}
	for i, name := range []string{"kill", "partition"} {
		g.suffer(faultNamed(g.t, name), g.machines[i])
	}
	stopJobs()
	stopStream()
	stopRings()
	stop()
	g.audit()
	auditRings()
}

func (g *grid) storeWork(over time.Duration) string {
	count := func() (transactions, bytes float64) {
		_, err := fmt.Sscan(g.postgres.Query(`SELECT xact_commit + xact_rollback || ' ' || pg_current_wal_lsn() - '0/0' FROM pg_stat_database WHERE datname = current_database()`), &transactions, &bytes)
		g.check(err)
		return transactions, bytes
	}
	transactions, bytes := count()
	time.Sleep(over)
	moreTransactions, moreBytes := count()
	return fmt.Sprintf("%.0f transactions and %.0f KB of log a second, on %s connections", (moreTransactions-transactions)/over.Seconds(),
		(moreBytes-bytes)/1000/over.Seconds(), g.postgres.Query(`SELECT count(*) - 1 FROM pg_stat_activity WHERE backend_type = 'client backend'`))
}

func (g *grid) logCalls(since time.Time) {
	var reads, writes timings
	g.load.mu.Lock()
	defer g.load.mu.Unlock()
	for _, c := range g.load.history {
		if c.start < since.Sub(g.load.began) || c.indirect {
			continue
		}
		if c.entry == 0 {
			reads.add(c.end - c.start)
		} else {
			writes.add(c.end - c.start - work)
		}
	}
	g.t.Logf("a call: %s; one that saves: %s", reads.take(), writes.take())
}
