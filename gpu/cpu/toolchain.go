//go:build (linux || darwin) && (amd64 || arm64)

package cpu

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/ram"
	"github.com/granary/granary/internal/compiler/abi"
	"github.com/granary/granary/messages"
)

const (
	// maxLogBytes bounds the compiler's output in an error.
	maxLogBytes     = 4 << 10
	installCompiler = "install gcc or clang with the C library's headers, or set CC to one that works"
)

// compileTimeout bounds one run of the compiler.
var compileTimeout = 2 * time.Minute

// compileMemory bounds the data of each of the compiler's processes, in bytes.
const compileMemory = 2 << 30

// capped returns the words that start a command under compileMemory. Go cannot set a
// child's limits and a shell can. Only Linux holds a process to this one, which
// fails to be set only under a lower one.
func capped() []string {
	const shell = "/bin/sh"
	if _, err := os.Stat(shell); err != nil || runtime.GOOS != "linux" {
		return nil
	}
	return []string{shell, "-c", fmt.Sprintf(`ulimit -d %d 2>/dev/null; exec "$@"`, compileMemory>>10), shell}
}

var commonFlags = []string{
	"-O3", "-fPIC", "-fopenmp-simd",
	// Go's integers wrap, and one buffer may be seen as several types.
	"-fwrapv", "-fno-strict-aliasing",
	// Without these a square root or a comparison keeps its loop scalar.
	"-fno-math-errno", "-fno-trapping-math",
	// A loop over lanes that became memcpy would store half vectors, and stall
	// the loads of whole ones.
	"-fno-builtin",
}

// hostFlags asks for all of this processor. Compilers hold back from 512-bit
// vectors unless told.
var hostFlags = map[string][]string{
	"amd64": {"-march=native", "-mprefer-vector-width=512"},
	"arm64": {"-mcpu=native"},
}[runtime.GOARCH]

// A toolchain is a C compiler with the flags that it accepts.
type toolchain struct {
	command []string
	// identity covers all else that shapes the output: version and processor.
	identity [sha256.Size]byte
	note     string
}

// toolchains spares each Open a run of the compiler.
var toolchains sync.Map

func findToolchain(ctx context.Context) (*toolchain, error) {
	command, err := findCompiler()
	if err != nil {
		return nil, err
	}
	name := strings.Join(command, "\x00")
	if t, ok := toolchains.Load(name); ok {
		return t.(*toolchain), nil
	}
	t := &toolchain{command: slices.Concat(command, commonFlags, hostFlags)}
	general := slices.Concat(command, commonFlags)
	if slices.ContainsFunc(command, namesProcessor) {
		t.command = general
	}
	if err = t.identify(ctx); err != nil && len(t.command) > len(general) {
		// A cross-compiler cannot know the processor.
		t.command = general
		t.note = fmt.Sprintf("%s refuses %s, so kernels use only the oldest vector instructions; name the processor in CC", filepath.Base(command[0]), hostFlags[0])
		err = t.identify(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, installCompiler)
	}
	toolchains.Store(name, t)
	return t, nil
}

func namesProcessor(flag string) bool {
	return strings.HasPrefix(flag, "-march=") || strings.HasPrefix(flag, "-mcpu=")
}

func findCompiler() (command []string, err error) {
	if command = strings.Fields(os.Getenv("CC")); len(command) > 0 {
		if command[0], err = exec.LookPath(command[0]); err != nil {
			return nil, fmt.Errorf("CC names no program: %w; %s", err, installCompiler)
		}
		command[0], err = filepath.Abs(command[0])
		return command, err
	}
	for _, name := range []string{"cc", "gcc", "clang"} {
		if path, err := exec.LookPath(name); err == nil {
			return []string{path}, nil
		}
	}
	return nil, errors.New("no C compiler (cc, gcc or clang) is on PATH; " + installCompiler)
}

// identify reads the compiler's predefined macros. They name its version and
// each instruction set that it will use, so machines may share a cache.
func (t *toolchain) identify(ctx context.Context) error {
	macros, err := t.run(ctx, "", "-dM", "-E", "-x", "c", os.DevNull)
	if err != nil {
		return err
	}
	lines := strings.Split(macros, "\n")
	slices.Sort(lines)
	t.identity = sha256.Sum256(fmt.Appendf(nil, "%q %q %q", t.command, lines, processor()))
	return nil
}

// buildFlags forbid fused multiply-add, which would change the bits from one
// processor to the next. A fast kernel's source spells out where to fuse.
var buildFlags = []string{"-ffp-contract=off", "-shared", "-pipe", "-w", "kernel.c", "-lm"}

func flagsFor(code gpu.Code) []string {
	if haste := abi.HintsOf(code.Source).Haste; haste > 0 {
		return append(slices.Clone(buildFlags), fmt.Sprint("-O", max(0, 2-haste)))
	}
	return buildFlags
}

func (t *toolchain) key(code gpu.Code) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%x %q %s", t.identity, flagsFor(code), code.Source)))
}

// build writes the library to path, whose folder is the caller's alone.
func (t *toolchain) build(ctx context.Context, code gpu.Code, path string) error {
	dir, name := filepath.Split(path)
	if err := os.WriteFile(filepath.Join(dir, "kernel.c"), []byte(code.Source), 0o600); err != nil {
		return err
	}
	compile := func(flags []string, more ...string) error {
		_, err := ram.Beside(ctx, func(ctx context.Context) (string, error) {
			return t.run(ctx, dir, slices.Concat(flags, more, []string{"-o", name})...)
		})
		return err
	}
	err := compile(flagsFor(code))
	if errors.Is(err, ram.ErrNoRoom) {
		return fmt.Errorf("%w: %w to compile; free buffers or raise the memory limit", messages.ErrFull, err)
	}
	if err != nil && strings.Contains(err.Error(), "internal compiler error") {
		// gcc 12 crashes on a few correct kernels, after it has rewritten a loop's
		// addresses. Without that pass the results are the same, and lanes still vectorise.
		err = compile(buildFlags, "-O2", "-fno-ivopts")
	}
	return err
}

func (t *toolchain) run(ctx context.Context, dir string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, compileTimeout, fmt.Errorf("it ran for more than %v", compileTimeout))
	defer cancel()
	command := slices.Concat(capped(), t.command, args)
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	var out, log bytes.Buffer
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &out, &log
	if dir != "" {
		cmd.Env = append(cmd.Environ(), "TMPDIR="+dir)
	}
	// The program named cc only starts others, which must end with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	switch err := cmd.Run(); {
	case err == nil:
		return out.String(), nil
	case ctx.Err() != nil:
		return "", fmt.Errorf("%s was stopped: %w", t.command[0], context.Cause(ctx))
	default:
		return "", fmt.Errorf("%s failed (%w): %s", t.command[0], err, bytes.TrimSpace(log.Next(maxLogBytes)))
	}
}
