// Package lograte bounds how fast outsiders can make a node write to its log.
package lograte

import (
	"context"
	"log/slog"
	"sync"
	"time"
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
	return slog.New(handler{log.Handler(), new(allowance)})
}

type allowance struct {
	mu      sync.Mutex
	repaid  time.Time // when the whole burst is available again
	dropped int
}

func (a *allowance) take(now time.Time) (dropped int, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.repaid.Before(now) {
		a.repaid = now
	}
	if a.repaid.Sub(now) > (Burst-1)*Every {
		a.dropped++
		return 0, false
	}
	dropped, a.dropped, a.repaid = a.dropped, 0, a.repaid.Add(Every)
	return dropped, true
}

type handler struct {
	slog.Handler
	*allowance
}

func (h handler) Handle(ctx context.Context, r slog.Record) error {
	if r.Level >= slog.LevelWarn {
		dropped, ok := h.take(time.Now())
		if !ok {
			return nil
		}
		if dropped > 0 {
			r = r.Clone()
			r.AddAttrs(slog.Int("suppressed", dropped))
		}
	}
	return h.Handler.Handle(ctx, r)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(attrs), h.allowance}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.Handler.WithGroup(name), h.allowance}
}
