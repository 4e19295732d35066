package gateway

import (
	"context"
	"fmt"
	"go/types"
	"slices"

	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/compiler/typedjson"
	"github.com/granary/granary/internal/ring/fields"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded/producer"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/messages"
)

// maxDescription bounds a description. A few lines can declare a struct with millions of fields.
const maxDescription = 4 << 20

func (g *gateway) DescribeKernel(ctx context.Context, r *wire.RunRequest) (*wire.KernelDescription, error) {
	entry, err := g.find(ctx, r, false)
	if err != nil {
		return nil, statusOf(err)
	}
	var d describer
	description := new(wire.KernelDescription)
	for _, p := range entry.Kernel.Params {
		if p.Name != "" && p.Name != "_" {
			description.Parameters = append(description.Parameters, &wire.KernelDescription_Parameter{
				Name: p.Name, Type: d.describe(p.Type), Slice: p.Slice, Written: p.Written,
				InMatrix: len(p.Path) > 1 && source.MatrixElement(p.Path[len(p.Path)-2].Type()) != nil,
			})
		}
	}
	return description, statusOf(d.err)
}

func (g *gateway) DescribeRing(ctx context.Context, name *wire.RingName) (*wire.RingDescription, error) {
	d, err := producer.Describe(ctx, g.router, name.Ring)
	var of int
	if err == nil {
		of, err = producer.Choose(d, name.Handler)
	}
	if err != nil {
		return nil, refusal(fmt.Errorf("ring %.300q: %w", name.Ring, err))
	}
	description, err := describeRing(d.Id, d.Program().Members[of].Form)
	return description, refusal(err)
}

func describeRing(id string, f *schema.Form) (*wire.RingDescription, error) {
	var d describer
	description := &wire.RingDescription{
		Id: id, Handler: f.Handler, MaxKeyBytes: f.MaxKeyLen, EventTime: f.EventTime,
		State: d.spelt(f.State), Message: d.spelt(f.Message), Reply: d.spelt(f.Reply), Outputs: map[string]*wire.ValueType{},
	}
	for _, o := range outputsOf(f) {
		description.Outputs[o.Name] = d.spelt(o.Type)
	}
	if d.err != nil {
		return nil, d.err
	}
	message, _ := fields.Parse(f.Message) // it has been read once
	t, err := typedjson.ForMessage(message.Type, f.Handler)
	description.SeveralHandlers = err == nil && t.HasHandlers()
	return description, err
}

// outputsOf returns those that a program may consume.
func outputsOf(f *schema.Form) []*schema.Output {
	if late := f.OwnOutput(0, layout.LateOutput); late != nil {
		return append(slices.Clip(f.Outputs), late)
	}
	return f.Outputs
}

// A describer describes types, until its first error.
type describer struct {
	bytes int
	err   error
}

func (d *describer) spelt(spelling string) *wire.ValueType {
	l, err := fields.Parse(spelling)
	if err != nil {
		d.err = err
		return nil
	}
	return d.describe(l.Type)
}

func (d *describer) describe(t types.Type) *wire.ValueType {
	const typeBytes = 32
	if d.bytes += typeBytes; d.bytes > maxDescription {
		d.err = fmt.Errorf("%w: the types take over %d bytes to describe; use arrays in place of many fields", messages.ErrTooLarge, maxDescription)
		return nil
	}
	out := &wire.ValueType{Size: uint64(source.Sizes.Sizeof(t))}
	switch t := t.Underlying().(type) {
	case *types.Array:
		out.Element, out.Length = d.describe(t.Elem()), uint64(t.Len())
	case *types.Struct:
		for i, offset := range source.Sizes.Offsetsof(slices.Collect(t.Fields())) {
			if f := t.Field(i); f.Name() != "_" && d.err == nil {
				d.bytes += len(f.Name())
				out.Fields = append(out.Fields, &wire.ValueType_Field{Name: f.Name(), Offset: uint64(offset), Type: d.describe(f.Type())})
			}
		}
	case *types.Basic:
		switch t.Kind() {
		case types.Int:
			out.Scalar = "int64"
		case types.Uint, types.Uintptr:
			out.Scalar = "uint64"
		default:
			out.Scalar = types.Typ[t.Kind()].Name() // which is never byte or rune
		}
	}
	return out
}
