//go:build !unix

package diskcache

import (
	"fmt"
	"io/fs"
)

func private(dir string, _ fs.FileInfo) error {
	return fmt.Errorf("this system cannot tell who may write to %s", dir)
}
