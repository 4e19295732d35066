// Package hiprtc is AMD's run-time compiler, which turns HIP into the code objects
// that the runtime loads. It needs neither a driver nor a card.
package hiprtc

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/granary/granary/internal/driver/cuda/nvrtc"
	"github.com/granary/granary/internal/driver/cuda/symbol"
)

// A Library is one hiprtc.
type Library struct {
	Path string

	table          symbol.Table
	programs       nvrtc.Programs
	codeSize, code *symbol.Func
}

// Open loads the library at path.
func Open(path string) (*Library, error) {
	so, err := symbol.Open(path)
	if err != nil {
		return nil, err
	}
	l := &Library{Path: path}
	l.programs = nvrtc.DeclarePrograms(&l.table, "hiprtc")
	l.codeSize = l.table.Add("hiprtcGetCodeSize", "hiprtcProgram, size_t *")
	l.code = l.table.Add("hiprtcGetCode", "hiprtcProgram, char *")
	return l, so.Bind(l.table...)
}

// Beside opens the hiprtc that came with a runtime, since an older runtime may refuse
// the code of a newer one. The error gives the remedy.
func Beside(runtime string) (*Library, error) {
	folder, name := filepath.Split(runtime)
	path := folder + strings.Replace(name, "amdhip64", "hiprtc", 1)
	// The file's own name has the whole release, which tells one's code from another's in the cache.
	if file, err := filepath.EvalSymlinks(path); err == nil && folder != "" {
		path = file
	}
	l, err := Open(path)
	if err != nil {
		return nil, fmt.Errorf("hiprtc, the run-time compiler, does not load (%w); install it from the same release of ROCm as %s", err, runtime)
	}
	return l, nil
}

// Options returns the command line for an architecture such as "gfx90a:xnack-". Exact
// arithmetic is spelled out in full, as by default HIP fuses. Emitted source reads memory as
// one type that it wrote as another. The unsafe atomics do nothing to some kinds of memory.
func Options(arch string, s nvrtc.Source) []string {
	options := []string{"--offload-arch=" + arch, "-std=c++17", "-O3", "-fno-strict-aliasing", "-fno-gpu-flush-denormals-to-zero", "-mno-unsafe-fp-atomics"}
	if s.Fast {
		options = append(options, "-ffp-contract=fast", "-fno-hip-fp32-correctly-rounded-divide-sqrt")
	} else {
		options = append(options, "-ffp-contract=off", "-fhip-fp32-correctly-rounded-divide-sqrt")
	}
	for _, define := range s.Defines {
		options = append(options, "-D"+define)
	}
	return options
}

// Compile returns a code object and the compiler's warnings. Nothing can stop it, and an
// architecture that it does not know may crash it, so the back end calls it in a child process.
func (l *Library) Compile(s nvrtc.Source, options []string) (image []byte, log string, err error) {
	return l.programs.Build(s, options, l.codeSize, l.code)
}
