package kernelfile

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"go/build"
	"go/parser"
	"go/token"
	"go/version"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/mod/modfile"

	"github.com/granary/granary/internal/compiler/source"
)

// A module is what a file's go.mod says about the file's folder.
type module struct {
	dir, importPath, goVersion string
}

// findModule returns nil for a file outside all modules.
func findModule(file string) (*module, error) {
	dir, err := filepath.Abs(filepath.Dir(file))
	if err != nil {
		return nil, err
	}
	for root, below := dir, ""; ; root, below = filepath.Dir(root), path.Join(filepath.Base(root), below) {
		name := filepath.Join(root, "go.mod")
		if text, err := os.ReadFile(name); err == nil {
			mod, err := modfile.ParseLax(name, text, nil)
			if err != nil || mod.Module == nil {
				return nil, err
			}
			m := &module{dir: dir, importPath: path.Join(mod.Module.Mod.Path, below), goVersion: language("")}
			if mod.Go != nil {
				m.goVersion = language(mod.Go.Version)
			}
			return m, nil
		}
		if root == filepath.Dir(root) {
			return nil, nil
		}
	}
}

func language(goLine string) string {
	if goLine == "" {
		return "go1.16" // as the go command assumes
	}
	return version.Lang("go" + goLine)
}

// siblings returns the files that would be built with file, with their
// directives defused so that they add no entries.
func siblings(file source.File) (files []source.File) {
	dir, own := filepath.Split(file.Name)
	entries, _ := os.ReadDir(filepath.Clean(dir)) // without them, the error names what is undefined
	ownPackage := packageName(file)
	for _, e := range entries {
		name := e.Name()
		if name == own || filepath.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") && !strings.HasSuffix(own, "_test.go") {
			continue
		}
		if built, _ := build.Default.MatchFile(filepath.Clean(dir), name); !built {
			continue
		}
		if f, err := read(dir+name, maxSiblingBytes); err == nil && packageName(f) == ownPackage {
			f.Text = strings.NewReplacer("//granary:", "//granary ", "// granary:", "// granary ").Replace(f.Text)
			files = append(files, f)
		}
	}
	return files
}

func packageName(f source.File) string {
	syntax, err := parser.ParseFile(token.NewFileSet(), "", f.Text, parser.PackageClauseOnly)
	if err != nil {
		return ""
	}
	return syntax.Name.Name
}

// load prefers the module's source to what this program has linked, except for
// the packages that belong to the compiler.
func (m *module) load(ctx context.Context, importPath string) (source.Package, error) {
	if source.IsOurs(importPath) {
		return source.Library(importPath)
	}
	cmd := exec.CommandContext(ctx, "go", "list", "-find", "-json=Dir,GoFiles,Module", "--", importPath)
	var log bytes.Buffer
	cmd.Dir, cmd.Stderr = m.dir, &log
	out, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		if p, err := source.Library(importPath); err == nil {
			return p, nil
		}
		return source.Package{}, fmt.Errorf("finding package %s needs the go command; put it on PATH, or copy the helpers into the file", importPath)
	}
	var listed struct {
		Dir     string
		GoFiles []string
		Module  struct{ GoVersion string }
	}
	if err == nil {
		err = json.Unmarshal(out, &listed)
	}
	if err != nil {
		return source.Package{}, fmt.Errorf("go list %s: %w: %s", importPath, err, strings.Join(strings.Fields(log.String()), " "))
	}
	p := source.Package{Path: importPath, GoVersion: language(listed.Module.GoVersion)}
	for _, name := range listed.GoFiles {
		f, err := read(filepath.Join(listed.Dir, name), maxSiblingBytes)
		if err != nil {
			return source.Package{}, err
		}
		p.Files = append(p.Files, f)
	}
	return p, nil
}
