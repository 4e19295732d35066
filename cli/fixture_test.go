package cli

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/ringkernel"
)

//go:generate go tool kernelgen

//granary:ring
func tally(_ ringkernel.Context, total *int64, n int64) int64 {
	*total += n
	return *total
}

// A purse is saved only when its grain is deactivated, so what one holds after a
// node has gone shows how that node went.
var (
	purseKind = grains.NewKind("purse", grains.Shards(4))
	purseAdd  = grains.NewMethod[int64, int64](purseKind, "Add")
	purseSay  = grains.NewMethod[string, string](purseKind, "Say")
	purseHang = grains.NewMethod[struct{}, struct{}](purseKind, "Hang")
	purseCode = grains.Implement(purseKind, func(grains.Context) (*int64, error) { return new(int64), nil },
		grains.SaveByHand(func(total *int64) *int64 { return total }),
		grains.Handle(purseAdd, func(total *int64, _ grains.Context, n int64) (int64, error) {
			*total += n
			return *total, nil
		}),
		grains.Handle(purseSay, func(_ *int64, c grains.Context, text string) (string, error) {
			if text == "" {
				return "", errors.New("nothing to say to " + c.Key())
			}
			return text, nil
		}),
		grains.Handle(purseHang, func(*int64, grains.Context, struct{}) (struct{}, error) { select {} }))
)

func newStore(t *testing.T) string { return "--store=sqlite:" + filepath.Join(t.TempDir(), "state.db") }

func connect(t *testing.T, address string) *granary.Client {
	t.Helper()
	client, err := granary.Connect(t.Context(), address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return client
}

func output(t *testing.T, args ...string) string {
	t.Helper()
	status, stdout, stderr := runCommand(t, args...)
	if status != 0 {
		t.Fatalf("%q: status %d: %s%s", args, status, stdout, stderr)
	}
	return stdout
}

func decoded[T any](t *testing.T, args ...string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(output(t, append(args, "--json")...)), &value); err != nil {
		t.Fatalf("%q: %v", args, err)
	}
	return value
}

// refused expects a failure with some words in its message, and no output.
func refused(t *testing.T, words string, args ...string) (stderr string) {
	t.Helper()
	status, stdout, stderr := runCommand(t, args...)
	if status != 1 || stdout != "" || !strings.Contains(stderr, words) || strings.Count(stderr, "granary: ") != 1 {
		t.Errorf("%q: status %d, output %q, errors %q; want %q", args, status, stdout, stderr, words)
	}
	return stderr
}

func written(t *testing.T, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("still waiting until", what)
		}
	}
}
