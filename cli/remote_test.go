package cli

import (
	"strings"
	"testing"

	"github.com/granary/granary"
	"github.com/granary/granary/granarytest"
)

func TestKernelRunOnACluster(t *testing.T) {
	inKernelFolder(t)
	c := granarytest.Start(t, 0)
	addr := " --addr " + c.Add(granary.Config{Devices: []string{"go"}}).Address()
	fails := func(line, want string) {
		t.Helper()
		if status, stdout, stderr := runKernel(t, line); status == 0 || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%s: status %d, %q and %q; want %q", line, status, stdout, stderr, want)
		}
	}
	fails("run "+saxpy+addr, "give the node a C compiler")

	able := c.Add(granary.Config{Devices: []string{"cpu"}})
	status, stdout, stderr := runKernel(t, "run "+saxpy+addr)
	if want := `{"x":[0.1,"+Inf"],"y":[0.2,"+Inf"]}` + "\n"; status != 0 || stdout != want || able.Devices()[0].Stats().Launches == 0 {
		t.Errorf("status %d, %q and %q; want %q from the second node", status, stdout, stderr, want)
	}
	fails("run k.go Saxpy --over 2 --args @args.json"+addr, "kernel Saxpy (k.go:7): index 1 out of range")
	fails("run "+saxpy+addr+" --device cuda", `has device "cuda"`)
	fails("run "+saxpy+" --certs dir", "give --addr too")
}
