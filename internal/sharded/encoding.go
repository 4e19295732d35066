package sharded

import (
	"encoding/binary"
	"errors"
)

var errMalformed = errors.New("its bytes are cut short or malformed")

// A Writer appends varints, and bytes after their length.
type Writer []byte

// Number appends a varint.
func (w *Writer) Number(n uint64) { *w = binary.AppendUvarint(*w, n) }

// Count appends a number that is not negative.
func (w *Writer) Count(n int) { w.Number(uint64(n)) }

// Bytes appends a length and that many bytes.
func (w *Writer) Bytes(b []byte) {
	w.Count(len(b))
	*w = append(*w, b...)
}

// Text is Bytes for a string.
func (w *Writer) Text(s string) {
	w.Count(len(s))
	*w = append(*w, s...)
}

// Flag appends 0 or 1.
func (w *Writer) Flag(set bool) {
	if *w = append(*w, 0); set {
		(*w)[len(*w)-1] = 1
	}
}

// A Reader undoes a Writer. After the first mistake it gives zeros.
type Reader struct {
	Rest []byte
	Err  error
}

func (r *Reader) fail() { r.Rest, r.Err = nil, errMalformed }

// Number reads a varint.
func (r *Reader) Number() uint64 {
	n, size := binary.Uvarint(r.Rest)
	if size <= 0 {
		r.fail()
		return 0
	}
	r.Rest = r.Rest[size:]
	return n
}

// Below reads a number that must be less than limit.
func (r *Reader) Below(limit int) int {
	n := r.Number()
	if n >= uint64(limit) {
		r.fail()
		return 0
	}
	return int(n)
}

// Count reads the length of a list, whose elements take at least a byte each.
func (r *Reader) Count() int { return r.Below(len(r.Rest)) }

// Bytes returns a part of the input, and does not copy it.
func (r *Reader) Bytes() []byte {
	n := r.Number()
	if n > uint64(len(r.Rest)) {
		r.fail()
		return nil
	}
	b := r.Rest[:n:n]
	r.Rest = r.Rest[n:]
	return b
}

// Text reads a string.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Flag reads 0 or 1.
func (r *Reader) Flag() bool { return r.Below(2) == 1 }
