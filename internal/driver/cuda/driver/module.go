package driver

import (
	"bytes"
	"errors"
	"runtime"
	"unsafe"

	"github.com/granary/granary/internal/driver/cuda/symbol"
)

// A Module is a loaded image.
type Module struct {
	handle uintptr
	// image is kept, since HIP need not make a copy of it.
	image *byte
}

// A Function is a kernel in a module.
type Function uintptr

// maxLogBytes bounds what the driver may say about an image.
const maxLogBytes = 16 << 10

// logged makes calls with the two options that ask the driver for its error log.
func logged(calls func(options *[2]int32, values *[2]uintptr) error) (log string, err error) {
	text, options, values := make([]byte, maxLogBytes+1), &[2]int32{jitErrorLog, jitErrorLogSize}, new([2]uintptr)
	var pins runtime.Pinner
	defer pins.Unpin()
	pins.Pin(&text[0])
	pins.Pin(options)
	pins.Pin(values) // a linker writes there until it is destroyed
	*values = [2]uintptr{uintptr(unsafe.Pointer(&text[0])), maxLogBytes}
	err = calls(options, values)
	return symbol.GoString(&text[0]), err
}

// LoadModule loads a cubin, PTX or a code object. It may wait for the whole card. If the error
// is ErrImage, log may say why.
func (l *Library) LoadModule(image []byte) (m Module, log string, err error) {
	m.image = symbol.CString(string(image))
	if l.hip { // which has no log
		err = l.call(l.moduleLoad, uintptr(unsafe.Pointer(&m.handle)), uintptr(unsafe.Pointer(m.image)))
		return m, "", err
	}
	log, err = logged(func(options *[2]int32, values *[2]uintptr) error {
		return l.call(l.moduleLoad, uintptr(unsafe.Pointer(&m.handle)), uintptr(unsafe.Pointer(m.image)),
			uintptr(len(options)), uintptr(unsafe.Pointer(options)), uintptr(unsafe.Pointer(values)))
	})
	return m, log, err
}

// Assemble makes a cubin of PTX, for the card of the current context. Nothing can
// stop it. If the error is ErrImage, log may say why.
func (l *Library) Assemble(ptx string) (cubin []byte, log string, err error) {
	log, err = logged(func(options *[2]int32, values *[2]uintptr) error {
		var linker uintptr
		err := l.call(l.linkCreate, uintptr(len(options)), uintptr(unsafe.Pointer(options)), uintptr(unsafe.Pointer(values)), uintptr(unsafe.Pointer(&linker)))
		if err != nil {
			return err
		}
		var first *byte
		var size int
		err = l.call(l.linkAdd, linker, jitInputPTX, uintptr(unsafe.Pointer(symbol.CString(ptx))), uintptr(len(ptx)+1), 0, 0, 0, 0)
		if err == nil {
			err = l.call(l.linkComplete, linker, uintptr(unsafe.Pointer(&first)), uintptr(unsafe.Pointer(&size)))
		}
		if err == nil {
			cubin = bytes.Clone(unsafe.Slice(first, size))
		}
		return errors.Join(err, l.call(l.linkDestroy, linker))
	})
	return cubin, log, err
}

// CloseModule unloads a module. It may wait for the whole card.
func (l *Library) CloseModule(m Module) error {
	defer runtime.KeepAlive(m.image)
	return l.call(l.moduleUnload, m.handle)
}

// Function finds a kernel and finishes loading it, which may wait for the whole
// card and so must not be left to its first launch.
func (l *Library) Function(m Module, name string) (f Function, err error) {
	err = l.call(l.function, uintptr(unsafe.Pointer(&f)), m.handle, uintptr(unsafe.Pointer(symbol.CString(name))))
	if err == nil && l.functionLoad.Present() {
		err = l.call(l.functionLoad, uintptr(f))
	}
	return f, err
}

// FunctionAttribute returns one of a kernel's properties.
func (l *Library) FunctionAttribute(f Function, a FunctionAttribute) (int, error) {
	var value int32
	err := l.call(l.functionAttribute, uintptr(unsafe.Pointer(&value)), uintptr(a), uintptr(f))
	return int(value), err
}

// SetFunctionAttribute sets one of a kernel's properties.
func (l *Library) SetFunctionAttribute(f Function, a FunctionAttribute, value int) error {
	return l.call(l.setFunctionAttribute, uintptr(f), uintptr(a), uintptr(value))
}

// maxParameters is what fits in the largest parameter space of any card.
const maxParameters = 32764

// ParameterSizes returns the size of each of a kernel's parameters, or
// errors.ErrUnsupported from HIP, or a driver before CUDA 12.4.
func (l *Library) ParameterSizes(f Function) (sizes []int, err error) {
	if !l.parameter.Present() {
		return nil, errors.ErrUnsupported
	}
	for i := range maxParameters {
		var offset, size int
		err := l.call(l.parameter, uintptr(f), uintptr(i), uintptr(unsafe.Pointer(&offset)), uintptr(unsafe.Pointer(&size)))
		if Is(err, InvalidValue) { // past the last
			break
		}
		if err != nil {
			return nil, err
		}
		sizes = append(sizes, size)
	}
	return sizes, nil
}

// BestBlock returns the block size, up to limit, that keeps most threads on the card.
func (l *Library) BestBlock(f Function, limit int) (int, error) {
	var grid, block int32
	if l.hip {
		err := l.call(l.bestBlock, uintptr(unsafe.Pointer(&grid)), uintptr(unsafe.Pointer(&block)), uintptr(f), 0, uintptr(limit))
		return int(block), err
	}
	err := l.call(l.bestBlock, uintptr(unsafe.Pointer(&grid)), uintptr(unsafe.Pointer(&block)), uintptr(f), 0, 0, uintptr(limit))
	return int(block), err
}

// A Launch is a kernel's grid and arguments. It may be used again after Reset,
// and then allocates nothing.
type Launch struct {
	// Grid and Block must fit in 32 bits, as SharedBytes must.
	Grid, Block [3]int
	SharedBytes int

	words    []uint64
	starts   []int // of each argument, in words
	pointers []*uint64
}

// Reset drops the arguments.
func (k *Launch) Reset() { k.words, k.starts = k.words[:0], k.starts[:0] }

// AddPointer appends an argument that is an address.
func (k *Launch) AddPointer(p Pointer) {
	k.starts, k.words = append(k.starts, len(k.words)), append(k.words, uint64(p))
}

// AddValue appends a copy of an argument.
func (k *Launch) AddValue(value []byte) {
	start := len(k.words)
	k.starts, k.words = append(k.starts, start), append(k.words, make([]uint64, len(value)/8+1)...)
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&k.words[start])), len(value)), value)
}

// arguments returns the array of pointers to the arguments that the driver takes.
func (k *Launch) arguments() unsafe.Pointer {
	k.pointers = k.pointers[:0]
	for _, start := range k.starts {
		k.pointers = append(k.pointers, &k.words[start])
	}
	if len(k.pointers) == 0 {
		return nil
	}
	return unsafe.Pointer(&k.pointers[0])
}

// Launch enqueues a kernel. The driver has copied the arguments when it returns.
func (l *Library) Launch(s Stream, f Function, k *Launch) error {
	arguments := k.arguments()
	g, b := &k.Grid, &k.Block
	return l.call(l.launch, uintptr(f), uintptr(g[0]), uintptr(g[1]), uintptr(g[2]), uintptr(b[0]), uintptr(b[1]), uintptr(b[2]),
		uintptr(k.SharedBytes), uintptr(s), uintptr(arguments), 0)
}
