package remote

import (
	"fmt"

	"github.com/granary/granary/internal/base/spans"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/remote/code"
	"github.com/granary/granary/messages"
)

const (
	// spanAlign is the alignment of the widest element.
	spanAlign = 8
	// maxInlineSpan is the size beyond which host slices go ahead of their launch, in
	// a buffer. That takes more round trips and fewer copies.
	maxInlineSpan = 256 << 10
)

// A place is where an argument lies on the node. Buffer 0 is the request itself.
type place struct {
	buffer uint64
	offset int
}

// send makes one launch, given the places of the arguments that are in buffers.
func (q *sequence) send(c *code.Code, call *launch.Call, places []place) (err error) {
	ctx, done := q.d.during(q.ctx)
	defer done()
	if spans.Within(ctx) {
		var span spans.Span
		ctx, span = spans.Start(ctx, spans.Client, "launch "+call.Name)
		span.Text("kernel", call.Name)
		defer func() { span.End(err) }()
	}
	var temporary []pool.Region
	defer func() {
		for _, r := range temporary {
			q.Free(r)
		}
	}()
	request, staged, err := q.request(c, call, places, func(bytes int) (pool.Region, error) {
		r, err := q.Alloc(bytes)
		if err == nil {
			temporary = append(temporary, r)
		}
		return r, err
	})
	if err != nil {
		return err
	}
	request.Session = q.d.session
	var response *wire.LaunchResponse
	err = c.With(ctx, q.d.channel, func() (err error) {
		if response, err = q.d.stub.Launch(ctx, request); err != nil && q.ctx.Err() == nil {
			err = launchError{err}
		}
		return err
	})
	if err != nil {
		return q.d.explain(err)
	}
	if call.Log != nil {
		*call.Log = string(response.Log)
	}
	return q.collect(response, call.Args, staged)
}

// request describes a launch. Large host slices go ahead, to memory from alloc, and staged has those copies.
func (q *sequence) request(c *code.Code, call *launch.Call, places []place, alloc func(bytes int) (pool.Region, error)) (request *wire.LaunchRequest, staged []pool.Region, err error) {
	request = &wire.LaunchRequest{Hash: c.Hash[:], SharedBytes: uint32(min(call.SharedBytes, 1<<31))}
	for i := range call.Size {
		request.Over, request.Group = append(request.Over, int64(call.Size[i])), append(request.Group, uint32(min(call.Group[i], 1<<31)))
	}
	staged = make([]pool.Region, len(call.Args))
	room := wire.MaxInline
	// Host slices that overlap here must overlap there.
	for _, span := range pool.Spans(call.Args) {
		first := span.Parts[0]
		if call.Args[first.Index].Block != nil {
			continue
		}
		lead := (call.Args[first.Index].Misalignment(spanAlign) - first.Offset) & (spanAlign - 1)
		isValue := call.Args[first.Index].Len == 0
		if cost := span.Bytes * len(span.Parts); isValue || span.Bytes <= maxInlineSpan && cost <= room {
			if !isValue {
				room -= cost
			}
			start := (len(request.Inline)+spanAlign-1)&^(spanAlign-1) + lead
			request.Inline = append(request.Inline, make([]byte, start+span.Bytes-len(request.Inline))...)
			for _, part := range span.Parts {
				places[part.Index].offset = start + part.Offset
				copy(request.Inline[start+part.Offset:], call.Args[part.Index].Host)
			}
			continue
		}
		whole, err := alloc(lead + span.Bytes)
		if err != nil {
			return nil, nil, err
		}
		at, err := q.stretch(whole)
		if err != nil {
			return nil, nil, err
		}
		for _, part := range span.Parts {
			arg := call.Args[part.Index]
			staged[part.Index] = pool.Region{Block: whole.Block, Offset: lead + part.Offset, Bytes: arg.Bytes}
			places[part.Index] = place{at.Buffer, lead + part.Offset}
			if err := q.Copy(staged[part.Index], arg); err != nil {
				return nil, nil, err
			}
		}
	}
	for i, arg := range call.Args {
		at := &wire.Stretch{Buffer: places[i].buffer, Offset: uint64(places[i].offset), Bytes: uint64(arg.Bytes)}
		request.Args = append(request.Args, &wire.Argument{Stretch: at, Length: uint64(arg.Len)})
	}
	return request, staged, nil
}

// stretch returns the node's name for a region of this device.
func (q *sequence) stretch(r pool.Region) (*wire.Stretch, error) {
	memory, err := q.held.Acquire(r.Block, q.d.pool)
	if err != nil {
		return nil, err
	}
	defer r.Block.Release()
	return memory.(allocation).stretch(r.Offset, r.Bytes), nil
}

// collect brings back the host slices that the kernel may have written.
func (q *sequence) collect(response *wire.LaunchResponse, args, staged []pool.Region) error {
	contents := response.Contents
	for _, i := range response.Written {
		switch {
		case int(i) >= len(args):
			return fmt.Errorf("%w: %v speaks of argument %d of %d", messages.ErrBadMessage, q.d, i+1, len(args))
		case args[i].Block != nil:
		case staged[i].Block != nil:
			if err := q.Copy(args[i], staged[i]); err != nil {
				return err
			}
		case len(contents) == 0 || len(contents[0]) != args[i].Bytes:
			return fmt.Errorf("%w: %v did not send argument %d back whole", messages.ErrBadMessage, q.d, i+1)
		default:
			copy(args[i].Host, contents[0])
			contents = contents[1:]
		}
	}
	return nil
}
