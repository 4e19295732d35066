package code

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strings"
	"time"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/messages"
)

// Source from outside is first compiled in a child process, as a trial. go/types
// cannot be interrupted, and a few lines can make it work for years or fill the
// memory: through aliases, generic types, inference, methods, fields and constraints.
// Only a second type checker could foresee all that, while a process can be killed.
// The node then compiles for itself only what the trial got through.
//
// The child is this very program, since a node may have no other. A library has no
// say in main, so init takes the child over.

const (
	// maxTrialTime is the processor's, so that a busy node refuses nothing for good.
	// A trial is given up as the node's own failure after maxTrialDelay more.
	maxTrialTime, maxTrialDelay = 15 * time.Second, 45 * time.Second
	maxTrialMemory              = 512 << 20

	trialVariable = "GRANARY_TRIAL"
	// trialName is the child's argv[0]. Without it the variable means nothing, so
	// one that leaks into some environment takes over no program.
	trialName     = "granary-trial"
	trialOfBundle = "bundle"

	// The child writes started before it works, and ended before its output.
	started, ended = "granary: trial started\n", "granary: trial ended\n"
	exitOfPanic    = 2 // Go's own
	exitOverMemory = 71
	exitOverTime   = 72
	maxTrialOutput = MaxSource + 64<<10
	watchEvery     = 5 * time.Millisecond
)

type limits struct {
	time   time.Duration
	memory uint64
}

func init() {
	var l limits
	var job string
	if len(os.Args) == 0 || os.Args[0] != trialName {
		return
	}
	if _, err := fmt.Sscan(os.Getenv(trialVariable), &job, &l.time, &l.memory); err != nil {
		return
	}
	fmt.Print(started)
	capMemory(l.memory)
	debug.SetMemoryLimit(int64(l.memory / 4 * 3)) // garbage should not count
	go l.watch()
	input, err := io.ReadAll(os.Stdin)
	if err != nil {
		os.Exit(1)
	}
	output := trial(job, input)
	fmt.Print(ended, string(output))
	os.Exit(0)
}

// watch ends the child at a limit, even if the node has died meanwhile.
func (l limits) watch() {
	held := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for start := time.Now(); processorTime(start) < l.time; time.Sleep(watchEvery) {
		if metrics.Read(held); held[0].Value.Uint64()-held[1].Value.Uint64() > l.memory {
			os.Exit(exitOverMemory)
		}
	}
	os.Exit(exitOverTime)
}

// trial does all that the node is going to. A refusal is a result like another:
// the node meets it again, with its types.
func trial(job string, input []byte) (output []byte) {
	s, err := unseal(input)
	if err != nil {
		return nil
	}
	if job != trialOfBundle {
		return cutInTrial(decodeBundle(s))
	}
	if e := new(Entry); e.compile(s) == nil && e.Kernel != nil {
		_, _ = e.Kernel.Emit(compiler.Options{}) // C, whose lanes take the most work
	}
	return nil
}

// try runs a trial. If the source is at fault, the error matches kernels.ErrRefused.
func (l limits) try(ctx context.Context, job string, input []byte) (output []byte, err error) {
	self, err := executable()
	if err != nil {
		return nil, unable(err)
	}
	limited, cancel := context.WithTimeout(ctx, l.time+maxTrialDelay)
	defer cancel()
	cmd := exec.CommandContext(limited, self)
	out, log := &head{room: maxTrialOutput}, &head{room: 4 << 10}
	cmd.Args[0], cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = trialName, bytes.NewReader(input), out, log, time.Second
	cmd.Env = append(cmd.Environ(), fmt.Sprintf("%s=%s %d %d", trialVariable, job, l.time, l.memory), "GOMAXPROCS=2", "GORACE=atexit_sleep_ms=0")
	err = runChild(cmd)
	_, rest, began := bytes.Cut(out.bytes, []byte(started))
	_, output, finished := bytes.Cut(rest, []byte(ended))
	reason, _, _ := strings.Cut(string(log.bytes), "\n")
	const advice = "look for a type or a constant that doubles at each step"
	switch exit := cmd.ProcessState.ExitCode(); {
	case finished && err == nil:
		return output, nil
	case ctx.Err() != nil:
		return nil, errClosed
	case limited.Err() != nil:
		return nil, fmt.Errorf("%w: the node is too busy to check the source in %v; try again later", messages.ErrFull, l.time+maxTrialDelay)
	case !began:
		return nil, unable(fmt.Errorf("%w: %q", errors.Join(err, errors.New("it ended while its packages were initialised")), reason))
	case exit == exitOverTime:
		return nil, fmt.Errorf("%w: %w: compiling it takes more than the limit of %v; %s", kernels.ErrRefused, messages.ErrTooLarge, l.time, advice)
	case exit == exitOverMemory || bytes.Contains(log.bytes, []byte("out of memory")) || bytes.Contains(log.bytes, []byte("cannot allocate")):
		return nil, fmt.Errorf("%w: %w: compiling it takes more than the limit of %d MiB; %s", kernels.ErrRefused, messages.ErrTooLarge, l.memory>>20, advice)
	case exit != exitOfPanic || bytes.Contains(log.bytes, []byte("new OS thread")) || bytes.Contains(log.bytes, []byte("pthread_create")):
		// A signal, a shortage or some package's own exit is not the source's doing,
		// and must not be remembered against it.
		return nil, unable(err)
	}
	return nil, fmt.Errorf("%w: the compiler crashed on it, which is a bug in Granary: %s", kernels.ErrRefused, reason)
}

func unable(cause error) error {
	return fmt.Errorf("%w: %w: the node cannot start its own program to check source from the network: %w", messages.ErrUnmetNeed, errors.ErrUnsupported, cause)
}

func executable() (string, error) {
	if info, ok := debug.ReadBuildInfo(); ok {
		if slices.ContainsFunc(info.Settings, func(s debug.BuildSetting) bool {
			return s.Key == "-buildmode" && s.Value != "exe" && s.Value != "pie"
		}) {
			return "", errors.New("it is a library inside some other program")
		}
	}
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil // right even after an upgrade has replaced the file
	}
	return os.Executable()
}

// A head keeps the start of what is written to it.
type head struct {
	bytes []byte
	room  int
}

func (h *head) Write(b []byte) (int, error) {
	h.bytes = append(h.bytes, b[:min(len(b), h.room-len(h.bytes))]...)
	return len(b), nil
}
