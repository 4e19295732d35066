package main

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	flagLine     = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)( \S+)?  `)
	routePattern = regexp.MustCompile(`"((?:GET|HEAD|POST|PUT|PATCH|DELETE) /[^" ]*)"`)
)

// listCommands asks the stock binary, whose tree of commands is not exported.
// The flags of start are also the variables and the keys of the config file.
func listCommands(ctx context.Context) ([]string, error) {
	work, err := os.MkdirTemp("", "granary-api")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(work)
	program := filepath.Join(work, "granary")
	if _, err := output(ctx, ".", "go", "build", "-o", program, "./cmd/node"); err != nil {
		return nil, err
	}
	var lines []string
	for queue := [][]string{{}}; len(queue) > 0; queue = queue[1:] {
		words := queue[0]
		help, err := output(ctx, work, program, slices.Concat(words, []string{"--help"})...)
		if err != nil {
			return nil, err
		}
		command := strings.TrimSpace("granary " + strings.Join(words, " "))
		lines = append(append(lines, command), flagsIn(command, help)...)
		if !strings.Contains(help, command+" [command]\n") {
			continue
		}
		offers, err := output(ctx, work, program, slices.Concat([]string{"__completeNoDesc"}, words, []string{""})...)
		if err != nil {
			return nil, err
		}
		for word := range strings.FieldsSeq(offers) {
			if !strings.HasPrefix(word, ":") { // the last line is for the shell
				queue = append(queue, slices.Concat(words, []string{word}))
			}
		}
	}
	return lines, nil
}

func flagsIn(command, help string) (lines []string) {
	_, flags, _ := strings.Cut(help, "\nFlags:\n")
	for _, match := range flagLine.FindAllStringSubmatch(flags, -1) {
		value := ""
		if match[3] != "" {
			value = " VALUE"
		}
		for _, name := range match[1:3] {
			if name != "" && match[2] != "--help" {
				lines = append(lines, command+" "+name+value)
			}
		}
	}
	return lines
}

// listRoutes finds the patterns in the source of the package that serves HTTP, since
// a ServeMux does not list its own.
func listRoutes(source fs.FS) (lines []string, err error) {
	files, err := fs.Glob(source, "*.go")
	for _, file := range slices.DeleteFunc(files, func(f string) bool { return strings.HasSuffix(f, "_test.go") }) {
		text, err := fs.ReadFile(source, file)
		if err != nil {
			return nil, err
		}
		for _, match := range routePattern.FindAllSubmatch(text, -1) {
			lines = append(lines, string(match[1]))
		}
	}
	return lines, err
}
