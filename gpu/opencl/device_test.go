package opencl

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/testing/testenv"
)

func TestFeaturesAreThoseThatTheDriverClaims(t *testing.T) {
	const all = gpu.Compiles | gpu.Accelerator | gpu.Float64 | gpu.Atomics64 | gpu.Exact | gpu.MappedMemory | gpu.UnifiedMemory
	for name, c := range map[string]struct {
		change  func(*properties)
		lacks   gpu.Feature
		refusal string
	}{
		"all":           {change: func(*properties) {}},
		"a CPU":         {change: func(p *properties) { p.kind = clDeviceTypeCPU }, lacks: gpu.Accelerator},
		"a simulator":   {change: func(p *properties) { p.kind |= clDeviceTypeCPU }, lacks: gpu.Accelerator},
		"no denormals":  {change: func(p *properties) { p.floats &^= clFPDenorm }, lacks: gpu.Exact},
		"loose divide":  {change: func(p *properties) { p.floats &^= clFPCorrectlyRoundedDivideSqrt }, lacks: gpu.Exact},
		"no extensions": {change: func(p *properties) { p.extensions = nil }, lacks: gpu.Float64 | gpu.Atomics64},
		"no SVM atomic": {change: func(p *properties) { p.svm &^= clDeviceSVMAtomics }, lacks: gpu.MappedMemory | gpu.UnifiedMemory},
		"1.2":           {change: func(p *properties) { p.version = "OpenCL 1.2 " }, lacks: gpu.MappedMemory | gpu.UnifiedMemory},
		"1.1":           {change: func(p *properties) { p.version = "OpenCL 1.1 Mesa" }, refusal: "OpenCL 1.1 Mesa"},
		"no version":    {change: func(p *properties) { p.version = "" }, refusal: "oldest"},
		"no compiler":   {change: func(p *properties) { p.compiles = false }, refusal: "no compiler"},
		"embedded":      {change: func(p *properties) { p.profile = "EMBEDDED_PROFILE" }, refusal: "64-bit"},
		"big-endian":    {change: func(p *properties) { p.littleEndian = false }, refusal: "big-endian"},
	} {
		p := properties{
			version: "OpenCL 3.0 Vendor", profile: "FULL_PROFILE", extensions: []string{"cl_khr_fp64", "cl_khr_int64_base_atomics"},
			kind: clDeviceTypeGPU, floats: 0xff, svm: 0xf, units: 8, maxGroup: 256, group: [3]int{256, 256, 64},
			available: true, compiles: true, littleEndian: true,
		}
		c.change(&p)
		switch d, err := p.describe(); {
		case c.refusal != "" || err != nil:
			if c.refusal == "" || !strings.Contains(fmt.Sprint(err), c.refusal) {
				t.Errorf("%s: got the error %v, want %q", name, err, c.refusal)
			}
		case d.info.Features != all&^c.lacks, (d.info.Note != "") != c.lacks.Has(gpu.Exact):
			t.Errorf("%s: got %+v, want it to lack %v", name, d.info, c.lacks)
		case strings.Contains(d.flags, "correctly-rounded") == (name == "loose divide"):
			t.Errorf("%s: the flags are %q", name, d.flags)
		}
	}
}

// The C compiler holds each constant against the macro whose name differs only
// in case and underscores.
func TestConstantsAreThoseOfTheHeader(t *testing.T) {
	compile := func(text string, args ...string) ([]byte, error) {
		cmd := exec.CommandContext(t.Context(), testenv.Program(t, "cc"), append(args, "-x", "c", "-")...)
		cmd.Stdin = strings.NewReader("#define CL_TARGET_OPENCL_VERSION 300\n#include <CL/cl.h>\n" + text)
		return cmd.CombinedOutput()
	}
	defined, err := compile("", "-dM", "-E")
	if err != nil {
		testenv.Missing(t, "CL/cl.h (opencl-c-headers): %s", defined)
	}
	macros := map[string]string{}
	for _, m := range regexp.MustCompile(`#define (CL_\w+)`).FindAllStringSubmatch(string(defined), -1) {
		macros[strings.ReplaceAll(m[1], "_", "")] = m[1]
	}
	api, err := os.ReadFile("api.go")
	if err != nil {
		t.Fatal(err)
	}
	var checks []string
	for _, m := range regexp.MustCompile(`(?m)^\t(cl\w+) += (.+)$`).FindAllStringSubmatch(string(api), -1) {
		checks = append(checks, fmt.Sprintf("_Static_assert((%s) == (%s), %q);", macros[strings.ToUpper(m[1])], m[2], m[1]))
	}
	constants := len(checks)
	for s := range statusNames {
		checks = append(checks, fmt.Sprintf("_Static_assert(%s == %d, \"\");", s.Error(), int32(s)))
	}
	if out, err := compile(strings.Join(checks, "\n"), "-fsyntax-only"); err != nil || constants < 50 {
		t.Errorf("of %d constants: %v\n%s", constants, err, out)
	}
}
