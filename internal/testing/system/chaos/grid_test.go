//go:build chaos && linux

package chaos

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/internal/testing/testenv"
)

// patience bounds every wait for something that should take a few leases.
const patience = time.Minute

// A grid is hosts on one bridge. The test and its store are at the bridge's address.
type grid struct {
	t        *testing.T
	subnet   string // such as "10.0.1."
	bridge   string
	lease    time.Duration
	url      string // of the store, as hosts reach it
	store    store.Store
	postgres *testenv.Postgres // nil with SQLite
	dir      string
	slow     *slowNetwork // nil with a real bridge
	certs    string       // the authority's folder, if there is one

	machines []*machine // oldest first
	made     int
	client   *granary.Client
	load     *load
	jobTimes timings
}

type machine struct {
	name, ip string
	cmd      *exec.Cmd
	in       io.Writer
	out      *bufio.Scanner
}

func newGrid(t *testing.T, number int, postgres bool, lease time.Duration, slow *slowNetwork) *grid {
	g := &grid{t: t, subnet: fmt.Sprintf("10.0.%d.", number), bridge: fmt.Sprint("bridge", number), lease: lease, dir: t.TempDir(), slow: slow}
	if slow != nil {
		g.plug(g.bridge, g.subnet+"1")
	} else {
		g.check(configure("ip link add name " + g.bridge + fmt.Sprintf(" address 02:00:00:00:00:%02x", number) + " type bridge"))
	}
	g.check(configure("ip address add " + g.subnet + "1/24 dev " + g.bridge))
	g.check(configure("ip link set dev " + g.bridge + " up"))
	g.url = "sqlite:" + filepath.Join(g.dir, "state.db")
	if postgres {
		g.postgres = testenv.StartPostgres(t, g.subnet+"1")
		g.url = strings.Replace(g.postgres.URL(), "127.0.0.1", g.subnet+"1", 1)
	}
	var err error
	g.store, err = store.Open(t.Context(), g.url)
	g.check(err)
	t.Cleanup(func() {
		if t.Failed() {
			g.showLogs()
		}
		for len(g.machines) > 0 {
			g.kill(g.machines[0])
		}
		g.check(g.store.Close())
	})
	return g
}

func (g *grid) check(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

// showLogs also ends the nodes, and keeps their whole logs with their stacks.
func (g *grid) showLogs() {
	const shown = 20
	logs, _ := filepath.Glob(filepath.Join(g.dir, "*.log")) // the pattern is sound
	for _, log := range logs {
		text, err := os.ReadFile(log)
		lines := slices.DeleteFunc(strings.Split(string(text), "\n"), func(l string) bool { return strings.Contains(l, "msg=gossip") })
		g.t.Logf("the end of %s (%v):\n%s", filepath.Base(log), err, strings.Join(lines[max(0, len(lines)-shown):], "\n"))
	}
	for _, m := range g.machines {
		_ = errors.Join(m.cmd.Process.Signal(syscall.SIGCONT), m.cmd.Process.Signal(syscall.SIGQUIT)) // it may have ended already
		overdue := time.AfterFunc(10*time.Second, func() { _ = m.cmd.Process.Kill() })
		g.t.Logf("%s, after SIGQUIT: %v", m.name, m.cmd.Wait())
		overdue.Stop()
	}
	kept := filepath.Join(os.TempDir(), fmt.Sprint("granary-chaos-", time.Now().UnixNano()))
	g.t.Logf("the logs and stacks are in %s (%v)", kept, os.CopyFS(kept, os.DirFS(g.dir)))
}

// add starts a node on a new host, which joins the others.
func (g *grid) add() *machine {
	m := g.boot()
	g.tell(m, "start")
	return m
}

func (g *grid) boot() *machine {
	g.made++
	m := &machine{name: fmt.Sprint("node", g.made), ip: fmt.Sprint(g.subnet, 1+g.made)}
	args := []string{m.name, m.ip, g.url, g.lease.String()}
	for _, other := range g.machines {
		args = append(args, other.ip+gossipPort)
	}
	log, err := os.Create(filepath.Join(g.dir, m.name+".log"))
	g.check(err)
	defer log.Close()
	m.cmd = isolated("host", 0, args...)
	m.cmd.Stderr, m.cmd.Env = log, append(m.cmd.Env, g.device()...)
	if g.certs != "" {
		m.cmd.Env = append(m.cmd.Env, certsVariable+"="+filepath.Join(g.certs, "nodes", "node"))
	}
	m.in, err = m.cmd.StdinPipe()
	g.check(err)
	out, err := m.cmd.StdoutPipe()
	g.check(err)
	m.out = bufio.NewScanner(out)
	g.check(m.cmd.Start())
	g.machines = append(g.machines, m)

	port := fmt.Sprint(g.bridge, "p", g.made)
	if g.slow != nil {
		g.plug(port, m.ip)
		g.check(configure(fmt.Sprintf("ip link set dev %s netns %d name eth0", port, m.cmd.Process.Pid)))
	} else {
		g.check(configure(fmt.Sprintf("ip link add name %s type veth peer name eth0 netns %d", port, m.cmd.Process.Pid)))
		g.check(configure("ip link set dev " + port + " master " + g.bridge + " up"))
	}
	g.tell(m, "ip link set dev lo up", "ip address add "+m.ip+"/24 dev eth0", "ip link set dev eth0 up")
	return m
}

func (g *grid) tell(m *machine, lines ...string) {
	g.t.Helper()
	for _, line := range lines {
		g.order(m, line)
		g.hear(m, line)
	}
}

func (g *grid) order(m *machine, line string) {
	g.t.Helper()
	_, err := fmt.Fprintln(m.in, line)
	g.check(err)
}

func (g *grid) hear(m *machine, line string) {
	g.t.Helper()
	defer time.AfterFunc(patience, func() { _ = m.cmd.Process.Kill() }).Stop() // which ends the Scan
	if !m.out.Scan() {
		g.t.Fatalf("%s failed to %q", m.name, line)
	}
}

func (g *grid) kill(m *machine) {
	_ = m.cmd.Process.Signal(syscall.SIGKILL) // it may have ended already
	_ = m.cmd.Wait()                          // it reports the signal
	g.machines = slices.DeleteFunc(g.machines, func(other *machine) bool { return other == m })
}

// drop discards a host's packets to or from some addresses. hooks are "input",
// "output" or both.
func (g *grid) drop(m *machine, ips []string, hooks ...string) (mend func()) {
	g.tell(m, "nft add table ip chaos")
	for _, hook := range hooks {
		field := map[string]string{"input": "saddr", "output": "daddr"}[hook]
		g.tell(m, fmt.Sprintf("nft add chain ip chaos %s { type filter hook %[1]s priority 0 ; }", hook),
			fmt.Sprintf("nft add rule ip chaos %s ip %s { %s } drop", hook, field, strings.Join(ips, ", ")))
	}
	return func() { g.tell(m, "nft delete table ip chaos") }
}

func (g *grid) dial(ctx context.Context, m *machine) (*granary.Client, error) {
	var config granary.ClientConfig
	if g.certs != "" {
		config.Certs = filepath.Join(g.certs, "clients", "client")
	}
	return config.Connect(ctx, m.ip+listenPort)
}

func (g *grid) connect() {
	client, err := g.dial(g.t.Context(), g.machines[0])
	g.check(err)
	g.client = client
	g.t.Cleanup(func() { g.check(client.Close()) })
}

// await returns how long it took for a condition to give no error.
func (g *grid) await(what string, condition func(context.Context) error) time.Duration {
	g.t.Helper()
	ctx, cancel := context.WithTimeout(g.t.Context(), patience)
	defer cancel()
	start := time.Now()
	for last := error(nil); ; time.Sleep(50 * time.Millisecond) {
		err := condition(ctx)
		if err == nil {
			return time.Since(start).Round(100 * time.Millisecond)
		}
		if ctx.Err() != nil {
			g.t.Fatalf("waited %v until %s: %v; before that: %v", patience, what, err, last)
		}
		last = err
	}
}

// members returns the leases that the store has as members, by their nodes' names.
func (g *grid) members(ctx context.Context) (map[string]store.Lease, error) {
	view, err := g.store.Read(ctx, store.ShardID{})
	members := make(map[string]store.Lease)
	for i, l := range view.Leases {
		if placement.Member(view, &view.Leases[i]) {
			members[l.Node.Name] = l
		}
	}
	return members, err
}

// whole is nil if every host is a member with its share of the journals, each
// sees all the others, and every grain answers.
func (g *grid) whole(ctx context.Context) error {
	members, err := g.members(ctx)
	if err != nil {
		return err
	}
	if err := g.served(ctx); err != nil {
		return err
	}
	for _, m := range g.machines {
		held := 0
		for _, h := range members[m.name].Holdings {
			if h.Kind == journalKind.Name() {
				held += h.Shards
			}
		}
		if held < journalShards/len(g.machines) {
			return fmt.Errorf("%s has %d of the %d shards", m.name, held, journalShards)
		}
		client, err := g.dial(ctx, m)
		if err != nil {
			return err
		}
		seen, err := client.Members(ctx)
		if _ = client.Close(); len(seen) != len(g.machines) {
			return errors.Join(err, fmt.Errorf("%s sees %d of %d members, and the store has %d", m.name, len(seen), len(g.machines), len(members)))
		}
	}
	return nil
}

// served is nil if every journal answers, both directly and through a relay.
func (g *grid) served(ctx context.Context) error {
	return eachKey(func(key int) error {
		if err := g.load.do(ctx, g.client, key, false, false); err != nil {
			return err
		}
		return g.load.do(ctx, g.client, key, false, true)
	})
}
