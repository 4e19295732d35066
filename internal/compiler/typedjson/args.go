package typedjson

import (
	"bufio"
	"io"
	"slices"
	"strings"

	"github.com/granary/granary/internal/compiler/ir"
)

// A Param is one member of an object of arguments.
type Param struct {
	// Name is the member's. A parameter named "_" or "" has no member, and is
	// zero or empty.
	Name string
	// Type is the parameter's or, for a slice, its element's.
	Type  *Type
	Slice bool
}

func (p Param) blank() bool { return p.Name == "" || p.Name == "_" }

// Elements returns the length of a slice argument.
func (p Param) Elements(memory []byte) int { return len(memory) / max(1, p.Type.size) }

var lengthType = &Type{name: "a length", size: 8, scalar: ir.I64}

// DecodeArgs reads an object with a member for each parameter. A slice is an
// array, or {"len": N} for N zero elements. The slices together may take limit
// bytes, which is checked before they are allocated. The error is an *Error.
func DecodeArgs(text []byte, params []Param, limit int) ([][]byte, error) {
	args := make([][]byte, len(params))
	var named []int
	for i, p := range params {
		if !p.Slice {
			args[i] = allocate(p.Type.size)
		}
		if !p.blank() {
			named = append(named, i)
		}
	}
	s, room := &scanner{text: text}, limit
	if !s.take('{') {
		return nil, s.want("a JSON object with a member for each parameter")
	}
	err := s.members("parameter", len(named), func(i int) string { return params[named[i]].Name }, func(i int) (err *Error) {
		p, arg := params[named[i]], &args[named[i]]
		if !p.Slice {
			return s.value(p.Type, *arg)
		}
		*arg, err = s.slice(p.Type, room, limit)
		room -= len(*arg)
		return err
	})
	if err == nil {
		err = s.end()
	}
	if err != nil {
		err.Path = strings.TrimPrefix(err.Path, ".")
		return nil, err
	}
	return args, nil
}

// allocate stays clear of the runtime's packing of tiny objects, which aligns
// them to less than a word.
func allocate(size int) []byte { return make([]byte, size, max(size, 16)) }

func (s *scanner) slice(elem *Type, room, limit int) (memory []byte, err *Error) {
	fits := func(n int) *Error {
		switch {
		case n > 0 && elem.size == 0:
			return s.fail("%s has no size, so a slice of it must be empty", elem.name)
		case n > 0 && n > room/elem.size:
			return s.fail("%d elements of %d bytes take the slices past their limit of %d bytes in all; use shorter slices", n, elem.size, limit)
		}
		return nil
	}
	switch {
	case s.take('['):
		memory = allocate(0)
		_, err = s.elements(func(i int) *Error {
			if err := fits(i + 1); err != nil {
				return err
			}
			if cap(memory)-len(memory) < elem.size {
				memory = slices.Grow(memory, max(elem.size, len(memory)))
			}
			memory = memory[:len(memory)+elem.size]
			return s.value(elem, memory[i*elem.size:])
		})
		return memory, err
	case s.take('{'):
		n := 0
		err = s.members("member", 1, func(int) string { return "len" }, func(int) *Error {
			bits, err := s.scalar(lengthType)
			if n = int(bits); err == nil && n < 0 {
				err = s.fail("a length cannot be %d", n)
			}
			return err
		})
		if err == nil {
			err = fits(n)
		}
		if err != nil {
			return nil, err
		}
		return allocate(n * elem.size), nil
	}
	return nil, s.want(`an array or {"len": N} for []` + elem.name)
}

// WriteSlices writes a line with an object that holds each slice's elements.
func WriteSlices(w io.Writer, params []Param, args [][]byte) error {
	out := bufio.NewWriterSize(w, 64<<10)
	piece, written := []byte("{"), 0
	for i, p := range params {
		if !p.Slice || p.blank() {
			continue
		}
		piece = append(appendKey(separate(piece, written), p.Name), '[')
		for j := range p.Elements(args[i]) {
			piece = p.Type.Append(separate(piece, j), args[i][j*p.Type.size:])
			if _, err := out.Write(piece); err != nil {
				return err
			}
			piece = piece[:0]
		}
		piece = append(piece, ']')
		written++
	}
	if _, err := out.Write(append(piece, '}', '\n')); err != nil {
		return err
	}
	return out.Flush()
}
