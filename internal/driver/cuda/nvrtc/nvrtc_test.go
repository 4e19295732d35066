package nvrtc_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/granary/granary/internal/driver/cuda/nvrtc"
	"github.com/granary/granary/internal/testing/standin"
)

// open returns the real NVRTC of a major release.
func open(t *testing.T, major int) *nvrtc.Library {
	t.Helper()
	path, err := filepath.EvalSymlinks(filepath.Join(standin.FindToolkit(t, major).Lib, fmt.Sprint("libnvrtc.so.", major)))
	if err != nil {
		t.Fatal(err)
	}
	l, err := nvrtc.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestBindingsMatchTheHeader(t *testing.T) {
	standin.EachToolkit(t, func(t *testing.T, _ int, toolkit standin.Toolkit) {
		facts := []string{"sizeof(nvrtcResult) == 4 && sizeof(nvrtcProgram) == 8"}
		for _, f := range nvrtc.Table() {
			facts = append(facts, standin.Signature("nvrtcResult", f))
		}
		for name, value := range nvrtc.Constants {
			facts = append(facts, fmt.Sprintf("%s == %d", name, value))
		}
		toolkit.Assert(t, "nvrtc.h", facts)
	})
}

const arithmetic = `extern "C" __global__ void k(float *f, double *d) {
	f[0] = f[1] * f[2] + f[3], f[4] = f[5] / f[6], f[7] = sqrtf(f[8]) * SCALE;
	d[0] = d[1] * d[2] + d[3];
}`

// PTX spells out the rounding, and the assembler fuses no instruction that does.
func TestArithmeticIsExactUnlessFast(t *testing.T) {
	standin.EachToolkit(t, func(t *testing.T, major int, _ standin.Toolkit) {
		c := nvrtc.Compiler{Library: open(t, major), Arch: "compute_90"}
		for _, want := range []struct {
			source     nvrtc.Source
			has, lacks string
		}{
			{nvrtc.Source{}, "mul.rn.f32 add.rn.f32 mul.rn.f64 add.rn.f64 div.rn.f32 sqrt.rn.f32", "fma. .ftz .approx"},
			{nvrtc.Source{Fast: true}, "fma.rn.f32 fma.rn.f64 div.full.f32 sqrt.approx.f32", ".ftz"},
			{nvrtc.Source{Defaults: true}, "fma.rn.f32 div.rn.f32", ".ftz .approx"},
		} {
			want.source.Name, want.source.Text, want.source.Defines = "k.cu", arithmetic, []string{"SCALE=(1 + 2)"}
			ptx, _, err := c.Compile(want.source)
			if err != nil {
				t.Fatal(err)
			}
			for _, word := range strings.Fields(want.has + " " + want.lacks) {
				if found := bytes.Contains(ptx, []byte(word)); found != slices.Contains(strings.Fields(want.has), word) {
					t.Errorf("with %v, %s is there: %t\n%s", c.Options(want.source), word, found, ptx)
				}
			}
		}
	})
}

// Emitted source reads memory as one type that it wrote as another, and NVRTC has
// no option for that. It must not take the two for different places.
func TestTypesDoNotRuleOutAliasing(t *testing.T) {
	const text = `extern "C" __global__ void k(char *a, char *b, long long *out) { *(long long *)a = 1, *(double *)b = 2, *out = *(long long *)a; }`
	standin.EachToolkit(t, func(t *testing.T, major int, _ standin.Toolkit) {
		ptx, _, err := nvrtc.Compiler{Library: open(t, major), Arch: "compute_90"}.Compile(nvrtc.Source{Name: "k.cu", Text: text})
		if err != nil || !bytes.Contains(ptx, []byte("ld.global")) {
			t.Errorf("a is not read again: %v\n%s", err, ptx)
		}
	})
}

func TestBadSourceGivesTheLog(t *testing.T) {
	c := nvrtc.Compiler{Library: open(t, 13), Arch: "sm_90"}
	for words, s := range map[string]nvrtc.Source{
		`k.cu(2): error: identifier "SCALE" is undefined`: {Text: arithmetic},
		"NUL byte": {Text: "\x00"},
	} {
		s.Name = "k.cu"
		if _, log, err := c.Compile(s); !errors.Is(err, nvrtc.ErrRejected) || !strings.Contains(log, words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}

func TestTheTargetSuitsCardAndDriver(t *testing.T) {
	libraries := map[string]*nvrtc.Library{
		"12.9": open(t, 12), "13": open(t, 13),
		"12.8": nvrtc.Knowing(12080, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 120),
	}
	for _, c := range []struct {
		library      string
		arch, driver int
		want         string
	}{
		{"13", 90, 13000, "sm_90"}, // an older driver of the same release
		{"12.9", 75, 13000, "sm_75"},
		{"12.9", 70, 12000, "sm_70"},
		{"12.9", 103, 13000, "sm_103"},
		{"12.8", 103, 13000, "sm_100"}, // a card that it does not know, of a family that it does
		{"12.8", 121, 13000, "sm_120"},
		{"12.8", 101, 12080, "sm_101"}, // a Tegra takes its own cubin, or PTX
		{"12.9", 87, 12020, "sm_87"},
		{"13", 110, 13000, "sm_110"},
		{"12.9", 88, 13000, "compute_86"},
		{"12.8", 110, 13000, "compute_100"},
		{"13", 111, 13020, "compute_103"},
		{"12.9", 110, 12040, "refuses its PTX"},
		{"13", 90, 12090, "a driver for CUDA 12.9 cannot load"},
		{"13", 70, 13000, "no longer compiles for sm_70"},
	} {
		if got, err := libraries[c.library].For(c.arch, c.driver); got.Arch != c.want && !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: got %q and %v", c, got.Arch, err)
		}
	}
}

func TestFindPassesOverAnNVRTCThatIsTooNew(t *testing.T) {
	t.Setenv(nvrtc.Variable, "")
	t.Setenv("CUDA_HOME", standin.FindToolkit(t, 13).Root)
	t.Setenv("CUDA_PATH", standin.FindToolkit(t, 12).Root)
	for driver, want := range map[int]int{13000: 13, 12040: 12} {
		if c, err := nvrtc.Find(90, driver); err != nil || c.Version/1000 != want {
			t.Errorf("for driver %d got %+v and %v", driver, c, err)
		}
	}
}

func TestTheSearchKnowsEachLayout(t *testing.T) {
	for _, c := range []struct{ variable, library string }{
		{"CUDA_HOME", "lib64/libnvrtc.so.12"},
		{"CUDA_PATH", "targets/sbsa-linux/lib/libnvrtc.so.13"},
		{"CONDA_PREFIX", "lib/libnvrtc.so.13"},
		{"VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cu13/lib/libnvrtc.so.13"},
		{"PATH", "lib/python3.11/dist-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12"},
		{nvrtc.Variable, "libnvrtc.so.12"},
	} {
		t.Run(c.variable, func(t *testing.T) {
			root, err := filepath.EvalSymlinks(t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			root = filepath.Join(root, "odd [name]")
			for _, file := range []string{c.library, "bin/python3", "lib64/stubs/libnvrtc.so.12"} {
				path := filepath.Join(root, file)
				if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o700)); err != nil {
					t.Fatal(err)
				}
			}
			t.Setenv(nvrtc.Variable, "")
			t.Setenv(c.variable, root)
			if c.variable == "PATH" {
				t.Setenv("PATH", filepath.Join(root, "bin"))
			}
			found := slices.DeleteFunc(nvrtc.Candidates(), func(path string) bool { return !strings.HasPrefix(path, root) })
			if !slices.Equal(found, []string{filepath.Join(root, c.library)}) {
				t.Errorf("found %q", found)
			}
		})
	}
}
