//go:build chaos && linux

package chaos

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/granary/granary/internal/testing/testenv"
)

const deviceVariable = "GRANARY_CHAOS_DEVICE"

// device returns the variables that give the newest node its device.
func (g *grid) device() []string {
	all := strings.Split(*devices, ",")
	switch name := all[(g.made-1)%len(all)]; name {
	case "oclgrind":
		return append(testenv.Oclgrind(g.t), deviceVariable+"=opencl")
	case "stand-in":
		return []string{deviceVariable + "=cuda"}
	default:
		return []string{deviceVariable + "=" + name, "POCL_WORK_GROUP_SPECIALIZATION=0"}
	}
}

var finding = regexp.MustCompile(`(?i)stand-in: violation.*|.*data race.*|Invalid (read|write).*`)

// auditDevices looks for what Oclgrind and the stand-in have printed.
func (g *grid) auditDevices() {
	logs, err := filepath.Glob(filepath.Join(g.dir, "node*.log"))
	g.check(err)
	for _, name := range logs {
		text, err := os.ReadFile(name)
		if g.check(err); finding.Match(text) {
			g.t.Errorf("%s: %s", filepath.Base(name), finding.Find(text))
		}
	}
}
