// Package program takes the kernel of a launch message to the code that a driver
// loads, and a driver's fault back to the kernel's source.
package program

import (
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/printing"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/workitem"
	"github.com/granary/granary/kernels"
)

// A Program is a kernel prepared for one sort of device.
type Program struct {
	// Variables are those that were compiled in. The Go function reads them as they are.
	Variables Variables

	name     string
	params   []string
	compiled *compiler.Kernel // nil on a device that runs the Go function
	source   *launch.Source   // nil unless a person wrote the device's code
}

// Prepare translates the Kernel of a launch.Call for a device.
func Prepare(kernel any, device gpu.Info, lanes int) (*Program, gpu.Code, error) {
	if s, raw := kernel.(*launch.Source); raw {
		return fromSource(s, device)
	}
	if !device.Features.Has(gpu.Compiles) {
		switch k := kernel.(type) {
		case *launch.Instance:
			code, err := stagesOf(k).linked()
			return &Program{name: k.Name, params: k.Params}, code, err
		case *Fusion:
			return k.prepareLinked()
		}
	}
	k, err := Compiled(kernel)
	if err != nil {
		return nil, gpu.Code{}, err
	}
	dialect, err := DialectFor(device, k.Float64, k.Atomics64)
	if err != nil {
		return nil, gpu.Code{}, err
	}
	code := gpu.Code{Name: k.Name, Group: k.Group, UsesGroups: k.UsesGroups, Fast: k.Fast, ArgBytes: k.ArgBytes, PrivateBytes: k.PrivateBytes}
	for i, param := range k.Params {
		code.Params = append(code.Params, gpu.Param{
			Offset: param.Offset, Slice: param.Slice, Size: param.Size,
			Read: param.Read, Written: param.Written, Elementwise: k.Elementwise(i),
		})
	}
	if k.Prints != nil {
		code.Params = append(code.Params, gpu.Param{Offset: k.LogOffset, Slice: true, Size: printing.Word, Read: true, Written: true})
	}
	if !k.Loops {
		code.Work = max(1, k.Instructions)
	}
	c, err := k.Emit(compiler.Options{Dialect: dialect, Lanes: lanes})
	code.Source, code.ScratchBytes, code.Lanes = c.Source, c.ScratchBytes, c.Lanes
	p := fromKernel(k)
	if _, unlinked := kernel.(*compiler.Kernel); !unlinked {
		p.Variables = Watch(k.Variables)
	}
	return p, code, err
}

func fromKernel(k *compiler.Kernel) *Program {
	p := &Program{name: k.Name, compiled: k}
	for _, param := range k.Params {
		p.params = append(p.params, param.Name)
	}
	return p
}

// Param returns the name of the ith parameter after the Thread.
func (p *Program) Param(i int) string { return p.params[i] }

// Prints reports whether the code takes a log after the arguments of the message.
func (p *Program) Prints() bool { return p.compiled != nil && p.compiled.Prints != nil }

// Print writes out the log of a launch.
func (p *Program) Print(w io.Writer, log []byte) { printing.Write(w, p.name, p.compiled.Prints, log) }

// Check refuses arguments that do not have the layout that the code expects.
func (p *Program) Check(args []pool.Region) error {
	if len(args) != len(p.params) {
		return fmt.Errorf("%w: %d arguments for %d parameters", kernels.ErrMessage, len(args), len(p.params))
	}
	if p.compiled == nil {
		return nil
	}
	for i := range args {
		param := &p.compiled.Params[i]
		want := param.Size
		if param.Slice {
			want *= args[i].Len
		}
		if args[i].Bytes != want {
			return fmt.Errorf("%w: %s has %d bytes, and its type needs %d", kernels.ErrMessage, param.Name, args[i].Bytes, want)
		}
	}
	return nil
}

// Overlap reports whether a slice that the kernel may write shares memory with
// another in a way that needs work-items in order. Without the compiler, any slice may be written.
func (p *Program) Overlap(args []pool.Region) bool {
	for i := range args {
		for j := range i {
			if (p.writes(i) || p.writes(j)) && args[i].Overlaps(&args[j]) && !p.inPlace(args, i, j) {
				return true
			}
		}
	}
	return false
}

// inPlace reports whether two slices are one, and the kernel needs no order for that.
func (p *Program) inPlace(args []pool.Region, i, j int) bool {
	return p.compiled != nil && p.compiled.InPlace(i, j) && args[i].Is(&args[j])
}

// Access says what the kernel may do to the ith argument, if that is a slice.
// Without the compiler, it may do anything.
func (p *Program) Access(i int) (read, written bool) {
	return p.compiled == nil || p.compiled.Params[i].Read, p.writes(i)
}

func (p *Program) writes(i int) bool {
	if p.source != nil {
		return p.source.Code.Params[i].Written
	}
	return p.compiled == nil || p.compiled.Params[i].Written
}

var faultKinds = map[ir.FaultKind]kernels.FaultKind{
	ir.FaultIndex: kernels.FaultIndex, ir.FaultSlice: kernels.FaultSlice, ir.FaultLength: kernels.FaultSlice,
	ir.FaultDivide: kernels.FaultDivide, ir.FaultShift: kernels.FaultShift, ir.FaultNil: kernels.FaultNil,
	ir.FaultPanic: kernels.FaultPanic, ir.FaultNoRoom: kernels.FaultPanic,
}

// Explain turns a driver's fault into a *kernels.Fault, and returns any other
// error as it is.
func (p *Program) Explain(err error) error {
	if f, ok := errors.AsType[*workitem.Fault](err); ok {
		return &kernels.Fault{
			Kernel: p.name, File: f.File, Line: f.Line, Item: f.Item,
			Kind: kernels.FaultKind(f.Kind), Index: f.Index, Length: f.Length, Reason: f.Reason,
		}
	}
	f, ok := errors.AsType[*gpu.Fault](err)
	if !ok {
		return err
	}
	site, err := p.compiled.Site(f.Site)
	if err != nil {
		return fmt.Errorf("%w: %w", gpu.ErrFailed, err)
	}
	fault := &kernels.Fault{
		Kernel: p.compiled.NameAt(site), File: path.Base(site.Pos.Filename), Line: site.Pos.Line, Item: f.Item,
		Kind: faultKinds[site.Kind], Reason: site.Describe(f.A, f.B),
	}
	if fault.Kind == kernels.FaultIndex || fault.Kind == kernels.FaultSlice {
		fault.Index, fault.Length = int(f.A), int(f.B)
	}
	return fault
}
