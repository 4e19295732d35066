//go:build (linux || darwin) && (amd64 || arm64) && (cgo || !android)

package cpu

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/diskcache"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/testing/testenv"
)

// handWritten follows package abi without the compiler: v[i] = v[i]*a - 1, and
// a loop without end when a is 0.
var handWritten = gpu.Code{
	Name: "handWritten", Params: []gpu.Param{{Offset: 0}, {Offset: 8, Slice: true}}, ArgBytes: 24, ScratchBytes: 100,
	Source: `#include <stdint.h>
struct args { double a; double *v; int64_t len; };
struct launch { int64_t size[3]; struct args *args; volatile int32_t stop; int32_t overlap; };
struct fault { int64_t site, a, b, item[3]; };
int32_t granary_run(struct launch *l, int64_t begin, int64_t end, struct fault *f, char *scratch) {
	if ((uintptr_t)scratch % 64) return 99;
	scratch[99] = 1;
	while (l->args->a == 0) if (l->stop) return 2;
	for (int64_t i = begin; i < end; i++) {
		if (i >= l->args->len) { *f = (struct fault){7, i, l->args->len, {i, 0, 0}}; return 1; }
		l->args->v[i] = l->args->v[i] * l->args->a - 1;
	}
	return 0;
}`,
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// wrapCompiler sets CC to a script that runs prelude and then the real compiler,
// and gives the test a cache of its own. It returns a count of the builds.
func wrapCompiler(t *testing.T, prelude string) (builds func() int) {
	command, err := findCompiler()
	if err != nil {
		testenv.Missing(t, "%v", err)
	}
	dir := t.TempDir()
	text := fmt.Sprintf("#!/bin/sh\necho \"$*\" >>%q\n%s\nexec %s \"$@\"\n", dir+"/log", prelude, strings.Join(command, " "))
	if err := os.WriteFile(dir+"/cc", []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("CC", dir+"/cc")
	t.Setenv(diskcache.Variable, t.TempDir())
	return func() int { return strings.Count(string(must(os.ReadFile(dir+"/log"))), "kernel.c") }
}

func openCPU(t *testing.T) (gpu.Driver, error) {
	return Compiled().Open(t.Context(), "cpu", gpu.Options{Threads: 3})
}

func launchOf(n int, a float64, v []float64) *gpu.Launch {
	l := over(n)
	l.Args = []gpu.Arg{{Host: pool.Bytes([]float64{a})}, {Host: pool.Bytes(v), Len: len(v)}}
	return l
}

// loadAndCheck uses operands whose product a fused multiply-add would not round.
func loadAndCheck(t *testing.T, d gpu.Driver) {
	m, err := d.Load(t.Context(), handWritten)
	if err != nil {
		t.Error(err)
		return
	}
	v := slices.Repeat([]float64{1 + math.Ldexp(1, -30)}, 10_000)
	if err := errors.Join(m.Launch(t.Context(), launchOf(len(v), 1-math.Ldexp(1, -30), v)), m.Close()); err != nil || slices.Min(v) != 0 || slices.Max(v) != 0 {
		t.Errorf("got results from %g to %g, and %v", slices.Min(v), slices.Max(v), err)
	}
}

func TestCallingConvention(t *testing.T) {
	wrapCompiler(t, "")
	d := must(openCPU(t))
	loadAndCheck(t, d)
	m := must(d.Load(t.Context(), handWritten))
	defer m.Close()

	err := m.Launch(t.Context(), launchOf(5000, 1, make([]float64, 777)))
	if f, ok := errors.AsType[*gpu.Fault](err); !ok || *f != (gpu.Fault{Site: 7, A: 777, B: 777, Item: [3]int{777}}) {
		t.Errorf("got %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if err := m.Launch(ctx, launchOf(100, 0, nil)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("an endless loop gave %v", err)
	}
	if _, err := d.Load(t.Context(), gpu.Code{Source: "int x = nonsense;"}); !strings.Contains(fmt.Sprint(err), "nonsense") || errors.Is(err, gpu.ErrFailed) {
		t.Errorf("bad C gave %v", err)
	}
}

func TestTheCacheIsPrivateAndMendsItself(t *testing.T) {
	builds := wrapCompiler(t, "")
	d, dir := must(openCPU(t)), filepath.Join(os.Getenv(diskcache.Variable), "cpu")
	probeEntry := must(filepath.Glob(dir + "/*"))[0]
	var drivers sync.WaitGroup
	for range 4 { // they share nothing but the folder, as processes do
		drivers.Go(func() { loadAndCheck(t, must(openCPU(t))) })
	}
	drivers.Wait()
	files := slices.DeleteFunc(must(filepath.Glob(dir+"/*")), func(f string) bool { return f == probeEntry })
	if len(files) != 1 || must(os.Stat(files[0])).Mode() != 0o600 || must(os.Stat(dir)).Mode().Perm() != 0o700 {
		t.Fatalf("want one private file in a private folder, got %v", files)
	}
	sound := must(os.ReadFile(files[0]))
	flipped := slices.Clone(sound)
	flipped[len(flipped)/2]++
	for name, entry := range map[string][]byte{
		"sound": sound, "empty": nil, "cut short": sound[:len(sound)/2], "flipped": flipped, "another's": must(os.ReadFile(probeEntry)),
	} {
		before := builds()
		if err := os.WriteFile(files[0], entry, 0o600); err != nil {
			t.Fatal(err)
		}
		loadAndCheck(t, d)
		loadAndCheck(t, d)
		if built := builds() - before; built > 1 || (built == 0) != (name == "sound") {
			t.Errorf("a %s entry took %d builds", name, built)
		}
	}
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	loadAndCheck(t, d)
}

func TestTheKeyCoversSourceFlagsAndCompiler(t *testing.T) {
	wrapCompiler(t, "")
	cc := must(findToolchain(t.Context()))
	wrapCompiler(t, "")
	keys := []string{
		cc.key(gpu.Code{Source: "a"}), cc.key(gpu.Code{Source: "b"}),
		must(findToolchain(t.Context())).key(gpu.Code{Source: "a"}),
	}
	if slices.Sort(keys); len(slices.Compact(keys)) != 3 {
		t.Errorf("keys collide: %v", keys)
	}
}

func TestUnusableCacheFolders(t *testing.T) {
	wrapCompiler(t, "")
	open := filepath.Join(os.Getenv(diskcache.Variable), "cpu")
	if err := errors.Join(os.Mkdir(open, 0o700), os.Chmod(open, 0o777)); err != nil {
		t.Fatal(err)
	}
	if _, err := openCPU(t); !strings.Contains(fmt.Sprint(err), "others may write") {
		t.Errorf("a folder open to all gave %v", err)
	}
	for _, name := range []string{diskcache.Variable, "HOME", "XDG_CACHE_HOME"} {
		t.Setenv(name, "")
	}
	d := must(openCPU(t))
	if loadAndCheck(t, d); !strings.Contains(d.Info().Note, diskcache.Variable) {
		t.Errorf("with no cache the note is %q", d.Info().Note)
	}
}

func TestACrossCompilerGetsNoNativeFlag(t *testing.T) {
	wrapCompiler(t, `case "$*" in *=native*) exit 1;; esac`)
	d := must(openCPU(t))
	if loadAndCheck(t, d); !strings.Contains(d.Info().Note, "refuses") {
		t.Errorf("the note is %q", d.Info().Note)
	}
}

func TestBrokenCompilers(t *testing.T) {
	for prelude, want := range map[string]string{
		`case "$*" in *kernel.c*) echo "no stdint.h" >&2; exit 1;; esac`: "no stdint.h",
		"sleep 600": "it ran for more than",
	} {
		t.Run(want, func(t *testing.T) {
			if wrapCompiler(t, prelude); strings.HasPrefix(prelude, "sleep") {
				defer func(d time.Duration) { compileTimeout = d }(compileTimeout)
				compileTimeout = 50 * time.Millisecond
			}
			if _, err := Compiled().Devices(t.Context()); !strings.Contains(fmt.Sprint(err), want) || !strings.Contains(err.Error(), installCompiler) {
				t.Errorf("got %v", err)
			}
		})
	}
	t.Setenv("CC", "no-such-compiler")
	if _, err := openCPU(t); !strings.Contains(fmt.Sprint(err), "no-such-compiler") {
		t.Errorf("got %v", err)
	}
}

func TestTheCompilersMemoryIsCapped(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux holds a process to the limit")
	}
	wrapCompiler(t, `echo "capped at $(ulimit -d) KiB" >&2; exit 1`)
	if _, err := Compiled().Devices(t.Context()); !strings.Contains(fmt.Sprint(err), "capped at 2097152 KiB") {
		t.Errorf("got %v", err)
	}
}

func TestAnImpossibleAllocationIsAnError(t *testing.T) {
	if _, err := new(driver).Alloc(1<<60, gpu.Device); !errors.Is(err, gpu.ErrOutOfMemory) {
		t.Errorf("got %v", err)
	}
}

func TestACacheThatCannotBeWrittenFailsNoKernel(t *testing.T) {
	for name, spoil := range map[string]func(dir, entry string) error{
		"the entry":  func(_, entry string) error { return os.MkdirAll(entry+"/in-the-way", 0o700) },
		"the folder": func(dir, _ string) error { return errors.Join(os.RemoveAll(dir), os.WriteFile(dir, nil, 0o600)) },
	} {
		t.Run(name, func(t *testing.T) {
			wrapCompiler(t, "")
			d, dir := must(openCPU(t)), filepath.Join(os.Getenv(diskcache.Variable), "cpu")
			if err := spoil(dir, filepath.Join(dir, must(findToolchain(t.Context())).key(handWritten)+".kernel")); err != nil {
				t.Fatal(err)
			}
			loadAndCheck(t, d)
		})
	}
}
