// Command gotest runs "go test" on the packages that it is given, with the race
// detector where there is a C compiler and they have something for it to find.
// It prints what "go test" would, and ends by naming everything that was skipped,
// which "go test" does not show.
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "go test:", err)
		os.Exit(1)
	}
}

// sequential matches the packages that compute or run other programs, and share
// nothing between goroutines. The race detector would only make them slow. Those that run
// brokers, windows or Nexmark do share, but take three times as long with it: "make test-long" races them.
var sequential = regexp.MustCompile(`/(internal/(compiler.*|driver/cuda/nvrtc|testing/(conformance|randkernel|system/streams)|tools/api)|kernels/(kmath|std.*)|ringkernel/windows|examples/fraud|bench/(drafts|nexmark))$`)

// uncached matches sequential packages that test files outside their own module. Go
// does not look at such files before it repeats a result from its cache.
var uncached = regexp.MustCompile(`/internal/testing/system/(manual|outsider|python)$`)

func run(patterns []string) error {
	r := newReport(os.Stdout)
	listed, err := exec.Command("go", append([]string{"list", "-e"}, patterns...)...).Output()
	if err != nil {
		return fmt.Errorf("listing %q: %w", patterns, err)
	}
	race := canRace()
	if !race {
		if os.Getenv("CI") == "true" {
			return errors.New("the race detector needs cgo and a C compiler; CI may not skip it")
		}
		r.skip("the race detector needs cgo and a C compiler", "every test ran without it")
	}
	var raced, plain, fresh []string
	for p := range strings.FieldsSeq(string(listed)) {
		switch {
		case uncached.MatchString(p):
			fresh = append(fresh, p)
		case race && !sequential.MatchString(p):
			raced = append(raced, p)
		default:
			plain = append(plain, p)
		}
	}
	if len(raced)+len(plain)+len(fresh) == 0 {
		return fmt.Errorf("no package matches %q", patterns)
	}
	defer r.summarize()
	return errors.Join(r.test(raced, "-race"), r.test(plain), r.test(fresh, "-count=1"))
}

func (r *report) test(packages []string, flags ...string) error {
	if len(packages) == 0 {
		return nil
	}
	// "make lint" vets, and here it would be done again for each set of flags.
	cmd := exec.Command("go", slices.Concat([]string{"test", "-json", "-vet=off", "-timeout=15m"}, flags, packages)...)
	cmd.Stderr = os.Stderr
	events, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	return errors.Join(r.follow(events), cmd.Wait())
}

func canRace() bool {
	out, err := exec.Command("go", "env", "CGO_ENABLED", "CC").Output()
	env := strings.Fields(string(out))
	if err != nil || len(env) < 2 || env[0] != "1" {
		return false
	}
	_, err = exec.LookPath(env[1])
	return err == nil
}

func (r *report) follow(events io.Reader) error {
	lines := bufio.NewReader(events)
	for {
		line, err := lines.ReadBytes('\n')
		var e event
		if json.Unmarshal(line, &e) != nil {
			e = event{Action: "build-output", Output: string(line)} // show it as it is
		}
		r.add(e)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
