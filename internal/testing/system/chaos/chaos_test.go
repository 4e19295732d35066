//go:build chaos && linux

package chaos

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/testing/standin"
	"github.com/granary/granary/internal/testing/testenv"
)

var (
	only    = flag.String("faults", "", "run only these faults, such as stop,stop,drain")
	devices = flag.String("devices", "", "run the rings on these, a node on each in turn, and no jobs: cpu, opencl, oclgrind or stand-in")
)

// A fault is done to one host of a whole cluster, which must then heal unaided.
type fault struct {
	name  string
	clean bool // no caller may see an error
	do    func(g *grid, victim *machine) string
}

var faults = []fault{
	{"join", true, func(g *grid, _ *machine) string { return g.add().name + " started" }},
	{"kill", false, func(g *grid, victim *machine) string {
		g.kill(victim)
		defer g.add()
		return fmt.Sprint("served after ", g.await("the others serve", g.served))
	}},
	{"stop", false, (*grid).stop},
	{"drain", true, func(g *grid, victim *machine) string {
		g.tell(victim, "drain")
		g.kill(victim)
		return "drained"
	}},
	{"store", false, (*grid).outage},
	{"partition", false, func(g *grid, victim *machine) string {
		defer g.drop(victim, g.others(victim), "input", "output")()
		return g.cutOff(victim)
	}},
	{"one-way", false, func(g *grid, victim *machine) string {
		defer g.drop(victim, g.others(victim), "input")()
		return g.cutOff(victim)
	}},
	{"link", false, func(g *grid, victim *machine) string {
		ends := []*machine{victim, g.machines[(slices.Index(g.machines, victim)+1)%len(g.machines)]}
		defer g.drop(victim, []string{ends[1].ip}, "input", "output")()
		return g.cutOff(ends...)
	}},
}

func faultNamed(t *testing.T, name string) fault {
	i := slices.IndexFunc(faults, func(f fault) bool { return f.name == name })
	if i < 0 {
		t.Fatalf("there is no fault %q", name)
	}
	return faults[i]
}

// enter readies the test's own network namespace.
func enter(t *testing.T) {
	if os.Getenv(roleVariable) == "" {
		testenv.Missing(t, "only root can make the network namespaces of the chaos test")
	}
	testenv.Program(t, "ip")
	testenv.Program(t, "nft")
	if err := configure("ip link set dev lo up"); err != nil {
		t.Fatal(err)
	}
}

func TestChaos(t *testing.T) {
	enter(t)
	lease, plan := 2*time.Second, faults
	if !testing.Short() {
		lease, plan = mesh.DefaultTerm, slices.Repeat(faults, 2)
	}
	if *only != "" {
		plan = nil
		for name := range strings.SplitSeq(*only, ",") {
			plan = append(plan, faultNamed(t, name))
		}
	}
	if *devices != "" {
		standin.Install(t)
		newGrid(t, 1, false, 2*lease, nil).endure(plan) // the nodes' compilers take their time
		return
	}
	for i, name := range []string{"postgres", "sqlite"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			newGrid(t, i+1, name == "postgres", lease, nil).endure(plan)
		})
	}
}

func (g *grid) endure(plan []fault) {
	for range 3 {
		g.add()
	}
	g.connect()
	g.load = &load{began: time.Now()}
	stop := g.load.run(g.t.Context(), g.client)
	g.t.Cleanup(stop)
	g.await("the cluster forms", g.whole)
	stopJobs := func() {}
	if *devices == "" {
		stopJobs = g.runJobs()
	}
	stopRings, auditRings := g.runRings()
	stopSeats, judgeSeats := g.runSeats()
	stopTells, auditTells := g.runTells()
	for i, f := range plan {
		g.suffer(f, g.machines[(i+i/len(faults))%len(g.machines)])
	}
	stopJobs()
	stopRings()
	stopSeats()
	stop()
	stopTells()
	g.audit()
	auditTells()
	auditRings()
	g.auditDevices()
	if faults := judgeSeats(); faults != nil {
		g.t.Errorf("%d seats are wrong, such as: %s", len(faults), faults[0])
	}
}

func (g *grid) suffer(f fault, victim *machine) {
	start := time.Now()
	report := f.do(g, victim)
	healed := g.await("the cluster heals from "+f.name, g.whole)
	g.load.readOnly.Store(false)
	g.await("writes go on", g.written(g.load.last.Load()+2*keys))
	failures := g.load.failedSince(start)
	g.t.Logf("%s of %s: %s; whole %v later; %d calls failed", f.name, victim.name, report, healed, len(failures))
	if f.clean && len(failures) > 0 {
		g.t.Errorf("callers saw errors in a %s, such as: %s", f.name, failures[0])
	}
}

func (g *grid) written(entry int64) func(context.Context) error {
	return func(context.Context) error {
		if last := g.load.last.Load(); last < entry {
			return fmt.Errorf("%d more are wanted", entry-last)
		}
		return nil
	}
}

// audit kills every node, so that what a new one reads can only have come from the store.
func (g *grid) audit() {
	for len(g.machines) > 0 {
		g.kill(g.machines[0])
	}
	g.add()
	g.connect()
	g.await("a new node serves", g.served) // these reads end each history
	var histories [keys][]call
	acknowledged := 0
	for _, c := range g.load.history {
		if histories[c.key] = append(histories[c.key], c); c.Done && c.entry != 0 {
			acknowledged++
		}
	}
	for key, history := range histories {
		var final []int64
		g.await("the journal is read", func(ctx context.Context) (err error) {
			final, err = readAll.Call(ctx, g.client, strconv.Itoa(key), struct{}{})
			return err
		})
		if faults := judge(history, final); faults != nil {
			g.t.Errorf("journal %d: %s", key, strings.Join(faults, "; "))
		}
	}
	g.t.Logf("judged %d calls, with %d acknowledged writes", len(g.load.history), acknowledged)
}

func (g *grid) others(m *machine) (ips []string) {
	for _, other := range g.machines {
		if other != m {
			ips = append(ips, other.ip)
		}
	}
	return ips
}

func (g *grid) stop(victim *machine) string {
	length, report := 20*time.Second, "stopped"
	if testing.Short() {
		length = 3 * g.lease
	}
	start, over := time.Now(), time.After(length)
	g.check(victim.cmd.Process.Signal(syscall.SIGSTOP))
	if g.postgres != nil { // with SQLite, the victim may hold the only write lock
		report = fmt.Sprint("served after ", g.await("the others serve", g.served))
		if failures := g.load.failedSince(start); !slices.ContainsFunc(failures, func(f string) bool { return strings.Contains(f, "no longer a member") }) {
			g.t.Errorf("the client waited for its connection to time out, and not just for the lease: %q", failures)
		}
	}
	<-over
	// A later save would hide any that the woken node slips in beneath it.
	g.load.readOnly.Store(true)
	time.Sleep(2 * thinking)
	g.check(victim.cmd.Process.Signal(syscall.SIGCONT))
	return report
}

// outage takes the store away for longer than a lease: PostgreSQL crashes and
// starts again, and SQLite, which has no server, has its write lock held.
func (g *grid) outage(*machine) string {
	length := g.lease * 3 / 2
	if g.postgres != nil {
		g.postgres.Stop()
		time.Sleep(length)
		g.postgres.Start()
		return "the store restarted"
	}
	defer g.lockStore()()
	time.Sleep(length)
	return "the store was locked"
}

func (g *grid) lockStore() (unlock func()) {
	lock, err := os.Open(strings.TrimPrefix(g.url, "sqlite:") + "-lock")
	g.check(err)
	g.await("the lock is free", func(context.Context) error { return syscall.Flock(int(lock.Fd()), syscall.LOCK_EX) })
	return func() { g.check(lock.Close()) }
}

// cutOff waits until one of some hosts, which can all still renew, is no longer
// a member, and the rest serve every grain.
func (g *grid) cutOff(suspects ...*machine) string {
	var out string
	cut := g.await("a node is cut off", func(ctx context.Context) error {
		members, err := g.members(ctx)
		for _, m := range suspects {
			if _, in := members[m.name]; !in && len(members) == len(g.machines)-1 {
				out = m.name
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("there are %d members", len(members)))
	})
	return fmt.Sprint(out, " was cut off after ", cut, ", and served ", g.await("the others serve", g.served), " later")
}
