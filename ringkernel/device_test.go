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
	"github.com/granary/granary/internal/testing/standin"
	"github.com/granary/granary/internal/testing/testdevice"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/ringkernel"
)

const testTime = time.Minute

var silence = slog.New(slog.DiscardHandler)

// The last two drive device cpu as the host drives a GPU.
var devices = flag.String("device", "cpu,go,cpu-resident,cpu-batch", "where the cases run")

// A rig is one test on one device.
type rig struct {
	*testing.T
	ctx    context.Context
	name   string
	device ringkernel.Device
}

func onEachDevice(t *testing.T, test func(rig)) { onDevices(t, *devices, test) }

// onEachCard is for the devices that have rounds and mail.
func onEachCard(t *testing.T, test func(rig)) {
	onDevices(t, "cpu-resident,cpu-batch,opencl,"+testdevice.StandIn, test)
}

func onDevices(t *testing.T, names string, test func(rig)) {
	for name := range strings.SplitSeq(names, ",") {
		t.Run(name, func(t *testing.T) { test(newRig(t, name, actors.Options{})) })
	}
}

func newRig(t *testing.T, name string, opts actors.Options) rig {
	ctx, cancel := context.WithTimeout(t.Context(), testTime)
	t.Cleanup(cancel)
	r := rig{T: t, ctx: ctx, name: name}
	switch name {
	case "vulkan":
		testenv.Lavapipe(t)
	case testdevice.StandIn:
		standin.Install(t)
		name = "cuda"
	case testdevice.HIPStandIn:
		standin.InstallHIP(t)
		name = "hip"
	}
	opts.Logger, opts.Threads = silence, 2
	d, err := actors.Open(ctx, name, opts)
	if err != nil {
		testenv.Missing(t, "device %s: %v", name, err)
	}
	t.Cleanup(func() {
		if r.must(d.Close(context.WithoutCancel(ctx))); d.Stats().Memory.InUse != 0 {
			r.Errorf("the rings left %d bytes in use", d.Stats().Memory.InUse)
		}
	})
	r.device = d
	return r
}

func init() {
	if err := os.Setenv("POCL_WORK_GROUP_SPECIALIZATION", "0"); err != nil { // or it compiles for each shape of group
		panic(err)
	}
	for name, mode := range map[string]gpu.RingMode{"cpu-resident": gpu.RingResident, "cpu-batch": gpu.RingPerBatch} {
		if err := actors.Register(testdevice.AsCard(name, mode, 3)); err != nil {
			panic(err)
		}
	}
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
