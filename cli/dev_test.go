package cli

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/granary/granary/cluster"
)

// startDev returns the directory that dev takes for its temporary files too.
func startDev(t *testing.T, nodes string) (dev *exec.Cmd, children []child, temporary string) {
	t.Helper()
	temporary = t.TempDir()
	dev = exec.CommandContext(t.Context(), os.Args[0], "dev", "--nodes", nodes, "--port", "0", "--json", "--", "--device", "go", "--log-level", "error")
	dev.Env = append(os.Environ(), asNodeVariable+"=1", "TMPDIR="+temporary, "GRANARY_STORE=not to be used", "GRANARY_CONFIG=nor this")
	dev.Stderr = t.Output()
	dev.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, stdinErr := dev.StdinPipe()
	stdout, err := dev.StdoutPipe()
	if err := errors.Join(stdinErr, err, dev.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = dev.Wait() }) // killed by then, through the context
	if err := json.NewDecoder(stdout).Decode(&children); err != nil {
		t.Fatal(err)
	}
	return dev, children, temporary
}

func TestDevRunsAClusterAndCleansUp(t *testing.T) {
	t.Parallel()
	dev, nodes, temporary := startDev(t, "2")
	if members := decoded[[]cluster.Member](t, "members", "--addr", nodes[0].Address); len(members) != 2 || members[1].Name != "node-2" {
		t.Errorf("the members are %v", members)
	}
	(&nodeProcess{HTTP: strings.TrimPrefix(nodes[0].Page, "http://")}).expectPage(t, "", "<html")
	if err := syscall.Kill(nodes[0].PID, syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	(&nodeProcess{Listen: nodes[1].Address}).awaitMembers(t, "node-2")
	if got := output(t, "call", "--addr", nodes[1].Address, "purse", "key", "Add", "2"); got != "2\n" {
		t.Error(got)
	}
	// Ctrl-C goes to the whole group.
	if err := errors.Join(syscall.Kill(-dev.Process.Pid, syscall.SIGINT), dev.Wait()); err != nil {
		t.Error(err)
	}
	if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 || syscall.Kill(nodes[1].PID, 0) == nil {
		t.Errorf("dev left %v, or a node: %v", left, err)
	}
}

func TestDevSaysWhatToTry(t *testing.T) {
	var text strings.Builder
	nodes := []*child{{Name: "node-1", Address: defaultListen, Page: "http://one/"}, {Name: "node-2", Address: "two", PID: 42}}
	err := welcome(&text, "bank", nodes, "dir")
	for _, want := range []string{"Open http://one/ ", "bank status  ", "bank drain --addr two", "kill -9 42"} {
		if err != nil || !strings.Contains(text.String(), want) {
			t.Errorf("%v, or no %q in\n%s", err, want, &text)
		}
	}
}
