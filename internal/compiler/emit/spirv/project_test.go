package spirv_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/emit/spirv"
	"github.com/granary/granary/internal/compiler/kernelfile"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/testing/project"
	"github.com/granary/granary/internal/testing/testenv"
)

var everyKernel = flag.Bool("every-kernel", false, "take every kernel and ring of the project, and not only those of the devices' kit")

// The instructions that declare the capabilities which Metal lacks.
const float64s, atomics64 = "\x11\x00\x02\x00\x0a\x00\x00\x00", "\x11\x00\x02\x00\x0c\x00\x00\x00"

func TestModulesAreValidAndBecomeMetal(t *testing.T) {
	validator, cross := testenv.Vulkan(t, "bin/spirv-val"), testenv.Program(t, "spirv-cross")
	file, valid, crossed := filepath.Join(t.TempDir(), "module.spv"), 0, 0
	check := func(name, text string) {
		_, manifest, err := spirv.Open(text, [2]spirv.Promises{})
		if err == nil {
			err = os.WriteFile(file, []byte(text), 0o600)
		}
		if err != nil || manifest.Depth > spirv.MaxDepth {
			t.Fatalf("%s nests %d deep: %v", name, manifest.Depth, err)
		}
		if out, err := exec.CommandContext(t.Context(), validator, "--target-env", "vulkan1.2", file).CombinedOutput(); err != nil || len(out) > 0 {
			t.Fatalf("%s: %v\n%s", name, err, out)
		}
		if valid++; strings.Contains(text[:100], float64s) || strings.Contains(text[:100], atomics64) {
			return
		}
		if out, err := exec.CommandContext(t.Context(), cross, "--msl", "--msl-version", "20300", file).CombinedOutput(); err != nil || !strings.Contains(string(out), "kernel void main0") || strings.Contains(string(out), "thread atomic") {
			t.Fatalf("%s: %v\n%.300s", name, err, out)
		}
		crossed++
	}
	for path := range project.Directives(t) {
		if !*everyKernel && !slices.Contains([]string{"conformance", "devicetest"}, filepath.Base(filepath.Dir(path))) {
			continue
		}
		unit, err := kernelfile.Open(t.Context(), path)
		if err != nil {
			t.Fatal(err)
		}
		for _, e := range unit.Entries() {
			if e.Kind == source.Func || filepath.Base(e.Pos.Filename) != filepath.Base(path) {
				continue
			}
			instances, err := project.Bundles(unit, e)
			for turn := 0; err == nil && (turn < len(instances) || turn < 2 && e.Kind == source.Ring); turn++ {
				var text string
				if text, err = project.Emit(compiler.SPIRV, e, instances[turn%len(instances)], turn); err == nil {
					check(path+": "+e.Name, text)
				}
			}
			if err != nil {
				t.Errorf("%s: %v", e.Name, err)
			}
		}
	}
	if t.Logf("%d modules, %d of them for Metal", valid, crossed); crossed < valid/2 || valid < 50 {
		t.Error("those are too few")
	}
}
