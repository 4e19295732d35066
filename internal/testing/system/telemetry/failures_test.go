package telemetry_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/internal/node/status"
	"github.com/granary/granary/internal/testing/testenv"
)

// A page is what a node serves as status.json.
type page struct {
	status.Cluster
	Keys bool
}

func decodePage(t *testing.T, body string) (p page) {
	t.Helper()
	must(t, json.Unmarshal([]byte(body), &p))
	return p
}

// pageThroughFailures has processes, on PostgreSQL.
func pageThroughFailures(browser context.Context, t *testing.T) {
	ctx, server := t.Context(), testenv.StartPostgres(t)
	start := func(name string, args ...string) *process {
		url := strings.Replace(server.URL(), "granary:", name+":", 1) // so that one can be shut out
		return startProcess(t, nil, append([]string{"--store", url, "--name", name, "--lease", "4s"}, args...)...)
	}
	for _, name := range []string{"barley", "millet", "rye"} {
		server.Query(fmt.Sprintf("CREATE ROLE %s SUPERUSER LOGIN PASSWORD '%s'", name, testenv.PostgresPassword))
	}
	barley := start("barley")
	client := barley.connect(t)
	lonely, err := rings.Open[uint64](ctx, client, "lonely", TallyRing, rings.Options{Shards: 1})
	must(t, err)
	if _, err := lonely.Ask(ctx, 77, 0); err == nil {
		t.Fatal("no fault for a division by zero")
	}
	must(t, lonely.Close(ctx))
	millet, rye := start("millet"), start("rye")
	must(t, client.WaitForMembers(ctx, 3))
	for i := range 6 {
		_, err := reprice.Call(ctx, client, strconv.Itoa(i), 8)
		must(t, err)
	}

	t.Log("A page has history when it opens, though nobody has looked before")
	renewals := func() float64 { values, _ := scrape(t, "http://"+rye.HTTP); return values["lease_renewals_total"] }
	eventually(t, "eight seconds' worth of renewals", func() bool { return renewals() > 12 })
	if values, _ := scrape(t, "http://"+rye.HTTP); values[`requests_total{method="Reporter/Report"}`] > 0 || values[`requests_total{method="Operator/Keep"}`] == 0 {
		t.Errorf("while nobody looks, nodes must call only their keepers: %v", values)
	}
	b := browse(browser, t, "http://"+rye.HTTP)
	before, hue := b.points("barley")
	if _, others := b.points("rye"); before < 3 || others == hue {
		t.Fatalf("the first chart has %d points of a node, in %s beside %s", before, hue, others)
	}
	b.await("#problems li", "ring lonely have faulted")
	stays := func(when string) {
		t.Helper()
		if n, now := b.points("barley"); n < before || now != hue {
			t.Errorf("%s, the node has %d points in %s, and it had %d in %s", when, n, now, before, hue)
		}
	}

	t.Log("The node that has a ring is killed")
	must(t, barley.cmd.Process.Kill())
	b.await("#nodes tr", `^barley dead \S+ Its lease ended at .*Of book: .*Of ring lonely: 1 not yet placed`)
	b.await("#summary", "2 of 3 nodes serving")
	b.await("#problems li", "^failure barley is dead "+since+".*When last heard from, it was serving.*What to do")
	b.await("#problems li", "^failure Ring lonely is recovering "+since)
	b.await("#rings tr", "^lonely recovering Tally 0 of 1")
	stays("after its death")
	b.audit("dead")
	client = millet.connect(t)
	lonely, err = rings.Open[uint64](ctx, client, "lonely", TallyRing, rings.Options{})
	must(t, err)
	must(t, lonely.Close(ctx))
	b.await("#nodes tr", "^barley dead .*Of ring lonely: shard 0 to (millet|rye)")
	b.await("#rings tr", "^lonely running Tally 1 of 1")

	t.Log("The page's own node restarts, and knows all that again")
	rye.stop(t)
	b.await("#silence", "not answering")
	rye = start("rye", "--http", rye.HTTP)
	b.open("http://" + rye.HTTP)
	b.await("#nodes tr", "^barley dead .*Of ring lonely: shard 0 to (millet|rye)")
	b.await("#summary", "2 of 3 nodes serving")
	b.await("#faults tr", "lonely Tally kernels_test.go:15 77 ")
	b.await("#events li", "rye (was stopped|has left)")
	stays("after another's restart")

	t.Log("A ring is run from the command line")
	run := exec.CommandContext(ctx, os.Args[0], "ring", "run", "testdata/mean.go", "Mean", "--addr", millet.Listen)
	run.Env, run.Stderr = append(os.Environ(), asCommandVariable+"=1"), t.Output()
	input, _ := run.StdinPipe() // it has not started
	output, _ := run.StdoutPipe()
	must(t, run.Start())
	fmt.Fprintln(input, `{"key": "oslo", "message": 4}`)
	bufio.NewScanner(output).Scan()
	b.await("#rings tr", `^Mean/run-\w+ running Mean `)
	b.audit("moved")
	must(t, input.Close())
	must(t, run.Wait())

	t.Log("The page's node alone is shut out of the store")
	server.Query("ALTER ROLE rye NOLOGIN", "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'rye'")
	b.await("#problems li", "^failure rye cannot use the store "+since+".*1 can still renew.*What to do: Ask another node")
	b.audit("shut-out")
	eventually(t, "the other node's account", func() bool {
		_, body := get(t, "http://"+millet.HTTP+"/status.json")
		gone := decodePage(t, body).Departed
		return len(gone) == 2 && gone[0].Name == "rye" && gone[0].State == status.Paused
	})
	server.Query("ALTER ROLE rye LOGIN")
	b.await("#summary", "2 of 3 nodes serving")

	t.Log("PostgreSQL stops")
	server.Stop()
	b.open("http://" + millet.HTTP)
	b.await("#problems li", "^failure The store is away "+since+".*It cannot be read.*What to do: Bring the database back")
	b.await("#summary", "No store · 3 nodes last known")
	b.await("#nodes tr", "^rye paused")
	b.await("#rings tr", "^lonely ")
	if b.audit("postgres"); strings.Contains(b.eval("document.body.textContent"), testenv.PostgresPassword) {
		t.Error("the page has the store's password")
	}
}
