//go:build unix

package remote_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/messages"
)

const nodeVariable = "GRANARY_TEST_NODE_DIR"

// TestMain is a node with no compiler, if asked, until its standard input closes.
func TestMain(m *testing.M) {
	if dir := os.Getenv(nodeVariable); dir != "" {
		config := granary.Config{DataDir: dir, Devices: []string{"go"}, Lease: 2 * time.Second, Logger: slog.New(slog.DiscardHandler)}
		fmt.Println(must(granary.Start(context.Background(), config)).Address())
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	m.Run()
}

func TestAHandleSaysThatItsNodeDied(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			dir, c := t.TempDir(), granarytest.Start(t, 0)
			survivor := c.Add(granary.Config{DataDir: dir, Devices: []string{"go"}})
			cmd := exec.CommandContext(ctx, must(os.Executable()))
			cmd.Env, cmd.Stderr = append(os.Environ(), nodeVariable+"="+dir), os.Stderr
			leash, out := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
			ok(t, cmd.Start())
			defer func() { _, _, _ = leash.Close(), cmd.Process.Kill(), cmd.Wait() }()
			address, err := bufio.NewReader(out).ReadString('\n')
			ok(t, err)
			ok(t, survivor.WaitForMembers(ctx, 2))

			// That process has never launched Shift, and finds it by its hash.
			d := open(t, c.Client(), strings.TrimSpace(address), "go")
			b, got := must(memory.From(ctx, d, []int32{41})), []int32{0}
			m := ShiftMsg{Over: kernels.Range(1), From: b, To: memory.Host(got)}
			if ok(t, d.Run(ctx, m)); got[0] != 42 {
				t.Errorf("got %v", got)
			}

			ok(t, cmd.Process.Signal(signal))
			for err == nil { // the signal takes a moment
				err = d.Run(ctx, m)
			}
			for _, err := range []error{err, b.Read(ctx, got), d.Err()} {
				is(t, err, messages.ErrNodeLost, memory.ErrDeviceLost)
			}
			ok(t, b.Free())
		})
	}
}
