package kerneltool

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/interp"
	"github.com/granary/granary/internal/device/profile"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/kernels"
)

const cells = `package p

import "github.com/granary/granary/kernels"

type cell struct {
	on bool
	v  [2]float32
}

//granary:kernel
func Exact(t kernels.Thread, c []cell) { c[t.X()].v[1] = c[t.X()].v[0] / float32(t.X()) }

//granary:kernel fast
func Fast(t kernels.Thread, c []cell) { Exact(t, c) }
`

// A faulty device flips a bit of the results in each run from some run on.
type faulty struct{ byte, from, runs int }

func (*faulty) Info() gpu.Info {
	return gpu.Info{ID: "cpu", Backend: "cpu", Features: gpu.Compiles | gpu.Exact, Dialect: gpu.C}
}

func (d *faulty) Run(ctx context.Context, m kernels.Message) error {
	raw := m.(program.Tuned).Message.(program.Raw)
	_, err := raw.Interpret(ctx, interp.Options{})
	if d.runs++; d.runs >= d.from {
		raw.Args[0][d.byte] ^= 0x80
	}
	return err
}

func TestVerifyNamesTheFirstDifference(t *testing.T) {
	file := filepath.Join(t.TempDir(), "k.go")
	if err := os.WriteFile(file, []byte(cells), 0o600); err != nil {
		t.Fatal(err)
	}
	const padding, nanPayload, signOfZero = 1, 8, 23
	verify := func(w io.Writer, name string, device faulty) string {
		l, err := Request{File: file, Name: name, Over: "2", Args: `{"c": {"len": 2}}`}.Load(t.Context())
		if err == nil {
			err = l.Verify(t.Context(), w, []profile.Device{&device}, 2)
		}
		if err != nil {
			return err.Error()
		}
		return "passed"
	}
	for _, c := range []struct {
		name   string
		device faulty
		want   string
	}{
		{"Exact", faulty{byte: padding}, "passed"},
		{"Exact", faulty{byte: nanPayload}, "passed"},
		{"Exact", faulty{byte: signOfZero}, "results differ: c[1].v[1] is 0 from the interpreter and -0 from cpu"},
		{"Exact", faulty{byte: signOfZero, from: 2}, "not deterministic: c[1].v[1] is 0 from run 1 and -0 from run 2"},
		{"Fast", faulty{byte: signOfZero}, "passed"},
	} {
		if got := verify(io.Discard, c.name, c.device); !strings.Contains(got, c.want) {
			t.Errorf("%s on %+v: got %s, want %s", c.name, c.device, got, c.want)
		}
	}

	defer func(steps int64) { maxReferenceSteps = steps }(maxReferenceSteps)
	maxReferenceSteps = 1
	var log strings.Builder
	if got := verify(&log, "Exact", faulty{byte: signOfZero, from: 3}); !strings.Contains(got, "is 0 from cpu") || !strings.Contains(log.String(), "interpreter: skipped") {
		t.Errorf("without the interpreter: %s\n%s", got, &log)
	}
}
