package lending

import (
	"context"
	"fmt"
	"math"

	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/remote/code"
	"github.com/granary/granary/kernels"
)

// Launch implements wire.DevicesServer.
func (l *Lender) Launch(ctx context.Context, r *wire.LaunchRequest) (*wire.LaunchResponse, error) {
	s, err := l.session(ctx, r.Session)
	if err != nil {
		return nil, err
	}
	m, err := l.message(ctx, s, r)
	if err != nil {
		return nil, err
	}
	var log string
	m.Log = &log
	if err := s.during(ctx, func(ctx context.Context) error { return s.device.Run(ctx, m) }); err != nil {
		return nil, err
	}
	response := &wire.LaunchResponse{Log: []byte(log)}
	for i, p := range m.Entry.Params {
		if !p.Written {
			continue
		}
		if response.Written = append(response.Written, uint32(i)); m.Args[i].Block == nil {
			response.Contents = append(response.Contents, m.Args[i].Host)
		}
	}
	return response, nil
}

func (l *Lender) message(ctx context.Context, s *session, r *wire.LaunchRequest) (m code.Launch, err error) {
	entry, err := l.catalogue.Find(ctx, r.Hash)
	if err != nil {
		return m, err
	}
	m = code.Launch{Entry: entry, Over: code.Range(r.Over), SharedBytes: int(r.SharedBytes)}
	for i := range min(len(r.Group), len(m.Group)) {
		m.Group[i] = int(r.Group[i])
	}
	if err = entry.RunsOn(s.device.Info()); err == nil {
		m.Args, err = s.arguments(entry, r)
	}
	if err != nil {
		return m, fmt.Errorf("kernel %s: %w", entry.Name, err)
	}
	return m, nil
}

func (s *session) arguments(entry *code.Entry, r *wire.LaunchRequest) ([]pool.Region, error) {
	if len(r.Args) != len(entry.Params) {
		return nil, fmt.Errorf("%w: %d arguments for %d parameters", kernels.ErrMessage, len(r.Args), len(entry.Params))
	}
	inline, args, returned := code.Aligned(len(r.Inline)), make([]pool.Region, len(r.Args)), 0
	copy(inline, r.Inline)
	for i, arg := range r.Args {
		var err error
		if at := arg.Stretch; at.GetBuffer() != 0 {
			args[i], err = s.region(at)
		} else if err = within(at, len(inline)); err == nil {
			args[i] = pool.HostRegion(inline[at.GetOffset():][:at.GetBytes()])
			if entry.Params[i].Slice {
				returned += args[i].Bytes
			}
		}
		switch {
		case err != nil:
			return nil, fmt.Errorf("argument %s: %w", entry.ParamName(i), err)
		case arg.Length > math.MaxInt:
			return nil, fmt.Errorf("%w: argument %s cannot have %d elements", kernels.ErrMessage, entry.ParamName(i), arg.Length)
		case returned > wire.MaxInline:
			return nil, fmt.Errorf("%w: slices of more than %d bytes in all must be in buffers", kernels.ErrMessage, wire.MaxInline)
		}
		args[i].Len = int(arg.Length)
	}
	return args, nil
}
