package conformance_test

import (
	"context"
	"encoding/gob"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/testing/conformance"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kerneltest"
)

var (
	deviceName = flag.String("device", "cpu", "the device to compare with device go")
	everyCase  = flag.Bool("every-case", false, "run every case on arm64, and not one in three")
	recorded   = flag.String("recorded", "", "a file of references from another machine, to use in place of device go")
)

func open(t *testing.T, name string) *actors.Device {
	t.Helper()
	if name == "cpu" && os.Getenv("CC") == "" {
		testenv.Program(t, "cc")
	}
	device, err := actors.Open(t.Context(), name, actors.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := device.Close(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return device
}

func references(t *testing.T) (records map[string]conformance.Record) {
	t.Helper()
	if *recorded != "" {
		f, err := os.Open(*recorded)
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		if err := gob.NewDecoder(f).Decode(&records); err != nil {
			t.Fatal(err)
		}
		return records
	}
	records, plain := map[string]conformance.Record{}, open(t, "go")
	for _, c := range conformance.Cases() {
		var err error
		if records[c.Name], err = c.Reference(t.Context(), plain); err != nil || len(records[c.Name]) == 0 {
			t.Fatalf("%s has no reference: %v", c.Name, err)
		}
	}
	return records
}

func TestCases(t *testing.T) {
	want, device := references(t), open(t, *deviceName)
	for _, c := range conformance.Cases() {
		if c.Compiled && *deviceName == "go" {
			continue
		}
		counts := []int{0, 1} // the larger kernels take long to compile; arm64 gives them the narrowest vectors
		if slices.Contains([]string{"control", "functions", "pointers", "ranges", "overlap", "faults", "atomics"}, c.Name) {
			counts = append(counts, 64)
		}
		for _, lanes := range counts {
			t.Run(fmt.Sprintf("%s/lanes=%d", c.Name, lanes), func(t *testing.T) { check(t, c, device, lanes, want[c.Name]) })
		}
	}
}

// The interpreter runs the IR itself, so it tells a fault of lowering from one of emitting.
func TestInterpreter(t *testing.T) {
	want := references(t)
	for _, c := range conformance.Cases() {
		if !strings.HasPrefix(c.Name, "overlap") { // its work-items depend on each other, which the interpreter reports as a race
			t.Run(c.Name, func(t *testing.T) { check(t, c, kerneltest.Runner{}, 0, want[c.Name]) })
		}
	}
}

func check(t *testing.T, c conformance.Case, device kernels.Runner, lanes int, want conformance.Record) {
	t.Parallel()
	got, err := c.Run(t.Context(), device, lanes)
	if err == nil {
		err = got.Compare(want)
	}
	if err != nil {
		t.Error(err)
	}
}

func TestCompareFindsADifference(t *testing.T) {
	want := conformance.Record{{Name: "out", Bits: []uint64{1, 2, 3, 4}, Stride: 2}}
	for words, got := range map[string]conformance.Record{
		"value 0 of element 1 is 0x9": {{Name: "out", Bits: []uint64{1, 2, 9, 4}}},
		"got other":                   {{Name: "other", Bits: want[0].Bits}},
		"0 observations":              nil,
	} {
		if err := got.Compare(want); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}

func TestPhiloxKnownAnswers(t *testing.T) {
	counters, keys, want := testenv.Philox(t)
	device := open(t, *deviceName)
	for _, lanes := range []int{0, 1, 4} {
		if got, err := conformance.Philox(t.Context(), device, lanes, counters, keys); err != nil || !slices.Equal(got, want) {
			t.Errorf("with %d lanes: got %x and %v, want %x", lanes, got, err, want)
		}
	}
}

// The references are made here, since plain Go differs on arm64.
func TestOnARM64(t *testing.T) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		t.Skip("arm64 is emulated only on linux/amd64")
	}
	const libraries = "/usr/aarch64-linux-gnu"
	qemu, cc := testenv.Program(t, "qemu-aarch64"), testenv.Program(t, "aarch64-linux-gnu-gcc")
	if _, err := os.Stat(libraries + "/include/stdlib.h"); err != nil {
		testenv.Missing(t, "the C library for arm64 (libc6-dev-arm64-cross): %v", err)
	}
	f, err := os.Create(filepath.Join(t.TempDir(), "references"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if err := gob.NewEncoder(f).Encode(references(t)); err != nil {
		t.Fatal(err)
	}
	var names []string
	for i, c := range conformance.Cases() {
		if i%3 == 0 || *everyCase {
			names = append(names, strings.ReplaceAll(c.Name, " ", "_"))
		}
	}
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "go"), "test", "-vet=off", "-v", "-timeout=10m",
		"-exec", qemu+" -L "+libraries, "-run", "^TestCases$/^("+strings.Join(names, "|")+")$/lanes=0", ".", "-recorded", f.Name())
	cmd.Env = append(os.Environ(), "GOARCH=arm64", "CGO_ENABLED=0", "CC="+cc)
	out, err := cmd.CombinedOutput()
	if passed := strings.Count(string(out), "--- PASS: TestCases/"); err != nil || passed != len(names) {
		t.Errorf("%d cases passed: %v\n%s", passed, err, out)
	}
}
