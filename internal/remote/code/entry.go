package code

import (
	"errors"
	"fmt"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/derive"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/internal/ring/linked"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/messages"
)

// An Entry is a kernel or a ring that a node has checked. It never changes, and
// stays usable after its catalogue has dropped it.
type Entry struct {
	Name string
	Hash Hash
	// Source is what Add takes to make the entry again, on this node or another.
	Source []byte
	// Params are a kernel's parameters after the Thread.
	Params []gpu.Param
	// Kernel or Ring is set, unless the code is raw.
	Kernel *compiler.Kernel
	Ring   *compiler.Ring
	// Variables are those of this program that its own copy of the code reads, on device go.
	Variables program.Variables

	raw    *launch.Source
	linked *launch.Instance // the same source in this program, or nil
	// repairs has one for each parameter of a linked kernel.
	repairs []boolRepair
}

// linkedAs returns this program's own copy of a bundle, or nil.
func linkedAs(s *wire.Source) *launch.Instance {
	b := decodeBundle(s)
	if len(b.Packages) == 0 || s.Fusion != nil || b.Derived {
		return nil
	}
	in := launch.Linked(b.Packages[0].Path, b.Entry, b.TypeArgs)
	if in == nil {
		return nil
	}
	// A ring's source is stored, and outlives the build that it came from.
	if own, err := program.BundleOf(in); err != nil || own.Hash() != b.Hash() && (in.Handler == nil || own.Meaning() != b.Meaning()) {
		return nil
	}
	return in
}

// compile fills in Kernel or Ring.
func (e *Entry) compile(s *wire.Source) error {
	var err error
	b := decodeBundle(s)
	switch {
	case s.Fusion != nil:
		e.Kernel, err = compiler.Fuse(decodeFusion(s.Fusion, b.Derived))
	case e.linked != nil && e.linked.Handler == nil:
		e.Kernel, err = program.Compiled(e.linked)
	case !b.Derived && isRing(b):
		e.Ring, err = compiler.CompileRing(b)
	default:
		e.Kernel, err = compiler.Compile(b)
	}
	if err == nil && len(s.Derivative) > 0 {
		e.Kernel, err = e.Kernel.Derive(derive.Decode(s.Derivative))
	}
	if err != nil {
		if !errors.Is(err, kernels.ErrRefused) {
			err = fmt.Errorf("%w:\n%w", kernels.ErrRefused, err)
		}
		return err
	}
	if e.linked != nil && e.Ring != nil {
		e.Variables = program.Watch(e.Ring.Variables)
	} else if e.linked != nil {
		e.Variables = program.Watch(e.Kernel.Variables)
	}
	if e.Kernel != nil {
		for _, p := range e.Kernel.Params {
			e.Params = append(e.Params, gpu.Param{Offset: p.Offset, Slice: p.Slice, Size: p.Size, Read: p.Read, Written: p.Written})
			if e.linked != nil {
				e.repairs = append(e.repairs, boolRepairOf(p.Type))
			}
		}
	}
	return nil
}

// weigh estimates the memory that the entry keeps. A few lines can inline to
// thousands of instructions, or declare a large table.
func (e *Entry) weigh() int {
	weight := sourceWeight * len(e.Source)
	var p *ir.Program
	switch {
	case e.Kernel != nil:
		p = e.Kernel.Program()
	case e.Ring != nil:
		p = e.Ring.Program
	default:
		return weight
	}
	weight += nodeWeight * (ir.Count(p.Body) + len(p.Regions) + len(p.Sites))
	for _, r := range p.Regions {
		weight += len(r.Data)
	}
	for _, s := range p.Sites {
		weight += len(s.Text)
	}
	return weight
}

func isRing(b *source.Bundle) bool {
	_, entry, _ := b.Open() // compiling it reports the error
	return entry.Kind == source.Ring
}

// RunsOn returns nil if a device can run the code. Otherwise the error matches
// messages.ErrUnmetNeed and errors.ErrUnsupported, and another device may do.
func (e *Entry) RunsOn(device gpu.Info) (err error) {
	switch {
	case e.raw != nil:
		_, _, err = program.Prepare(e.raw, device, 0)
	case !device.Features.Has(gpu.Compiles) && e.linked == nil:
		err = fmt.Errorf("%w: device %s cannot compile %s, and the node's program does not have that version of it linked in; give the node a C compiler or a GPU", errors.ErrUnsupported, device.ID, e.Name)
	case e.Kernel != nil:
		_, err = program.DialectFor(device, e.Kernel.Float64, e.Kernel.Atomics64)
	default:
		_, err = program.DialectFor(device, e.Ring.Float64(), false)
	}
	if err == nil && !device.Features.Has(gpu.Compiles) {
		// The sender's variables have their initial values, so the fault is this device's alone.
		if changed := e.Variables.Check(); changed != nil {
			err = fmt.Errorf("%w: device %s would run the node's own copy of %s, where: %s", errors.ErrUnsupported, device.ID, e.Name, changed.Error())
		}
	}
	if err != nil {
		return fmt.Errorf("%w: %w", messages.ErrUnmetNeed, err)
	}
	return nil
}

// Handler returns a ring's Go function, for ring.Spec, or nil if this program lacks it.
func (e *Entry) Handler() linked.Handler {
	if e.linked == nil {
		return nil
	}
	handler, _ := e.linked.Handler.(linked.Handler)
	return handler
}

// A Launch is a message for a kernel in a catalogue. Its arguments came from
// outside, so binding it checks them against the kernel, also for device go.
type Launch struct {
	Entry *Entry
	Over  kernels.Extent
	// Args has one region for each of Entry.Params. A value is copied from Host. A
	// host slice must be aligned to 8 bytes, as Aligned makes it. For a linked
	// kernel, its bools that are neither 0 nor 1 become 1.
	Args []pool.Region
	// Group and SharedBytes are for raw code alone.
	Group       [3]int
	SharedBytes int
	// Log, unless nil, takes what the compiler said of raw code.
	Log *string
}

// BindLaunch makes Launch a kernels.Message.
func (m Launch) BindLaunch(l *kernels.Launch) {
	c, e := (*launch.Sealed)(l).Call(), m.Entry
	c.Name, c.Size, c.Err = e.Name, m.Over.Size(), m.Over.Err()
	switch {
	case e.Ring != nil:
		c.Fail(fmt.Errorf("%w: it is a ring, not a kernel", kernels.ErrMessage))
		return
	case len(m.Args) != len(e.Params):
		c.Fail(fmt.Errorf("%w: %d arguments for %d parameters", kernels.ErrMessage, len(m.Args), len(e.Params)))
		return
	case e.raw != nil:
		c.Kernel, c.Group, c.SharedBytes, c.Log = e.raw, m.Group, m.SharedBytes, m.Log
	case e.linked != nil:
		c.Kernel, c.Sent = e.linked, true
	default:
		c.Kernel = e.Kernel
	}
	for i, p := range e.Params {
		arg := m.Args[i]
		if err := e.checkArg(i, arg); err != nil {
			c.Fail(fmt.Errorf("%w: argument %s: %w", kernels.ErrMessage, e.ParamName(i), err))
			return
		}
		// A derivative does not check again the indexes that it reads again.
		if e.Kernel != nil && e.Kernel.Derivative != nil && p.Written && overlapsAnother(m.Args, i) {
			c.Fail(fmt.Errorf("%w: argument %s of a derivative is written, and shares memory with another", kernels.ErrMessage, e.ParamName(i)))
			return
		}
		if p.Slice {
			c.Args = append(c.Args, arg)
		} else {
			c.AddValue(arg.Host)
		}
		if e.repairs != nil && e.repairs[i] != nil && arg.Block == nil {
			e.repairs[i](c.Args[len(c.Args)-1].Host)
		}
	}
}
