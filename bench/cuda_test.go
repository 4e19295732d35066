package main

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/driver/cuda/driver"
	"github.com/granary/granary/internal/driver/cuda/nvrtc"
	"github.com/granary/granary/internal/testing/standin"
)

// The figures are thrown away: the stand-in shows only that each side is right.
func TestCUDARowsRunOnTheStandIn(t *testing.T) {
	standin.Install(t)
	cudaShrink = 1 << 9
	defer func() { cudaShrink = 1 }()
	picked, err := pick(rows, "^cuda/")
	if err != nil || len(picked) == 0 {
		t.Errorf("there are %d rows: %v", len(picked), err)
	}
	for _, r := range picked {
		if strings.HasPrefix(r.baseline, "CUB") { // it runs in a process of its own, on the real driver
			continue
		}
		r.samples = 1
		if _, err := r.measure(t.Context()); err != nil {
			t.Errorf("%s: %v", r.name, err)
		}
	}
}

func TestOurSideOfTheCUBRowsIsRight(t *testing.T) {
	d, err := actors.Open(t.Context(), "go", actors.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close(t.Context())
	for name, newJob := range map[string]func(context.Context, *actors.Device, int) (libraryJob, error){"sort": cudaSort, "reduce": cudaReduce} {
		j, err := newJob(t.Context(), d, 5000)
		if err != nil {
			t.Fatal(err)
		}
		took, sharesErr := shares(t.Context(), d, j)
		digest, err := j.digest(t.Context())
		if err := errors.Join(sharesErr, err); err != nil || digest == 0 || len(took) == 0 {
			t.Errorf("%s: digest %d, shares %v: %v", name, digest, took, err)
		}
	}
}

func TestCUDABaselinesCompileForACard(t *testing.T) {
	standin.CompilesForACard(t, nvrtc.Source{Name: "baselines.cu", Text: cudaBaselines})
}

func TestCUDARowsAreSkippedWithoutCUDA(t *testing.T) {
	t.Setenv(driver.Variable, filepath.Join(t.TempDir(), "absent.so"))
	var out, said strings.Builder
	defer func(before io.Writer) { skips, *noSkip = before, false }(skips)
	skips = &said
	picked, _ := pick(rows, "^cuda/")
	if err := run(t.Context(), &out, rows, "^cuda/", true); err != nil || out.Len() > 0 || strings.Count(said.String(), "skipped cuda/") != len(picked) {
		t.Errorf("got %v, the output %q and the notes %q", err, &out, &said)
	}
	*noSkip = true
	if err := run(t.Context(), &out, rows, "^cuda/", true); !errors.Is(err, actors.ErrNoDevice) {
		t.Errorf("with -no-skip got %v", err)
	}
}
