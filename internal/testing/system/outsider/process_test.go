package outsider

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	self = "github.com/granary/granary"
	// patience covers building Granary with nothing cached, on a crowded machine.
	patience = 12 * time.Minute
)

// A shell runs programs in a folder, with an environment.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func newShell(t *testing.T, dir string) shell {
	return shell{t, dir, append(os.Environ(), "GOWORK=off")}
}

func (s shell) with(env ...string) shell {
	s.env = slices.Concat(s.env, env)
	return s
}

func (s shell) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	s.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = s.dir, s.env, time.Minute
	return cmd
}

// run returns the output of a program that must succeed.
func (s shell) run(args ...string) string {
	s.t.Helper()
	var log strings.Builder
	cmd := s.command(args...)
	cmd.Stderr = &log
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%v: %v\n%s%s", args, err, out, &log)
	}
	return string(out)
}

// A node is a process, with the addresses that it logged.
type node struct {
	Listen, Gossip, HTTP string

	cmd   *exec.Cmd
	ended chan struct{}
}

// start runs a node that logs JSON, and returns once it is serving.
func (s shell) start(args ...string) node {
	s.t.Helper()
	cmd := s.command(args...)
	log, err := cmd.StderrPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		s.t.Fatal(err)
	}
	serving, ended := make(chan node, 1), make(chan struct{})
	go func() {
		defer close(ended)
		defer close(serving)
		for lines := bufio.NewScanner(log); lines.Scan(); {
			s.t.Log(lines.Text())
			var entry struct {
				Message string
				node
			}
			if json.Unmarshal(lines.Bytes(), &entry) == nil && entry.Message == "serving" {
				serving <- entry.node
			}
		}
	}()
	n, ok := <-serving
	n.cmd, n.ended = cmd, ended
	s.t.Cleanup(func() { _ = n.stop(os.Kill) }) // it reports the signal, or has ended already
	if !ok {
		s.t.Fatalf("%v ended before it served", args)
	}
	return n
}

func (n node) stop(signal os.Signal) error {
	err := n.cmd.Process.Signal(signal)
	<-n.ended
	return errors.Join(err, n.cmd.Wait())
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func write(t *testing.T, text string, path ...string) {
	t.Helper()
	name := filepath.Join(path...)
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
}
