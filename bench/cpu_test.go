package main

import (
	"testing"

	"github.com/granary/granary/gpu/cpu"
	"github.com/granary/granary/internal/testing/testenv"
)

// cpu/vs-c calls C through the driver's private interface, which may change under it.
func TestTheCLoopsAgreeWithGo(t *testing.T) {
	testenv.Backend(t, cpu.Compiled())
	loops, err := compileLoops(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := loops.close(); err != nil {
			t.Error(err)
		}
	}()
	for _, j := range []job{saxpyJob(), blackScholesJob[float32](), nbodyJob(), stencilJob()} {
		if err := j.agree(loops.bind(j), func() error { j.goLoop(); return nil }); err != nil {
			t.Error(err)
		}
	}
}
