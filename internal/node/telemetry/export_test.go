package telemetry

import (
	"testing"
	"time"
)

// A Family describes one metric.
type Family struct {
	Sort   string
	Labels []string
}

func Families() map[string]Family {
	all := make(map[string]Family)
	for _, f := range families {
		all[f.name] = Family{f.sort, f.labels}
	}
	return all
}

// Hurry has the nodes that a test starts look for warnings often.
func Hurry(t *testing.T) {
	usual := lookEvery
	lookEvery = 20 * time.Millisecond
	t.Cleanup(func() { lookEvery = usual })
}
