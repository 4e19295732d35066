//go:build (linux || darwin) && (amd64 || arm64) && (cgo || !android)

package cpu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/diskcache"
	"github.com/granary/granary/internal/base/ram"
	"github.com/granary/granary/internal/compiler/abi"
)

// probe needs what kernels need: the C headers, the assembler and the linker.
const probe = "#include <stdint.h>\nint32_t " + abi.Entry + "(void) { return 0; }\n"

func openCompiled(ctx context.Context, d *driver) error {
	cc, err := findToolchain(ctx)
	if err != nil {
		return err
	}
	libraries, note, err := diskcache.Open("cpu")
	if err != nil {
		return err
	}
	d.info.Features |= gpu.Exact | gpu.Compiles
	d.info.Dialect = gpu.C
	d.note(cc.note)
	d.note(note)
	d.load = func(ctx context.Context, code gpu.Code) (routine, error) {
		return loadLibrary(ctx, cc, libraries, code, abi.Entry)
	}
	d.loadRing = func(ctx context.Context, code gpu.RingCode) (gpu.RingModule, error) {
		l, err := loadLibrary(ctx, cc, libraries, gpu.Code{Name: code.Name, Source: code.Source, Fast: code.Fast}, ringEntry)
		if err != nil {
			return nil, err
		}
		return &ringModule{l.runRing, l.close}, nil
	}
	r, err := d.load(ctx, gpu.Code{Source: probe})
	if err != nil {
		return fmt.Errorf("cannot build and load a test library: %w; %s", err, installCompiler)
	}
	return r.close()
}

// A library is a kernel compiled to machine code.
type library struct {
	handle, entry uintptr
	params        []gpu.Param
	argWords      int
}

// loadLibrary maps a private copy, never the cache's own file: a mapped file
// that somebody cuts short kills the process.
func loadLibrary(ctx context.Context, cc *toolchain, c diskcache.Cache, code gpu.Code, entry string) (*library, error) {
	path, err := writeLibrary(ctx, cc, c, c, code)
	if err != nil && c != "" && ctx.Err() == nil && !errors.Is(err, ram.ErrNoRoom) {
		// The cache's disk may be full or gone. If it is the code, this fails alike.
		inCache := err
		if path, err = writeLibrary(ctx, cc, c, "", code); err == nil {
			diskcache.Complain(inCache)
		}
	}
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(filepath.Dir(path))
	l := &library{params: code.Params, argWords: code.ArgBytes/8 + 1}
	if l.handle, err = purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL); err != nil {
		return nil, fmt.Errorf("%w; if that file system forbids execution, set %s to a folder on another", err, diskcache.Variable)
	}
	if l.entry, err = purego.Dlsym(l.handle, entry); err != nil {
		return nil, errors.Join(err, l.close())
	}
	return l, nil
}

// writeLibrary copies or builds a library into a new work folder of scratch, which the caller removes.
func writeLibrary(ctx context.Context, cc *toolchain, c, scratch diskcache.Cache, code gpu.Code) (string, error) {
	dir, err := scratch.WorkDir()
	if err != nil {
		return "", err
	}
	path, key := filepath.Join(dir, "kernel.so"), cc.key(code)
	if image, ok := c.Get(key); ok {
		err = os.WriteFile(path, image, 0o700)
	} else if err = cc.build(ctx, code, path); err == nil {
		if image, err = os.ReadFile(path); err == nil {
			c.Put(key, image)
		}
	}
	if err != nil {
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	return path, nil
}

// bind stores addresses as plain numbers. What they point to is on the heap,
// where nothing moves, and the launch's arguments keep it alive.
func (l *library) bind(j *job, args []gpu.Arg) {
	j.args = slices.Grow(j.args[:0], l.argWords)[:l.argWords]
	bytes := unsafe.Slice((*byte)(unsafe.Pointer(&j.args[0])), 8*l.argWords)
	for i, p := range l.params {
		if p.Slice {
			j.args[p.Offset/8] = uint64(uintptr(address(&args[i])))
			j.args[p.Offset/8+1] = uint64(args[i].Len)
		} else {
			copy(bytes[p.Offset:], args[i].Host)
		}
	}
}

func (l *library) run(j *job, w *worker) (abi.Status, error) {
	w.launch.Size = [3]int64{int64(j.size[0]), int64(j.size[1]), int64(j.size[2])}
	w.launch.Args = unsafe.Pointer(&j.args[0])
	if j.overlap {
		w.launch.Overlap = 1
	}
	if w.launch.Alone = 0; w.alone {
		w.launch.Alone = 1
	}
	// SyscallN with a reused slice allocates nothing, and costs a fifth of a
	// function from purego.RegisterFunc.
	w.call = [...]uintptr{
		uintptr(unsafe.Pointer(&w.launch)), uintptr(w.begin), uintptr(w.end),
		uintptr(unsafe.Pointer(&w.fault)), uintptr(unsafe.Pointer(&w.scratch[0])),
	}
	result, _, _ := purego.SyscallN(l.entry, w.call[:]...)
	switch status := abi.Status(result); status {
	case abi.Done, abi.Stopped:
		return status, nil
	case abi.Faulted:
		return status, new(gpu.Fault(w.fault))
	default:
		return abi.Faulted, fmt.Errorf("%w: compiled code returned status %d", gpu.ErrFailed, status)
	}
}

const ringEntry = "granary_ring"

var ringCalls = sync.Pool{New: func() any { return new([]uintptr) }}

func (l *library) runRing(launch *gpu.RingLaunch, worker int) error {
	kept := ringCalls.Get().(*[]uintptr)
	call := (*kept)[:0]
	for _, m := range launch.Memory {
		call = append(call, uintptr(unsafe.Pointer(unsafe.SliceData(m.(*hostMemory).bytes))))
	}
	call = append(call, uintptr(launch.Task), uintptr(worker))
	purego.SyscallN(l.entry, call...)
	*kept = call
	ringCalls.Put(kept)
	return nil
}

func (l *library) close() error { return purego.Dlclose(l.handle) }
