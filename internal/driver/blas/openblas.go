package blas

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
	"unsafe"

	"github.com/granary/granary/internal/driver/cuda/symbol"
)

// OpenVariable names the OpenBLAS to use in place of the one that the loader finds.
const OpenVariable = "GRANARY_OPENBLAS"

// OpenBLAS is the library for the host's cores.
type OpenBLAS struct {
	gemm          map[int]*symbol.Func
	threads, core *symbol.Func
}

// turn orders products, since the number of threads is a setting of the whole process.
var turn sync.Mutex

// Open loads OpenBLAS. If it is absent the error matches errors.ErrUnsupported.
func Open() (*OpenBLAS, error) {
	// Fortran's entries take even floats by pointer, and so in integer registers.
	const gemm = "char *, char *, int *, int *, int *, void *, void *, int *, void *, int *, void *, void *, int *"
	var table symbol.Table
	o := &OpenBLAS{
		gemm:    map[int]*symbol.Func{4: table.Add("sgemm_", gemm), 8: table.Add("dgemm_", gemm)},
		threads: table.Add("openblas_set_num_threads", "int"),
		core:    table.Add("openblas_get_corename", ""),
	}
	library, err := symbol.Open(cmp.Or(os.Getenv(OpenVariable), "libopenblas.so.0"))
	if err == nil {
		err = library.Bind(table...)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: OpenBLAS does not load: %w; install it (on Debian, libopenblas0), or set %s to its path", errors.ErrUnsupported, err, OpenVariable)
	}
	return o, nil
}

// Core names the processor whose kernels the library has chosen, such as "Haswell".
func (o *OpenBLAS) Core() string { return o.core.Text() }

// Multiply sets c to a b, for floats of that many bytes.
func (o *OpenBLAS) Multiply(threads, size int, s Shape, a, b, c unsafe.Pointer) {
	turn.Lock()
	defer turn.Unlock()
	o.threads.Call(uintptr(threads))
	// The library stores by columns, so it sees each matrix transposed: c' = b' a'.
	plain, factors := symbol.CString("N"), scalars(size)
	o.gemm[size].Call(uintptr(unsafe.Pointer(plain)), uintptr(unsafe.Pointer(plain)),
		uintptr(unsafe.Pointer(&s.N)), uintptr(unsafe.Pointer(&s.M)), uintptr(unsafe.Pointer(&s.K)), uintptr(unsafe.Pointer(&factors[0])),
		uintptr(b), uintptr(unsafe.Pointer(&s.N)), uintptr(a), uintptr(unsafe.Pointer(&s.K)),
		uintptr(unsafe.Pointer(&factors[1])), uintptr(c), uintptr(unsafe.Pointer(&s.N)))
}
