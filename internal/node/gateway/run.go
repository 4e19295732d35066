package gateway

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"go/types"
	"math"
	"slices"
	"strings"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/compiler/typedjson"
	"github.com/granary/granary/internal/launch/gradient"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/remote/code"
	"github.com/granary/granary/internal/remote/lending"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/messages"
)

const (
	// maxArgs bounds the arguments of a run, in memory. A few bytes of JSON can ask for that.
	maxArgs = 32 << 20
	// maxRuns bounds the runs that hold arguments at once. More wait.
	maxRuns = 16
)

func (g *gateway) Run(ctx context.Context, r *wire.RunRequest) (*wire.RunResponse, error) {
	return g.runner(false)(ctx, r)
}

func (g *gateway) RunStream(stream wire.Granary_RunStreamServer) error {
	return each(stream, g.runner(false))
}

func (g *gateway) Grad(ctx context.Context, r *wire.RunRequest) (*wire.RunResponse, error) {
	return g.runner(true)(ctx, r)
}

// runner returns a handler that remembers the last kernel that it was given.
func (g *gateway) runner(grad bool) func(context.Context, *wire.RunRequest) (*wire.RunResponse, error) {
	var entry *code.Entry
	return func(ctx context.Context, r *wire.RunRequest) (_ *wire.RunResponse, err error) {
		if r.Kernel != nil || entry == nil {
			if entry, err = g.find(ctx, r, grad); err != nil {
				return nil, statusOf(err)
			}
		}
		response, err := g.run(ctx, entry, r, grad)
		return response, statusOf(err)
	}
}

func (g *gateway) find(ctx context.Context, r *wire.RunRequest, grad bool) (entry *code.Entry, err error) {
	switch k := r.Kernel.(type) {
	case *wire.RunRequest_Source:
		name, typeArgs := source.SplitName(r.Name)
		entry, err = g.catalogue.AddFile(ctx, k.Source, name, typeArgs, grad)
	case *wire.RunRequest_Hash:
		hash, bad := hex.DecodeString(k.Hash)
		if bad != nil {
			return nil, fmt.Errorf("%w: the hash %.80q is not hexadecimal", kernels.ErrMessage, k.Hash)
		}
		entry, err = g.catalogue.Find(ctx, hash)
	default:
		err = fmt.Errorf("%w: there is no kernel; give source and name, or hash", kernels.ErrMessage)
	}
	if err == nil && entry.Kernel == nil {
		err = fmt.Errorf("%w: %s is not a kernel in Go", kernels.ErrMessage, entry.Name)
	}
	return entry, err
}

func (g *gateway) deviceFor(entry *code.Entry, name string) (*actors.Device, error) {
	devices, err := lending.Named(g.devices, name)
	for _, d := range devices {
		unfit := entry.RunsOn(d.Info())
		if unfit == nil {
			return d, nil
		}
		err = errors.Join(err, unfit)
	}
	return nil, err
}

func (g *gateway) run(ctx context.Context, entry *code.Entry, r *wire.RunRequest, grad bool) (*wire.RunResponse, error) {
	if weighed := r.Adjoints != "" || len(r.BinaryAdjoints) > 0; weighed != grad {
		return nil, fmt.Errorf("%w: Grad needs adjoints, which weigh the results whose sum it differentiates, and Run takes none", kernels.ErrMessage)
	}
	m := code.Launch{Entry: entry, Over: code.Range(r.Over)}
	if err := m.Over.Err(); err != nil {
		return nil, fmt.Errorf("over: %w", err)
	}
	device, err := g.deviceFor(entry, r.Device)
	if err != nil {
		return nil, err
	}
	select {
	case g.places <- struct{}{}:
		defer func() { <-g.places }()
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting behind %d runs: %w", maxRuns, ctx.Err())
	}
	params, args, err := arguments(entry.Kernel, r)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", kernels.ErrMessage, err)
	}
	for i, arg := range args {
		m.Args = append(m.Args, pool.Region{Host: arg, Bytes: len(arg), Len: params[i].Elements(arg)})
	}
	var message kernels.Message = m
	var gradients [][]byte
	if grad {
		weights, err := adjoints(entry.Kernel, params, args, r)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", kernels.ErrMessage, err)
		}
		message, gradients = gradient.ByEveryFloat(m, entry.Kernel.Params, args, weights)
		defer g.catalogue.CountDerivatives(entry)
	}
	if err := device.Run(ctx, message); err != nil {
		return nil, err
	}
	var text boundedText
	if err := typedjson.WriteSlices(&text, params, args); err != nil {
		return nil, err
	}
	response := &wire.RunResponse{Slices: strings.TrimSpace(text.String()), Binary: map[string][]byte{}, Hash: entry.Hash.String(), Device: device.Info().ID}
	for i, p := range entry.Kernel.Params {
		if _, given := r.Binary[p.Name]; given && p.Written {
			response.Binary[p.Name] = args[i]
		}
	}
	if grad {
		err = addGradients(response, entry.Kernel, params, args, gradients, r)
	}
	return response, err
}

// arguments decodes a request's. A parameter that is given in binary has no name
// among those returned, and so no member in JSON.
func arguments(k *compiler.Kernel, r *wire.RunRequest) (params []typedjson.Param, args [][]byte, err error) {
	room := maxArgs
	for name, bytes := range r.Binary {
		i := slices.IndexFunc(k.Params, func(p compiler.Param) bool { return p.Name == name })
		if i < 0 || name == "" || name == "_" {
			return nil, nil, fmt.Errorf("binary: %s has no parameter %.80q", k.Name, name)
		}
		switch p := k.Params[i]; {
		case p.Slice && len(bytes) > 0 && (p.Size == 0 || len(bytes)%p.Size != 0):
			return nil, nil, fmt.Errorf("binary: %s has %d bytes, which is no whole number of elements of %d", name, len(bytes), p.Size)
		case !p.Slice && len(bytes) != p.Size:
			return nil, nil, fmt.Errorf("binary: %s has %d bytes, and its type needs %d", name, len(bytes), p.Size)
		}
		room -= len(bytes)
	}
	for _, p := range k.Params {
		t, err := typedjson.For(p.Type)
		if err != nil {
			return nil, nil, fmt.Errorf("parameter %s: %w", p.Name, err)
		}
		if _, given := r.Binary[p.Name]; given {
			p.Name = ""
		} else if !p.Slice && room >= 0 {
			room -= p.Size
		} else if leastText(p.Type) > transport.MaxPayload {
			return nil, nil, fmt.Errorf("%w: one element of %s is over %d bytes as JSON; give it in binary", messages.ErrTooLarge, p.Name, transport.MaxPayload)
		}
		params = append(params, typedjson.Param{Name: p.Name, Type: t, Slice: p.Slice, Path: p.Path})
	}
	if room < 0 {
		return nil, nil, fmt.Errorf("%w: the arguments are over the limit of %d bytes; run it in parts", messages.ErrTooLarge, maxArgs)
	}
	if args, err = typedjson.DecodeArgs([]byte(cmp.Or(r.Args, "{}")), params, room); err != nil {
		return nil, nil, fmt.Errorf("args: %w", err)
	}
	for i, p := range k.Params {
		if bytes, given := r.Binary[p.Name]; given {
			args[i] = code.Aligned(len(bytes))
			copy(args[i], bytes)
		}
	}
	return params, args, nil
}

// leastText is about the fewest bytes that a value takes as JSON. An element is put
// together in memory, and long names or arrays of nothing can make a small one vast.
func leastText(t types.Type) float64 {
	text := 2.0
	switch t := t.Underlying().(type) {
	case *types.Array:
		text += float64(t.Len()) * leastText(t.Elem())
	case *types.Struct:
		for field := range t.Fields() {
			text += float64(len(field.Name())) + leastText(field.Type())
		}
	}
	return min(text, math.MaxInt64)
}

type boundedText struct{ text strings.Builder }

func (b *boundedText) String() string { return b.text.String() }

func (b *boundedText) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > transport.MaxPayload {
		return 0, fmt.Errorf("%w: the kernel ran, but its slices are over %d bytes as JSON; give the large ones in binary", messages.ErrTooLarge, transport.MaxPayload)
	}
	return b.text.Write(p)
}
