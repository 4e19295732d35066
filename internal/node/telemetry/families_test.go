package telemetry

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/granary/granary/internal/testing/testenv"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testenv.Root(t), path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheManualListsEveryMetric(t *testing.T) {
	listed := make(map[string]string)
	for _, row := range regexp.MustCompile("(?m)^\\| (`granary_.*?) \\|(.*?)\\|").FindAllStringSubmatch(read(t, "docs/telemetry.md"), -1) {
		for name := range strings.SplitSeq(row[1], ", ") {
			listed[strings.Trim(name, "`")] = strings.TrimSpace(strings.ReplaceAll(row[2], "`", ""))
		}
	}
	for _, f := range families {
		if labels, ok := listed[f.name]; !ok || labels != strings.Join(f.labels, ", ") {
			t.Errorf("docs/telemetry.md needs %s with the labels %v", f.name, f.labels)
		}
		delete(listed, f.name)
	}
	if len(listed) > 0 {
		t.Errorf("docs/telemetry.md lists what does not exist: %v", listed)
	}
}
