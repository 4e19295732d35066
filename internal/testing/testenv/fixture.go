package testenv

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"testing"
)

// DataDir returns a new data directory whose store is a gzipped SQLite file.
func DataDir(t testing.TB, packed string) string {
	t.Helper()
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	file, err := os.Open(packed)
	must(err)
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	must(err)
	database, err := io.ReadAll(unpacked)
	must(err)
	dir := t.TempDir()
	must(os.WriteFile(filepath.Join(dir, "state.db"), database, 0o600))
	return dir
}
