package hiprtc_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/granary/granary/internal/driver/cuda/hiprtc"
	"github.com/granary/granary/internal/driver/cuda/nvrtc"
	"github.com/granary/granary/internal/testing/standin"
)

func open(t *testing.T) *hiprtc.Library {
	t.Helper()
	l, err := hiprtc.Beside(filepath.Join(standin.FindROCm(t).Lib, "libamdhip64.so.6"))
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestBindingsMatchTheHeader(t *testing.T) {
	facts := []string{
		"sizeof(hiprtcResult) == 4 && sizeof(hiprtcProgram) == 8",
		"HIPRTC_SUCCESS == 0 && HIPRTC_ERROR_INVALID_OPTION == 5 && HIPRTC_ERROR_COMPILATION == 6", // as in NVRTC
	}
	for _, f := range open(t).Table() {
		facts = append(facts, standin.Signature("hiprtcResult", f))
	}
	standin.AssertHIP(t, "hiprtc.h", facts)
}

func TestBadSourceGivesTheLog(t *testing.T) {
	s := nvrtc.Source{Name: "k.hip", Text: "__global__ void k(int *p) { *p = NAME; }", Defines: []string{"NAME=absent"}}
	if _, log, err := open(t).Compile(s, hiprtc.Options("gfx90a", s)); !errors.Is(err, nvrtc.ErrRejected) || !strings.Contains(log, "undeclared identifier 'absent'") {
		t.Errorf("got %v", err)
	}
}

func TestAMissingCompilerSaysWhy(t *testing.T) {
	if _, err := hiprtc.Beside(filepath.Join(t.TempDir(), "libamdhip64.so.7")); !strings.Contains(fmt.Sprint(err), "libhiprtc.so.7: cannot open") {
		t.Errorf("got %v", err)
	}
}
