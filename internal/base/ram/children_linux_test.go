package ram

import (
	"bytes"
	"context"
	"errors"
	"os/exec"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
)

// hog runs a shell whose own child holds so many bytes while a command runs.
func hog(ctx context.Context, size, then string) error {
	cmd := exec.CommandContext(ctx, "sh", "-c", "(head -c "+size+" /dev/zero; "+then+") | tail -n 1 >/dev/null")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd.Run()
}

func leaveRoom(t *testing.T, bytes int64) {
	limit := residentWithChildren("self") + bytes
	childrenLimit = func() (int64, error) { return int64(float64(limit) / childrenShare), nil }
	t.Cleanup(func() { childrenLimit = systemLimit })
}

func TestAChildThatDoesNotFitIsStopped(t *testing.T) {
	leaveRoom(t, 30e6)
	runs := 0
	_, err := Beside(t.Context(), func(ctx context.Context) (int, error) {
		runs++
		return 0, hog(ctx, "60000000", "sleep 60")
	})
	if !errors.Is(err, ErrNoRoom) || runs != 2 {
		t.Errorf("after %d runs: %v", runs, err)
	}
}

func TestAChildThatWasCrowdedOutRunsAgain(t *testing.T) {
	leaveRoom(t, 30e6)
	runs, released := 0, false
	defer WhenShort(func() { released = true })()
	got, err := Beside(t.Context(), func(ctx context.Context) (int, error) {
		if runs++; runs == 1 {
			return runs, hog(ctx, "60000000", "sleep 60")
		} else if children.TryAcquire(1) || !released {
			t.Error("others may start beside the second run, or caches were kept")
		}
		return runs, hog(ctx, "1000000", "true")
	})
	if err != nil || got != 2 {
		t.Errorf("run %d: %v", got, err)
	}
}

func TestAChildThatIsStartingDoesNotCountTheProcessTwice(t *testing.T) {
	const size = 64 << 20
	held := bytes.Repeat([]byte{1}, size)
	before := residentWithChildren("self")
	var starting errgroup.Group
	var done atomic.Bool
	starting.Go(func() (err error) {
		defer done.Store(true)
		for i := 0; i < 100 && err == nil; i++ {
			err = exec.CommandContext(t.Context(), "true").Run()
		}
		return err
	})
	most := before
	for !done.Load() {
		most = max(most, residentWithChildren("self"))
	}
	own, _ := residentOf("self")
	if err := starting.Wait(); err != nil || most > max(before, own)+size/2 {
		t.Errorf("the process holds %d bytes, and with its children it held %d: %v", own, most, err)
	}
	runtime.KeepAlive(held)
}
