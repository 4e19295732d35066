package vulkan_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/interp"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/kernels"
)

// launchOf returns a launch over 300 work-items of a kernel with this body, in which in[i] is i and none is empty.
func launchOf(t *testing.T, body string) func() program.Raw {
	t.Helper()
	text := "package p\nimport \"github.com/granary/granary/kernels\"\n//granary:kernel\nfunc K(t kernels.Thread, in, none, out []int32) {\ni := t.X()\n" + body + "\n}"
	bundle, err := source.Open(source.Package{Path: "example.com/p", Files: []source.File{{Name: "k.go", Text: text}}}, source.Library).Bundle("K")
	must(t, err)
	k, err := compiler.Compile(bundle)
	must(t, err)
	return func() program.Raw {
		in := make([]int32, 300)
		for i := range in {
			in[i] = int32(i)
		}
		return program.Raw{Kernel: k, Over: kernels.Range(len(in)), Args: [][]byte{pool.Bytes(in), nil, pool.Bytes(make([]int32, len(in)))}}
	}
}

func repeated(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format+"\n", i)
	}
	return text.String()
}

// lavapipe ignores a branch that is nested more than 80 deep, and makes a load that no work-item reaches.
func TestWhatDriversGetWrong(t *testing.T) {
	t.Parallel()
	d := open(t, "vulkan")
	for name, body := range map[string]string{
		"a long switch":      "out = out[:300]\nout[i] = 1e6\nswitch in[i] {\n" + repeated(90, "case %d*3: out[i] /= %[1]d + 2") + "}",
		"a long chain":       repeated(90, "if in[i] == %d*3 { out[i] = in[%[1]d] + 1; return }"),
		"many checks":        repeated(90, "out[i] += in[(int(in[i])+%d)%%300]"),
		"a fault":            "out[i] = none[1<<40]",
		"a loop of no trips": "for j := range none { out[i] += none[j] }",
		"a load not reached": "if len(none) > 0 { out[i] = none[0] }\nt.Barrier()",
		"a long loop":        "if i == 7 { for range 70_000 * in[2] { out[i]++ } }",
	} {
		t.Run(name, func(t *testing.T) {
			launch := launchOf(t, body)
			got, want := launch(), launch()
			err := d.Run(t.Context(), got)
			if _, fault := want.Interpret(t.Context(), interp.Options{}); fault != nil {
				if _, ok := errors.AsType[*kernels.Fault](err); !ok {
					t.Fatalf("got %v, want %v", err, fault)
				}
			} else if must(t, err); !slices.Equal(got.Args[2], want.Args[2]) {
				t.Errorf("got\n%v, want\n%v", got.Args[2], want.Args[2])
			}
		})
	}
}

func TestWhatDoesNotFitIsRefused(t *testing.T) {
	d := open(t, "vulkan")
	for words, body := range map[string]string{
		"flatten them": repeated(60, "if in[i] > %d { out[i]++") + strings.Repeat("out[i] *= 3 }\n", 60),
		"shares 4000":  "s := kernels.Shared[[10000]int32](t)\ns[in[i]] = 1\nt.Barrier()\nout[i] = s[in[i]+1]",
	} {
		if err := d.Run(t.Context(), launchOf(t, body)()); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}
