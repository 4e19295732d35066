// Package telemetry is what a node shows over HTTP: its health, its metrics and
// its status page. It also watches the node for trouble that is on its way.
package telemetry

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/granary/granary/internal/base/lograte"
	"github.com/granary/granary/internal/base/meter"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/node/status"
)

// maxScrapes bounds the requests for metrics that are served at once.
const maxScrapes = 8

// lookEvery is the pause between looks for warnings.
const lookEvery = 5 * time.Second

// A Monitor is one node's http.Handler.
type Monitor struct {
	node      *status.Reporter
	ready     func() error
	access    Access
	routes    func() http.Handler // made on first use, since many nodes never serve it
	ringNames meter.Table[struct{}]
	views     [len(status.Spans)]view

	stop     context.CancelFunc
	watching sync.WaitGroup
}

// Start begins to watch a node, until Close.
func Start(node *status.Reporter, ready func() error, access Access, log *slog.Logger) *Monitor {
	m := &Monitor{node: node, ready: ready, access: access}
	m.routes = sync.OnceValue(m.route)
	ctx, stop := context.WithCancel(context.Background())
	m.stop = stop
	w := newWatch(lograte.Limit(log))
	m.watching.Go(func() {
		wait.Every(ctx, lookEvery, nil, func() { node.Warnings.Store(new(w.judge(time.Now(), look(node)))) })
	})
	m.watching.Go(func() { node.Record(ctx) })
	return m
}

// Close ends the watching. Requests are still answered.
func (m *Monitor) Close(ctx context.Context) error {
	m.stop()
	if err := wait.Group(ctx, &m.watching); err != nil {
		return fmt.Errorf("a device has not given its counts: %w", err)
	}
	return nil
}

func (m *Monitor) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.routes().ServeHTTP(w, r) }

func (m *Monitor) route() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collector{m})

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", m.readiness)
	mux.Handle("GET /metrics", m.access.Guard(promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})))
	mux.Handle("GET /status.json", m.access.Guard(http.HandlerFunc(m.cluster)))
	files, _ := pageFiles.ReadDir("page") // it is built in
	for _, f := range files {
		mux.Handle(http.MethodGet+" /"+strings.Replace(f.Name(), "index.html", "{$}", 1), m.access.Guard(file(f.Name())))
	}
	return mux
}

// readiness answers anybody, as a probe has no certificate. The reason may name
// the store's host, and is not for anybody.
func (m *Monitor) readiness(w http.ResponseWriter, r *http.Request) {
	switch err := m.ready(); {
	case err == nil:
		fmt.Fprintln(w, "ok")
	case m.access.refusal(r) != "":
		http.Error(w, "not ready", http.StatusServiceUnavailable)
	default:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}
