package program

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"strings"
	"time"

	"github.com/granary/granary/internal/launch"
)

// listTimeout bounds the go command.
const listTimeout = time.Minute

// startDir is a test's package folder, read before the test can leave it.
var startDir, _ = os.Getwd()

// checkVersion holds a copy of a package against the module that is linked.
func checkVersion(c launch.Copy) error {
	m, err := linkedModule(c.Module)
	if err != nil {
		return fmt.Errorf("cannot check the copy of package %s: %w", c.Path, err)
	}
	linked := m.Version
	if m.Replace != nil {
		linked = m.Replace.Path + "@" + m.Replace.Version
	}
	if linked != c.Version {
		return fmt.Errorf("package %s was copied from version %s, and the program has %s", c.Path, c.Version, linked)
	}
	return nil
}

func linkedModule(path string) (*debug.Module, error) {
	if info, ok := debug.ReadBuildInfo(); ok {
		if len(info.Deps) == 0 && strings.HasSuffix(info.Path, ".test") {
			return listModule(path)
		}
		for _, m := range info.Deps {
			if m.Path == path {
				return m, nil
			}
		}
	}
	return nil, fmt.Errorf("the program's build information does not list module %s", path)
}

// listModule asks the go command, which records no modules in the test of a
// library but has just built it from this folder.
func listModule(path string) (*debug.Module, error) {
	ctx, cancel := context.WithTimeout(context.Background(), listTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "go", "list", "-m", "-json", "--", path)
	cmd.Dir = startDir
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go list -m %s: %w; run this test with go test", path, err)
	}
	m := new(debug.Module)
	return m, json.Unmarshal(out, m)
}
