package script

import (
	"bytes"
	"encoding/binary"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/kernels"
)

// maxByKernel is where the driver's own copy gains more than a wait for it costs.
const maxByKernel = 8 << 20

func byKernel(r pool.Region) bool {
	return r.Block != nil && r.Block.Kind() == gpu.Device && r.Bytes <= maxByKernel
}

func inWords(r pool.Region) bool { return (r.Offset|r.Bytes)&3 == 0 }

func as[W any](r pool.Region) Slice[W] { return Cast[W, byte](Of[byte](r)) }

// CopyMessage returns a kernel that makes a small copy within a device, or nil. Unlike
// the driver's copy it can wait among other launches, and be skipped after a fault.
func CopyMessage(dst, src pool.Region) kernels.Message {
	switch {
	case !byKernel(dst) || !byKernel(src) || dst.Overlaps(&src) || !dst.Block.Beside(src.Block):
		return nil
	case inWords(dst) && inWords(src):
		return moveMsg[uint32]{Over: kernels.Range(dst.Bytes / 4), Dst: as[uint32](dst), Src: as[uint32](src)}
	}
	return moveMsg[uint8]{Over: kernels.Range(dst.Bytes), Dst: as[uint8](dst), Src: as[uint8](src)}
}

// FillMessage is CopyMessage for a fill.
func FillMessage(dst pool.Region, pattern []byte) kernels.Message {
	if len(pattern) == 0 {
		pattern = []byte{0}
	}
	if !byKernel(dst) || 8%len(pattern) != 0 {
		return nil
	}
	switch eight, word := bytes.Repeat(pattern, 8/len(pattern)), binary.NativeEndian.Uint32; {
	case inWords(dst):
		return spreadMsg[uint32]{Over: kernels.Range(dst.Bytes / 4), Dst: as[uint32](dst), Pattern: [2]uint32{word(eight), word(eight[4:])}}
	case len(pattern) <= 2:
		return spreadMsg[uint8]{Over: kernels.Range(dst.Bytes), Dst: as[uint8](dst), Pattern: [2]uint8(eight)}
	}
	return nil
}
