package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/granary/granary"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/internal/sharded"
)

func TestRingRunOnAClusterPassesByANodeThatCannotCompile(t *testing.T) {
	inRingFolder(t)
	c := granarytest.Start(t, 0)
	addr := " --addr " + c.Add(granary.Config{Devices: []string{"go"}}).Address()
	expect := func(line, stdin string, status int, stdout, stderr string) {
		t.Helper()
		var out strings.Builder
		if got, log := runRing(t.Context(), line, strings.NewReader(stdin), &out); got != status || out.String() != stdout || !strings.Contains(log, stderr) {
			t.Errorf("%s: got %d %.200q %q, want %d %.200q %q", line, got, &out, log, status, stdout, stderr)
		}
	}
	expect("r.go Sum"+addr, "", 1, "", "give the node a C compiler")

	c.Add(granary.Config{Devices: []string{"cpu"}})
	var in, want strings.Builder
	for i := range 3000 {
		key := fmt.Sprintf(`"%0255d"`, i%700)
		fmt.Fprintln(&in, order(key, 1, 1))
		fmt.Fprintf(&want, `{"key":%s,"reply":%d}`+"\n", key, i/700+1)
	}
	fmt.Fprintln(&in, order(`""`, 1, 0))
	fmt.Fprintln(&want, `{"key":"","error":"ring Sum (r.go:12), key \"\": integer divide by zero"}`)
	for range 2 { // each run has a fresh ring
		expect("r.go Sum"+addr, in.String(), 0, want.String(), "")
	}
	expect("r.go Relay --uint64-keys"+addr, `{"key": 7, "message": 1}`, 0, `{"key":7,"reply":{}}`+"\n", "published 1 values, which only a program can subscribe to\na send between actors failed")
	expect("r.go Sum --device cuda"+addr, "", 1, "", "is not cuda")
	expect("r.go Sum --certs dir", "", 1, "", "give --addr too")

	router, _ := contract.RouterOf(c.Nodes[0])
	if left, err := sharded.Summaries(t.Context(), router); err != nil || len(left) > 0 {
		t.Errorf("the runs left %v, %v", left, err)
	}
}
