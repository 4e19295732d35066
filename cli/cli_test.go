package cli

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/cluster"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/messages"
)

const asNodeVariable = "GRANARY_TEST_AS_NODE"

var (
	counterKind = grains.NewKind("counter", grains.ShardPerKey())
	countMethod = grains.NewMethod[struct{}, counted](counterKind, "Count")
)

type counted struct {
	Node  string
	Calls int
}

// TestMain lets the test binary stand in for a user's own node binary.
func TestMain(m *testing.M) {
	if os.Getenv(asNodeVariable) != "" {
		go func() { // the pipe closes if the test dies
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(2)
		}()
		Main(grains.Implement(counterKind, func(c grains.Context) (*counted, error) { return &counted{Node: c.Node()}, nil },
			grains.Handle(countMethod, func(c *counted, _ grains.Context, _ struct{}) (counted, error) {
				c.Calls++
				return *c, nil
			})), purseCode)
	}
	m.Run()
}

// A nodeProcess is a running "start". Its fields come from its log.
type nodeProcess struct {
	Message, Listen, Gossip, HTTP string
	cmd                           *exec.Cmd
}

var onFreePorts = []string{"start", "--listen", "127.0.0.1:0", "--gossip", "127.0.0.1:0", "--http", "127.0.0.1:0"}

func startProcess(t *testing.T, args ...string) *nodeProcess {
	t.Helper()
	p := &nodeProcess{cmd: exec.CommandContext(t.Context(), os.Args[0],
		slices.Concat(onFreePorts, []string{"--log-format", "json", "--data-dir", t.TempDir()}, args)...)}
	p.cmd.Env = append(os.Environ(), asNodeVariable+"=1")
	_, stdinErr := p.cmd.StdinPipe()
	stderr, err := p.cmd.StderrPipe()
	if err := errors.Join(stdinErr, err, p.cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.cmd.Wait() }) // killed by then, through the context
	for lines := bufio.NewScanner(stderr); p.Message != "serving"; {
		if !lines.Scan() || json.Unmarshal(lines.Bytes(), p) != nil {
			t.Fatalf("the node did not start: %s", lines.Text())
		}
	}
	go func() { _, _ = io.Copy(io.Discard, stderr) }()
	return p
}

func runCommand(t *testing.T, args ...string) (status int, stdout, stderr string) {
	var out, errs bytes.Buffer
	status = run(t.Context(), append([]string{"granary"}, args...), strings.NewReader(""), &out, &errs, nil)
	return status, out.String(), errs.String()
}

// awaitMembers waits until the node lists just these names.
func (p *nodeProcess) awaitMembers(t *testing.T, want string) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		_, stdout, stderr := runCommand(t, "members", "--addr", p.Listen, "--json")
		var members []cluster.Member
		err := json.Unmarshal([]byte(stdout), &members)
		got := ""
		for _, m := range members {
			got += m.Name
		}
		if got == want {
			return
		}
		if time.Since(start) > 20*time.Second {
			t.Fatalf("members are %q, want %q: %v %s", got, want, err, stderr)
		}
	}
}

func (p *nodeProcess) expectPage(t *testing.T, path, want string) {
	t.Helper()
	response, err := http.Get("http://" + p.HTTP + path)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK || !strings.Contains(string(body), want) {
		t.Errorf("%s: %s, without %q in %s", path, response.Status, want, body)
	}
}

func TestThreeProcesses(t *testing.T) {
	store := "--store=sqlite:" + filepath.Join(t.TempDir(), "state.db")
	a := startProcess(t, store, "--name", "a")
	b := startProcess(t, store, "--name", "b", "--join", a.Gossip)
	c := startProcess(t, store, "--name", "c", "--join", a.Gossip, "--join", b.Gossip)
	for _, p := range []*nodeProcess{a, b, c} {
		p.awaitMembers(t, "abc")
		p.expectPage(t, "/healthz", "ok")
		p.expectPage(t, "/readyz", "ok")
	}
	if _, table, _ := runCommand(t, "members", "--addr", b.Listen); strings.Count(table, "serving") != 3 || !strings.Contains(table, c.Gossip) {
		t.Errorf("the table is\n%s", table)
	}

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	client, err := granary.Connect(ctx, a.Listen)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	grainsNow := make([]counted, 9)
	// A grain must keep its count unless its node is gone, and then start afresh on another.
	callAll := func(gone string) {
		for i, before := range grainsNow {
			got, err := countMethod.Call(ctx, client, strconv.Itoa(i), struct{}{})
			if before.Node == gone && errors.Is(err, messages.ErrOutcomeUnknown) { // sent before the client saw the death
				got, err = countMethod.Call(ctx, client, strconv.Itoa(i), struct{}{})
			}
			want := counted{before.Node, before.Calls + 1}
			if before.Node == gone {
				want = counted{got.Node, 1}
			}
			if err != nil || got != want || got.Node == gone {
				t.Fatalf("without %q, grain %d went from %v to %v: %v", gone, i, before, got, err)
			}
			grainsNow[i] = got
		}
	}
	callAll("")
	a.expectPage(t, "/metrics", `granary_messages_total{kind="counter",method="Count"} 3`+"\n")

	if err := a.cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	callAll("a")
	b.awaitMembers(t, "bc")

	if err := errors.Join(b.cmd.Process.Signal(syscall.SIGTERM), b.cmd.Wait()); err != nil {
		t.Errorf("after SIGTERM: %v", err)
	}
	callAll("b")
	c.awaitMembers(t, "c")

	start := append(slices.Clone(onFreePorts), "--data-dir", t.TempDir())
	for words, args := range map[string][]string{
		"uses another store":     append(slices.Clip(start), "--join", c.Gossip),
		"address already in use": append(slices.Clip(start), "--http", c.HTTP),
		"--insecure":             append(slices.Clip(start), "--http", ":0"),
		"want debug, info":       append(slices.Clip(start), "--log-level", "loud"),
		"cannot connect":         {"members", "--addr", c.HTTP},
		"members --help":         {"members", "--jsno"},
		"unknown command":        {"begin"},
	} {
		if status, stdout, stderr := runCommand(t, args...); status != 1 || stdout != "" || !strings.Contains(stderr, words) {
			t.Errorf("%v: status %d, output %q, errors %q; want %q", args, status, stdout, stderr, words)
		}
	}
}

func TestDevicesListsThisMachine(t *testing.T) {
	_, stdout, _ := runCommand(t, "devices", "--json")
	var devices []gpu.Info
	if err := json.Unmarshal([]byte(stdout), &devices); err != nil || !slices.ContainsFunc(devices, func(d gpu.Info) bool { return d.ID == "go" }) {
		t.Errorf("%v in %s", err, stdout)
	}
	if status, table, _ := runCommand(t, "devices"); status != 0 || strings.Count(table, "\n") != len(devices)+1 {
		t.Errorf("status %d, table\n%s", status, table)
	}
}
