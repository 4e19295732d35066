package memory_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/ram"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/memory"
)

func open(t *testing.T) *actors.Device {
	device := must(actors.Open(t.Context(), "go", actors.Options{Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { device.Close(context.Background()) })
	return device
}

func TestUnfreedNamesTheLine(t *testing.T) {
	ctx, device := t.Context(), open(t)
	_, file, line, _ := runtime.Caller(0)
	for range 3 {
		must(memory.New[int32](ctx, device, 10))
	}
	must(memory.From(ctx, device, make([]byte, 500)))
	if err := must(memory.New[byte](ctx, device, 1)).Free(); err != nil {
		t.Fatal(err)
	}
	want := []memory.Origin{{File: file, Line: line + 4, Buffers: 1, Bytes: 500}, {File: file, Line: line + 2, Buffers: 3, Bytes: 120}}
	if got := must(device.Pool(ctx)).Unfreed(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTheCacheGoesWhenTheProcessIsShortOfMemory(t *testing.T) {
	ctx := t.Context()
	device := must(actors.Open(ctx, "go", actors.Options{Logger: slog.New(slog.DiscardHandler), Supervision: actors.Supervision{SelfTestEvery: time.Hour}}))
	defer device.Close(ctx)
	if err := must(memory.New[byte](ctx, device, 1<<20)).Free(); err != nil || device.Stats().Memory.Cached == 0 {
		t.Fatalf("nothing is cached: %v", err)
	}
	watch, _ := ram.Start(1 << 20) // it works without the cgroup's limit
	defer watch.Stop()
	patience, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for range wait.Attempts(patience, time.Millisecond, 50*time.Millisecond) {
		if device.Stats().Memory.Cached == 0 {
			return
		}
	}
	t.Error("the cache stays")
}

func TestAFullDeviceIsTrimmedAndAskedOnceMore(t *testing.T) {
	ctx, device := t.Context(), open(t)
	if err := must(memory.New[byte](ctx, device, 1024)).Free(); err != nil {
		t.Fatal(err)
	}
	device.Inject(actors.Injection{On: actors.OnAlloc, Err: gpu.ErrOutOfMemory, Times: 3})
	_, err := memory.New[byte](ctx, device, 1<<20+1)
	if !errors.Is(err, memory.ErrOutOfMemory) || !strings.Contains(err.Error(), "1048577 more bytes of device memory, with 0 in buffers") {
		t.Errorf("got %v", err)
	}
	must(memory.New[byte](ctx, device, 2049)) // at the second try, which does not round up
	if s := device.Stats(); s.Memory.Cached != 0 || s.Memory.InUse != 2049 || s.Memory.Peak != 2049 || s.Generation != 1 {
		t.Errorf("stats: %+v", s)
	}
}

func TestKindsAreCachedApart(t *testing.T) {
	ctx, device := t.Context(), open(t)
	for _, kind := range []gpu.Kind{gpu.Device, gpu.Pinned, gpu.Pinned} {
		if err := must(memory.New[byte](ctx, device, 1, memory.In(kind))).Free(); err != nil {
			t.Fatal(err)
		}
	}
	if s := device.Stats().Memory; s.Hits != 1 || s.Misses != 2 || s.Fragmentation != 1 {
		t.Errorf("stats: %+v", s)
	}
}

func TestACopyBlamesOnlyTheDeviceThatFailed(t *testing.T) {
	ctx, sound, failing := t.Context(), open(t), open(t)
	dst, src := must(memory.New[int](ctx, sound, 1)), must(memory.New[int](ctx, failing, 1))
	failing.Inject(actors.Injection{On: actors.OnTransfer})
	for range 2 {
		if err := memory.Copy(ctx, dst, src); !errors.Is(err, memory.ErrDeviceLost) || dst.Fill(ctx, 1) != nil {
			t.Errorf("got %v, and the sound device is %s", err, sound.State())
		}
	}
}

func TestBadOptionsAndCopies(t *testing.T) {
	ctx, device := t.Context(), open(t)
	b := must(memory.New[int](ctx, device, 4, memory.Option{}))
	for text, err := range map[string]error{
		"alignment of 0":       errorOf(memory.New[int](ctx, device, 1, memory.Aligned(0))),
		"alignment of 96":      errorOf(memory.New[int](ctx, device, 1, memory.Aligned(96))),
		"alignment of 4194304": errorOf(memory.New[int](ctx, device, 1, memory.Aligned(2*memory.MaxAlignment))),
		"kind 9":               errorOf(memory.New[int](ctx, device, 1, memory.In(9))),
		"no advice 0":          b.Advise(ctx, 0),
		"3 elements to 4":      memory.Copy(ctx, b, memory.Host(make([]int, 3))),
		"is nil":               memory.Copy[int](ctx, (*memory.Buffer[int])(nil), nil),
	} {
		if !errors.Is(err, memory.ErrRange) || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
	if err := memory.Copy(ctx, memory.Host([]string{""}), memory.Host([]string{"a"})); !errors.Is(err, memory.ErrElement) {
		t.Errorf("a copy of pointers gave %v", err)
	}
}
