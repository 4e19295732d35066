package ringkernel_test

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/gpu/cpu"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/ringkernel"
)

const testTime = time.Minute

var silence = slog.New(slog.DiscardHandler)

// The two with a slash drive device cpu as the host drives a GPU.
var devices = flag.String("device", "cpu,go,cpu/resident,cpu/batch", "where the cases run")

// A rig is one test on one device.
type rig struct {
	*testing.T
	ctx    context.Context
	name   string
	device ringkernel.Device
}

func onEachDevice(t *testing.T, test func(rig)) {
	for name := range strings.SplitSeq(*devices, ",") {
		t.Run(name, func(t *testing.T) { test(newRig(t, name, actors.Options{})) })
	}
}

func newRig(t *testing.T, name string, opts actors.Options) rig {
	ctx, cancel := context.WithTimeout(t.Context(), testTime)
	t.Cleanup(cancel)
	r := rig{T: t, ctx: ctx, name: name}
	if mode, ok := map[string]gpu.RingMode{"cpu/resident": gpu.RingResident, "cpu/batch": gpu.RingPerBatch}[name]; ok {
		r.device = openInMode(r, mode)
		return r
	}
	opts.Logger, opts.Threads = silence, 2
	d, err := actors.Open(ctx, name, opts)
	if err != nil {
		testenv.Missing(t, "device %s: %v", name, err)
	}
	t.Cleanup(func() { r.must(d.Close(context.WithoutCancel(ctx))) })
	r.device = d
	return r
}

type modal struct {
	gpu.RingDriver
	mode gpu.RingMode
	site *ring.Site
}

// A resident worker spins, so there is one, for all lanes.
func (m *modal) RingTraits() gpu.RingTraits {
	return gpu.RingTraits{Mode: m.mode, Workers: map[gpu.RingMode]int{gpu.RingResident: 1, gpu.RingPerBatch: 3}[m.mode]}
}

func (m *modal) Rings(context.Context) (*ringkernel.Site, error) {
	return (*ringkernel.Site)(m.site.For(nil)), nil
}

func openInMode(r rig, mode gpu.RingMode) *modal {
	driver, err := cpu.Compiled().Open(r.ctx, "cpu", gpu.Options{})
	if err != nil {
		testenv.Missing(r, "device cpu: %v", err)
	}
	m, same := &modal{RingDriver: driver.(gpu.RingDriver), mode: mode}, func(err error) error { return err }
	memory := pool.New(m, 1<<32, pool.Hooks{Check: same})
	m.site = ring.NewSite(r.Context(), memory, same, silence)
	r.Cleanup(func() {
		if m.site.Wait(); memory.Stats().InUse != 0 {
			r.Errorf("the rings left %d bytes in use", memory.Stats().InUse)
		}
	})
	return m
}

func (r rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r rig) fails(err, want error, text ...string) {
	r.Helper()
	if !errors.Is(err, want) || slices.ContainsFunc(text, func(s string) bool { return !strings.Contains(err.Error(), s) }) {
		r.Fatalf("got error %v, want %q with %q", err, want, text)
	}
}

// faultsAt checks a fault's line, which a comment in the handlers' file marks.
func (r rig) faultsAt(err, cause error, mark string) {
	r.Helper()
	r.fails(err, cause)
	text, readErr := os.ReadFile("handlers_test.go")
	r.must(readErr)
	line := 1 + slices.IndexFunc(strings.Split(string(text), "\n"), func(l string) bool { return strings.HasSuffix(l, "// mark: "+mark) })
	if f, ok := errors.AsType[*ringkernel.Fault](err); !ok || f.File != "handlers_test.go" || f.Line != line {
		r.Fatalf("got %v, want a fault at handlers_test.go:%d", err, line)
	}
}

// briefly is for a call that must not finish.
func (r rig) briefly() context.Context {
	ctx, cancel := context.WithTimeout(r.ctx, 30*time.Millisecond)
	r.Cleanup(cancel)
	return ctx
}

func (r rig) eventually(what string, holds func() bool) {
	r.Helper()
	for !holds() {
		select {
		case <-time.After(2 * time.Millisecond):
		case <-r.ctx.Done():
			r.Fatalf("it never came about that %s", what)
		}
	}
}

func open[K ringkernel.KeyType, S, M, R any](r rig, d ringkernel.Definition[S, M, R], opts ringkernel.Options) *ringkernel.Ring[K, S, M, R] {
	r.Helper()
	opened, err := ringkernel.Open[K](r.ctx, r.device, d, opts)
	r.must(err)
	return opened
}

func asks[K ringkernel.KeyType, S, M any, R comparable](r rig, to *ringkernel.Ring[K, S, M, R], key K, message M, want R) {
	r.Helper()
	if got, err := to.Ask(r.ctx, key, message); err != nil || got != want {
		r.Fatalf("Ask(%v, %v) = %v, %v; want %v", key, message, got, err, want)
	}
}

func holds[K ringkernel.KeyType, S comparable, M, R any](r rig, in *ringkernel.Ring[K, S, M, R], key K, want S) {
	r.Helper()
	if got, err := in.Read(r.ctx, key); err != nil || got != want {
		r.Fatalf("Read(%v) = %v, %v; want %v", key, got, err, want)
	}
}

func lacks[K ringkernel.KeyType, S, M, R any](r rig, in *ringkernel.Ring[K, S, M, R], key K) {
	r.Helper()
	_, err := in.Read(r.ctx, key)
	r.fails(err, ringkernel.ErrNoActor)
}

func upTo(n int) (keys []uint64) {
	for key := range uint64(n) {
		keys = append(keys, key)
	}
	return keys
}
