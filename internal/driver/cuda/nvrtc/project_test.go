package nvrtc_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unsafe"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/abi"
	"github.com/granary/granary/internal/compiler/kernelfile"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/driver/cuda/nvrtc"
	"github.com/granary/granary/internal/testing/project"
	"github.com/granary/granary/internal/testing/testenv"
)

func emit(d compiler.Dialect, e source.Entry, b *source.Bundle, turn int) (string, error) {
	text, err := project.Emit(d, e, b, turn)
	if e.Kind == source.Kernel {
		text += kernelLayouts
	}
	return text, err
}

// kernelLayouts has NVRTC compare the structs of the calling convention with Go's.
var kernelLayouts = fmt.Sprintf("\nstatic_assert(sizeof(grid) == %d && sizeof(control) == %d, \"layout\");\n", unsafe.Sizeof(abi.Grid{}), unsafe.Sizeof(abi.Control{}))

// The oldest NVRTC takes the oldest card, and the newest takes the newest.
func TestEveryKernelAndRingOfTheProjectCompiles(t *testing.T) {
	compilers := []nvrtc.Compiler{{Library: open(t, 12), Arch: "sm_75"}, {Library: open(t, 13), Arch: "sm_90"}}
	files := project.Directives(t, "drafts", "nexmark") // which are benchmarks of the CPU
	if len(files) < 10 {
		t.Fatalf("only these files have directives: %v", files)
	}
	for path, marks := range files {
		t.Run(strings.TrimPrefix(path, testenv.Root(t)+string(os.PathSeparator)), func(t *testing.T) {
			t.Parallel()
			unit, err := kernelfile.Open(t.Context(), path)
			if err != nil {
				t.Fatal(err)
			}
			for _, e := range unit.Entries() {
				if e.Kind != source.Func && filepath.Base(e.Pos.Filename) == filepath.Base(path) {
					marks--
					if err := compileEntry(compilers, unit, e); err != nil {
						t.Errorf("%s: %v", e.Name, err)
					}
				}
			}
			if marks != 0 {
				t.Errorf("%d directives were passed over: %v", marks, unit.Err())
			}
		})
	}
}

func compileEntry(compilers []nvrtc.Compiler, unit *source.Unit, e source.Entry) error {
	instances, err := project.Bundles(unit, e)
	if err != nil {
		return err
	}
	for turn, c := range compilers {
		// The conformance table and the devices' kit already take every construct through both.
		if turn != len(e.Name)%2 && !strings.Contains(e.Pos.Filename, "conformance") && !strings.Contains(e.Pos.Filename, "devicetest") {
			continue
		}
		b := instances[turn%len(instances)]
		text, err := emit(compiler.CUDA, e, b, turn)
		if err != nil {
			return err
		}
		s := nvrtc.Source{Name: e.Name + ".cu", Text: text, Fast: e.Fast}
		image, _, err := c.Compile(s)
		if err == nil && !bytes.HasPrefix(image, []byte("\x7fELF")) {
			err = errors.New("the image is no cubin")
		}
		if err == nil && turn == 0 && e.Kind == source.Kernel && strings.Contains(e.Pos.Filename, "ranges") {
			s.Defines = []string{abi.SerialMacro + "=1"} // as for arguments that overlap
			_, _, err = c.Compile(s)
		}
		if err != nil {
			return fmt.Errorf("%v for %s: %w", b.TypeArgs, c.Arch, err)
		}
	}
	return nil
}
