package accel

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/trial"
	"github.com/granary/granary/messages"
)

// CompileLimits bound one run of a vendor's compiler, as device cpu's C compiler is bound.
var CompileLimits = trial.Limits{Time: 2 * time.Minute, Memory: 2 << 30}

const (
	// maxImageBytes bounds what a compiler makes of one source.
	maxImageBytes = 256 << 20
	// linger is how long a child waits for the next kernel. PoCL takes half a second to start.
	linger = 5 * time.Second
)

// compilers bounds the children of a process, over all its devices.
var compilers = make(chan struct{}, max(8, runtime.GOMAXPROCS(0)))

var holders atomic.Int64

// holdCompilers lets children linger until the last holder has called release.
func holdCompilers() (release func()) {
	holders.Add(1)
	return sync.OnceFunc(func() {
		if holders.Add(-1) == 0 {
			trial.Dismiss()
		}
	})
}

// A Compiler runs a vendor's compiler in a child process, where it can be stopped,
// and where it holds none of the locks that the driver's other calls need.
// A T, whose fields are exported, tells the child which device to compile for.
type Compiler[T any] struct {
	// Name is one word, and Env is added to the child's environment.
	Name string
	Env  []string
	// Build does the work of Context.Compile, in a child, for one source at a time.
	Build func(target T, s Source) (image []byte, log string, err error)
}

type order[T any] struct {
	Target T
	Source Source
}

type outcome struct {
	Image []byte
	Log   string
	// Refused says that the source is at fault, and Failure what else is.
	Refused bool
	Failure string
}

func (c Compiler[T]) job() trial.Job {
	return trial.Job{Name: c.Name, Native: true, MaxOutput: maxImageBytes, Env: c.Env, Linger: linger}
}

// Serve must be called from the back end's init. It does not return in a child.
func (c Compiler[T]) Serve() {
	c.job().Serve(func(input []byte) []byte {
		var in order[T]
		var output bytes.Buffer
		if gob.NewDecoder(bytes.NewReader(input)).Decode(&in) != nil || gob.NewEncoder(&output).Encode(c.build(in)) != nil {
			return nil
		}
		return output.Bytes()
	})
}

func (c Compiler[T]) build(in order[T]) outcome {
	image, log, err := c.Build(in.Target, in.Source)
	if refusal, ok := errors.AsType[*gpu.CompileError](err); ok {
		return outcome{Log: tidy(refusal.Log), Refused: true}
	} else if err != nil {
		return outcome{Failure: err.Error()}
	}
	return outcome{Image: image, Log: tidy(log)}
}

// Compile is Context.Compile. Whatever befalls the child, the device is sound.
func (c Compiler[T]) Compile(ctx context.Context, target T, s Source) (image []byte, log string, err error) {
	select {
	case compilers <- struct{}{}:
		defer func() { <-compilers }()
	case <-ctx.Done():
		return nil, "", ctx.Err()
	}
	out, err := c.run(ctx, order[T]{target, s})
	switch {
	case errors.Is(err, trial.ErrLimit):
		return nil, "", fmt.Errorf("%w: %w", messages.ErrTooLarge, &gpu.CompileError{Log: err.Error() + "; split it into smaller kernels"})
	case errors.Is(err, trial.ErrCrashed):
		return nil, "", &gpu.CompileError{Log: err.Error()}
	case errors.Is(err, trial.ErrBusy):
		return nil, "", fmt.Errorf("%w: %w", messages.ErrFull, err)
	case err != nil:
		return nil, "", err
	case out.Refused:
		return nil, "", &gpu.CompileError{Log: out.Log}
	case out.Failure != "":
		return nil, "", errors.New("the compiler's process failed: " + out.Failure)
	}
	return out.Image, out.Log, nil
}

func (c Compiler[T]) run(ctx context.Context, in order[T]) (out outcome, err error) {
	if trial.Embedded() { // as Info.Note says. Such a node takes no Go source from the network
		return c.build(in), nil
	}
	var input bytes.Buffer
	if err := gob.NewEncoder(&input).Encode(in); err != nil {
		return out, err
	}
	output, err := c.job().Run(ctx, CompileLimits, input.Bytes())
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(output)).Decode(&out)
	}
	return out, err
}
