package cli

import (
	"net/http"

	"github.com/spf13/pflag"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/node/telemetry"
)

// monitoring is the flags of start that say how the node can be watched.
type monitoring struct {
	pprof    bool
	endpoint string
}

func (m *monitoring) declare(f *pflag.FlagSet) {
	f.BoolVar(&m.pprof, "pprof", false, "serve Go's profiles under /debug/pprof/ on the HTTP port")
	f.StringVar(&m.endpoint, "otlp-endpoint", "", "URL of an OpenTelemetry collector for traces, such as http://127.0.0.1:4318 (default $OTEL_EXPORTER_OTLP_ENDPOINT, or none)")
}

func (m *monitoring) handler(node *granary.Node) http.Handler {
	if monitor, ok := node.Handler().(*telemetry.Monitor); ok && m.pprof {
		return monitor.WithProfiles()
	}
	return node.Handler()
}
