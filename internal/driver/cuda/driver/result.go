package driver

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/cuda/symbol"
)

// A Result is a CUresult, or a hipError_t. Those that both have are numbered alike.
type Result int32

// The results that callers tell apart.
const (
	Success           Result = 0
	InvalidValue      Result = 1
	StubLibrary       Result = 34
	NoDevice          Result = 100
	NotFound          Result = 500
	NotReady          Result = 600
	PeerAlreadyOpen   Result = 704
	SystemNotReady    Result = 802
	DriverMismatch    Result = 803
	CompatUnsupported Result = 804
)

// ErrImage means that the driver refuses a cubin or PTX.
var ErrImage = errors.New("the driver refuses the code")

// classes says what a result means for the device. One with no class is the
// caller's own fault and changes nothing. One that is not here is gpu.ErrFailed.
var classes = map[Result]struct {
	name  string
	class error
}{
	1:   {"INVALID_VALUE", nil},
	500: {"NOT_FOUND", nil},
	701: {"LAUNCH_OUT_OF_RESOURCES", nil},
	912: {"INVALID_CLUSTER_SIZE", nil},

	2: {"OUT_OF_MEMORY", gpu.ErrOutOfMemory},

	200: {"INVALID_IMAGE", ErrImage},
	209: {"NO_BINARY_FOR_GPU", ErrImage},
	218: {"INVALID_PTX", ErrImage},
	221: {"JIT_COMPILER_NOT_FOUND", ErrImage},
	222: {"UNSUPPORTED_PTX_VERSION", ErrImage},
	223: {"JIT_COMPILATION_DISABLED", ErrImage},
	225: {"UNSUPPORTED_DEVSIDE_SYNC", ErrImage},
	300: {"INVALID_SOURCE", ErrImage},
	302: {"SHARED_OBJECT_SYMBOL_NOT_FOUND", ErrImage},

	217: {"PEER_ACCESS_UNSUPPORTED", errors.ErrUnsupported},
	711: {"TOO_MANY_PEERS", errors.ErrUnsupported},
	801: {"NOT_SUPPORTED", errors.ErrUnsupported},

	// After these the context gives the same answer to every call, and only a
	// new process gets a working one.
	4:   {"DEINITIALIZED", gpu.ErrDeviceLost},
	214: {"ECC_UNCORRECTABLE", gpu.ErrDeviceLost},
	220: {"NVLINK_UNCORRECTABLE", gpu.ErrDeviceLost},
	226: {"CONTAINED", gpu.ErrDeviceLost},
	700: {"ILLEGAL_ADDRESS", gpu.ErrDeviceLost},
	702: {"LAUNCH_TIMEOUT", gpu.ErrDeviceLost},
	710: {"ASSERT", gpu.ErrDeviceLost},
	714: {"HARDWARE_STACK_ERROR", gpu.ErrDeviceLost},
	715: {"ILLEGAL_INSTRUCTION", gpu.ErrDeviceLost},
	716: {"MISALIGNED_ADDRESS", gpu.ErrDeviceLost},
	717: {"INVALID_ADDRESS_SPACE", gpu.ErrDeviceLost},
	718: {"INVALID_PC", gpu.ErrDeviceLost},
	719: {"LAUNCH_FAILED", gpu.ErrDeviceLost},
	721: {"TENSOR_MEMORY_LEAK", gpu.ErrDeviceLost},
	810: {"MPS_CLIENT_TERMINATED", gpu.ErrDeviceLost},
	911: {"EXTERNAL_DEVICE", gpu.ErrDeviceLost},
}

// An Error is a call that failed. It wraps the class of its result.
type Error struct {
	Call   string
	Result Result
	// text is the driver's own name and words for the result.
	text string
	hip  bool
}

func (e *Error) Error() string {
	text := fmt.Sprintf("%s: %s", e.Call, e.text)
	if errors.Is(e, gpu.ErrDeviceLost) {
		text += "; " + map[bool]string{false: "CUDA", true: "HIP"}[e.hip] + " cannot be used again until the process is restarted"
	}
	return text
}

func (e *Error) Unwrap() error {
	if known, ok := classes[e.Result]; ok {
		return known.class
	}
	return gpu.ErrFailed
}

// Is reports whether err is a call that failed with r.
func Is(err error, r Result) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Result == r
}

// call turns a function's result into an error.
//
//go:uintptrescapes
func (l *Library) call(f *symbol.Func, args ...uintptr) error {
	return l.check(f, f.Call(args...))
}

func (l *Library) check(f *symbol.Func, code int32) error {
	if Result(code) == Success {
		return nil
	}
	if l.hip {
		return &Error{Call: f.Name, Result: Result(code), text: l.errorName.Text(uintptr(code)), hip: true}
	}
	// Both leave nil for a result that they do not know, and in a stub.
	var name, words *byte
	l.errorName.Call(uintptr(code), uintptr(unsafe.Pointer(&name)))
	l.errorString.Call(uintptr(code), uintptr(unsafe.Pointer(&words)))
	e := &Error{Call: f.Name, Result: Result(code), text: fmt.Sprintf("error %d", code)}
	if name != nil {
		e.text = fmt.Sprintf("%s (%s)", symbol.GoString(words), symbol.GoString(name))
	} else if known, ok := classes[e.Result]; ok {
		e.text = "CUDA_ERROR_" + known.name
	}
	return e
}
