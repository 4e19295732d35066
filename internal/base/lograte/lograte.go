// Package lograte bounds how fast outsiders can make a node write to its log.
package lograte

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	// Burst is how many records pass at once.
	Burst = 20
	// Every is how often one more passes after that.
	Every = time.Second
)

// Limit returns a logger that drops the warnings and errors beyond the rate. The
// next to pass says how many were dropped, under "suppressed". Lower levels are
// for debugging and always pass.
func Limit(log *slog.Logger) *slog.Logger {
	return slog.New(handler{log.Handler(), rate.NewLimiter(rate.Every(Every), Burst), new(atomic.Int64)})
}

type handler struct {
	slog.Handler
	limiter *rate.Limiter
	dropped *atomic.Int64
}

func (h handler) Handle(ctx context.Context, r slog.Record) error {
	if r.Level >= slog.LevelWarn {
		if !h.limiter.Allow() {
			h.dropped.Add(1)
			return nil
		}
		if dropped := h.dropped.Swap(0); dropped > 0 {
			r = r.Clone()
			r.AddAttrs(slog.Int64("suppressed", dropped))
		}
	}
	return h.Handler.Handle(ctx, r)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(attrs), h.limiter, h.dropped}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.Handler.WithGroup(name), h.limiter, h.dropped}
}
