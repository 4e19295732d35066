package format1

import (
	"bytes"
	"encoding/binary"
	"math"
	"strings"

	"github.com/granary/granary/internal/sharded/schema"
)

// A reader takes varints, and bytes after their length. After the first mistake it gives zeros.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) number() uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.rest, r.failed = nil, true
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *reader) below(limit int) uint32 {
	n := r.number()
	if n >= uint64(limit) {
		r.rest, r.failed = nil, true
		return 0
	}
	return uint32(n)
}

func (r *reader) small() uint32 { return r.below(math.MaxInt32) }

// count reads the length of a list, whose elements take at least a byte each.
func (r *reader) count() uint32 { return r.below(len(r.rest)) }

// bytes copies, so that slots are aligned and the input can go.
func (r *reader) bytes() []byte {
	n := r.count()
	if int(n) > len(r.rest) {
		r.rest, r.failed = nil, true
		return nil
	}
	b := bytes.Clone(r.rest[:n])
	r.rest = r.rest[n:]
	return b
}

func (r *reader) text() string { return strings.ToValidUTF8(string(r.bytes()), "?") }

func (r *reader) batch() *schema.Batch {
	return &schema.Batch{First: r.number(), Count: r.small(), Op: r.small(), Ring: r.small(), Keys: r.bytes(), Messages: r.bytes()}
}

func (r *reader) failures() (all []*schema.Failure) {
	for n := r.count(); n > 0 && !r.failed; n-- {
		all = append(all, &schema.Failure{Index: r.small(), Cause: r.small(), Handler: r.text(), Key: r.bytes(), File: r.bytes(), Line: r.small(), Reason: r.bytes()})
	}
	return all
}

func (r *reader) answers() (all []*schema.Answer) {
	for n := r.count(); n > 0 && !r.failed; n-- {
		all = append(all, &schema.Answer{First: r.number(), Count: r.small(), Repeats: r.small(), Replies: r.bytes(), Failures: r.failures()})
	}
	return all
}

// A writer undoes a reader.
type writer []byte

func (w *writer) numbers(all ...uint64) {
	for _, n := range all {
		*w = binary.AppendUvarint(*w, n)
	}
}

func (w *writer) bytes(all ...[]byte) {
	for _, b := range all {
		w.numbers(uint64(len(b)))
		*w = append(*w, b...)
	}
}

func (w *writer) failures(all []*schema.Failure) {
	w.numbers(uint64(len(all)))
	for _, f := range all {
		w.numbers(uint64(f.Index), uint64(f.Cause))
		w.bytes([]byte(f.Handler), f.Key, f.File)
		w.numbers(uint64(f.Line))
		w.bytes(f.Reason)
	}
}
