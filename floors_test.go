package granary_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/granary/granary"

// floors is the table of docs/architecture.md, from the ground up. Each string
// is a room: packages that may import one another. A name covers the packages
// beneath it, unless they are named too.
var floors = [][]string{
	{"internal/base", "internal/version"},
	{"messages", "internal/compiler/abi", "internal/compiler/library", "internal/ring/layout"},
	{"internal/compiler"},
	{"gpu internal/driver internal/launch/workitem"},
	{"memory internal/launch"},
	{"kernels internal/launch/program internal/launch/script internal/launch/gradient internal/compiler/interp"},
	{"ringkernel internal/ring internal/compiler/kernelfile internal/compiler/kernelgen"},
	{"internal/device"},
	{"actors", "cluster internal/cluster"},
	{"grains internal/grains internal/sharded internal/streams internal/remote internal/node"},
	{"client"},
	{"."},
	{"cli"},
	{"cmd", "examples"},
}

// testSupport may import anything. Only tests and other test support may import it.
var testSupport = []string{"internal/testing", "internal/tools", "bench", "devicetest", "granarytest", "cluster/store/storetest", "kernels/kerneltest"}

// covers reports whether name, a folder of this module, is or contains a package.
func covers(name, importPath string) bool {
	if name == "." {
		return importPath == module
	}
	return strings.HasPrefix(importPath+"/", module+"/"+name+"/")
}

func isTestSupport(importPath string) bool {
	return slices.ContainsFunc(testSupport, func(name string) bool { return covers(name, importPath) })
}

func roomOf(importPath string) (floor int, room string) {
	longest := 0
	for f, rooms := range floors {
		for _, r := range rooms {
			for name := range strings.FieldsSeq(r) {
				if covers(name, importPath) && len(name) > longest {
					floor, room, longest = f, r, len(name)
				}
			}
		}
	}
	return floor, room
}

// goList runs "go list" and returns the words of each line.
func goList(t *testing.T, args ...string) (lines [][]string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		lines = append(lines, strings.Fields(line))
	}
	return lines
}

func TestPackagesImportOnlyFromFloorsBelow(t *testing.T) {
	for _, paths := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		if isTestSupport(paths[0]) {
			continue
		}
		floor, room := roomOf(paths[0])
		if room == "" {
			t.Errorf("%s is on no floor; add it here and to docs/architecture.md", paths[0])
			continue
		}
		for _, imported := range paths[1:] {
			switch f, r := roomOf(imported); {
			case isTestSupport(imported):
				t.Errorf("%s is part of the product, and imports %s, which is for tests", paths[0], imported)
			case r != "" && r != room && f >= floor:
				t.Errorf("%s, on floor %d, imports %s, on floor %d", paths[0], floor, imported, f)
			}
		}
	}
}

func TestTheArchitecturePageNamesEachInternalFolder(t *testing.T) {
	const most = 16 // which fit on one screen
	page, err := os.ReadFile("docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	folders, err := os.ReadDir("internal")
	if err != nil || len(folders) > most {
		t.Fatalf("internal has %d folders (%v); put a new package in one of at most %d", len(folders), err, most)
	}
	for _, folder := range folders {
		if name := "`internal/" + folder.Name() + "`"; !strings.Contains(string(page), name) {
			t.Errorf("docs/architecture.md does not say what %s is for", name)
		}
	}
}
