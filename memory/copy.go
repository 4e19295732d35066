package memory

import (
	"context"
	"fmt"
	"reflect"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch/pool"
)

// Copy copies src to dst, which has the same length. Either may be a host slice,
// or on any device, and they may overlap. Between devices that cannot reach each
// other's memory it goes through the host, a few megabytes at a time. After an
// error dst may be partly written.
func Copy[T any](ctx context.Context, dst, src Slice[T]) error {
	if isNil(dst) || isNil(src) {
		return fmt.Errorf("%w: a side of the copy is nil; give it a buffer, a view or memory.Host(slice)", ErrRange)
	}
	if err := pool.CheckElement(reflect.TypeFor[T]()); err != nil {
		return err
	}
	to, from := pool.RegionOf[T](dst), pool.RegionOf[T](src)
	switch {
	case to.Len != from.Len:
		return fmt.Errorf("%w: cannot copy %d elements to %d; take a view of the same length", ErrRange, from.Len, to.Len)
	case ctx.Err() != nil:
		return ctx.Err()
	case to.Block == nil && from.Block == nil:
		copy(to.Host, from.Host)
		return nil
	case to.Block == nil:
		return use(ctx, from, func(m gpu.Memory) error { return m.Read(from.Offset, to.Host) })
	case from.Block == nil:
		return use(ctx, to, func(m gpu.Memory) error { return m.Write(to.Offset, from.Host) })
	}
	return pool.Copy(ctx, to, from)
}

func isNil[T any](s Slice[T]) bool {
	b, isBuffer := s.(*Buffer[T])
	return s == nil || isBuffer && b == nil
}
