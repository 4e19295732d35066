package cli

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/cluster/trust"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/node/status"
	"github.com/granary/granary/internal/testing/testenv"
)

func startNode(t *testing.T, config granary.Config) *granary.Node {
	t.Helper()
	config.Devices, config.Logger = []string{"go"}, slog.New(slog.DiscardHandler)
	if config.DataDir == "" && config.Store == "" {
		config.Store = granary.TemporaryStore
	}
	node, err := granary.Start(t.Context(), config, purseCode)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = node.Close(context.WithoutCancel(t.Context())) }) // some tests take its store away
	return node
}

func hasMembers(t *testing.T, object map[string]any, names string) {
	t.Helper()
	for name := range strings.FieldsSeq(names) {
		if object[name] == nil {
			t.Errorf("scripts rely on %q, and there are only %v", name, slices.Sorted(maps.Keys(object)))
		}
	}
}

func TestLookingCallingAndDraining(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	a, b := startNode(t, granary.Config{Name: "a", DataDir: dir}), startNode(t, granary.Config{Name: "b", DataDir: dir})
	if err := a.WaitForMembers(t.Context(), 2); err != nil {
		t.Fatal(err)
	}
	at := "--addr=" + a.Address()
	const large, keys = "9007199254740993", 16 // a float64 would round it
	for i := range keys {
		if got := output(t, "call", at, "purse", fmt.Sprint(i), "Add", large); got != large+"\n" {
			t.Fatal(got)
		}
	}

	c := decoded[map[string]any](t, "status", at)
	hasMembers(t, c, "id reporter nodes")
	hasMembers(t, c["nodes"].([]any)[1].(map[string]any), "name instance address gossip_address kinds version time uptime_seconds state ready lease "+
		"activations backlog queued_bytes messages failures devices shards rings")
	hasMembers(t, decoded[[]map[string]any](t, "devices", at)[1], "node address id backend name state stats")
	if got, want := fmt.Sprint(decoded[[]map[string]any](t, "shards", at)),
		fmt.Sprintf("[map[address:%s device:go kind:purse node:a shards:2] map[address:%s device:go kind:purse node:b shards:2]]", a.Address(), b.Address()); got != want {
		t.Errorf("the shards are %s, want %s", got, want)
	}
	if got := output(t, "rings", at, "--json"); got != "[]\n" {
		t.Error(got)
	}
	if table := output(t, "devices", at); strings.Count(table, "ready") != 2 {
		t.Error(table)
	}

	if got := output(t, "call", at, "purse", "k", "Say", "@"+written(t, "\ufeff\"\\u001b[2J\u009b\u202eé\"\r\n")); got != `"\u001b[2J\u009b\u202eé"`+"\n" {
		t.Errorf("%q", got)
	}
	refused(t, `nothing to say to \x1b]0;title\a`, "call", at, "purse", "\x1b]0;title\a", "Say")
	refused(t, "the cluster has purse", "call", at, "prse", "k", "Add")
	refused(t, "Ad", "call", at, "purse", "k", "Ad")
	refused(t, "not JSON", "call", at, "purse", "k", "Say", "hello")
	refused(t, "not delivered", "call", at, "purse", "k", "Add", `"text"`)

	if got := output(t, "drain", at); !strings.HasPrefix(got, "a is drained") {
		t.Error(got)
	}
	if got := output(t, "status", at); !strings.Contains(got, "1 of 2 nodes ready") || !strings.Contains(got, "! a is drained") {
		t.Error(got)
	}
	for i := range keys {
		if got := output(t, "call", "--addr", b.Address(), "purse", fmt.Sprint(i), "Add"); got != large+"\n" {
			t.Fatalf("after the drain, key %d has %s", i, got)
		}
	}
	output(t, "drain", at) // again
	refused(t, "no other node", "drain", "--addr", b.Address())
}

func TestOnlyANodesCertificateDrains(t *testing.T) {
	t.Parallel()
	dir, foreign := t.TempDir(), t.TempDir()
	output(t, "certs", "--dir", dir)
	output(t, "certs", "--dir", foreign)
	own, client := filepath.Join(dir, "nodes", "node"), filepath.Join(dir, "clients", "client")
	node := startNode(t, granary.Config{Certs: own})
	at := "--addr=" + node.Address()
	refused(t, "give --certs", "status", at)
	refused(t, "the cluster's own authority", "status", at, "--certs", filepath.Join(foreign, "clients", "client"))
	refused(t, "may not drain", "drain", at, "--certs", client)

	// The command's own check is only for the wording.
	id, err := trust.Load(client, trust.Client, slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	line, hangUp, err := transport.Direct(node.Address(), decoded[status.Cluster](t, "status", at, "--certs", client).ID, id)
	if err != nil {
		t.Fatal(err)
	}
	defer hangUp()
	if _, err := wire.NewOperatorClient(line).Drain(t.Context(), new(wire.DrainRequest)); !strings.Contains(fmt.Sprint(err), "for nodes only") || node.Ready() != nil {
		t.Errorf("a client's drain gave %v, and left the node %v", err, node.Ready())
	}
	output(t, "drain", "--config", written(t, fmt.Sprintf("listen: %s\ncerts: %s", node.Address(), own)))
	if node.Ready() == nil {
		t.Error("the node is still serving")
	}
}

func TestAFrozenNodeIsUnreachable(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	a := startProcess(t, store, "--name", "a", "--device", "go", "--lease", "1h")
	b := startProcess(t, store, "--name", "b", "--device", "go", "--lease", "1h")
	if err := b.cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		refused(t, "does not answer", "status", "--addr", b.Listen)
	}()
	if got := output(t, "status", "--addr", a.Listen); !strings.Contains(got, "! b is unreachable") {
		t.Error(got)
	}
	<-done
}

func TestStatusAnswersWhileTheStoreIsAway(t *testing.T) {
	t.Parallel()
	server := testenv.StartPostgres(t)
	url := server.URL()
	inspect := func(url string) string {
		_, stdout, stderr := runCommand(t, "config", "check", written(t, "store: "+url))
		return stdout + stderr
	}
	if got := inspect(url); strings.Contains(got, testenv.PostgresPassword) || !strings.Contains(got, ":xxxxx@") {
		t.Error(got)
	}
	node := startNode(t, granary.Config{Name: "a", Store: url})
	server.Stop()
	eventually(t, "the lease lapses", func() bool { return node.Ready() != nil })
	got := output(t, "status", "--addr", node.Address())
	if !strings.Contains(got, "! The store is away") || !strings.Contains(got, "paused") || strings.Contains(got, testenv.PostgresPassword) {
		t.Error(got)
	}
	refused(t, "see the status command", "members", "--addr", node.Address())
}

func TestATableIsAlignedAndInert(t *testing.T) {
	var got bytes.Buffer
	err := printTable(&got, [][]string{{"NAME", "N"}, {"東京", "1"}, {"e\u0301", "2"}, {"\x1b[1m\n\t", "3"}, {"\xff\u202e", "4"}})
	want := "NAME         N\n東京         1\ne\u0301            2\n\\x1b[1m\\n\\t  3\n\\xff\\u202e   4\n"
	if err != nil || got.String() != want {
		t.Errorf("%v in\n%s", err, &got)
	}
}

func TestAHeldRingIsATrouble(t *testing.T) {
	held := status.Cluster{Nodes: []status.Node{{Name: "a", Ready: true, Rings: []status.Ring{{Name: "r", Waiting: "why"}, {Name: "fine"}}}}}
	if got := troubles(held); len(got) != 1 || !strings.HasPrefix(got[0], "Ring r is held, on a. Why.") {
		t.Errorf("got %q", got)
	}
}

func TestADeadNodeIsCounted(t *testing.T) {
	var got bytes.Buffer
	err := printStatus(&got, status.Cluster{Nodes: []status.Node{{Name: "a", Ready: true}}, Departed: []status.Departure{{Name: "b", State: status.Dead}}})
	if err != nil || !strings.Contains(got.String(), "1 of 2 nodes ready") || !strings.Contains(got.String(), "! b is dead") {
		t.Errorf("%v in\n%s", err, &got)
	}
}
