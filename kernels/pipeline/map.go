package pipeline

import (
	"cmp"
	"fmt"
	"unsafe"

	"github.com/granary/granary/internal/compiler/abi"
	"github.com/granary/granary/internal/compiler/lower"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/internal/launch/workitem"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// Map returns the message that sets each dst[i] to f(x[i]). The slices have one
// length, and may be the same. It runs alone, or as a stage that fuses with its like.
func Map[A, R any](dst memory.Slice[R], f kernels.Func[A, R], x memory.Slice[A]) kernels.Message {
	in, call, err := launch.Function[func(A) R](f).Parts()
	return mapping{in, err, []operand{operandOf(x), operandOf(dst)}, func(c []column) workitem.Body {
		return func(h workitem.Handle) { *at[R](c[1], h) = call(*at[A](c[0], h)) }
	}}
}

// Map2 is Map for f(x[i], y[i]).
func Map2[A, B, R any](dst memory.Slice[R], f kernels.Func2[A, B, R], x memory.Slice[A], y memory.Slice[B]) kernels.Message {
	in, call, err := launch.Function[func(A, B) R](f).Parts()
	return mapping{in, err, []operand{operandOf(x), operandOf(y), operandOf(dst)}, func(c []column) workitem.Body {
		return func(h workitem.Handle) { *at[R](c[2], h) = call(*at[A](c[0], h), *at[B](c[1], h)) }
	}}
}

// Map3 is Map for f(x[i], y[i], z[i]).
func Map3[A, B, C, R any](dst memory.Slice[R], f kernels.Func3[A, B, C, R], x memory.Slice[A], y memory.Slice[B], z memory.Slice[C]) kernels.Message {
	in, call, err := launch.Function[func(A, B, C) R](f).Parts()
	return mapping{in, err, []operand{operandOf(x), operandOf(y), operandOf(z), operandOf(dst)}, func(c []column) workitem.Body {
		return func(h workitem.Handle) { *at[R](c[3], h) = call(*at[A](c[0], h), *at[B](c[1], h), *at[C](c[2], h)) }
	}}
}

// Const returns an operand of Map that is v for every element. Anywhere else it is
// a slice of that one value.
func Const[T any](v T) memory.Slice[T] {
	return uniform[T]{pool.Wrap[T](pool.HostRegion([]T{v})), lower.Constant}
}

// Broadcast returns an operand of Map that is the one element of s for every
// element, such as the sum that an earlier stage left on the device.
func Broadcast[T any](s memory.Slice[T]) memory.Slice[T] {
	if script.Unset(s) {
		return nil
	}
	return uniform[T]{pool.Wrap[T](pool.RegionOf[T](s)), lower.Broadcast}
}

type uniform[T any] struct {
	typed[T]
	kind lower.SlotKind
}

func (u uniform[T]) Len() int { return pool.RegionOf[T](u).Len }

type operand struct {
	kind   lower.SlotKind // Local if the slice is not set
	region pool.Region
	size   int
}

func operandOf[T any](s memory.Slice[T]) operand {
	if script.Unset(s) {
		return operand{}
	}
	o := operand{lower.Elements, pool.RegionOf[T](s), pool.SizeOf[T]()}
	if u, same := s.(uniform[T]); same {
		o.kind = u.kind
	}
	return o
}

// A column is an operand on device go. One value for all elements has no stride.
type column struct {
	first  unsafe.Pointer
	stride int
}

func at[T any](c column, h workitem.Handle) *T {
	return (*T)(unsafe.Add(c.first, c.stride*h.Item().Index[0]))
}

// A mapping is the message of Map. Its last operand is the destination.
type mapping struct {
	function *launch.Instance
	err      error
	operands []operand
	link     func([]column) workitem.Body
}

func (m mapping) BindLaunch(l *kernels.Launch) {
	c := (*launch.Sealed)(l).Call()
	if m.function == nil {
		c.Fail(fmt.Errorf("%w: the function of a Map is not set; give it a handle that kernelgen wrote", kernels.ErrMessage))
		return
	}
	last := len(m.operands) - 1
	n := m.operands[last].region.Len
	c.Name, c.Size, c.Err = m.function.Name, [3]int{n, 1, 1}, m.err
	if dst := m.operands[last]; dst.kind != lower.Elements {
		c.Fail(fmt.Errorf("%w: dst %s", kernels.ErrMessage, cmp.Or(dst.misfit(n), "is a Const or a Broadcast, which cannot be written")))
	}
	slots, strides := make([]lower.Slot, len(m.operands)), make([]int, len(m.operands))
	for i, o := range m.operands {
		slots[i] = lower.Slot{Name: "xyz"[min(i, 2):][:1], Kind: o.kind}
		if i == last {
			slots[i].Name = "dst"
		}
		if reason := o.misfit(n); reason != "" {
			c.Fail(fmt.Errorf("%w: %s %s", kernels.ErrMessage, slots[i].Name, reason))
		}
		if o.kind == lower.Constant {
			c.AddValue(o.region.Host)
		} else if c.Args = append(c.Args, o.region); o.kind == lower.Elements {
			strides[i] = o.size
		}
	}
	link := m.link // the Fusion outlives the message, and must not keep its slices
	calls := []program.FusedCall{{Function: m.function, Args: []int{0, 1, 2}[:last], Result: last}}
	c.Kernel = program.Fuse(slots, calls, func(args []abi.Slice) workitem.Body {
		columns := make([]column, len(args))
		for i := range args {
			columns[i] = column{args[i].Data, strides[i]}
		}
		return link(columns)
	})
}

// misfit says why the operand cannot be one of a Map of n elements, or is empty.
func (o operand) misfit(n int) string {
	switch {
	case o.kind == lower.Local:
		return "is not set; give it a buffer, a view or memory.Host(slice)"
	case o.kind == lower.Broadcast && o.region.Len != 1:
		return fmt.Sprintf("is a Broadcast of %d elements; give it a view of one", o.region.Len)
	case o.kind == lower.Elements && o.region.Len != n:
		return fmt.Sprintf("has %d elements and dst has %d; give them one length, or use Const or Broadcast for a single value", o.region.Len, n)
	}
	return ""
}
