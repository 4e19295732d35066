package standin

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/granary/granary/internal/driver/cuda/nvrtc"
	"github.com/granary/granary/internal/driver/cuda/symbol"
	"github.com/granary/granary/internal/testing/testenv"
)

// EachToolkit runs a subtest for each of Majors.
func EachToolkit(t *testing.T, test func(t *testing.T, major int, toolkit Toolkit)) {
	for _, major := range Majors {
		t.Run(fmt.Sprint("CUDA ", major), func(t *testing.T) { test(t, major, FindToolkit(t, major)) })
	}
}

// Assert fails the test unless each constant expression in C holds under a header.
// It may use SAME(a, b) on two types, and EXPANDS(macro, "text").
func (k Toolkit) Assert(t testing.TB, header string, facts []string, flags ...string) {
	t.Helper()
	text := "#include <stddef.h>\n#include <" + header + ">\n#define SAME __builtin_types_compatible_p\n" +
		"#define TEXT(x) #x\n#define EXPANDS(macro, text) (__builtin_strcmp(TEXT(macro), text) == 0)\n"
	for _, fact := range facts {
		text += fmt.Sprintf("_Static_assert(%s, %q);\n", fact, fact)
	}
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "gcc"), append(flags, "-fsyntax-only", "-I", k.Include, "-x", "c", "-")...)
	cmd.Stdin = strings.NewReader(text)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%s disagrees: %v\n%s", filepath.Join(k.Include, header), err, out)
	}
}

// CompilesForACard fails the test unless the newest real NVRTC makes sm_90 code of
// each source. The stand-in's compiler takes some text that NVRTC does not.
func CompilesForACard(t *testing.T, sources ...nvrtc.Source) {
	t.Helper()
	major := Majors[len(Majors)-1]
	t.Setenv(nvrtc.Variable, FindToolkit(t, major).Root)
	c, err := nvrtc.Find(90, 1000*major)
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range sources {
		if image, _, err := c.Compile(s); err != nil || len(image) == 0 {
			t.Errorf("%s: %v", s.Name, err)
		}
	}
}

// Signature is the fact that a function takes what our table says, and returns result.
func Signature(result string, f *symbol.Func) string {
	return fmt.Sprintf("SAME(__typeof__(%s), %s(%s))", f.Name, result, f.Params)
}
