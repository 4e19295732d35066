package grid_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary/examples/internal/grid"
)

const parentVariable = "GRID_TEST_PARENT"

func TestMain(m *testing.M) {
	grid.ServeIfNode()
	if os.Getenv(parentVariable) == "" {
		m.Run()
		return
	}
	grid.Main("parent", "", func(ctx context.Context, c *grid.Command, _ []string) error {
		c.Nodes, c.Device, c.KillOne = 2, "go", true
		return c.Run(ctx, "rows", func(context.Context, grid.Cluster) error {
			fmt.Println("running")
			_, err := io.Copy(io.Discard, os.Stdin)
			return err
		})
	})
}

func TestNodesJoinDrainAndDie(t *testing.T) {
	var log strings.Builder
	c := grid.NewCommand("example", "", nil, nil, &log)
	c.OfferKillOne()
	if _, err := c.Parse([]string{"--kill-one", "--nodes=2", "--device=go"}); err != nil {
		t.Fatal(err)
	}
	err := c.Run(t.Context(), "rows", func(ctx context.Context, cluster grid.Cluster) error {
		name, err := cluster.Join(ctx)
		cluster.Did(grid.Place{Node: name, Device: "go"}, 7)
		cluster.Progress(7, 20)
		return errors.Join(err, cluster.Drain(ctx, "node-1"), cluster.Kill("node-2"))
	})
	want := regexp.MustCompile(`(?s)killed node-2 \(process \d+\) with SIGKILL at 35% \(7 of 20 rows\).*node-2 +go +0\n.*node-3 +go +7\n`)
	if err != nil || !want.MatchString(log.String()) {
		t.Errorf("got %v and\n%s", err, &log)
	}
}

func TestNoNodeOutlivesAKilledExample(t *testing.T) {
	// The parent and its nodes inherit a pipe, which ends only when the last of them has.
	ended, held, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer ended.Close()
	parent := exec.CommandContext(t.Context(), os.Args[0])
	parent.Env, parent.ExtraFiles = append(os.Environ(), parentVariable+"=1", "TMPDIR="+t.TempDir()), []*os.File{held}
	_, err1 := parent.StdinPipe()
	out, err2 := parent.StdoutPipe()
	if err := errors.Join(err1, err2, parent.Start(), held.Close()); err != nil {
		t.Fatal(err)
	}
	if line, err := bufio.NewReader(out).ReadString('\n'); line != "running\n" {
		t.Fatalf("got %q, %v", line, err)
	}
	if err := errors.Join(parent.Process.Kill(), ended.SetReadDeadline(time.Now().Add(time.Minute))); err != nil {
		t.Fatal(err)
	}
	_ = parent.Wait() // it reports the signal
	if _, err := io.ReadAll(ended); err != nil {
		t.Errorf("a node still runs: %v", err)
	}
}
