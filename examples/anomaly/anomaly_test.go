package main

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/granary/granary/examples/internal/grid"
	"github.com/granary/granary/gpu/opencl"
	"github.com/granary/granary/gpu/vulkan"
	"github.com/granary/granary/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	grid.ServeIfNode()
	m.Run()
}

func anomaly(t *testing.T, stdin string, args ...string) (stdout, stderr string, err error) {
	var out, log bytes.Buffer
	err = run(t.Context(), grid.NewCommand("anomaly", "", strings.NewReader(stdin), &out, &log), args)
	return out.String(), log.String(), err
}

// column reads one column of a CSV, which may be gzipped.
func column(t *testing.T, file, name string) (cells []string) {
	t.Helper()
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	r := csv.NewReader(bytes.NewReader(data))
	if zipped, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		r = csv.NewReader(zipped)
	}
	rows, err := r.ReadAll()
	if err != nil || !slices.Contains(rows[0], name) {
		t.Fatalf("%s has no column %s: %v", file, name, err)
	}
	for _, row := range rows[1:] {
		cells = append(cells, row[slices.Index(rows[0], name)])
	}
	return cells
}

func agree(t *testing.T, file string, got, want []string, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s has %d rows, want %d", file, len(got), len(want))
	}
	for i := range want {
		a, errA := strconv.ParseFloat(got[i], 64)
		b, errB := strconv.ParseFloat(want[i], 64)
		if errA != nil || errB != nil || !(math.Abs(a-b) <= tolerance) {
			t.Fatalf("%s, row %d: got %s, want %s", file, i+1, got[i], want[i])
		}
	}
}

// scorePublished runs on the published series, checks every score, and returns standard error.
func scorePublished(t *testing.T, flags string, onProgress func(grid.Cluster, int, int)) string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(testenv.Data(t, "nab", "series"), "*.gz"))
	if err != nil || len(files) != 14 {
		t.Fatalf("found %d series, %v; want 14", len(files), err)
	}
	var report bytes.Buffer
	dir, c := t.TempDir(), grid.NewCommand("anomaly", "", nil, io.Discard, &report)
	c.OnProgress = onProgress
	if err := run(t.Context(), c, slices.Concat(strings.Fields(flags), []string{"--out", dir}, files)); err != nil {
		t.Fatalf("%s: %v\n%s", flags, err, &report)
	}
	for _, file := range files {
		out := filepath.Join(dir, strings.TrimSuffix(filepath.Base(file), ".gz"))
		agree(t, out, column(t, out, "anomaly_score"), column(t, testenv.Data(t, "nab", "scores", filepath.Base(file)), "anomaly_score"), 1e-9)
		agree(t, out, column(t, out, "value"), column(t, file, "value"), 0)
		if !slices.Equal(column(t, out, "timestamp"), column(t, file, "timestamp")) {
			t.Fatalf("%s has other timestamps than its input", out)
		}
	}
	return report.String()
}

func TestMatchesThePublishedScores(t *testing.T) {
	for _, c := range []struct{ nodes, device string }{{"3", "auto"}, {"1", "go"}, {"1", "opencl"}, {"1", "vulkan"}} {
		switch c.device {
		case "opencl":
			testenv.Backend(t, opencl.Backend())
		case "vulkan":
			testenv.Lavapipe(t)
			testenv.Backend(t, vulkan.Backend())
		}
		if report := scorePublished(t, "--nodes "+c.nodes+" --device "+c.device, nil); !strings.Contains(report, "node-"+c.nodes) {
			t.Errorf("%v:\n%s", c, report)
		}
	}
}

func TestScoresHoldThroughAJoinAndADrain(t *testing.T) {
	t.Parallel()
	var joined, drained bool
	report := scorePublished(t, "--nodes 3", func(c grid.Cluster, done, total int) {
		var err error
		if !joined && done > total/4 {
			joined = true
			_, err = c.Join(t.Context())
		} else if !drained && done > total/2 {
			// All the others, or the few series might by chance be in none of the new node's shards.
			drained, err = true, errors.Join(c.Drain(t.Context(), "node-1"), c.Drain(t.Context(), "node-2"), c.Drain(t.Context(), "node-3"))
		}
		if err != nil {
			t.Error(err)
		}
	})
	if !regexp.MustCompile(`node-4 +\S+ +[1-9]`).MatchString(report) {
		t.Errorf("the node that joined scored nothing:\n%s", report)
	}
}

func TestScoresHoldThroughAKill(t *testing.T) {
	t.Parallel()
	report := scorePublished(t, "--kill-one", nil)
	var again, scored int
	found := regexp.MustCompile(`(?s)SIGKILL at 5\d% .*done again: (\d+) of .*had run (\d+)`).FindStringSubmatch(report)
	if found != nil {
		_, _ = fmt.Sscan(strings.Join(found[1:], " "), &again, &scored) // they are digits
	}
	if found == nil || again > scored {
		t.Errorf("more was done again than the killed node had done, or nothing says so:\n%s", report)
	}
}

func TestFindsTheSamplesSpikes(t *testing.T) {
	out, _, err := anomaly(t, "", "--nodes", "1")
	for _, spike := range []string{"10:00:00", "15:00:00", "20:00:00"} {
		if err != nil || !strings.Contains(out, spike) {
			t.Fatalf("no spike at %s: %v\n%s", spike, err, out)
		}
	}
}

func TestReadsStandardInput(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	if _, _, err := anomaly(t, "value,timestamp\n5,\"Jan 1, 2025\"\n5,Jan 2\n6,Jan 3\n", "--nodes", "2", "--out", dir, "-"); err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile(filepath.Join(dir, "stdin.csv"))
	if want := "timestamp,value,anomaly_score\n\"Jan 1, 2025\",5,0\nJan 2,5,0.5\nJan 3,6,1\n"; string(got) != want {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func TestBadInputWritesNothing(t *testing.T) {
	in, out := t.TempDir(), filepath.Join(t.TempDir(), "out")
	good := filepath.Join(in, "good.csv")
	if err := os.WriteFile(good, []byte("timestamp,value\na,1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		stdin, want string
		args        []string
	}{
		{"", "--out DIR", []string{good}},
		{"", "would overwrite", []string{"--out", in, good}},
		{"", "would both be written", []string{"--out", out, good, good + ".gz"}},
		{"", "missing.csv", []string{"--out", out, good, "missing.csv"}},
		{"timestamp,value\na,1\nb,high\n", "line 3", []string{"--out", out, good, "-"}},
		{"timestamp,value\na,1e200\n", "too large", []string{"--out", out, "-"}},
		{"timestamp,value\n9:00,1\n9:05,2\nTotal,3\n", `line 4: timestamp "Total" is not a time`, []string{"--out", out, "-"}},
		{"timestamp,value\n9:00,1\n9:05,2\n,3\n", "line 4", []string{"--out", out, "-"}},
		{"time,load\na,1\n", "timestamp", []string{"--out", out, "-"}},
	} {
		_, _, err := anomaly(t, c.stdin, c.args...)
		if _, statErr := os.Stat(out); err == nil || !strings.Contains(err.Error(), c.want) || statErr == nil {
			t.Errorf("%q: got %v, want %q and no output", c.args, err, c.want)
		}
	}
}
