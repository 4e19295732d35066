package manual

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// standard is what a snippet may use of Go's library.
var standard = []string{"context", "errors", "fmt", "io", "iter", "log", "log/slog", "math", "math/bits", "net/http", "os", "testing", "time"}

// Each page becomes a package, and each of its Go blocks a file with the page's own
// line numbers. A block holds either declarations or statements. What it uses and
// does not declare is in testdata/context.txt.
func TestEverySnippetCompiles(t *testing.T) {
	t.Parallel()
	pages := slices.DeleteFunc(readPages(t), func(p page) bool { return p.path == tutorial }) // which is built and run
	for _, problem := range compile(t, pages) {
		t.Error(problem)
	}
}

func TestAWrongSnippetIsFoundWithItsLine(t *testing.T) {
	t.Parallel()
	wrong := parsePage("docs/wrong.md", "# Wrong\n```go\nunused := 1\nerr = device.Launch(ctx)\n```\n\n```go\nf(...)\n```\n")
	problems := compile(t, []page{wrong})
	if len(problems) != 2 || !strings.HasPrefix(problems[0], "docs/wrong.md:8:") || !strings.HasPrefix(problems[1], "docs/wrong.md:4: device.Launch undefined") {
		t.Errorf("got %q", problems)
	}
}

// compile returns what is wrong with the pages' Go.
func compile(t *testing.T, pages []page) (problems []string) {
	m := newModule(t, "example.com/manual")
	importable := map[string]string{} // paths by name
	for _, p := range slices.Concat(standard, slices.Collect(maps.Keys(publicPackages(t)))) {
		importable[path.Base(p)] = p
	}
	contexts := map[string]string{}
	for section := range strings.SplitSeq(read(t, "testdata", "context.txt"), "\n-- ") {
		name, text, _ := strings.Cut(section, " --\n")
		contexts[name] = text
	}

	var withGo []page
	for _, p := range pages {
		files := map[string]block{}
		for _, b := range p.blocks {
			if b.language == "go" {
				files[fmt.Sprintf("line%d.go", b.line)] = b
			}
		}
		if len(files) == 0 {
			continue
		}
		withGo = append(withGo, p)
		files["context.go"] = block{text: contexts["every page"] + contexts[p.path], line: 1}
		for name, b := range files {
			if text, err := asFile(p.path, b, importable); err != nil {
				problems = append(problems, err.Error())
			} else {
				m.write(filepath.Join(p.path, name), text)
			}
		}
	}
	m.generate()

	exports := map[string]string{}
	list := slices.AppendSeq([]string{"list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", "embed"}, maps.Values(importable))
	for line := range strings.Lines(m.goCommand(list...)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	set := token.NewFileSet()
	compiled := importer.ForCompiler(set, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for _, p := range withGo {
		problems = append(problems, typeCheck(t, set, compiled, p.path, filepath.Join(m.dir, p.path))...)
	}
	return problems
}

// asFile gives a block a package clause and its imports, and a function if it holds statements.
func asFile(name string, b block, importable map[string]string) (string, error) {
	const clause = "package page;"
	body := strings.Repeat("\n", b.line) + b.text
	file, err := parser.ParseFile(token.NewFileSet(), name, clause+body, 0)
	if err != nil {
		body = "func _() {" + body + "}\n"
		if file, err = parser.ParseFile(token.NewFileSet(), name, clause+body, 0); err != nil {
			return "", fmt.Errorf("%w; a block must be whole declarations or whole statements", err)
		}
	}
	imports := map[string]bool{}
	for node := range ast.Preorder(file) {
		if s, ok := node.(*ast.SelectorExpr); ok {
			if x, ok := s.X.(*ast.Ident); ok && importable[x.Name] != "" {
				imports[fmt.Sprintf("import %q;", importable[x.Name])] = true
			}
		}
	}
	return clause + strings.Join(slices.Sorted(maps.Keys(imports)), "") + body, nil
}

func typeCheck(t *testing.T, set *token.FileSet, compiled types.Importer, name, dir string) (problems []string) {
	config := types.Config{Importer: compiled, Error: func(err error) {
		e := err.(types.Error) //nolint:errorlint // the checker's own, never wrapped
		// A snippet may name a result to show what it is, and may hide a package's name.
		if strings.HasPrefix(e.Msg, "declared and not used") || strings.HasSuffix(e.Msg, "imported and not used") {
			return
		}
		at := set.Position(e.Pos)
		if file := filepath.Base(at.Filename); strings.HasPrefix(file, "line") {
			problems = append(problems, fmt.Sprintf("%s:%d: %s", name, at.Line, e.Msg))
		} else {
			problems = append(problems, fmt.Sprintf("%s, in its %s: %s", name, file, e.Msg))
		}
	}}
	_, _ = config.Check(name, set, parseFolder(t, set, dir, "*.go"), nil) // Error has had them all
	return problems
}

func parseFolder(t *testing.T, set *token.FileSet, dir, pattern string) (files []*ast.File) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if ok, _ := filepath.Match(pattern, entry.Name()); ok {
			file, err := parser.ParseFile(set, filepath.Join(dir, entry.Name()), nil, parser.ParseComments)
			if err != nil {
				t.Fatal(err)
			}
			files = append(files, file)
		}
	}
	return files
}
