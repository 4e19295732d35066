package cpu

import (
	"context"
	"fmt"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/abi"
	"github.com/granary/granary/internal/launch/workitem"
)

// openGo leaves out gpu.Exact: Go fuses multiplication and addition on some
// processors, and has its own package math.
func openGo(_ context.Context, d *driver) error {
	d.load = func(_ context.Context, code gpu.Code) (routine, error) {
		binder := workitem.Unseal(code.Linked)
		if binder == nil {
			return nil, fmt.Errorf("device go runs only kernels that are linked into the program, and %s is not; use device cpu", code.Name)
		}
		return &linked{binder, code.Group, code.UsesGroups}, nil
	}
	return nil
}

// linked is a kernel's own Go function.
type linked struct {
	binder     workitem.Binder
	group      [3]int
	usesGroups bool
}

func (l *linked) bind(j *job, args []gpu.Arg) {
	bound := make([]abi.Slice, len(args))
	for i := range args {
		bound[i] = abi.Slice{Data: address(&args[i]), Len: int64(args[i].Len)}
	}
	j.body = l.binder(bound)
}

func (l *linked) run(j *job, w *worker) (abi.Status, error) {
	span := workitem.Span{Size: j.size, Begin: w.begin, End: w.end, Stop: &w.launch.Stop}
	var done bool
	var fault *workitem.Fault
	if l.usesGroups {
		done, fault = workitem.RunGroups(j.body, l.group, span)
	} else {
		done, fault = workitem.RunItems(j.body, span)
	}
	switch {
	case fault != nil:
		return abi.Faulted, fault
	case done:
		return abi.Done, nil
	default:
		return abi.Stopped, nil
	}
}

func (l *linked) close() error { return nil }
