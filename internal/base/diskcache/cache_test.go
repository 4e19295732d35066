package diskcache

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestTrimKeepsWhatWasUsedLast(t *testing.T) {
	c := Cache(t.TempDir())
	for hours, name := range []string{workPrefix + "live", "a" + entrySuffix, "b" + entrySuffix, "c" + entrySuffix, workPrefix + "dead", "other"} {
		path := filepath.Join(string(c), name)
		if err := errors.Join(os.WriteFile(path, make([]byte, 10), 0o600), os.Chtimes(path, time.Time{}, time.Now().Add(-time.Duration(hours)*time.Hour))); err != nil {
			t.Fatal(err)
		}
	}
	c.trim(25)
	var left []string
	files, _ := os.ReadDir(string(c))
	for _, f := range files {
		left = append(left, f.Name())
	}
	if want := []string{"a.kernel", "b.kernel", "other", "work-live"}; !slices.Equal(left, want) {
		t.Errorf("left %v, want %v", left, want)
	}
}
