package format1

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/internal/sharded/serve"
	"github.com/granary/granary/messages"
)

// Handle adds a call of version 1, whose request and reply are JSON.
func Handle[T, Request, Reply any](methods serve.Methods[T], name string, f func(T, context.Context, Request) (Reply, error)) {
	methods[serve.Method{Protocol: Protocol, Name: name}] = func(on T, ctx context.Context, payload []byte) ([]byte, error) {
		var request Request
		if err := json.Unmarshal(payload, &request); err != nil {
			return nil, fmt.Errorf("%w: %w", messages.ErrBadMessage, err)
		}
		reply, err := f(on, ctx, request)
		if err != nil {
			return nil, err
		}
		return json.Marshal(reply)
	}
}

// Describe returns a definition as version 1 has it.
func Describe(d *schema.Definition) *Definition {
	old := &Definition{Name: d.Name, ID: d.Id, Version: d.Revision, Shards: d.Shards(), Sends: d.Sends, Paused: d.Paused}
	for _, m := range d.Program().GetMembers() {
		f := m.Form
		old.Forms = append(old.Forms, form{f.Handler, f.State, f.Message, f.Reply, f.MaxKeyLen, f.StateBytes})
	}
	return old
}

// Signature is what a frame of version 1 says of the program that it is for.
func Signature(p *schema.Program) uint64 {
	sum := xxhash.New()
	for _, m := range p.GetMembers() {
		fmt.Fprintln(sum, m.Form.State, m.Form.Message, m.Form.Reply, m.Form.MaxKeyLen)
	}
	return sum.Sum64()
}

// DecodeFrame returns a frame and its signature.
func DecodeFrame(payload []byte) (*schema.Frame, uint64, error) {
	r, f := reader{rest: payload}, new(schema.Frame)
	_, signature, _ := r.number(), r.number(), r.number()
	for len(r.rest) > 0 {
		s := &schema.Section{Shard: r.small(), Producer: r.text(), Incarnation: r.number(), Covered: r.number(), Heard: r.number()}
		for n := r.count(); n > 0 && !r.failed; n-- {
			s.Batches = append(s.Batches, r.batch())
		}
		f.Sections = append(f.Sections, s)
	}
	if r.failed {
		return nil, 0, fmt.Errorf("%w: a frame is cut short or malformed", messages.ErrBadMessage)
	}
	return f, signature, nil
}

// EncodeReceipts returns the answer to a frame.
func EncodeReceipts(all []*schema.Receipt) []byte {
	var w writer
	for _, c := range all {
		w.numbers(uint64(c.Verdict))
		w.bytes([]byte(c.Reason))
		w.numbers(c.Count, c.Saved, uint64(len(c.Answers)))
		for _, a := range c.Answers {
			w.numbers(a.First, uint64(a.Count), uint64(a.Repeats))
			w.bytes(a.Replies)
			w.failures(a.Failures)
		}
	}
	return w
}

// EncodeFaults returns the answer to a call for faults.
func EncodeFaults(all []*schema.Failure, wait bool) []byte {
	var w writer
	if wait {
		w.numbers(uint64(min(len(all), 1)))
	} else {
		w.failures(all)
	}
	return w
}
