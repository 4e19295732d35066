package actors

import (
	"os"
	"testing"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/internal/launch/tuning"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

func TestTuningIsSharedWithTheKernelsFile(t *testing.T) {
	t.Setenv("GRANARY_CACHE_DIR", t.TempDir())
	d, y := openDevice(t, "cpu", Options{}), []float32{1}
	message := saxpyMsg{Over: kernels.Range(1), A: 2, X: memory.Host([]float32{3}), Y: memory.Host(y)}
	mustRun(t, d, message)
	lanes, err := d.Tune(t.Context(), message)
	if err != nil || y[0] != 7 {
		t.Fatalf("tuning gave %v and left %v", err, y)
	}
	loads := d.Stats().Loads
	if mustRun(t, d, message); d.Stats().Loads != loads+1 || y[0] != 13 {
		t.Errorf("the next launch kept the old code, or gave %v", y)
	}

	file := source.File{Name: "elsewhere/k.go", Text: string(must(os.ReadFile("kernels_test.go")))}
	k := must(compiler.Compile(must(source.Open(source.Package{Path: "other", Files: []source.File{file}}, source.Library).Bundle("saxpy"))))
	_, code, err := program.Prepare(k, d.Info(), 0)
	if got := tuning.KeyOf(code, d.Info()).Lanes(); got != lanes || err != nil {
		t.Errorf("tuned to %d lanes, and the file has %d, %v", lanes, got, err)
	}
	if _, err := openDevice(t, "go", Options{}).Tune(t.Context(), message); err == nil {
		t.Error("device go was tuned")
	}
}
