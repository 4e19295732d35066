package main

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/driver/cuda/driver"
	"github.com/granary/granary/internal/driver/cuda/nvrtc"
	"github.com/granary/granary/internal/testing/standin"
	"github.com/granary/granary/internal/testing/testenv"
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
		if !r.onGPU || strings.HasPrefix(r.baseline, "CUB") { // CUB runs in a process of its own, on the real driver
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
	rows := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !r.onGPU })
	picked, _ := pick(rows, "^cuda/")
	if err := run(t.Context(), &out, rows, "^cuda/", true); err != nil || out.Len() > 0 || strings.Count(said.String(), "skipped cuda/") != len(picked) {
		t.Errorf("got %v, the output %q and the notes %q", err, &out, &said)
	}
	*noSkip = true
	if err := run(t.Context(), &out, rows, "^cuda/", true); !errors.Is(err, actors.ErrNoDevice) {
		t.Errorf("with -no-skip got %v", err)
	}
}

func TestTheHotPathLeavesOutFaultsAndSlowPaths(t *testing.T) {
	code := parseSASS(`
k:
  /*0000*/ LDG.E R0, desc[UR4][R2.64] ;
  /*0010*/ @P0 EXIT ;
.L_x_0:
  /*0020*/ @P1 BRA ` + "`" + `(.L_x_3) ;
  /*0030*/ @!P0 BRA ` + "`" + `(.L_x_1) ;
  /*0040*/ CALL.REL.NOINC ` + "`" + `($slowpath) ;
.L_x_1:
  /*0050*/ @P2 BRA ` + "`" + `(.L_x_2) ;
  /*0060*/ FMUL R0, R0, R0 ;
.L_x_2:
  /*0070*/ STG.E desc[UR4][R2.64], R0 ;
  /*0080*/ @P0 BRA ` + "`" + `(.L_x_0) ;
  /*0090*/ EXIT ;
.L_x_3:
  /*00a0*/ ATOMG.E.CAS.STRONG.GPU PT, R0, [R2], R4, R5 ;
  /*00b0*/ STG.E desc[UR4][R2.64], R0 ;
  /*00c0*/ EXIT ;`)
	for want, got := range map[path]path{{13, 1}: code.hotPath("k", 2, 1, false), {15, 1}: code.hotPath("k", 2, 1, true), {}: code.hotPath("k", 3, 1, true)} {
		if got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

// A count does not vary from run to run, so its aim can be a test.
func TestEmittedCUDAIsAsShortAsAimed(t *testing.T) {
	t.Chdir(testenv.Root(t))
	picked, _ := pick(rows, "^cuda/instructions$")
	res, err := picked[0].measure(t.Context())
	if errors.Is(err, errNoBaseline) {
		testenv.Missing(t, "%v", err)
	}
	if err != nil || *res.Ratio < picked[0].target {
		t.Errorf("got %+v and %v", res, err)
	}
}
