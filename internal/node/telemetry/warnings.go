package telemetry

import (
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/granary/granary/internal/base/meter"
	"github.com/granary/granary/internal/base/ram"
	"github.com/granary/granary/internal/device/vitals"
	"github.com/granary/granary/internal/node/status"
	"github.com/granary/granary/memory"
)

// The kinds of warning.
const (
	pressure   = status.MemoryPressure
	leak       = status.Leak
	slowKernel = status.SlowKernel
	stream     = status.StreamFails
)

var warningKinds = []string{pressure, leak, slowKernel, stream}

const (
	// Memory is under pressure at this share of its limit. Busy mailboxes get
	// only three quarters of theirs, so that has a lower mark.
	fullShare, queueShare = 0.9, 0.7
	// Less growth than this is not called a leak.
	leakBytes, leakGoroutines = 1 << 20, 100
	// slowFor is how long a verdict on a kernel stands.
	slowFor = 2 * time.Minute
	// remindEvery is the least time between log lines for one warning.
	remindEvery = 15 * time.Minute
)

// A sighting is what the warnings are judged from.
type sighting struct {
	queued, queueLimit int64
	process            status.Process
	processLimit       int64 // or 0 if unknown
	activations        int64
	devices            []deviceSighting
	streams            []status.Stream
}

type deviceSighting struct {
	id     string
	memory memory.Stats
	*vitals.Device
}

func look(node *status.Reporter) sighting {
	active, _, _ := node.Host.Counts()
	s := sighting{queued: node.Host.Queued(), queueLimit: node.Host.QueueLimit(), process: status.ReadProcess(), activations: int64(active)}
	for _, d := range node.Devices {
		s.devices = append(s.devices, deviceSighting{d.Info().ID, d.Stats().Memory, vitals.Of(d)})
	}
	s.streams, s.processLimit = node.Streams(), ram.Limit()
	return s
}

// A watch turns sightings into warnings. It reads no clock.
type watch struct {
	log    *slog.Logger
	trends map[string]*trend
	logged map[[2]string]time.Time // by kind and subject
}

func newWatch(log *slog.Logger) *watch {
	return &watch{log: log, trends: make(map[string]*trend), logged: make(map[[2]string]time.Time)}
}

func (w *watch) judge(now time.Time, s sighting) (standing []status.Warning) {
	warn := func(kind, subject, detail, remedy string) {
		standing = append(standing, status.Warning{Kind: kind, Subject: subject, Detail: detail, Remedy: remedy})
	}
	if detail, is := full(s.queued, s.queueLimit, queueShare); is {
		warn(pressure, "mailboxes", detail, "Add nodes, speed up the slowest handlers, or raise --queue-limit")
	}
	if detail, is := full(s.process.MemoryBytes, s.processLimit, fullShare); is {
		warn(pressure, "process", detail, "Let idle grains be deactivated, add nodes, or give the process more memory")
	}
	if grown := w.trend("goroutines").rise(now, int64(s.process.Goroutines), s.activations); grown >= leakGoroutines {
		warn(leak, "goroutines", fmt.Sprintf("%d more in %d minutes, and more each minute", grown, trendSpells),
			"Start with --pprof, and see where they wait in /debug/pprof/goroutine?debug=1")
	}
	for _, one := range s.streams {
		subject := fmt.Sprintf("ring %s, partition %d of %s", one.Ring, one.Partition, one.URL)
		if one.Output != "" {
			subject = fmt.Sprintf("ring %s, sink %s", one.Ring, one.URL)
		}
		if one.Error != "" {
			warn(stream, subject, one.Error, "Mend that, and it goes on by itself; or start the ring with other sources and sinks")
		}
	}
	for _, d := range s.devices {
		subject, holders := "device "+d.id, s.activations
		for _, r := range d.Rings.Sums() {
			holders += r.Keys
		}
		if detail, is := full(d.memory.InUse, d.memory.Limit, fullShare); is {
			warn(pressure, subject, detail, "Free buffers sooner, or add devices"+largest(d))
		}
		if grown := w.trend(subject).rise(now, d.memory.InUse, holders); grown >= leakBytes {
			warn(leak, subject, fmt.Sprintf("%s more in %d minutes, and more each minute", size(grown), trendSpells), "Free each buffer when it is done with"+largest(d))
		}
		for name, k := range d.Kernels.All() {
			if v := stillSlow(k, now); v != nil {
				warn(slowKernel, fmt.Sprintf("kernel %s on %s", name, d.id),
					fmt.Sprintf("%.1f times its usual time at that size: %v against %v", factor(v), v.Lately.Round(time.Microsecond), v.Usual.Round(time.Microsecond)),
					"Look for other work on the device, for throttling by heat or power, and for a change in the data")
			}
		}
	}
	w.report(now, standing)
	return standing
}

func full(used, limit int64, share float64) (detail string, is bool) {
	return fmt.Sprintf("%s of %s is in use", size(used), size(limit)), limit > 0 && float64(used) >= share*float64(limit)
}

// largest names the line whose buffers hold the most. That walks the whole pool.
func largest(d deviceSighting) string {
	if origins := d.Unfreed(); len(origins) > 0 {
		return fmt.Sprintf("; the most is held by those made at %s:%d", origins[0].File, origins[0].Line)
	}
	return ""
}

func (w *watch) trend(subject string) *trend {
	if w.trends[subject] == nil {
		w.trends[subject] = new(trend)
	}
	return w.trends[subject]
}

// report logs a warning once in remindEvery, even if it comes and goes.
func (w *watch) report(now time.Time, standing []status.Warning) {
	maps.DeleteFunc(w.logged, func(_ [2]string, at time.Time) bool { return now.Sub(at) >= remindEvery })
	for _, s := range standing {
		if key := [2]string{s.Kind, s.Subject}; w.logged[key].IsZero() {
			w.logged[key] = now
			w.log.Warn(s.Headline(), "warning", s.Kind, "subject", s.Subject, "detail", s.Detail, "remedy", s.Remedy)
		}
	}
}

func stillSlow(k *vitals.Kernel, now time.Time) *meter.Verdict {
	if v := k.Slow.Load(); v != nil && now.Sub(v.At) < slowFor {
		return v
	}
	return nil
}

func factor(v *meter.Verdict) float64 { return float64(v.Lately) / float64(max(v.Usual, 1)) }

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
