package blas

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"unsafe"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/cuda/driver"
	"github.com/granary/granary/internal/driver/cuda/nvrtc"
	"github.com/granary/granary/internal/driver/cuda/symbol"
)

// CUVariable names the one cuBLAS to use: the library itself, or a folder that holds it.
const CUVariable = "GRANARY_CUBLAS"

// CUBLAS is the library for NVIDIA's cards.
type CUBLAS struct {
	create, destroy, setStream, describe, property, mixed *symbol.Func
	gemm                                                  map[int]*symbol.Func
}

// FindCUBLAS loads a cuBLAS that suits a driver's version, such as 13000, and a card's
// compute capability, such as 90. If there is none the error matches errors.ErrUnsupported.
func FindCUBLAS(version, arch int) (*CUBLAS, error) {
	const gemm = "cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, void *, void *, int, void *, int, void *, void *, int"
	var table symbol.Table
	l := &CUBLAS{
		create:    table.Add("cublasCreate_v2", "cublasHandle_t *"),
		destroy:   table.Add("cublasDestroy_v2", "cublasHandle_t"),
		setStream: table.Add("cublasSetStream_v2", "cublasHandle_t, cudaStream_t"),
		describe:  table.Add("cublasGetStatusString", "cublasStatus_t"),
		property:  table.Add("cublasGetProperty", "libraryPropertyType, int *"),
		mixed: table.Add("cublasGemmEx", "cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, void *, "+
			"void *, cudaDataType, int, void *, cudaDataType, int, void *, void *, cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t"),
		gemm: map[int]*symbol.Func{4: table.Add("cublasSgemm_v2", gemm), 8: table.Add("cublasDgemm_v2", gemm)},
	}
	newest := nvrtc.NewestRelease(arch, version)
	names := []string{"libcublas.so.13", "libcublas.so.12"}[13-newest:]
	var reasons []string
	for _, path := range nvrtc.Search(CUVariable, names...) {
		err := l.bind(path, table, newest)
		if err == nil {
			return l, nil
		}
		reasons = append(reasons, err.Error())
	}
	return nil, fmt.Errorf("%w: cuBLAS does not load: %s; install the toolkit of CUDA %d, or set %s to the path of %s",
		errors.ErrUnsupported, strings.Join(reasons, "; "), newest, CUVariable, names[0])
}

// bind asks the library for its release, since a file that the user names may have any name.
func (l *CUBLAS) bind(path string, table symbol.Table, newest int) error {
	library, err := symbol.Open(path)
	if err != nil {
		return err
	}
	if err := library.Bind(table...); err != nil {
		return err
	}
	const majorVersion = 0
	var major int32
	if err := l.check(l.property, l.property.Call(majorVersion, uintptr(unsafe.Pointer(&major)))); err != nil {
		return err
	}
	if int(major) > newest {
		return fmt.Errorf("%s is cuBLAS %d, and this card and driver take %d at most", path, major, newest)
	}
	return nil
}

// allocFailed is CUBLAS_STATUS_ALLOC_FAILED.
const allocFailed = 3

// check leaves it to the next wait on the stream to find a card that has failed.
func (l *CUBLAS) check(f *symbol.Func, status int32) error {
	switch status {
	case 0:
		return nil
	case allocFailed:
		return fmt.Errorf("%s: %w", f.Name, gpu.ErrOutOfMemory)
	}
	return fmt.Errorf("%s: %s", f.Name, l.describe.Text(uintptr(status)))
}

// A Handle is the library's state in one context, which must be current for every
// call. Any call may load code or allocate, and so wait for the whole card.
type Handle struct {
	library *CUBLAS
	mu      sync.Mutex
	handle  uintptr
}

// NewHandle returns a handle in the default mode, in which float32 is not cut to TF32.
func (l *CUBLAS) NewHandle() (*Handle, error) {
	h := &Handle{library: l}
	if err := l.check(l.create, l.create.Call(uintptr(unsafe.Pointer(&h.handle)))); err != nil {
		return nil, err
	}
	return h, nil
}

// Close releases the handle.
func (h *Handle) Close() error {
	return h.library.check(h.library.destroy, h.library.destroy.Call(h.handle))
}

// Multiply enqueues c = a b, for floats of that many bytes. With 2, a and b are IEEE halves and c is float32.
func (h *Handle) Multiply(stream driver.Stream, size int, s Shape, a, b, c driver.Pointer) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	l := h.library
	if err := l.check(l.setStream, l.setStream.Call(h.handle, uintptr(stream))); err != nil {
		return err
	}
	// As for OpenBLAS, c' = b' a'.
	const plain = 0
	m, n, k, factors := uintptr(s.M), uintptr(s.N), uintptr(s.K), scalars(max(4, size))
	if size == 2 {
		const half, single, inSingle, anyAlgorithm = 2, 0, 68, ^uintptr(0) // CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT
		return l.check(l.mixed, l.mixed.Call(h.handle, plain, plain, n, m, k, uintptr(unsafe.Pointer(&factors[0])),
			uintptr(b), half, n, uintptr(a), half, k, uintptr(unsafe.Pointer(&factors[1])), uintptr(c), single, n, inSingle, anyAlgorithm))
	}
	return l.check(l.gemm[size], l.gemm[size].Call(h.handle, plain, plain, n, m, k, uintptr(unsafe.Pointer(&factors[0])),
		uintptr(b), n, uintptr(a), k, uintptr(unsafe.Pointer(&factors[1])), uintptr(c), n))
}
