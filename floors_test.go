package granary_test

import (
	"os/exec"
	"strings"
	"testing"
)

const module = "github.com/granary/granary"

// floors is the table of docs/architecture.md, from the ground up. Each string
// is a room: packages that may import one another. A name covers the packages
// beneath it, unless they are named too.
var floors = [][]string{
	{"messages", "internal/compiler/abi", "internal/compiler/library", "internal/ring/layout", "internal/diskcache",
		"internal/lograte", "internal/meter internal/spans", "internal/repeat", "internal/signals", "internal/version", "internal/settings"},
	{"gpu internal/accel internal/blas internal/cuda internal/workitem internal/testenv", "internal/compiler"},
	{"memory internal/pool internal/launch", "internal/tuning", "internal/typedjson"},
	{"kernels internal/compiler/interp internal/program internal/script internal/profile internal/selftest internal/kernelfile internal/kernelgen"},
	{"ringkernel internal/ring internal/vitals", "internal/conformance", "internal/stdcheck", "internal/randkernel"},
	{"actors internal/actor", "cluster internal/cluster"},
	{"grains internal/grid internal/telemetry internal/grains", "internal/kerneltool", "internal/testdevice"},
	{"."},
	{"cli internal/doctor", "granarytest", "devicetest", "internal/gpucheck/linalg"},
	{"cmd", "examples bench", "internal/gpucheck", "internal/chaos internal/soak", "internal/outsider", "internal/dist", "internal/manual", "internal/api"},
}

func roomOf(importPath string) (floor int, room string) {
	path, longest := "."+strings.TrimPrefix(importPath, module), 0
	for f, rooms := range floors {
		for _, r := range rooms {
			for name := range strings.FieldsSeq(r) {
				if (path == name || strings.HasPrefix(path+"/", "./"+name+"/")) && len(name) > longest {
					floor, room, longest = f, r, len(name)
				}
			}
		}
	}
	return floor, room
}

func TestPackagesImportOnlyFromFloorsBelow(t *testing.T) {
	list, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(list)) {
		paths := strings.Fields(line)
		floor, room := roomOf(paths[0])
		if room == "" {
			t.Errorf("%s is on no floor; add it here and to docs/architecture.md", paths[0])
			continue
		}
		for _, imported := range paths[1:] {
			if f, r := roomOf(imported); strings.HasPrefix(imported, module) && r != room && f >= floor {
				t.Errorf("%s, on floor %d, imports %s, on floor %d", paths[0], floor, imported, f)
			}
		}
	}
}
