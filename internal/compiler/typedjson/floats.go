package typedjson

import (
	"bufio"
	"io"
	"slices"
	"strings"
)

// HasFloats reports whether a value of the type holds one.
func (t *Type) HasFloats() bool {
	return t.scalar.IsFloat() || t.elem != nil && t.elem.HasFloats() || slices.ContainsFunc(t.fields, func(f field) bool { return f.HasFloats() })
}

// clearIntegers zeroes all but the floats in a value.
func (t *Type) clearIntegers(memory []byte) {
	if !t.HasFloats() {
		clear(memory[:t.size])
		return
	}
	for i := 0; t.elem != nil && i < t.length; i++ {
		t.elem.clearIntegers(memory[i*t.elem.size:])
	}
	for _, f := range t.fields {
		f.clearIntegers(memory[f.offset:])
	}
}

// KeepFloats zeroes all but the floats in some whole values of a type that holds floats.
func (t *Type) KeepFloats(values []byte) {
	for at := 0; at < len(values); at += t.size {
		t.clearIntegers(values[at:])
	}
}

// DecodeWeights is DecodeArgs for an object with some of the slices that hold floats, each in the
// shape that it has in args. Those that it lacks are nil, and in the others all but the floats is zero.
func DecodeWeights(text []byte, params []Param, args [][]byte, limit int) ([][]byte, error) {
	d := &decoder{scanner: scanner{text: text}, params: params, args: make([][]byte, len(params)), room: limit, limit: limit, weighed: args}
	for i, p := range params {
		if !p.Slice {
			d.args[i] = slices.Clone(args[i]) // for the sides of matrices
		}
	}
	if !d.take('{') {
		return nil, d.want("a JSON object with weights for some of the slices")
	}
	err := d.object("parameter", objectOf(params))
	if err == nil {
		err = d.end()
	}
	if err != nil {
		err.Path = strings.TrimPrefix(err.Path, ".")
		return nil, err
	}
	for i, p := range params {
		if !p.Slice || !p.Type.HasFloats() {
			d.args[i] = nil
		}
		p.Type.KeepFloats(d.args[i])
	}
	return d.args, nil
}

// checkWeights holds a member of the outermost object, or of a struct of slices, to the argument that it weighs.
func (d *decoder) checkWeights(m *member, outermost bool) *Error {
	p, weights := d.params[m.param], d.args[m.param]
	switch {
	case m.matrix:
		rows, columns, _ := m.shape(d.params, d.weighed)
		if r, c, _ := m.shape(d.params, d.args); r != rows || c != columns && rows > 0 {
			return d.fail("the weights are %d×%d and the matrix is %d×%d; give them its shape", r, c, rows, columns)
		}
	case m.fields != nil:
	case outermost && (!p.Slice || !p.Type.HasFloats()), !p.Slice && p.Type.HasFloats() && slices.ContainsFunc(weights, func(b byte) bool { return b != 0 }):
		return d.fail("only a slice that holds floats has weights; leave this out")
	case p.Slice && len(weights) != len(d.weighed[m.param]):
		return d.fail("there are %d weights for %d elements; give one for each", p.Elements(weights), p.Elements(d.weighed[m.param]))
	}
	return nil
}

// WriteGradients writes a line with an object that has each parameter that holds floats. gradients has
// the memory of each Param in the shape of its argument, or nil for zeros.
func WriteGradients(w io.Writer, params []Param, args, gradients [][]byte) error {
	e, top := &encoder{out: bufio.NewWriterSize(w, 64<<10), params: params, args: slices.Clone(gradients)}, objectOf(params)
	var visit func(m *member) (floats bool)
	visit = func(m *member) (floats bool) {
		if m.fields == nil {
			if e.args[m.param] == nil {
				e.args[m.param] = make([]byte, len(args[m.param]))
			}
			return params[m.param].Type.HasFloats()
		}
		for i, f := range m.fields {
			if floats = visit(f) || floats; m.matrix && i < 2 {
				e.args[f.param] = args[f.param]
			}
		}
		return floats
	}
	top.fields = slices.DeleteFunc(top.fields, func(m *member) bool { return !visit(m) })
	return e.write(top)
}
