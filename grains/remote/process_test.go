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
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/actors"
	"github.com/granary/granary/grains/remote"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/messages"
)

const nodeVariable, lenderVariable = "GRANARY_TEST_NODE_DIR", "GRANARY_TEST_LENDER"

// TestMain is a node with no compiler or a client with a buffer, if asked, until its standard input closes.
func TestMain(m *testing.M) {
	if dir := os.Getenv(nodeVariable); dir != "" {
		config := granary.Config{DataDir: dir, Devices: []string{"go"}, Lease: 2 * time.Second, Logger: slog.New(slog.DiscardHandler)}
		fmt.Println(must(granary.Start(context.Background(), config)).Address())
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	if address := os.Getenv(lenderVariable); address != "" {
		ctx := context.Background()
		d := must(remote.Open(ctx, must(granary.Connect(ctx, address)), address, "go"))
		fmt.Println(must(memory.New[byte](ctx, d, 1<<20)).Len())
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	m.Run()
}

// child starts this program with a variable set, and returns its first line.
func child(t *testing.T, variable, value string) (*os.Process, string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), must(os.Executable()))
	cmd.Env, cmd.Stderr = append(os.Environ(), variable+"="+value), os.Stderr
	leash, out := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	ok(t, cmd.Start())
	t.Cleanup(func() { _, _, _ = leash.Close(), cmd.Process.Kill(), cmd.Wait() })
	line, err := bufio.NewReader(out).ReadString('\n')
	ok(t, err)
	return cmd.Process, strings.TrimSpace(line)
}

// It sits through the twenty seconds of silence, beside the other tests.
func TestWhatAFrozenClientHeldIsFreed(t *testing.T) {
	t.Parallel()
	_, local, d := lend(t, "go")
	kept := must(memory.From(t.Context(), d, []int32{7}))
	client, _ := child(t, lenderVariable, d.Address())
	if n := local.Stats().Memory.Buffers; n != 2 {
		t.Fatalf("the node holds %d buffers", n)
	}
	ok(t, client.Signal(syscall.SIGSTOP))
	eventually(t, "its buffer was freed", func() bool { return local.Stats().Memory.Buffers == 1 })
	var got [1]int32
	if ok(t, kept.Read(t.Context(), got[:])); got[0] != 7 {
		t.Errorf("a client that was only idle reads %v", got)
	}
}

func TestAHandleSaysThatItsNodeDied(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			dir, c := t.TempDir(), granarytest.Start(t, 0)
			survivor := c.Add(granary.Config{DataDir: dir, Devices: []string{"go"}})
			node, address := child(t, nodeVariable, dir)
			ok(t, survivor.WaitForMembers(ctx, 2))

			// That process has never launched Shift, and finds it by its hash.
			d := open(t, c.Client(), address, "go")
			b, got := must(memory.From(ctx, d, []int32{41})), []int32{0}
			m := ShiftMsg{Over: kernels.Range(1), From: b, To: memory.Host(got)}
			if ok(t, d.Run(ctx, m)); got[0] != 42 {
				t.Errorf("got %v", got)
			}

			ok(t, node.Signal(signal))
			var err error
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

// A watched context says when somebody begins to wait on it.
type watched struct {
	context.Context
	waiting func()
}

func (w watched) Done() <-chan struct{} {
	w.waiting()
	return w.Context.Done()
}

func TestCloseInterruptsCallsToAFrozenNode(t *testing.T) {
	t.Parallel()
	node, address := child(t, nodeVariable, t.TempDir())
	client := must(granary.Connect(t.Context(), address))
	t.Cleanup(func() { _ = client.Close() })
	d, witness := open(t, client, address, "go"), open(t, client, address, "go")
	b := must(memory.From(t.Context(), d, []int32{41}))
	defer func() { ok(t, node.Kill()) }()
	ok(t, node.Signal(syscall.SIGSTOP))
	must(syscall.Wait4(node.Pid, nil, syscall.WUNTRACED, nil))

	var begun, ended sync.WaitGroup
	for _, call := range []func(context.Context) error{
		func(ctx context.Context) error { return d.Run(ctx, ShiftMsg{Over: kernels.Range(1), From: b, To: b}) },
		func(ctx context.Context) error { return b.Read(ctx, []int32{0}) },
	} {
		begun.Add(1)
		ctx := watched{t.Context(), sync.OnceFunc(begun.Done)}
		ended.Go(func() { is(t, call(ctx), actors.ErrClosed) })
	}
	begun.Wait()
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	is(t, d.Close(impatient), context.Canceled)
	if ended.Wait(); witness.Err() != nil {
		t.Errorf("the calls lasted until the node was given up: %v", witness.Err())
	}
}
