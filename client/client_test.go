package client_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestAClientLinksNothingThatOnlyANodeNeeds(t *testing.T) {
	const ours = "github.com/granary/granary/"
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", ".", "../grains/...", "../kernels/std", "../kernels/pipeline", "../kernels/query")
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil || !strings.Contains(string(out), ours+"grains/rings\n") {
		t.Fatalf("go list gave %v:\n%s", err, out)
	}
	for what, prefixes := range map[string][]string{
		"a store":              {ours + "cluster/store", "modernc.org/", "github.com/jackc/"},
		"gossip":               {"github.com/hashicorp/memberlist"},
		"the actor system":     {"github.com/asynkron/"},
		"a telemetry exporter": {"github.com/prometheus/", "go.opentelemetry.io/otel/exporters", "go.opentelemetry.io/otel/sdk"},
		"a back end":           {ours + "gpu/"},
	} {
		for path := range strings.FieldsSeq(string(out)) {
			for _, prefix := range prefixes {
				if strings.HasPrefix(path, prefix) {
					t.Errorf("a client links %s: %s", what, path)
				}
			}
		}
	}
}
