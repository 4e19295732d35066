//go:build chaos && linux

package chaos

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/anishathalye/porcupine"
)

// model is one journal, of which a call sees the digest.
var model = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(digest, input, _ any) (bool, any) {
		c := input.(call)
		legal := !c.Done || c.Before == digest
		if c.entry == 0 {
			return legal, digest
		}
		return legal, extend(digest.(int64), c.entry)
	},
}

// judge compares the history of one journal with what it holds in the end.
func judge(history []call, final []int64) (faults []string) {
	times := make(map[int64]int)
	for _, entry := range final {
		times[entry]++
	}
	var operations []porcupine.Operation
	for _, c := range history {
		switch n := times[c.entry]; {
		case c.entry == 0:
		case c.Done && n == 0:
			faults = append(faults, fmt.Sprintf("entry %d was acknowledged at %v and is lost", c.entry, c.end))
		case n > 1, c.Unsent && n > 0:
			faults = append(faults, fmt.Sprintf("entry %d is there %d times, after %+v", c.entry, n, c.outcome))
		}
		// A write in doubt may take effect at any later time. One that is not in the
		// journal never did, so any call that saw it is illegal.
		if c.Done {
			operations = append(operations, porcupine.Operation{Input: c, Call: int64(c.start), Return: int64(c.end)})
		} else if times[c.entry] > 0 {
			operations = append(operations, porcupine.Operation{Input: c, Call: int64(c.start), Return: math.MaxInt64})
		}
	}
	if result := porcupine.CheckOperationsTimeout(model, operations, patience); result != porcupine.Ok {
		faults = append(faults, fmt.Sprintf("Porcupine says %s of its %d calls", result, len(operations)))
	}
	return faults
}

func TestTheJudge(t *testing.T) {
	done := func(before int64) outcome { return outcome{Before: before, Done: true} }
	first := call{entry: 1, start: 1, end: 2, outcome: done(0)}
	for _, c := range []struct {
		second call
		final  []int64
		want   string
	}{
		{call{entry: 2, outcome: done(1)}, []int64{1, 2}, ""},
		{call{entry: 2}, []int64{1, 2}, ""},
		{call{entry: 2}, []int64{1}, ""},
		{call{entry: 2, outcome: done(1)}, []int64{1}, "is lost"},
		{call{entry: 2}, []int64{1, 2, 2}, "2 times"},
		{call{entry: 2, outcome: outcome{Unsent: true}}, []int64{1, 2}, "1 times"},
		{call{outcome: done(0)}, []int64{1}, "Illegal"},
	} {
		c.second.start, c.second.end = 3, 4
		faults := judge([]call{first, c.second}, c.final)
		if slices.ContainsFunc(faults, func(f string) bool { return strings.Contains(f, c.want) }) != (c.want != "") {
			t.Errorf("%+v and %v: got %q, want %q", c.second, c.final, faults, c.want)
		}
	}
}
