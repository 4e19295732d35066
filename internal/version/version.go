// Package version says which Granary a program was built with.
package version

import (
	"runtime/debug"
	"sync"
)

const module = "github.com/granary/granary"

// stamp is for a build that has no module version, as from an archive:
//
//	go build -ldflags "-X github.com/granary/granary/internal/version.stamp=v1.0.0"
var stamp string

// String returns Granary's version, even in a user's own node binary, or "devel".
var String = sync.OnceValue(func() string {
	info, _ := debug.ReadBuildInfo()
	return of(stamp, info)
})

func of(stamp string, info *debug.BuildInfo) string {
	if stamp != "" {
		return stamp
	}
	if info != nil {
		for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if m.Path != module {
				continue
			}
			if m.Replace != nil {
				m = m.Replace
			}
			if m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	return "devel"
}
