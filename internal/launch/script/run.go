package script

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/kernels"
)

// A Device takes the steps of a script, in order. It may put off until Wait any
// step that touches no host slice. No region that it is given is empty, but for
// those of a launch.
type Device interface {
	Info() gpu.Info
	// Alloc returns memory with any contents, and Free gives it back for later steps.
	Alloc(bytes int) (pool.Region, error)
	Free(pool.Region)
	// Launch runs a message. If that is a script, it calls Execute.
	Launch(kernels.Message) error
	Copy(dst, src pool.Region) error
	Fill(dst pool.Region, pattern []byte) error
	Wait() error
}

// A Run is one execution of a body. Only the body's goroutine may use it.
type Run struct {
	ctx     context.Context
	device  Device
	args    []pool.Region
	scratch []pool.Region
	err     error
}

// Execute runs a script on its arguments. The last steps may be pending when it
// returns, so the caller of the outermost script calls Wait.
func Execute(ctx context.Context, device Device, s *launch.Script, args []pool.Region) error {
	r := &Run{ctx: ctx, device: device, args: args}
	defer r.freeAll()
	if !device.Info().Features.Has(gpu.HostMemory) {
		r.stage(s.Params)
	}
	if r.Err() == nil {
		r.Fail(s.Body.(func(*Run) error)(r))
	}
	for i, p := range s.Params {
		if p.Written && r.args[i].Block != args[i].Block {
			r.Copy(args[i], r.args[i])
		}
	}
	return r.err
}

// freeAll goes in reverse, so that the next run of the script gets the same addresses.
func (r *Run) freeAll() {
	for _, region := range slices.Backward(r.scratch) {
		r.device.Free(region)
	}
}

// spanAlign is the alignment of the widest element.
const spanAlign = 16

// stage gives a GPU its own copy of each argument that lies on the host. Those
// that overlap there share one.
func (r *Run) stage(params []launch.ScriptParam) {
	originals := r.args
	r.args = slices.Clone(originals)
	for _, span := range pool.Spans(originals) {
		first := span.Parts[0]
		if b := originals[first.Index].Block; b != nil && b.Kind() != gpu.Pinned {
			continue
		}
		lead := 0
		if slices.ContainsFunc(span.Parts, func(p pool.Part) bool { return p.Offset != 0 }) {
			lead = (originals[first.Index].Misalignment(spanAlign) - first.Offset) & (spanAlign - 1)
		}
		whole := r.Alloc(lead+span.Bytes, 1)
		for _, part := range span.Parts {
			original := originals[part.Index]
			r.args[part.Index] = whole.Part(lead+part.Offset, original.Len, original.Bytes/original.Len)
			if params[part.Index].Read {
				r.Copy(r.args[part.Index], original)
			}
		}
	}
}

// Info describes the device, so that a body can choose its algorithm.
func (r *Run) Info() gpu.Info { return r.device.Info() }

// Context is that of the caller of the message.
func (r *Run) Context() context.Context { return r.ctx }

// Arg returns the ith slice that was declared.
func (r *Run) Arg(i int) pool.Region { return r.args[i] }

// Err returns the first error so far, without waiting for pending steps.
func (r *Run) Err() error {
	if r.err == nil {
		r.err = r.ctx.Err()
	}
	return r.err
}

// Fail records err unless there is an earlier error.
func (r *Run) Fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// Launch runs a message, which may be a script too.
func (r *Run) Launch(m kernels.Message) {
	if r.Err() == nil {
		r.err = r.device.Launch(m)
	}
}

// Wait returns the first error once the steps so far have ended.
func (r *Run) Wait() error {
	if r.Err() == nil {
		r.err = r.device.Wait()
	}
	return r.err
}

// Alloc is Scratch for elements of that size. After an error the region has its
// length and no memory.
func (r *Run) Alloc(n, size int) pool.Region {
	if n < 0 || size > 0 && n > math.MaxInt/size {
		r.Fail(fmt.Errorf("%w: no device holds %d elements of %d bytes", gpu.ErrOutOfMemory, n, size))
	}
	var region pool.Region
	if r.Err() == nil && n*size > 0 {
		if region, r.err = r.device.Alloc(n * size); r.err == nil {
			r.scratch = append(r.scratch, region)
		}
	}
	return region.Part(0, max(0, n), size)
}

// Free gives back early what Alloc returned.
func (r *Run) Free(region pool.Region) {
	if i := slices.IndexFunc(r.scratch, func(s pool.Region) bool { return r.err == nil && s.Overlaps(&region) }); i >= 0 {
		r.device.Free(r.scratch[i])
		r.scratch = slices.Delete(r.scratch, i, i+1)
	}
}

// Copy copies between regions of the same size.
func (r *Run) Copy(dst, src pool.Region) {
	if r.Err() == nil && dst.Bytes > 0 {
		r.err = r.device.Copy(dst, src)
	}
}

// Fill repeats a pattern, or with none writes zeros.
func (r *Run) Fill(dst pool.Region, pattern []byte) {
	if r.Err() == nil && dst.Bytes > 0 {
		r.err = r.device.Fill(dst, pattern)
	}
}

// A Late is the error of a step that was put off, which has all its names already.
type Late struct{ Err error }

func (l Late) Error() string { return l.Err.Error() }
func (l Late) Unwrap() error { return l.Err }

// Named returns an error of a message as its caller is to see it. A fault has the
// kernel's name already.
func Named(call *launch.Call, err error) error {
	if _, late := err.(Late); late || err == nil { //nolint:errorlint // a body that wraps it has given it a new place
		return err
	}
	if _, several := call.Kernel.(*launch.Script); several {
		err = fmt.Errorf("%s: %w", call.Name, err)
	} else if call.Name != "" && !errors.Is(err, kernels.ErrFault) {
		err = fmt.Errorf("kernel %s: %w", call.Name, err)
	}
	if call.Stage != "" {
		err = fmt.Errorf("stage %s: %w", call.Stage, err)
	}
	return err
}
