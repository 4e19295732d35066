package version

import (
	"runtime/debug"
	"testing"
)

func TestTheVersionIsGranarysAndNotTheProgramsOwn(t *testing.T) {
	user := func(dependency debug.Module) *debug.BuildInfo {
		return &debug.BuildInfo{Main: debug.Module{Path: "example.com/bank", Version: "v9.0.0"}, Deps: []*debug.Module{&dependency}}
	}
	for _, c := range []struct {
		stamp string
		info  *debug.BuildInfo
		want  string
	}{
		{"", nil, "devel"},
		{"", &debug.BuildInfo{Main: debug.Module{Path: module, Version: "(devel)"}}, "devel"},
		{"", &debug.BuildInfo{Main: debug.Module{Path: module, Version: "v1.0.0"}}, "v1.0.0"},
		{"", user(debug.Module{Path: module, Version: "v1.2.0"}), "v1.2.0"},
		{"", user(debug.Module{Path: module, Version: "v1.2.0", Replace: &debug.Module{Path: "../granary"}}), "devel"},
		{"v2.0.0", user(debug.Module{Path: module, Version: "v1.2.0"}), "v2.0.0"},
	} {
		if got := of(c.stamp, c.info); got != c.want {
			t.Errorf("stamp %q and %v: got %q, want %q", c.stamp, c.info, got, c.want)
		}
	}
}
