package code

import (
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"unsafe"

	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/kernels"
)

// Aligned returns n zero bytes that may hold a slice of any element type.
func Aligned(n int) []byte { return pool.Bytes(make([]uint64, (n+7)/8))[:n] }

// Range is kernels.Range for sizes from the network.
func Range(over []int64) kernels.Extent {
	sizes := make([]int, len(over))
	for i, size := range over {
		sizes[i] = int(size)
	}
	return kernels.Range(sizes...)
}

// ParamName returns the name of a kernel's ith parameter after the Thread.
func (e *Entry) ParamName(i int) string {
	if e.Kernel == nil {
		return strconv.Itoa(i + 1)
	}
	return e.Kernel.Params[i].Name
}

// checkArg refuses a region whose length would let the kernel reach beyond its bytes.
func (e *Entry) checkArg(i int, arg pool.Region) error {
	p := e.Params[i]
	if arg.Block == nil && len(arg.Host) != arg.Bytes {
		return fmt.Errorf("it claims %d bytes and has %d", arg.Bytes, len(arg.Host))
	}
	if !p.Slice {
		if arg.Block != nil || arg.Bytes != p.Size {
			return fmt.Errorf("it is not a value of %d bytes", p.Size)
		}
		return nil
	}
	if high, low := bits.Mul64(uint64(arg.Len), uint64(p.Size)); arg.Len < 0 || high != 0 || low != uint64(arg.Bytes) {
		return fmt.Errorf("%d bytes are not %d elements of %d", arg.Bytes, arg.Len, p.Size)
	}
	if e.Kernel == nil || arg.Bytes == 0 {
		return nil
	}
	start := uintptr(arg.Offset)
	if arg.Block == nil {
		start = uintptr(unsafe.Pointer(&arg.Host[0]))
	}
	if start%uintptr(source.Sizes.Alignof(e.Kernel.Params[i].Type)) != 0 {
		return errors.New("it is not aligned as its elements are")
	}
	return nil
}

func overlapsAnother(args []pool.Region, i int) bool {
	for j := range args {
		if j != i && args[j].Overlaps(&args[i]) {
			return true
		}
	}
	return false
}
