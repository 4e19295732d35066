package telemetry

import (
	"context"
	_ "embed"
	"encoding/json"
	"net/http"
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

var (
	//go:embed page/index.html
	indexHTML string
	//go:embed page/status.css
	statusCSS string
	//go:embed page/status.js
	statusJS string
	//go:embed page/charts.js
	chartsJS string
	//go:embed page/icon.svg
	iconSVG string
)

var pageFiles = map[string]file{
	"/{$}":        {"text/html; charset=utf-8", indexHTML},
	"/status.css": {"text/css; charset=utf-8", statusCSS},
	"/status.js":  {"text/javascript; charset=utf-8", statusJS},
	"/charts.js":  {"text/javascript; charset=utf-8", chartsJS},
	"/icon.svg":   {"image/svg+xml", iconSVG},
}

type file struct{ contentType, content string }

func (f file) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", f.contentType)
	_, _ = w.Write([]byte(f.content)) // a browser that has left needs no answer
}

// A view is the latest snapshot of the cluster. Each costs a request to every
// node, so however many watch, one is made at a time.
type view struct {
	sync.Mutex
	made    time.Time
	encoded []byte
}

func (m *Monitor) cluster(w http.ResponseWriter, r *http.Request) {
	encoded, err := m.view.of(context.WithoutCancel(r.Context()), m.node)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	file{"application/json", string(encoded)}.ServeHTTP(w, r)
}

func (v *view) of(ctx context.Context, node *status.Reporter) (encoded []byte, err error) {
	v.Lock()
	defer v.Unlock()
	if time.Since(v.made) < viewLife {
		return v.encoded, nil
	}
	encoded, err = json.Marshal(struct {
		status.Cluster
		Bounds []time.Duration `json:"latency_bounds_ns"`
	}{node.Cluster(ctx), meter.Bounds[:]})
	if err == nil {
		v.made, v.encoded = time.Now(), encoded
	}
	return encoded, err
}
