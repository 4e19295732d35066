package cli

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/granary/granary/internal/testing/testenv"
)

const kernelSource = `package anything

import "github.com/granary/granary/kernels"

//granary:kernel
func Saxpy(t kernels.Thread, a float32, x, y []float32) {
	y[t.X()] += a * x[t.X()]
}

//granary:kernel
func Place[T int64 | uint8](t kernels.Thread, base T, v []T) {
	v[t.X()+t.Y()*t.SizeX()] = base + T(t.Y())
}

//granary:kernel
func Count(t kernels.Thread, n []int) { n[0]++ }

//granary:kernel
func Spin(t kernels.Thread) {
	for {
	}
}
`

const saxpy = `k.go Saxpy --over 2 --args {"a":2,"x":[0.1,"+Inf"],"y":{"len":2}}`

// inKernelFolder moves to a folder with no module, and starts an empty cache.
func inKernelFolder(t *testing.T) {
	t.Helper()
	testenv.Program(t, "cc")
	t.Chdir(t.TempDir())
	t.Setenv("GRANARY_CACHE_DIR", t.TempDir())
	for name, text := range map[string]string{
		"k.go":      kernelSource,
		"bad.go":    kernelSource + "\n//granary:kernel\nfunc Bad(t kernels.Thread) { _ = map[int]int{} }\n",
		"ring.go":   "package p\nimport \"github.com/granary/granary/ringkernel\"\n//granary:ring\nfunc Sum(c ringkernel.Context, s *int, m int) int { *s += m; return *s }",
		"args.json": "\ufeff{\"a\": 1,\r\n\"x\": [1],\r\n\"y\": [2]}\r\n",
		"bad.json":  "{\"a\": 1,\n\"x\": [1, true]}",
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func runKernel(t *testing.T, line string) (status int, stdout, stderr string) {
	return runCommand(t, strings.Fields("kernel "+line)...)
}

func TestKernelCommands(t *testing.T) {
	inKernelFolder(t)
	for line, want := range map[string]string{
		"run " + saxpy: `{"x":[0.1,"+Inf"],"y":[0.2,"+Inf"]}` + "\n",
		"run k.go Saxpy --over 1 --device cpu --args @args.json":                      `{"x":[1],"y":[3]}`,
		"run bad.go Saxpy --over 0 --args @args.json":                                 `{"x":[1],"y":[2]}`,
		`run k.go Place[int64] --over 1,2 --args {"base":9007199254740993,"v":[0,0]}`: `{"v":[9007199254740993,9007199254740994]}`,
		"emit k.go Saxpy --lanes 8":                                                   "LANES 8\n",
		"emit k.go Saxpy --dialect hip":                                               "__lane_id",
		"emit k.go Saxpy --dialect cuda":                                              "__global__",
		"emit k.go Saxpy --dialect ir":                                                "// k.go:7 index",
		"check ring.go":                                                               "Sum: ok",
		"check k.go":                                                                  "work-items run in lanes\nCount: ok\n",
		"check " + saxpy:                                                              "Saxpy: no race or fault in 2 work-items",
		"verify --device cpu " + saxpy:                                                "cpu (lanes: 64): 3 of 3 runs alike; same as the interpreter",
		"profile --runs 3 " + saxpy:                                                   "16 B read, 8 B written",
	} {
		if status, stdout, stderr := runKernel(t, line); status != 0 || stderr != "" || !strings.Contains(stdout, want) {
			t.Errorf("%s: got %d %q %q, want %q", line, status, stdout, stderr, want)
		}
	}
}

func TestKernelCommandsFailWithOneMessage(t *testing.T) {
	inKernelFolder(t)
	for line, want := range map[string]string{
		"runn":                                          `unknown command "runn"`,
		"run k.go":                                      "want a file and a kernel's name",
		"run none.go K --over 1":                        "none.go",
		"run k.go saxpy --over 1":                       "there is Saxpy",
		"run k.go Place --over 1":                       "as in 'Place[float32]'",
		"run k.go Saxpy":                                "--over is missing",
		"run k.go Saxpy --over 1,000":                   `"000" is not a size`,
		"run k.go Saxpy --over -1":                      "negative size",
		"run k.go Saxpy --over 1,2,3,4":                 "1 to 3 dimensions",
		"run k.go Saxpy --over 1":                       "--args: a: this parameter is missing",
		"run k.go Saxpy --over 1 --args args.json":      "write @args.json",
		"run k.go Saxpy --over 1 --args @bad.json":      "--args @bad.json, line 2: x[1]: want a number",
		"run k.go Saxpy --over 1 --args @-":             "found the end of the text",
		"run k.go Saxpy --over 2 --args @args.json":     "kernel Saxpy (k.go:7): index 1 out of range",
		"run --device go " + saxpy:                      "linked into the program",
		"run --device tpu " + saxpy:                     "no such device",
		"run k.go Spin --over 9 --timeout 1s":           "stopped after --timeout 1s",
		"check k.go Spin --over 9 --timeout 50ms":       "stopped after --timeout 50ms",
		"check bad.go":                                  "bad.go:25:",
		`check k.go Count --over 2 --args {"n":[0]}`:    "race: work-item 0 writes n[0] at k.go:16, and work-item 1 reads n[0] at k.go:16",
		`verify k.go Count --over 2 --args {"n":[0]}`:   "race",
		"emit k.go Saxpy --dialect metal":               "use c, opencl, cuda, hip, spirv or ir",
		"emit k.go Saxpy --lanes 3":                     "power of two",
		"profile k.go Saxpy --over 0 --args @args.json": "nothing to time",
	} {
		if status, _, stderr := runKernel(t, line); status == 0 || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, want) {
			t.Errorf("%s: got %d %q, want %q", line, status, stderr, want)
		}
	}
}

func TestKernelProfileUsesWhatWasTuned(t *testing.T) {
	inKernelFolder(t)
	var tuned, later struct {
		Median int `json:"median_ns"`
		P99    int `json:"p99_ns"`
		Lanes  int
		Busy   float64 `json:"busy_threads"`
		Tuning struct{ Trials []any }
	}
	_, stdout, stderr := runKernel(t, "profile --json --tune --device cpu "+saxpy)
	if err := json.Unmarshal([]byte(stdout), &tuned); err != nil || tuned.Median <= 0 || tuned.P99 < tuned.Median || tuned.Busy <= 0 || len(tuned.Tuning.Trials) < 2 {
		t.Fatalf("got %s%s", stdout, stderr)
	}
	_, stdout, stderr = runKernel(t, "profile --json --runs 1 --device cpu "+saxpy)
	if err := json.Unmarshal([]byte(stdout), &later); err != nil || later.Lanes != tuned.Lanes {
		t.Errorf("tuned to %d lanes, then got %s%s", tuned.Lanes, stdout, stderr)
	}
}

func TestKernelRunIsInterruptedWhileReadingArguments(t *testing.T) {
	inKernelFolder(t)
	ctx, interrupt := context.WithCancel(t.Context())
	stdin, terminal := io.Pipe()
	defer terminal.Close()
	go func() {
		_, _ = io.WriteString(terminal, "{") // returns once it is read
		interrupt()
	}()
	var output strings.Builder
	status := run(ctx, strings.Fields("granary kernel run k.go Saxpy --over 1 --args @-"), stdin, &output, &output, nil)
	if status == 0 || output.String() != "granary: kernel Saxpy: interrupted\n" {
		t.Errorf("got %d %q", status, &output)
	}
}
