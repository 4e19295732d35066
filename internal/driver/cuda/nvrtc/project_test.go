package nvrtc_test

import (
	"bytes"
	"errors"
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/abi"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/kernelfile"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/driver/cuda/nvrtc"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/testing/testenv"
)

// directives returns the Go files of the project that mark a kernel or a ring,
// with the number of marks in each. Bad programs live in testdata and in strings.
func directives(t *testing.T, without ...string) map[string]int {
	root, files := testenv.Root(t), map[string]int{}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && slices.Contains(append(without, ".git", "bin", "dist", "testdata"), entry.Name()) {
			return fs.SkipDir
		}
		if !strings.HasSuffix(path, ".go") {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, group := range file.Comments {
			for _, c := range group.List {
				if strings.HasPrefix(c.Text, "//granary:kernel") || strings.HasPrefix(c.Text, "//granary:ring") {
					files[path]++
				}
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// bundles returns an entry, or if it is generic, its instances for the first
// two of a few types that it allows.
func bundles(unit *source.Unit, e source.Entry) (found []*source.Bundle, err error) {
	if e, err = unit.Entry(e.Name); err != nil {
		return nil, err
	}
	n := e.Func.Signature().TypeParams().Len()
	for _, typ := range []string{"float32", "float64", "int64", "uint32", "uint8", "complex64", "complex128"} {
		b, refusal := unit.Bundle(e.Name, slices.Repeat([]string{typ}, n)...)
		if refusal == nil && n > 0 {
			_, refusal = compiler.Compile(b)
		}
		if err = refusal; err == nil {
			found = append(found, b)
		}
		if n == 0 || len(found) == 2 {
			break
		}
	}
	if found != nil {
		return found, nil
	}
	return nil, err
}

// emit gives a ring queues and keys that are numbers in one turn, and passes and strings in the
// other. A ring that keeps time always runs in passes.
func emit(d compiler.Dialect, e source.Entry, b *source.Bundle, turn int) (string, error) {
	if e.Kind == source.Ring {
		return emitRing(d, b, 63*turn)
	}
	k, err := compiler.Compile(b)
	if err != nil {
		return "", err
	}
	code, err := k.Emit(compiler.Options{Dialect: d})
	return code.Source + kernelLayouts, err
}

// kernelLayouts has NVRTC compare the structs of the calling convention with Go's.
var kernelLayouts = fmt.Sprintf("\nstatic_assert(sizeof(grid) == %d && sizeof(control) == %d, \"layout\");\n", unsafe.Sizeof(abi.Grid{}), unsafe.Sizeof(abi.Control{}))

// The oldest NVRTC takes the oldest card, and the newest takes the newest.
func TestEveryKernelAndRingOfTheProjectCompiles(t *testing.T) {
	compilers := []nvrtc.Compiler{{Library: open(t, 12), Arch: "sm_75"}, {Library: open(t, 13), Arch: "sm_90"}}
	files := directives(t, "drafts", "nexmark") // which are benchmarks of the CPU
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
	instances, err := bundles(unit, e)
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

// emitRing gives a ring a kernel of its own, in which it is the target of all its sends.
func emitRing(d compiler.Dialect, b *source.Bundle, maxKeyLen int) (string, error) {
	r, err := compiler.CompileRing(b)
	if err != nil {
		return "", err
	}
	size, post := source.Sizes.Sizeof, -1
	for _, h := range r.Handles {
		if h.Kind != ir.Buffer {
			post = max(post, h.Size)
		}
	}
	shape := layout.NewShape([]layout.Ring{{
		MaxKeyLen: maxKeyLen, State: int(size(r.StateType)), Message: int(size(r.MessageType)), Reply: int(size(r.ReplyType)),
		Links: make([]int, len(r.Handles)),
	}}, post)
	shape.Mail = true
	if shape.Passes = maxKeyLen > 0 || r.Timed; r.Timed {
		shape.KeepTime()
	}
	return compiler.EmitRings(d, shape, []*compiler.Ring{r}), nil
}
