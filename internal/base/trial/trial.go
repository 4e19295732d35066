// Package trial runs a compiler in a child process, under limits of time and memory.
// Neither Go's type checker nor a GPU vendor's compiler can be interrupted, and a few
// lines can make them work for years or fill the memory. A process can be killed.
//
// The child is this very program, since a node may have no other. A library has no
// say in main, so an init takes the child over.
package trial

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/granary/granary/internal/base/ram"
)

const (
	// maxDelay is how long past its processor time a child is waited for.
	maxDelay = 45 * time.Second

	variable = "GRANARY_TRIAL"
	// childName is the child's argv[0]. Without it the variable means nothing, so
	// one that leaks into some environment takes over no program.
	childName = "granary-trial"

	// The child writes started once, and ended before each output; or endedSpent, if what
	// it still holds might count against the next input.
	started, ended, endedSpent = "granary: trial started\n", "granary: trial ended\n", "granary: trial ended, spent\n"

	exitOfPanic    = 2 // Go's own
	exitOverMemory = 71
	exitOverTime   = 72
	watchEvery     = 5 * time.Millisecond
)

// The first two errors of Run are the input's doing, and the others the machine's.
var (
	ErrLimit   = errors.New("compiling it takes more than the limit")
	ErrCrashed = errors.New("the compiler crashed on it")
	ErrBusy    = errors.New("the machine is too busy to compile it")
	ErrUnable  = errors.New("the program cannot run a copy of itself to compile it")
)

// Limits bound one run of a job.
type Limits struct {
	// Time is the processor's, so that a busy machine refuses nothing for good.
	Time   time.Duration
	Memory uint64
}

// A Job is work that a child can do.
type Job struct {
	// Name is one word, which no other job has.
	Name string
	// Native says that the work is a C library's, whose memory Go does not count.
	Native    bool
	MaxOutput int
	// Env is added to the child's environment.
	Env []string
	// Linger is how long a child waits for another input. A compiler may take longer
	// to start than to compile.
	Linger time.Duration
}

// Serve works on inputs, and never returns, if this process is a child for the job.
// Call it from init.
func (j Job) Serve(work func(input []byte) (output []byte)) {
	var l Limits
	var name string
	if len(os.Args) == 0 || os.Args[0] != childName {
		return
	}
	if _, err := fmt.Sscan(os.Getenv(variable), &name, &l.Time, &l.Memory); err != nil || name != j.Name {
		return
	}
	fmt.Print("\n", started)
	capMemory(l.Memory)
	debug.SetMemoryLimit(int64(l.Memory / 4 * 3)) // garbage should not count
	for {
		input, err := receive(os.Stdin, math.MaxInt)
		if err != nil {
			os.Exit(0)
		}
		done := make(chan struct{})
		go j.watch(l, done)
		output, marker := work(input), ended
		if close(done); j.held() > l.Memory/4 {
			marker = endedSpent
		}
		if fmt.Print("\n", marker); send(os.Stdout, output) != nil {
			os.Exit(1)
		}
	}
}

func (j Job) held() uint64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	held := samples[0].Value.Uint64() - samples[1].Value.Uint64()
	if j.Native {
		held = max(held, ownMemory())
	}
	return held
}

// watch ends the child at a limit, even if its parent has died meanwhile.
func (j Job) watch(l Limits, done <-chan struct{}) {
	for before, ticks := processorTime(), time.Tick(watchEvery); processorTime()-before < l.Time; {
		if j.held() > l.Memory {
			quit(exitOverMemory)
		}
		select {
		case <-done:
			return
		case <-ticks:
		}
	}
	quit(exitOverTime)
}

// Run has a child do the job, and kills it if ctx ends first.
func (j Job) Run(ctx context.Context, l Limits, input []byte) ([]byte, error) {
	output, err := ram.Beside(ctx, func(ctx context.Context) ([]byte, error) { return j.run(ctx, l, input) })
	if errors.Is(err, ram.ErrNoRoom) {
		err = fmt.Errorf("%w: %w; free buffers or raise the memory limit", ErrBusy, err)
	}
	return output, err
}

func (j Job) run(ctx context.Context, l Limits, input []byte) (output []byte, err error) {
	env := slices.Concat(os.Environ(), j.Env, []string{fmt.Sprintf("%s=%s %d %d", variable, j.Name, l.Time, l.Memory), "GOMAXPROCS=2", "GORACE=atexit_sleep_ms=0"})
	c := reuse(env)
	if c == nil {
		if c, err = start(env); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrUnable, err)
		}
	}
	limited, cancel := context.WithTimeout(ctx, l.Time+maxDelay)
	defer cancel()
	spare := context.AfterFunc(limited, c.kill)
	output, spent, err := c.ask(input, j.MaxOutput)
	if spare() && err == nil && !spent && j.Linger > 0 {
		c.linger(j.Linger)
		return output, nil
	}
	switch c.close(); {
	case err == nil:
		return output, nil
	case errors.Is(err, errTooLong):
		return nil, fmt.Errorf("%w of %d MiB of output", ErrLimit, j.MaxOutput>>20)
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case limited.Err() != nil:
		return nil, fmt.Errorf("%w in %v; try again later", ErrBusy, l.Time+maxDelay)
	}
	return nil, j.explain(c, l)
}

// explain says why a child ended by itself.
func (j Job) explain(c *child, l Limits) error {
	log, state := c.log.take(), c.cmd.ProcessState
	reason, _, _ := strings.Cut(log, "\n")
	switch exit := state.ExitCode(); {
	case state == nil:
		return fmt.Errorf("%w: %w", ErrUnable, c.err)
	case !c.began:
		return fmt.Errorf("%w: it ended while its packages were initialised (%v): %q; have init functions return if %s is set", ErrUnable, state, reason, variable)
	case exit == exitOverTime:
		return fmt.Errorf("%w of %v", ErrLimit, l.Time)
	case exit == exitOverMemory || strings.Contains(log, "out of memory") || strings.Contains(log, "cannot allocate"):
		return fmt.Errorf("%w of %d MiB", ErrLimit, l.Memory>>20)
	case strings.Contains(log, "new OS thread") || strings.Contains(log, "pthread_create"):
	case exit == exitOfPanic || j.Native && faulted(state):
		return fmt.Errorf("%w (%v): %s", ErrCrashed, state, reason)
	}
	// A signal, a shortage or some package's own exit is not the input's doing.
	return fmt.Errorf("%w: %v: %s", ErrUnable, state, reason)
}

// Embedded reports whether this is a library inside some other program, where
// Run can only fail.
var Embedded = sync.OnceValue(func() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.ContainsFunc(info.Settings, func(s debug.BuildSetting) bool {
		return s.Key == "-buildmode" && s.Value != "exe" && s.Value != "pie"
	})
})

func executable() (string, error) {
	switch {
	case Embedded():
		return "", errors.New("it is a library inside some other program")
	case runtime.GOOS == "linux":
		return "/proc/self/exe", nil // right even after an upgrade has replaced the file
	}
	return os.Executable()
}
