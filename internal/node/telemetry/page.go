package telemetry

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"net/http"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/granary/granary/internal/base/meter"
	"github.com/granary/granary/internal/node/status"
)

// contentPolicy lets the page load only its own files, and has the browser refuse
// any string that a script would have it parse as markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// viewLife is how long one snapshot serves all who watch the page.
const viewLife = 500 * time.Millisecond

//go:embed page
var pageFiles embed.FS

// contentTypes are given, since package mime takes the machine's word for them.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

// A file is one of the page's, by its name.
type file string

func (f file) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	content, _ := pageFiles.ReadFile(path.Join("page", string(f))) // it is built in
	w.Header().Set("Content-Type", contentTypes[path.Ext(string(f))])
	_, _ = w.Write(content) // a browser that has left needs no answer
}

// A view is the latest snapshot of the cluster, with one span of history. Each costs a request
// to every node, so however many watch, one is made at a time.
type view struct {
	sync.Mutex
	made    time.Time
	cluster status.Cluster
	history *status.History
}

func (m *Monitor) cluster(w http.ResponseWriter, r *http.Request) {
	name := cmp.Or(r.URL.Query().Get("span"), status.Spans[0].Name)
	span := slices.IndexFunc(status.Spans[:], func(s status.Span) bool { return s.Name == name })
	if span < 0 {
		http.Error(w, "span must be 5m, 1h or 12h", http.StatusBadRequest)
		return
	}
	page := struct {
		status.Cluster
		History *status.History `json:"history"`
		// Keys is set if the faults have their keys and reasons.
		Keys   bool            `json:"keys"`
		Bounds []time.Duration `json:"latency_bounds_ns"`
	}{Keys: m.access.readsRings(r), Bounds: meter.Bounds[:]}
	v := &m.views[span]
	v.Lock()
	if time.Since(v.made) >= viewLife {
		v.cluster, v.history = m.node.ClusterOver(context.WithoutCancel(r.Context()), span)
		v.made = time.Now()
		time.AfterFunc(viewLife, v.expire)
	}
	page.Cluster, page.History = v.cluster, v.history
	v.Unlock()
	if !page.Keys {
		page.Cluster = page.WithoutKeys()
	}
	encoded, err := json.Marshal(page)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(encoded) // a browser that has left needs no answer
}

// expire frees a snapshot that is too old to serve.
func (v *view) expire() {
	v.Lock()
	defer v.Unlock()
	if time.Since(v.made) >= viewLife {
		v.cluster, v.history = status.Cluster{}, nil
	}
}
