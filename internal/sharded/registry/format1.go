package registry

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/format1"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/internal/sharded/serve"
)

// convert stores a ring's definition in the present format, once no node that reads only
// format 1 can have any of its shards. Each shard is converted when it is next loaded.
func (g *registry) convert(ctx context.Context, d *schema.Definition) error {
	_, err := g.Store.Update(ctx, store.ShardID{}, func(v store.View) (store.Change, error) {
		return placement.EvictAll(v, sharded.RegistryKind)
	})
	if err != nil {
		return fault.Busy(fmt.Errorf("ring %q is in format 1, and stays so while a node of the earlier release runs: %w", d.Name, err))
	}
	p, err := format1.ReadProgram(ctx, g.Store, d, func(data []byte) (*schema.Blob, error) {
		sum, piece := sha256.Sum256(data), uint64(0)
		b := &schema.Blob{Hash: hex.EncodeToString(sum[:]), Bytes: uint64(len(data))}
		for part := range slices.Chunk(data, sharded.PageBytes) {
			if _, err := g.Upload(ctx, d.Name, b, piece, part); err != nil {
				return nil, err
			}
			piece++
		}
		return b, nil
	})
	if err != nil {
		return serve.Retryable(err)
	} else if err := g.check(ctx, d.Name, p); err != nil {
		return err
	}
	d.Programs, d.Pardon = []*schema.Program{p}, d.Revision+1
	return g.save(ctx, d)
}

var errOlder = fmt.Errorf("%w: the cluster has been upgraded, and a program of the earlier release can now only send to and read the rings that it had; upgrade it", ring.ErrClosed)

// findOlder is find for a caller of version 1.
func (g *registry) findOlder(ctx context.Context, n format1.RingName) (*schema.Definition, error) {
	defer g.lock(n.Name)()
	d, err := g.read(ctx, n.Name)
	if err == nil && (d == nil || d.Format1 == nil || n.ID != "" && n.ID != d.Id) {
		err = errOlder
	}
	return d, err
}

func init() {
	type opened struct{ Definition *format1.Definition }
	format1.Handle(methods, "open", func(g *registry, ctx context.Context, r struct{ Name, Hash string }) (opened, error) {
		d, err := g.findOlder(ctx, format1.RingName{Name: r.Name})
		if err != nil {
			return opened{}, err
		} else if d.Format1.Program != r.Hash || d.Program().Id != 1 {
			return opened{}, errOlder
		}
		return opened{format1.Describe(d)}, nil
	})
	format1.Handle(methods, "change", func(g *registry, ctx context.Context, r struct {
		Ring          format1.RingName
		Pause, Resume bool
		Subscribe     *struct{}
		Hold          string
	},
	) (*format1.Definition, error) {
		d, err := g.findOlder(ctx, r.Ring)
		if err != nil {
			return nil, err
		} else if r.Pause || r.Resume || r.Subscribe != nil || r.Hold != "" {
			return nil, errOlder
		}
		return format1.Describe(d), nil
	})
	format1.Handle(methods, "enrol", func(g *registry, ctx context.Context, r format1.Position) (format1.Position, error) {
		return g.editOlder(ctx, r, func(p *schema.Position) error {
			p.Incarnation++
			return nil
		})
	})
	format1.Handle(methods, "advance", func(g *registry, ctx context.Context, r format1.Position) (format1.Position, error) {
		return g.editOlder(ctx, r, func(p *schema.Position) error {
			if r.Incarnation != p.Incarnation {
				return errReplaced(r.Producer)
			} else if r.Position >= p.Position && len(r.Counts) == len(p.Unstamped) {
				p.Position, p.Unstamped = r.Position, r.Counts
			}
			return nil
		})
	})
}

func (g *registry) editOlder(ctx context.Context, r format1.Position, f func(*schema.Position) error) (format1.Position, error) {
	request := &schema.PositionRequest{Ring: &schema.Ticket{Ring: r.Ring.Name, Id: r.Ring.ID}, Name: r.Producer}
	p, err := g.editPosition(ctx, request, func(d *schema.Definition, p *schema.Position) (*schema.Position, error) {
		if p.Incarnation == 0 {
			p.Unstamped = make([]uint64, d.Shards())
		} else if p.Stamp != nil || p.Unstamped == nil {
			return nil, errors.Join(errOlder, errReplaced(r.Producer))
		}
		return p, f(p)
	})
	r.Incarnation, r.Position, r.Counts = p.GetIncarnation(), p.GetPosition(), p.GetUnstamped()
	return r, err
}
