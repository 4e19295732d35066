package code

import (
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/internal/base/trial"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/derive"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/messages"
)

// Source from outside is first compiled in a child process, as a trial. A few lines
// can make go/types work for years or fill the memory: through aliases, generic types,
// inference, methods, fields and constraints. Only a second type checker could foresee
// all that. The node then compiles for itself only what the trial got through.

const (
	maxTrialTime   = 15 * time.Second
	maxTrialMemory = 512 << 20
)

var (
	trialOfBundle = trial.Job{Name: "bundle"}
	trialOfFile   = trial.Job{Name: "file", MaxOutput: MaxSource}
)

func init() {
	trialOfBundle.Serve(compileInTrial)
	trialOfFile.Serve(cutInTrial)
}

// compileInTrial does all that the node is going to. A refusal is a result like
// another: the node meets it again, with its types.
func compileInTrial(input []byte) []byte {
	s, err := unseal(input)
	if e := new(Entry); err == nil && e.compile(s) == nil && e.Kernel != nil {
		_, _ = e.Kernel.Emit(compiler.Options{}) // C, whose lanes take the most work
		if s.Differentiable {
			deriveInTrial(e.Kernel)
		}
	}
	return nil
}

// deriveInTrial makes the largest derivative that a launch can ask for: that of every result by every float.
func deriveInTrial(k *compiler.Kernel) {
	roles := make([]derive.Role, len(k.Params))
	for i, p := range k.Params {
		if compiler.Grain(p.Type) == 0 {
			continue
		} else if roles[i] = derive.In; p.Slice {
			roles[i] |= derive.Out
		}
	}
	plan, err := k.Plan(derive.Reverse, roles, derive.Launch{Size: [3]int{1, 1, 1}, Block: make([]byte, k.ArgBytes)})
	if err == nil {
		k, err = k.Derive(plan.Spec)
	}
	if err == nil {
		_, _ = k.Emit(compiler.Options{})
	}
}

// try runs a trial. If the source is at fault, the error matches kernels.ErrRefused.
func (c *Catalogue) try(job trial.Job, input []byte) ([]byte, error) {
	switch output, err := job.Run(c.life, c.limits, input); {
	case err == nil:
		return output, nil
	case errors.Is(err, trial.ErrLimit):
		return nil, fmt.Errorf("%w: %w: %w; look for a type or a constant that doubles at each step", kernels.ErrRefused, messages.ErrTooLarge, err)
	case errors.Is(err, trial.ErrCrashed):
		return nil, fmt.Errorf("%w: %w; this is a bug in Granary", kernels.ErrRefused, err)
	case errors.Is(err, trial.ErrBusy):
		return nil, fmt.Errorf("%w: %w", messages.ErrFull, err)
	case errors.Is(err, trial.ErrUnable):
		return nil, fmt.Errorf("%w: %w: the node cannot check source from the network: %w", messages.ErrUnmetNeed, errors.ErrUnsupported, err)
	}
	return nil, errClosed
}
