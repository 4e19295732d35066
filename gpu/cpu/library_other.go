//go:build !((linux || darwin) && (amd64 || arm64) && (cgo || !android))

package cpu

import (
	"context"
	"fmt"
	"runtime"
)

func openCompiled(context.Context, *driver) error {
	return fmt.Errorf("compiled kernels need Linux or macOS on amd64 or arm64, and this is %s on %s", runtime.GOOS, runtime.GOARCH)
}
