//go:build (linux || darwin) && (amd64 || arm64) && (cgo || !android)

package cpu

import "testing"

func TestACompilerThatCrashesGetsASecondTry(t *testing.T) {
	builds := wrapCompiler(t, `case "$*" in *-fno-ivopts*) ;; *kernel.c*) echo "internal compiler error: in a pass" >&2; exit 1 ;; esac`)
	d := must(openCPU(t))
	defer d.Close()
	before := builds()
	if loadAndCheck(t, d); builds() != before+2 {
		t.Errorf("%d builds, want 2", builds()-before)
	}
}
