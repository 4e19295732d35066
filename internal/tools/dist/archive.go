package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"maps"
	"slices"
	"time"
)

// epoch is every file's time. It is not zero, of which tar complains.
var epoch = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// pack puts files under one folder. Their order, times, modes and owners do not
// depend on the machine.
func pack(folder string, files map[string][]byte) ([]byte, error) {
	var archive bytes.Buffer
	zipper := gzip.NewWriter(&archive)
	packer := tar.NewWriter(zipper)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		header := &tar.Header{Name: folder + "/" + path, Size: int64(len(files[path])), Mode: 0o644, ModTime: epoch}
		if path == program {
			header.Mode = 0o755
		}
		if err := packer.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := packer.Write(files[path]); err != nil {
			return nil, err
		}
	}
	err := errors.Join(packer.Close(), zipper.Close())
	return archive.Bytes(), err
}
