package grad_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/derive"
	"github.com/granary/granary/internal/testing/testdevice"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kerneltest"
)

var everyKernel = flag.Bool("every-kernel", false, "run all the kernels of the language on all devices, and not a few on one")

// exact names the devices that must agree to the bit.
var exact = []string{"cpu", "opencl"}

var ranges = map[string]kernels.Extent{
	"Long": kernels.Range(2), "Rows": kernels.Range(45), "Stencil": kernels.Range(70, 5), "Multiply": kernels.Range(37, 9), "Tiles": kernels.Range(7, 3),
	"Saxpy": kernels.Range(400), "Gather": kernels.Range(300), "GatherSingles": kernels.Range(300), "Scatter": kernels.Range(300), "Clamped": kernels.Range(333),
	"Padded": kernels.Range(198, 198), "Shifted": kernels.Range(150, 120),
}

func language(t *testing.T, each func(name string, l trial)) {
	text, err := os.ReadFile("testdata/language.go")
	if err != nil {
		t.Fatal(err)
	}
	u := open("language.go", string(text))
	for _, e := range u.Entries() {
		k, err := compile(u, e.Name)
		if err != nil {
			t.Fatal(err)
		}
		over, given := ranges[e.Name]
		if !given {
			over = kernels.Range(75)
		}
		each(e.Name, newTrial(k, over, 1))
	}
}

// The interpreter also sees to it that the derivatives have no race.
func TestTheWholeLanguageHasDerivatives(t *testing.T) {
	language(t, func(name string, l trial) {
		t.Run(name, func(t *testing.T) {
			all, _ := l.check(t, kerneltest.Runner{})
			// With fewer gradients the derivative is another kernel.
			written := func(p compiler.Param) bool { return p.Written }
			_, some, err := l.derivative(t.Context(), kerneltest.Runner{}, derive.Reverse, written)
			for i, p := range l.kernel.Params {
				if p.Written {
					clear(all[i])
				}
			}
			if apart, _ := l.dot(l.moved(all, some, -1), l.moved(all, some, -1)); err != nil || !(apart < 1e-20) {
				t.Errorf("without those of the written slices, the gradients differ by %v: %v", apart, err)
			}
		})
	})
}

func TestDerivativesHaveTheSameBitsOnEveryDevice(t *testing.T) {
	few, unordered := []string{"Gather", "Stencil", "Triangles"}, []string{"Compact", "SharedSum"}
	devices := exact[:1]
	if *everyKernel {
		devices = append([]string{"vulkan"}, exact...) // which has the same bits where there are no denormals
	}
	testdevice.Each(t, devices, func(t *testing.T, d *actors.Device) {
		language(t, func(name string, l trial) {
			modes := []derive.Mode{derive.Reverse}
			if *everyKernel {
				modes = append(modes, derive.Forward)
			} else if !slices.Contains(few, name) {
				return
			}
			t.Run(name, func(t *testing.T) {
				for _, mode := range modes {
					_, want, err1 := l.derivative(t.Context(), kerneltest.Runner{}, mode, nil)
					_, got, err2 := l.derivative(t.Context(), d, mode, nil)
					if err := errors.Join(err1, err2); err != nil || !got.equal(want) && !slices.Contains(unordered, name) {
						t.Errorf("in mode %d the derivatives are not the interpreter's: %v", mode, err)
					}
				}
			})
		})
	})
}

func TestWhatHasNoDerivativeIsRefusedWithItsLine(t *testing.T) {
	const header = `package p
import ("math"; "github.com/granary/granary/kernels"; "github.com/granary/granary/kernels/kmath")
var _, _ = math.Pi, kmath.Exp[float64]
//granary:kernel
func K(t kernels.Thread, x, y []float64, n []int64) { i := t.X()
`
	for body, want := range map[string]string{
		"y[i] = math.Float64frombits(math.Float64bits(x[i]) + 1) }":                                      "through its bits",
		"y[i] = float64(math.Float64bits(x[i]) >> 52) }":                                                 "through its bits",
		"n[i] = int64(math.Float64bits(x[i])); y[i] = 1 }":                                               "through its bits",
		"y[i] = float64(kmath.ToFloat16(x[i]).Float32()) }":                                              "through its bits",
		"var b [9]uint64; b[n[i]] = math.Float64bits(x[i])\ny[i] = math.Float64frombits(b[n[0]]) }":      "through its bits",
		"kernels.AtomicMax(&y[0], x[i]) }":                                                               "only AtomicAdd",
		"x[i] = kernels.AtomicAdd(&y[0], x[i]) }":                                                        "order of the work-items",
		"y[i+1] = x[i]; if kernels.AtomicAdd(&n[0], 1) == -1 { y[0] = y[1] * y[2] } }":                   "handed over",
		"y[i] = f(x[i]) }\n//granary:derivative g\nfunc f(x float64) float64 { return x }":               "no such function",
		"y[i] = f(x[i]) }; func g(x float64) float64 { return 1 }\n" + ruled("(x float64)", "x"):         "parameters and then its results",
		"y[i] = f(x[i]) }; func g(x, y float64) {}\n" + ruled("(x float64)", "x"):                        "returns 0 floats and must return 1",
		"y[i] = f(x) }; func g(x []float64, y float64) {}\n" + ruled("(x []float64)", "x[0]"):            "give the rule to a helper",
		"s := kernels.Shared[[4000]float64](t); s[t.Local()] = x[i]; t.Barrier(); y[i] = s[0] * s[1]\n}": "limit is 49152",
	} {
		k, err := compile(open("k.go", header+body), "K")
		if err == nil {
			_, _, err = newTrial(k, kernels.Range(8), 1).derivative(t.Context(), kerneltest.Runner{}, derive.Reverse, nil)
			if !errors.Is(err, kernels.ErrRefused) {
				t.Errorf("%s: the error is %v, which is not ErrRefused", body, err)
			}
		}
		if text := fmt.Sprint(err); !strings.Contains(text, want) || !strings.Contains(text, "k.go:6:") && !strings.Contains(text, "k.go:8:") {
			t.Errorf("%s: the error is %v, want its line and %q", body, err, want)
		}
	}
}

func ruled(params, result string) string {
	return "//granary:derivative g\nfunc f" + params + " float64 { return " + result + " }"
}
