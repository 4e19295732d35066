package nvrtc

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"unsafe"

	"github.com/granary/granary/internal/driver/cuda/symbol"
)

// Values of nvrtcResult, and of hiprtcResult.
const (
	success          = 0
	errorOption      = 5
	errorCompilation = 6
)

// ErrRejected means that the source or an option is at fault. The error's text
// holds the compiler's log.
var ErrRejected = errors.New("the compiler rejects the kernel")

func check(f *symbol.Func, result int32) error {
	if result == success {
		return nil
	}
	return fmt.Errorf("%s failed with result %d", f.Name, result)
}

// A Source is one translation unit of CUDA C.
type Source struct {
	// Name is the file name in the log.
	Name, Text string
	// Fast allows fused multiply-add, and approximate division and square root.
	Fast bool
	// Defaults leaves arithmetic as the compiler has it: it fuses, and divides exactly.
	Defaults bool
	// Defines holds macros, each NAME or NAME=VALUE.
	Defines []string
}

// Options returns the compiler's command line. Exact arithmetic is spelled out in
// full, and is not left to defaults. Denormals are kept even in a fast kernel, so
// that comparisons and conversions mean what they do in Go.
func (c Compiler) Options(s Source) []string {
	options := []string{"--gpu-architecture=" + c.Arch, "--std=c++17", "--ftz=false"}
	switch {
	case s.Fast:
		options = append(options, "--fmad=true", "--prec-div=false", "--prec-sqrt=false")
	case !s.Defaults:
		options = append(options, "--fmad=false", "--prec-div=true", "--prec-sqrt=true")
	}
	for _, define := range s.Defines {
		options = append(options, "--define-macro="+define)
	}
	return options
}

// Compile returns an image for the driver, and the compiler's warnings. Nothing
// can stop it, so the back end calls it in a child process.
func (c Compiler) Compile(s Source) (image []byte, log string, err error) {
	if c.PTX() {
		return c.Build(s, c.Options(s), c.ptxSize, c.ptx)
	}
	return c.Build(s, c.Options(s), c.cubinSize, c.cubin)
}

// Programs has the functions that NVRTC and hiprtc have in common.
type Programs struct{ create, destroy, compile, logSize, log *symbol.Func }

// DeclarePrograms adds them to a table, under a library's prefix.
func DeclarePrograms(t *symbol.Table, prefix string) Programs {
	program := prefix + "Program"
	return Programs{
		create:  t.Add(prefix+"CreateProgram", program+" *, const char *, const char *, int, const char *const *, const char *const *"),
		destroy: t.Add(prefix+"DestroyProgram", program+" *"),
		compile: t.Add(prefix+"CompileProgram", program+", int, const char *const *"),
		logSize: t.Add(prefix+"GetProgramLogSize", program+", size_t *"),
		log:     t.Add(prefix+"GetProgramLog", program+", char *"),
	}
}

// Build compiles the text of s with those options alone, and fetches the image with two functions.
func (c Programs) Build(s Source, options []string, size, get *symbol.Func) (image []byte, log string, err error) {
	if strings.ContainsRune(s.Name+s.Text+strings.Join(options, ""), 0) {
		log = "the source or one of its defines holds a NUL byte"
		return nil, log, fmt.Errorf("%w: %s", ErrRejected, log)
	}
	var pins runtime.Pinner
	defer pins.Unpin()
	pinned := func(text string) *byte {
		p := symbol.CString(text)
		pins.Pin(p)
		return p
	}
	var program uintptr
	result := c.create.Call(uintptr(unsafe.Pointer(&program)), uintptr(unsafe.Pointer(pinned(s.Text))), uintptr(unsafe.Pointer(pinned(s.Name))), 0, 0, 0)
	if err := check(c.create, result); err != nil {
		return nil, "", err
	}
	defer func() {
		err = errors.Join(err, check(c.destroy, c.destroy.Call(uintptr(unsafe.Pointer(&program)))))
	}()
	argv := make([]*byte, len(options))
	for i, option := range options {
		argv[i] = pinned(option)
	}
	result = c.compile.Call(program, uintptr(len(argv)), uintptr(unsafe.Pointer(&argv[0])))
	text, err := fetch(program, c.logSize, c.log)
	if err != nil {
		return nil, "", err
	}
	log = string(bytes.Trim(text, "\x00\n "))
	switch {
	case result == errorCompilation || result == errorOption:
		return nil, log, fmt.Errorf("%w:\n%s", ErrRejected, log)
	case result != success:
		return nil, log, fmt.Errorf("%w: %s", check(c.compile, result), log)
	}
	image, err = fetch(program, size, get)
	return image, log, err
}

func fetch(program uintptr, size, get *symbol.Func) ([]byte, error) {
	var n uintptr
	if err := check(size, size.Call(program, uintptr(unsafe.Pointer(&n)))); err != nil || n == 0 {
		return nil, err
	}
	out := make([]byte, n)
	return out, check(get, get.Call(program, uintptr(unsafe.Pointer(&out[0]))))
}
