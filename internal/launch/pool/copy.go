package pool

import (
	"context"
	"errors"
	"fmt"

	"github.com/granary/granary/gpu"
)

// stageBytes is the most that a copy through the host holds at once.
const stageBytes = 4 << 20

// Copy copies between regions of the same size, in blocks of any devices. They
// may overlap.
func Copy(ctx context.Context, dst, src Region) error {
	return dst.Block.Moved(Across, dst.Bytes, Hold(nil).between(ctx, dst, src))
}

func (h Hold) between(ctx context.Context, dst, src Region) error {
	from, err := h.Acquire(src.Block, nil)
	if err != nil {
		return fmt.Errorf("source: %w", err)
	}
	defer src.Block.Release()
	to, err := h.Acquire(dst.Block, nil)
	if err != nil {
		return fmt.Errorf("destination: %w", err)
	}
	defer dst.Block.Release()
	if dst.Bytes == 0 {
		return nil
	}
	from, to = Under(ctx, from), Under(ctx, to)
	reader, writer := src.Block.pool, dst.Block.pool
	if copier, ok := to.(gpu.Copier); ok {
		direct := func() error { return copier.CopyFrom(dst.Offset, from, src.Offset, dst.Bytes) }
		if reader == writer {
			if err := writer.call(writer.hooks.Transfer, direct); !errors.Is(err, errors.ErrUnsupported) {
				return err
			}
		} else if err := errors.Join(reader.call(reader.hooks.Transfer, pass), writer.call(writer.hooks.Transfer, pass)); err != nil {
			return err
		} else if err := Guard(direct); err == nil {
			return nil
		} else if _, remote := writer.driver.(Remote); remote && !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
		// An error between two devices here does not say which one failed, and the
		// sound one must not be restarted. Staging asks each by itself.
	}
	stage := make([]byte, min(dst.Bytes, stageBytes))
	for done := 0; done < dst.Bytes; done += len(stage) {
		part, at := stage[:min(len(stage), dst.Bytes-done)], done
		if dst.Block == src.Block && dst.Offset > src.Offset { // from the end, so as to read before overwriting
			at = dst.Bytes - done - len(part)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := reader.call(reader.hooks.Transfer, func() error { return from.Read(src.Offset+at, part) }); err != nil {
			return fmt.Errorf("source: %w", err)
		}
		if err := writer.call(writer.hooks.Transfer, func() error { return to.Write(dst.Offset+at, part) }); err != nil {
			return fmt.Errorf("destination: %w", err)
		}
	}
	return nil
}

func pass() error { return nil }
