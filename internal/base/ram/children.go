package ram

import (
	"bytes"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/granary/granary/internal/base/wait"
)

const (
	// Children are stopped when they and the process hold this share of the system's limit.
	childrenShare = 0.95
	// They are taken to grow by no more than this many bytes in a nanosecond, which sets how often they are measured.
	growth     = 8
	leastPause = 2 * time.Millisecond
	everyone   = math.MaxInt32
)

// ErrNoRoom is the machine's doing, and not the work's.
var ErrNoRoom = errors.New("too little memory is left beside the process")

var (
	children = semaphore.NewWeighted(everyone)
	// childrenLimit is replaced by tests.
	childrenLimit = systemLimit
)

// Beside runs work that starts a child process, and kills it when its context ends. That happens
// before the child would take a cgroup or the machine past its limit, which would get this process
// killed too. The work then runs once more, alone, and after that fails with ErrNoRoom.
func Beside[T any](ctx context.Context, work func(context.Context) (T, error)) (T, error) {
	result, err := watchChildren(ctx, 1, work)
	if errors.Is(err, ErrNoRoom) {
		return watchChildren(ctx, everyone, work)
	}
	return result, err
}

func watchChildren[T any](ctx context.Context, places int64, work func(context.Context) (T, error)) (result T, err error) {
	if err := children.Acquire(ctx, places); err != nil {
		return result, err
	}
	defer children.Release(places)
	if places == everyone { // only now, since those that it waited for may have left children that linger
		releaseCaches()
		debug.FreeOSMemory()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		limit, _ := childrenLimit() // Start has reported it
		for pause := leastPause; limit > 0 && wait.Sleep(ctx, pause) == nil; {
			room := int64(childrenShare*float64(limit)) - residentWithChildren("self")
			if pause = max(leastPause, time.Duration(room/growth)); room < 0 {
				cancel(ErrNoRoom)
			}
		}
	}()
	result, err = work(ctx)
	cancel(nil)
	if <-ended; err != nil && errors.Is(context.Cause(ctx), ErrNoRoom) {
		err = ErrNoRoom
	}
	return result, err
}

// residentWithChildren leaves out mapped files, which the system can drop. It is 0 where there is no /proc.
func residentWithChildren(process string) int64 {
	total, _ := residentOf(process)
	lists, _ := filepath.Glob("/proc/" + process + "/task/*/children") // the pattern is sound
	for _, list := range lists {
		text, _ := os.ReadFile(list) // the thread may have ended
		for child := range strings.FieldsSeq(string(text)) {
			if process != "self" || hasExeced(child) {
				total += residentWithChildren(child)
			}
		}
	}
	return total
}

// hasExeced reports whether a child runs its own program yet. Until then, one that Go
// started shares this process's memory, and shows all of it as its own.
func hasExeced(process string) bool {
	const flagsField, forkNoExec = 6, 0x40 // after the name; Linux's PF_FORKNOEXEC
	text, _ := os.ReadFile("/proc/" + process + "/stat")
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if len(fields) <= flagsField { // it has ended
		return false
	}
	flags, _ := strconv.ParseUint(fields[flagsField], 10, 64)
	return flags&forkNoExec == 0
}
