// Package symbol binds the functions of vendors' libraries at run time, so that
// one binary serves machines with and without them.
package symbol

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"unsafe"
)

// standInMark is exported by the library that plays the driver in tests.
const standInMark = "granary_stand_in"

// A Func is a C function all of whose arguments travel in integer registers.
type Func struct {
	// Name is the exported name, with its version suffix.
	Name string
	// Params lists the C types, for a test to compare with the header.
	Params string
	// Optional allows a library to lack it.
	Optional bool

	address uintptr
	arity   int
}

// Present reports whether the library has the function. One that was never declared is nil.
func (f *Func) Present() bool { return f != nil && f.address != 0 }

// Call returns the function's result as a C int. Go memory whose address is
// converted in the call expression itself stays in place until it returns.
//
//go:uintptrescapes
func (f *Func) Call(args ...uintptr) int32 {
	if len(args) != f.arity {
		panic(fmt.Sprintf("%s(%s) called with %d arguments", f.Name, f.Params, len(args)))
	}
	return int32(call(f.address, args))
}

// Text calls a function that returns a string which is never freed.
func (f *Func) Text(args ...uintptr) string {
	result := call(f.address, args)
	return GoString(*(**byte)(unsafe.Pointer(&result)))
}

// A Library is a shared library. It is never closed: NVIDIA's keep threads and
// exit handlers of their own.
type Library struct {
	Path   string
	handle uintptr
}

// Open loads a library by its path, or by a name that the system's loader finds.
func Open(path string) (*Library, error) {
	handle, err := open(path)
	if err != nil {
		return nil, err
	}
	if lookup(handle, standInMark) != 0 && !testing.Testing() {
		return nil, errors.New(path + " is the stand-in of Granary's tests, and no device")
	}
	return &Library{path, handle}, nil
}

// Bind looks up each function, and names those that must be there and are not.
func (l *Library) Bind(funcs ...*Func) error {
	var missing []string
	for _, f := range funcs {
		if f.address = lookup(l.handle, f.Name); f.address == 0 && !f.Optional {
			missing = append(missing, f.Name)
		}
		if f.arity = 0; f.Params != "" {
			f.arity = strings.Count(f.Params, ",") + 1
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("%s lacks %s", l.Path, strings.Join(missing, ", "))
	}
	return nil
}

// A Table gathers a library's functions as they are declared.
type Table []*Func

// Add declares a function that the library must have.
func (t *Table) Add(name, params string) *Func {
	f := &Func{Name: name, Params: params}
	*t = append(*t, f)
	return f
}

// AddOptional declares a function that only some versions have.
func (t *Table) AddOptional(name, params string) *Func {
	f := t.Add(name, params)
	f.Optional = true
	return f
}

// CString returns a copy of s with a NUL after it.
func CString(s string) *byte { return &append([]byte(s), 0)[0] }

// GoString copies the text before the first NUL. It is empty for nil.
func GoString(p *byte) string {
	n := 0
	for p != nil && *(*byte)(unsafe.Add(unsafe.Pointer(p), n)) != 0 {
		n++
	}
	return string(unsafe.Slice(p, n))
}
