package main

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"flag"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/granary/granary/examples/internal/grid"
	"github.com/granary/granary/examples/montecarlo/ep"
	"github.com/granary/granary/gpu/opencl"
	"github.com/granary/granary/internal/testing/testenv"
)

var classes = flag.String("classes", "SWA", "the classes to check against their published answers")

func TestMain(m *testing.M) {
	grid.ServeIfNode()
	m.Run()
}

func montecarlo(t *testing.T, args string) (stdout, stderr string, err error) {
	var out, log bytes.Buffer
	err = run(t.Context(), grid.NewCommand("montecarlo", "", nil, &out, &log), strings.Fields(args))
	return out.String(), log.String(), err
}

// published returns the numbers in a class's row of a file.
func published(t *testing.T, file, class string) (numbers []float64) {
	t.Helper()
	text, err := os.ReadFile(testenv.Data(t, "npb-ep", file))
	if err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(bytes.NewReader(text)).ReadAll()
	for _, row := range rows {
		for _, cell := range row {
			if x, err := strconv.ParseFloat(cell, 64); err == nil && row[0] == class {
				numbers = append(numbers, x)
			}
		}
	}
	if err != nil || len(numbers) == 0 {
		t.Fatalf("%s has no class %s: %v", file, class, err)
	}
	return numbers
}

func check(t *testing.T, class, output string) {
	t.Helper()
	var got result
	if err := json.Unmarshal([]byte(output), &got); err != nil {
		t.Fatalf("%v in %q", err, output)
	}
	sums, counts := published(t, "verify.csv", class), published(t, "counts.csv", class)
	near := func(a, b float64) bool { return math.Abs(a/b-1) <= 1e-8 }
	right := got.Pairs == int64(sums[1]) && near(got.SumX, sums[2]) && near(got.SumY, sums[3])
	for k, count := range got.Counts {
		right = right && count == int64(counts[k])
	}
	if !right {
		t.Errorf("got %s; want %v and %v", output, sums, counts)
	}
}

var killed = regexp.MustCompile(`(?s)killed node-\d \(process \d+\) with SIGKILL at \d\d% .*done again: (\d|[1-4]\d) of 128 chunks.*\nnode +device +pairs\n(node-\d +\S+ +\d+\n){3}`)

func TestThePublishedAnswersOnOneNodeOnThreeAndThroughAKill(t *testing.T) {
	for class := range strings.SplitSeq(*classes, "") {
		t.Run(class, func(t *testing.T) {
			want, _, err := montecarlo(t, "--nodes 1 --class "+class)
			if err != nil {
				t.Fatal(err)
			}
			check(t, class, want)
			for _, args := range []string{"", "--kill-one"} {
				got, log, err := montecarlo(t, args+" --class "+class)
				if got != want || err != nil || killed.MatchString(log) != (args != "") {
					t.Errorf("%q: got %s, %v; want %s\n%s", args, got, err, want, log)
				}
			}
		})
	}
}

func TestExactDevicesGiveTheSameBits(t *testing.T) {
	testenv.Backend(t, opencl.Backend())
	testenv.Program(t, "cc")
	want, _, err := montecarlo(t, "--nodes 1 --device cpu")
	if err != nil || want == "" {
		t.Fatalf("device cpu gave %q and %v", want, err)
	}
	if got, _, err := montecarlo(t, "--nodes 1 --device opencl"); got != want || err != nil {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func TestWithNoCCompiler(t *testing.T) {
	// Class S would take plain Go many seconds under the race detector.
	ep.Classes["TINY"] = 1 << 17
	defer delete(ep.Classes, "TINY")
	compiled, _, errCompiled := montecarlo(t, "--class tiny --nodes 1")
	t.Setenv("PATH", t.TempDir())
	t.Setenv("CC", "")
	plain, log, err := montecarlo(t, "--class tiny --kill-one --device go")
	var got, want result
	if err := errors.Join(errCompiled, err, json.Unmarshal([]byte(plain), &got), json.Unmarshal([]byte(compiled), &want)); err != nil || !killed.MatchString(log) {
		t.Fatalf("got %v\n%s", err, log)
	}
	if got.Counts != want.Counts || math.Abs(got.SumX-want.SumX)+math.Abs(got.SumY-want.SumY) > 1e-9 {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBadFlagsGetOneMessage(t *testing.T) {
	for args, want := range map[string]string{
		"--class Z":                "want S, W, A or B",
		"A":                        "choose the size with --class",
		"--kill-one --nodes 1":     "give --nodes 2 or more",
		"--device none":            `"none"`,
		"--device none --kill-one": `"none"`,
	} {
		if out, log, err := montecarlo(t, args); out != "" || log != "" || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q, %q and %v; want %q", args, out, log, err, want)
		}
	}
}
