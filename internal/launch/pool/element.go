package pool

import (
	"errors"
	"fmt"
	"reflect"
)

// The errors of a slice's shape, which package memory documents.
var (
	ErrRange   = errors.New("out of range")
	ErrElement = errors.New("unfit element type")
)

// View returns the elements [from, to) of a region of T.
func View[T any](r Region, from, to int) (Region, error) {
	if from < 0 || from > to || to > r.Len {
		return Region{}, fmt.Errorf("%w: view [%d:%d] of %d elements", ErrRange, from, to, r.Len)
	}
	return r.Part(from*SizeOf[T](), to-from, SizeOf[T]()), nil
}

// CheckElement refuses a type that holds pointers.
func CheckElement(t reflect.Type) error {
	if bad := pointerIn(t); bad != nil {
		return fmt.Errorf("%w: a buffer of %v would hold a %v; use numbers, bools, and arrays and structs of them", ErrElement, t, bad)
	}
	return nil
}

// pointerIn returns a part of t that is or holds a pointer, or nil.
func pointerIn(t reflect.Type) reflect.Type {
	switch t.Kind() {
	case reflect.Array:
		return pointerIn(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if bad := pointerIn(field.Type); bad != nil {
				return bad
			}
		}
	case reflect.Chan, reflect.Func, reflect.Interface, reflect.Map, reflect.Pointer, reflect.Slice, reflect.String, reflect.UnsafePointer:
		return t
	}
	return nil
}
