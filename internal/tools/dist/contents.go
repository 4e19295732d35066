package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	program = "granary"
	source  = "./cmd/node"
	stamp   = "github.com/granary/granary/internal/version.stamp"

	neverRun = `This program was cross-compiled for macOS and has NEVER BEEN RUN there.
It is not notarised. Run "granary doctor" before you rely on it.
`
)

var licenceName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)([-_].*)?(\.(md|txt))?$`)

type target struct{ system, processor string }

// contents returns an archive's files by their paths.
func (t target) contents(ctx context.Context, version string) (map[string][]byte, error) {
	files, err := readTrees(os.DirFS("."), "LICENSE", "README.md", "deploy", "docs")
	if err != nil {
		return nil, err
	}
	if t.system == "darwin" {
		files["NEVER-RUN.txt"] = []byte(neverRun)
	}
	if files[program], err = t.build(ctx, version); err != nil {
		return nil, err
	}
	files["THIRD-PARTY-LICENSES.txt"], err = t.licences(ctx)
	return files, err
}

// readTrees leaves out hidden files, which editors and file browsers drop.
func readTrees(root fs.FS, trees ...string) (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, tree := range trees {
		err := fs.WalkDir(root, tree, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && !strings.Contains(path, "/.") {
				files[path], err = fs.ReadFile(root, path)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// goTool overrides the builder's own settings, which would change the program.
func (t target) goTool(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Env = append(os.Environ(), "GOOS="+t.system, "GOARCH="+t.processor, "CGO_ENABLED=0", "GOAMD64=v1", "GOARM64=v8.0",
		"GOFLAGS=-trimpath -buildvcs=false", "GOEXPERIMENT=", "GOFIPS140=off", "GOWORK=off")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w", args[0], err)
	}
	return string(out), nil
}

func (t target) build(ctx context.Context, version string) ([]byte, error) {
	work, err := os.MkdirTemp("", "granary-dist")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(work)
	path := filepath.Join(work, program)
	if _, err := t.goTool(ctx, "build", "-ldflags=-s -w -X "+stamp+"="+version, "-o", path, source); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// licences gathers the terms of each module that is linked in, as most of them require.
func (t target) licences(ctx context.Context) ([]byte, error) {
	list, err := t.goTool(ctx, "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}", source)
	if err != nil {
		return nil, err
	}
	text := []byte("The program holds Go's standard library (https://go.dev/LICENSE) and the modules below.\n" +
		"\"go mod download MODULE@VERSION\" fetches the source of each.\n")
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(list))) {
		module, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.IsDir() || !licenceName.MatchString(e.Name()) })
		if len(entries) == 0 {
			text = fmt.Appendf(text, "\n==== %s has no licence file; see its source\n", module)
		}
		for _, entry := range entries {
			terms, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			if err != nil {
				return nil, err
			}
			text = fmt.Appendf(text, "\n==== %s: %s\n\n%s", module, entry.Name(), terms)
		}
	}
	return text, nil
}
