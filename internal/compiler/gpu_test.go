package compiler_test

import (
	"strings"
	"testing"

	"github.com/granary/granary/internal/compiler"
)

func emitted(t *testing.T, dialect compiler.Dialect, body string) string {
	t.Helper()
	code, err := compileBody(t, "", body+"; _ = kmath.Abs(in[i])").Emit(compiler.Options{Dialect: dialect})
	if err != nil {
		t.Fatal(err)
	}
	return code.Source
}

// OpenCL C 1.2 has none. PoCL takes them, and NVIDIA's compiler does not.
func TestOpenCLHasNoVariadicMacro(t *testing.T) {
	if source := emitted(t, compiler.OpenCL, "kernels.AtomicAdd(&out[0], in[i])"); strings.Contains(source, "...)") {
		t.Errorf("there is one in:\n%s", source)
	}
}

func TestWhichKernelsAreUnrolled(t *testing.T) {
	for body, want := range map[string]bool{
		"out[i] += kmath.Exp(in[i])":              true,
		"out[i] = in[int(in[i])]":                 false,
		"if in[i] > 0 { out[i] = 1 }":             false,
		"kernels.AtomicAdd(&out[0], in[i])":       false,
		"for _, v := range in { out[i] += v }":    false,
		"out[i] = kernels.GroupSum(t, in[i]) / 2": false,
	} {
		if got := strings.Contains(emitted(t, compiler.CUDA, body), "EACH_UNROLLED {"); got != want {
			t.Errorf("%s: got %t", body, got)
		}
	}
}

func TestWhichAtomicsAreFenced(t *testing.T) {
	const shared = "s := kernels.Shared[[64]float32](t); s[t.Local()] = 1; "
	for body, want := range map[string]bool{
		"kernels.AtomicAdd(&out[0], in[i])":                                                                            false,
		"kernels.AtomicStore(&out[0], in[i])":                                                                          true,
		"out[i+1] = 1; if kernels.AtomicAdd(&out[0], 1) == 9 { out[0] = out[1] }":                                      true,
		"kernels.AtomicAdd(&in[1], 1); if kernels.AtomicAdd(&in[0], 1) == 9 { out[0] = in[1] }":                        true,
		"out[i+1] = 1; if kernels.AtomicAdd(&out[0], 1) == 9 { kernels.AtomicAdd(&out[1], 1) }":                        true,
		"kernels.AtomicAdd(&in[1], 1); if kernels.AtomicAdd(&in[0], 1) == 9 { out[0] = kernels.AtomicAdd(&in[1], 0) }": true,
		"out[i+1] = 1; kernels.AtomicAdd(&out[0], 1)":                                                                  false,
		"out[int(kernels.AtomicAdd(&in[0], 1))] = 1":                                                                   false,
		shared + "t.Barrier(); kernels.AtomicAdd(&s[1], 1); if kernels.AtomicAdd(&s[0], 1) == 9 { out[0] = s[1] }":     true,
		shared + "if kernels.AtomicAdd(&s[0], 1) == 9 { out[0] = s[1] }":                                               true,
		shared + "t.Barrier(); if kernels.AtomicAdd(kernels.Shared[int32](t), 1) == 9 { out[0] = s[1] }":               true,
		"out[0] = 1; if kernels.AtomicAdd(&in[0], 1) == 9 { out[0] = 2 }":                                              true,
		"x := out[0]; if kernels.AtomicAdd(&in[0], 1) == 9 { out[0] = x }":                                             true,
		"for j := range i { out[int(kernels.AtomicAdd(&in[0], 1))] = float32(j) }":                                     true,
		shared + "if in[0] > 0 { t.Barrier() }; kernels.AtomicAdd(&s[0], 1); out[i] = s[1]":                            false,
		shared + "out[i] = kernels.SubgroupShuffle(t, kernels.AtomicAdd(&s[0], 1), 0) + s[1]":                          true,
	} {
		if got := strings.Contains(emitted(t, compiler.CUDA, body), "#define FENCED 1"); got != want {
			t.Errorf("%s: got %t", body, got)
		}
	}
	code, err := compileBody(t, "relaxed", "out[i+1] = kmath.Abs(in[i]); out[0] = kernels.AtomicAdd(&in[0], 1)").Emit(compiler.Options{Dialect: compiler.CUDA})
	if err != nil || !strings.Contains(code.Source, "#define FENCED 0") {
		t.Errorf("a relaxed kernel has fences, or %v", err)
	}
}
