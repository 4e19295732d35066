package main

import (
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// An event is a line of "go test -json".
type event struct{ Action, Package, Test, Output string }

// A report holds each test's output back until it knows that the test failed.
type report struct {
	out     io.Writer
	held    map[string]map[string][]string // by package and test; "" is the package itself
	skipped map[string][]string            // tests, by reason
	failed  []string
}

func newReport(out io.Writer) *report {
	return &report{out: out, held: map[string]map[string][]string{}, skipped: map[string][]string{}}
}

func (r *report) add(e event) {
	if e.Action == "build-output" {
		fmt.Fprint(r.out, e.Output)
		return
	}
	if r.held[e.Package] == nil {
		r.held[e.Package] = map[string][]string{}
	}
	held := r.held[e.Package]
	lines := held[e.Test]
	name := strings.TrimSpace(strings.TrimPrefix(e.Package, module) + " " + e.Test)
	switch e.Action {
	case "output":
		if !strings.HasPrefix(e.Output, "=== ") {
			held[e.Test] = append(lines, e.Output)
		}
		return
	case "pass":
		if e.Test == "" && len(lines) > 0 {
			fmt.Fprint(r.out, lines[len(lines)-1]) // ok, and the time
		}
	case "skip":
		if e.Test != "" { // a package with no tests has skipped nothing
			r.skip(lastMessage(lines), name)
		}
	case "fail":
		if e.Test == "" {
			// A panic or a timeout leaves its trace with a test that never ended.
			delete(held, "")
			for _, test := range slices.Sorted(maps.Keys(held)) {
				fmt.Fprint(r.out, strings.Join(held[test], ""))
			}
		}
		fmt.Fprint(r.out, strings.Join(lines, ""))
		r.failed = append(r.failed, name)
	default:
		return
	}
	delete(held, e.Test)
}

const module = "github.com/granary/granary/"

var logLine = regexp.MustCompile(`^\s+\S+\.go:\d+: (.+)`)

func lastMessage(lines []string) string {
	for _, line := range slices.Backward(lines) {
		if m := logLine.FindStringSubmatch(line); m != nil {
			return m[1]
		}
	}
	return "no reason given"
}

func (r *report) skip(reason, test string) { r.skipped[reason] = append(r.skipped[reason], test) }

func (r *report) summarize() {
	if len(r.failed) > 0 {
		fmt.Fprintf(r.out, "\nFailed:\n  %s\n", strings.Join(r.failed, "\n  "))
	}
	if len(r.skipped) == 0 {
		fmt.Fprintln(r.out, "\nNothing was skipped.")
		return
	}
	fmt.Fprintln(r.out, "\nSkipped:")
	for _, reason := range slices.Sorted(maps.Keys(r.skipped)) {
		tests := r.skipped[reason]
		fmt.Fprintf(r.out, "  %s: %s", reason, tests[0])
		if len(tests) > 1 {
			fmt.Fprintf(r.out, " and %d more", len(tests)-1)
		}
		fmt.Fprintln(r.out)
	}
}
