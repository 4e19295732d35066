package memory

import (
	"fmt"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch/pool"
)

// MaxAlignment bounds the argument of Aligned.
const MaxAlignment = 2 << 20

// An Option changes a new buffer. The zero Option changes nothing.
type Option struct {
	kind              gpu.Kind
	align             int
	hasKind, hasAlign bool
}

// In chooses the kind of memory; the default is gpu.Device. If the device lacks
// the kind, the error matches errors.ErrUnsupported.
func In(kind gpu.Kind) Option { return Option{kind: kind, hasKind: true} }

// Aligned puts the first element at a multiple of bytes, which is a power of two.
// Every buffer is aligned to 64. More is errors.ErrUnsupported for memory whose
// address the driver keeps to itself, as OpenCL does with kind gpu.Device.
func Aligned(bytes int) Option { return Option{align: bytes, hasAlign: true} }

func (o Option) apply(r *pool.Request) error {
	switch {
	case o.hasKind && o.kind > gpu.Unified:
		return fmt.Errorf("%w: there is no memory of %v; use gpu.Device, Pinned, Mapped or Unified", ErrRange, o.kind)
	case o.hasKind:
		r.Kind = o.kind
	case o.hasAlign && (o.align < 1 || o.align > MaxAlignment || o.align&(o.align-1) != 0):
		return fmt.Errorf("%w: an alignment of %d is not a power of two from 1 to %d", ErrRange, o.align, MaxAlignment)
	case o.hasAlign:
		r.Align = o.align
	}
	return nil
}
