package typedjson

import (
	"go/types"
	"slices"
	"strings"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/source"
)

// A Param is one member of an object of arguments.
type Param struct {
	// Name is the member's. A parameter named "_" or "" has no member, and is
	// zero or empty.
	Name string
	// Type is the parameter's or, for a slice, its element's.
	Type  *Type
	Slice bool
	// Path, unless nil, is that of its source.Part. The parts of a struct make one
	// member, which is an object.
	Path []*types.Var
}

func (p Param) blank() bool { return p.Name == "" || p.Name == "_" }

// Elements returns the length of a slice argument.
func (p Param) Elements(memory []byte) int { return len(memory) / max(1, p.Type.size) }

var lengthType = &Type{name: "a length", size: 8, scalar: ir.I64}

// A member is an object with fields, or else the Param at an index.
type member struct {
	key    string
	fields []*member
	param  int
	// matrix is set if the fields are all three of a kernels.Matrix.
	matrix bool
}

// objectOf arranges the parameters that are not blank.
func objectOf(params []Param) *member {
	top := new(member)
	for i, p := range params {
		if p.blank() {
			continue
		}
		object, key, inMatrix := top, p.Name, false
		for depth := 1; depth < len(p.Path); depth++ {
			outer := p.Path[depth-1]
			if n := len(object.fields); n == 0 || object.fields[n-1].key != outer.Name() {
				object.fields = append(object.fields, &member{key: outer.Name()})
			}
			object, key, inMatrix = object.fields[len(object.fields)-1], p.Path[depth].Name(), source.MatrixElement(outer.Type()) != nil
		}
		object.fields = append(object.fields, &member{key: key, param: i})
		object.matrix = inMatrix && len(object.fields) == 3 && p.Slice && object.fields[0].isInt(params) && object.fields[1].isInt(params)
	}
	return top
}

// isInt tells the sides of a matrix. Source that is sent to a node brings its own package kernels.
func (m *member) isInt(params []Param) bool {
	return m.fields == nil && !params[m.param].Slice && params[m.param].Type.scalar == ir.I64
}

// A decoder reads arguments.
type decoder struct {
	scanner
	params []Param
	args   [][]byte
	// room is what is left of limit, the bytes that all slices may take.
	room, limit int
	// weighed, unless nil, has the arguments for which weights are being read.
	weighed [][]byte
}

// DecodeArgs reads an object with a member for each parameter. A slice is an
// array, or {"len": N} for N zero elements, and a matrix may be an array of rows.
// The slices together may take limit bytes, which is checked before they are
// allocated. The error is an *Error.
func DecodeArgs(text []byte, params []Param, limit int) ([][]byte, error) {
	d := &decoder{scanner{text: text}, params, make([][]byte, len(params)), limit, limit, nil}
	for i, p := range params {
		if !p.Slice {
			d.args[i] = allocate(p.Type.size)
		}
	}
	if !d.take('{') {
		return nil, d.want("a JSON object with a member for each parameter")
	}
	err := d.object("parameter", objectOf(params))
	if err == nil {
		err = d.end()
	}
	if err != nil {
		err.Path = strings.TrimPrefix(err.Path, ".")
		return nil, err
	}
	return d.args, nil
}

// object reads the fields of m, whose "{" has been taken.
func (d *decoder) object(noun string, m *member) *Error {
	err := d.someMembers(noun, len(m.fields), func(i int) string { return m.fields[i].key }, func(i int) *Error {
		if err := d.member(m.fields[i]); err != nil || d.weighed == nil {
			return err
		}
		return d.checkWeights(m.fields[i], m.key == "")
	}, d.weighed != nil && !m.matrix)
	if err != nil || !m.matrix {
		return err
	}
	if rows, columns, fits := m.shape(d.params, d.args); !fits {
		values := m.fields[2].param
		return d.fail("the matrix is %d×%d and has %d values; mend the shape", rows, columns, d.params[values].Elements(d.args[values]))
	}
	return nil
}

func (d *decoder) member(m *member) (err *Error) {
	switch p := d.params[m.param]; {
	case m.fields == nil && p.Slice:
		d.args[m.param], err = d.slice(p.Type)
		return err
	case m.fields == nil:
		return d.value(p.Type, d.args[m.param])
	case d.take('{'):
		return d.object("field", m)
	case !m.matrix:
		return d.want("an object with a member for each field")
	case d.take('['):
		return d.rows(m)
	}
	return d.want("an array of rows, or an object with Rows, Columns and Values")
}

// allocate stays clear of the runtime's packing of tiny objects, which aligns
// them to less than a word.
func allocate(size int) []byte { return make([]byte, size, max(size, 16)) }

// reserve takes room for more elements of a slice that has some already.
func (d *decoder) reserve(elem *Type, has, more int) *Error {
	switch {
	case more > 0 && elem.size == 0:
		return d.fail("%s has no size, so a slice of it must be empty", elem.name)
	case more > 0 && more > d.room/elem.size:
		return d.fail("%d elements of %d bytes take the slices past their limit of %d bytes in all; use shorter slices", has+more, elem.size, d.limit)
	}
	d.room -= more * elem.size
	return nil
}

// appendElements reads an array whose "[" has been taken.
func (d *decoder) appendElements(memory []byte, elem *Type) ([]byte, *Error) {
	_, err := d.elements(func(i int) *Error {
		if err := d.reserve(elem, i, 1); err != nil {
			return err
		}
		at := len(memory)
		if cap(memory)-at < elem.size {
			memory = slices.Grow(memory, max(elem.size, at))
		}
		memory = memory[:at+elem.size]
		return d.value(elem, memory[at:])
	})
	return memory, err
}

func (d *decoder) slice(elem *Type) ([]byte, *Error) {
	if d.take('[') {
		return d.appendElements(allocate(0), elem)
	} else if !d.take('{') {
		return nil, d.want(`an array or {"len": N} for []` + elem.name)
	}
	n := 0
	err := d.members("member", 1, func(int) string { return "len" }, func(int) *Error {
		bits, err := d.scalar(lengthType)
		if n = int(bits); err == nil && n < 0 {
			err = d.fail("a length cannot be %d", n)
		}
		return err
	})
	if err == nil {
		err = d.reserve(elem, 0, n)
	}
	if err != nil {
		return nil, err
	}
	return allocate(n * elem.size), nil
}
