//go:build !(linux && (amd64 || arm64))

package symbol

import (
	"fmt"
	"runtime"
)

func open(string) (uintptr, error) {
	return 0, fmt.Errorf("this library is used on Linux on amd64 or arm64, and this is %s on %s", runtime.GOOS, runtime.GOARCH)
}

func lookup(uintptr, string) uintptr { return 0 }

func call(uintptr, []uintptr) uintptr { panic("no library is open") }
