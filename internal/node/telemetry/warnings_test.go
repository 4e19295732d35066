package telemetry

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary/internal/device/vitals"
	"github.com/granary/granary/internal/node/status"
	"github.com/granary/granary/memory"
)

func TestWarnings(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct {
		at   func(s *sighting, pool *int64, second int64)
		want string
	}{
		"quiet":            {func(*sighting, *int64, int64) {}, ""},
		"full pool":        {func(_ *sighting, pool *int64, _ int64) { *pool = 950 * mib }, "memory_pressure device d"},
		"full mailboxes":   {func(s *sighting, _ *int64, _ int64) { s.queued = 74 }, "memory_pressure mailboxes"},
		"full process":     {func(s *sighting, _ *int64, _ int64) { s.process.MemoryBytes = 95 }, "memory_pressure process"},
		"flapping":         {func(s *sighting, _ *int64, t int64) { s.queued = 74 * (1 - t/5%2) }, "memory_pressure mailboxes"},
		"leak under noise": {func(_ *sighting, pool *int64, t int64) { *pool = t*mib/60 + t%15*mib }, "leak device d"},
		"leak in a corner": {func(_ *sighting, pool *int64, t int64) { *pool = 500*mib + t*mib/60 }, "leak device d"},
		"a trickle":        {func(_ *sighting, pool *int64, t int64) { *pool = t }, ""},
		"rising peaks":     {func(_ *sighting, pool *int64, t int64) { *pool = t % 15 * t * 1000 }, ""},
		"levelling off":    {func(_ *sighting, pool *int64, t int64) { *pool = min(t, 400) * mib }, ""},
		"more grains":      {func(s *sighting, pool *int64, t int64) { s.activations, *pool = 10+t, (10+t)*mib }, ""},
		"goroutines":       {func(s *sighting, _ *int64, t int64) { s.process.Goroutines = int(t) }, "leak goroutines"},
	} {
		var log bytes.Buffer
		w := newWatch(slog.New(slog.NewTextHandler(&log, nil)))
		device := &vitals.Device{Unfreed: func() []memory.Origin { return []memory.Origin{{File: "book.go", Line: 7}} }}
		var standing []status.Warning
		for second := int64(0); second <= 14*60; second += 5 {
			s := sighting{queueLimit: 100, processLimit: 100, devices: []deviceSighting{{"d", memory.Stats{Limit: 1000 * mib}, device}}}
			c.at(&s, &s.devices[0].memory.InUse, second)
			standing = w.judge(time.Unix(second, 0), s)
		}
		got := ""
		for _, s := range standing {
			got += s.Kind + " " + s.Subject
		}
		if got != c.want || strings.Count(log.String(), "\n") != len(standing) || strings.Contains(got, "device") != strings.Contains(log.String(), "book.go:7") {
			t.Errorf("%s: warned of %q, and logged:\n%s", name, got, &log)
		}
	}
}
