package typedjson

import (
	"bufio"
	"io"
	"slices"
)

// WriteSlices writes a line with an object that holds each slice's elements. A struct
// is an object of its own slices, and a matrix an array of rows.
func WriteSlices(w io.Writer, params []Param, args [][]byte) error {
	e, top := &encoder{out: bufio.NewWriterSize(w, 64<<10), params: params, args: args}, objectOf(params)
	top.prune(params)
	return e.write(top)
}

func (e *encoder) write(top *member) error {
	e.object(top)
	if e.flush(append(e.piece, '\n')); e.err != nil {
		return e.err
	}
	return e.out.Flush()
}

// prune drops the fields that hold no slice, and reports whether m holds none.
func (m *member) prune(params []Param) (empty bool) {
	if m.matrix {
		return false
	}
	m.fields = slices.DeleteFunc(m.fields, func(f *member) bool {
		return f.fields == nil && !params[f.param].Slice || f.fields != nil && f.prune(params)
	})
	return len(m.fields) == 0
}

// An encoder writes results an element at a time, until the first error.
type encoder struct {
	out    *bufio.Writer
	params []Param
	args   [][]byte
	piece  []byte // not yet written
	err    error
}

func (e *encoder) flush(piece []byte) {
	_, e.err = e.out.Write(piece) // a bufio.Writer keeps its error
	e.piece = piece[:0]
}

func (e *encoder) object(m *member) {
	e.piece = append(e.piece, '{')
	for i, f := range m.fields {
		e.piece = appendKey(separate(e.piece, i), f.key)
		switch {
		case f.matrix:
			e.matrix(f)
		case f.fields != nil:
			e.object(f)
		case !e.params[f.param].Slice:
			e.piece = e.params[f.param].Type.Append(e.piece, e.args[f.param])
		default:
			e.array(f.param, 0, e.params[f.param].Elements(e.args[f.param]))
		}
	}
	e.piece = append(e.piece, '}')
}

// matrix takes one that DecodeArgs has read, and so has the shape that it claims.
func (e *encoder) matrix(m *member) {
	rows, columns, _ := m.shape(e.params, e.args)
	e.piece = append(e.piece, '[')
	for i := 0; i < rows && e.err == nil; i++ {
		e.flush(separate(e.piece, i))
		e.array(m.fields[2].param, i*columns, columns)
	}
	e.piece = append(e.piece, ']')
}

func (e *encoder) array(param, first, n int) {
	t := e.params[param].Type
	e.piece = append(e.piece, '[')
	for i := 0; i < n && e.err == nil; i++ {
		e.flush(t.Append(separate(e.piece, i), e.args[param][(first+i)*t.size:]))
	}
	e.piece = append(e.piece, ']')
}
