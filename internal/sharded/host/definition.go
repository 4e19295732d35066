package host

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/remote/code"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/messages"
)

func definitionID(name string) store.RecordID { return store.RecordID{Class: store.Ring, Name: name} }

// readDefinition returns nil if there is no ring of that name.
func readDefinition(ctx context.Context, s store.Store, name string) (*sharded.Definition, error) {
	record, found, err := s.Get(ctx, sharded.RegistryKind, definitionID(name))
	if !found {
		return nil, err
	}
	d := new(sharded.Definition)
	return d, unsealJSON(record, d)
}

// compile checks an encoded program, trusting nothing about it.
func compile(ctx context.Context, catalogue *code.Catalogue, encoded []byte) (p sharded.Program, entries []*code.Entry, specs []ring.Spec, err error) {
	if err := json.Unmarshal(encoded, &p); err != nil || len(p.Members) > layout.MaxRings || p.Every <= 0 || p.Every > sharded.MaxEvery {
		return p, nil, nil, fmt.Errorf("%w: the ring's program is malformed", messages.ErrBadMessage)
	}
	for _, m := range p.Members {
		entry, err := catalogue.Add(ctx, m.Source)
		if err != nil {
			return p, nil, nil, err
		} else if entry.Ring == nil {
			return p, nil, nil, fmt.Errorf("%w: %s is not a ring", ring.ErrOptions, entry.Name)
		}
		s := ring.Spec{
			Code: entry.Ring, Linked: entry.Handler(), MaxKeyLen: m.MaxKeyLen, InitialKeys: m.InitialKeys, MaxKeys: m.MaxKeys,
			IdleExpiry: m.IdleExpiry, Sizes: m.Sizes, Buffers: map[string]pool.Region{},
		}
		for name, b := range m.Buffers {
			if b.Len < 0 || b.Len > sharded.MaxBufferBytes {
				return p, nil, nil, fmt.Errorf("%w: buffer %q has %d elements", messages.ErrBadMessage, name, b.Len)
			}
			s.Buffers[name] = pool.Region{Host: b.Bytes, Len: b.Len, Bytes: len(b.Bytes)}
		}
		entries, specs = append(entries, entry), append(specs, s)
	}
	return p, entries, specs, ring.Check(specs)
}

func programID(name, hash string, chunk int) store.RecordID {
	return store.RecordID{Key: "program " + name, Class: store.Ring, Name: fmt.Sprintf("%s %04d", hash, chunk)}
}

func readProgram(ctx context.Context, s store.Store, d *sharded.Definition) (encoded []byte, err error) {
	records, err := s.List(ctx, sharded.RegistryKind, programID(d.Name, d.Program, 0), d.Chunks)
	for i := 0; i < len(records) && err == nil; i++ {
		var body []byte
		body, err = unseal(records[i])
		encoded = append(encoded, body...)
	}
	if err == nil && sharded.HashOf(encoded) != d.Program {
		err = fmt.Errorf("%w: the store lacks the program of ring %q", messages.ErrBadState, d.Name)
	}
	return encoded, err
}
