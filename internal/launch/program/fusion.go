package program

import (
	"cmp"
	"fmt"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/lower"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/workitem"
)

// maxFusions bounds those that are remembered. A forgotten one still runs, but an
// equal one is then compiled anew.
const maxFusions = 4096

// A Fusion is the Kernel of a launch.Call that applies element functions.
type Fusion struct {
	Name  string
	Slots []lower.Slot
	Calls []FusedCall
	// linked is nil unless there is a single call: device go fuses nothing.
	linked                   workitem.Binder
	compiled, differentiable func() (*compiler.Kernel, error)
}

// A FusedCall applies an element function to slots, by their indexes.
type FusedCall struct {
	Function *launch.Instance
	Args     []int
	Result   int
}

var fusions, _ = lru.New[string, *Fusion](maxFusions) // it refuses only a size below 1

// Fuse returns the one Fusion of those calls, so that a device loads it once for
// all pipelines and lengths.
func Fuse(slots []lower.Slot, calls []FusedCall, linked workitem.Binder) *Fusion {
	key := fmt.Append(nil, linked != nil, slots)
	for _, c := range calls {
		key = fmt.Appendf(key, "%p%v%d;", c.Function, c.Args, c.Result)
	}
	if f, ok := fusions.Get(string(key)); ok {
		return f
	}
	var names []string
	for _, c := range calls {
		names = append(names, c.Function.Name)
	}
	f := &Fusion{Name: strings.Join(names, "+"), Slots: slots, Calls: calls, linked: linked}
	f.compiled = sync.OnceValues(func() (*compiler.Kernel, error) { return f.compile(false) })
	f.differentiable = sync.OnceValues(func() (*compiler.Kernel, error) { return f.compile(true) })
	first, _, _ := fusions.PeekOrAdd(string(key), f)
	return cmp.Or(first, f)
}

func (f *Fusion) compile(derived bool) (*compiler.Kernel, error) {
	spec := compiler.Fusion{Slots: f.Slots}
	for _, c := range f.Calls {
		bundle := stagesOf(c.Function).bundle
		if derived {
			bundle = stagesOf(c.Function).derivedBundle
		}
		b, err := bundle()
		if err != nil {
			return nil, err
		}
		spec.Calls = append(spec.Calls, compiler.FusedCall{Function: b, Args: c.Args, Result: c.Result})
	}
	return refused(compiler.Fuse(spec))
}

// prepareLinked lets the compiler vouch that the function's types hold no pointers.
func (f *Fusion) prepareLinked() (*Program, gpu.Code, error) {
	k, err := f.compiled()
	if err != nil {
		return nil, gpu.Code{}, err
	}
	return fromKernel(k), gpu.Code{Name: f.Name, Group: k.Group, Linked: workitem.Seal(f.linked)}, nil
}
