package manual

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/granary/granary/internal/compiler/kernelgen"
	"github.com/granary/granary/internal/testing/testenv"
)

const self = "github.com/granary/granary"

// A page is a Markdown file.
type page struct {
	path   string // from the repository's root
	prose  string // the text, with a blank line for each line of a block
	blocks []block
}

// A block is fenced code.
type block struct {
	language, text string
	line           int // that of the opening fence
}

func parsePage(path, text string) page {
	p := page{path: path}
	var prose strings.Builder
	var open *block
	for i, line := range strings.SplitAfter(text, "\n") {
		language, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case fence && open == nil:
			open, line = &block{language: language, line: i + 1}, "\n"
		case fence:
			p.blocks, open, line = append(p.blocks, *open), nil, "\n"
		case open != nil:
			open.text += line
			line = "\n"
		}
		prose.WriteString(line)
	}
	p.prose = prose.String()
	return p
}

func readPage(t *testing.T, path string) page {
	return parsePage(path, read(t, testenv.Root(t), path))
}

func readPages(t *testing.T) (pages []page) {
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/internals/*.md"} {
		paths, err := filepath.Glob(filepath.Join(testenv.Root(t), pattern))
		if err != nil || paths == nil {
			t.Fatalf("no page matches %s: %v", pattern, err)
		}
		for _, path := range paths {
			pages = append(pages, readPage(t, filepath.Join(filepath.Dir(pattern), filepath.Base(path))))
		}
	}
	return pages
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// A module is a user's, in a temporary folder, and gets Granary from this checkout.
type module struct {
	t   *testing.T
	dir string
}

func newModule(t *testing.T, path string) module {
	testenv.Program(t, "go")
	m, root := module{t, t.TempDir()}, testenv.Root(t)
	m.write("go.sum", read(t, root, "go.sum"))
	m.write("go.mod", read(t, root, "go.mod"))
	m.goCommand("mod", "edit", "-module", path, "-require", self+"@v0.0.0", "-replace", self+"="+root)
	return m
}

func (m module) write(name, text string) {
	path := filepath.Join(m.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		m.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		m.t.Fatal(err)
	}
}

// generate checks every kernel, as go generate would.
func (m module) generate() {
	m.t.Helper()
	if err := kernelgen.Run(m.t.Context(), kernelgen.Options{Dir: m.dir, Patterns: []string{"./..."}}); err != nil {
		m.t.Fatal(err)
	}
}

func (m module) goCommand(args ...string) string {
	m.t.Helper()
	var log bytes.Buffer
	cmd := exec.CommandContext(m.t.Context(), "go", args...)
	cmd.Dir, cmd.Stderr = m.dir, &log
	out, err := cmd.Output()
	if err != nil {
		m.t.Fatalf("go %s: %v\n%s", args[0], err, &log)
	}
	return string(out)
}
