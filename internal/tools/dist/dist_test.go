package main

import (
	"bytes"
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"time"
)

func TestAnArchiveDependsOnlyOnItsFilesContents(t *testing.T) {
	packed := func(text string, mode fs.FileMode, changed time.Time, more ...string) []byte {
		tree := fstest.MapFS{}
		for _, path := range append(more, "docs/a.md", "docs/b.md", "docs/c/d.md", "LICENSE") {
			tree[path] = &fstest.MapFile{Data: []byte(text), Mode: mode, ModTime: changed}
		}
		files, err := readTrees(tree, "docs", "LICENSE")
		if err != nil {
			t.Fatal(err)
		}
		archive, err := pack("granary", files)
		if err != nil {
			t.Fatal(err)
		}
		return archive
	}
	first := packed("one", 0o600, time.Now())
	if !bytes.Equal(first, packed("one", 0o775, time.Unix(1, 0), "docs/.DS_Store")) {
		t.Error("modes, times or hidden files changed the archive")
	}
	if bytes.Equal(first, packed("two", 0o600, time.Now())) {
		t.Error("other contents gave the same archive")
	}
}

func TestBadInputIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	output := t.TempDir()
	for _, c := range []struct{ version, platform, words string }{
		{"v1 -X main.x=y", "linux/amd64", "as in v1.2.3"},
		{"release/1", "linux/amd64", "as in v1.2.3"},
		{"v1.0.0", "linux/amd64 windows/amd64", "want one of linux/amd64"},
	} {
		if err := release(t.Context(), c.version, strings.Fields(c.platform), output); err == nil || !strings.Contains(err.Error(), c.words) {
			t.Errorf("%v: %v", c, err)
		}
	}
	if made, err := os.ReadDir(output); err != nil || len(made) > 0 {
		t.Error(made, err)
	}
}
