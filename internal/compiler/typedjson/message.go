package typedjson

import (
	"go/types"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/source"
)

// ForMessage is For for the message of a ring, whose own handler has the given name. If the ring
// has several handlers, a message is an object with one member, which is named after the handler
// that it is for: {"Withdraw": 25}. The struct that Go sees, with all its fields, is read too.
func ForMessage(t types.Type, handler string) (*Type, error) {
	out, err := For(t)
	if err != nil {
		return nil, err
	}
	// A stored ring keeps only its fields, so they have to tell.
	if f := out.fields; len(f) > 2 && f[0].key == source.MessageTag && f[0].scalar == ir.U8 && f[1].key == handler {
		out.handlers = f[1:]
	}
	return out, nil
}

// HasHandlers reports whether ForMessage found the message of a ring that has several.
func (t *Type) HasHandlers() bool { return t.handlers != nil }

// message reads the message of a ring that has several handlers.
func (s *scanner) message(t *Type, dst []byte) *Error {
	whole := *s
	err := s.chosen(t, dst)
	if err == nil {
		return nil
	}
	clear(dst)
	if whole.value(t, dst) != nil {
		return err
	}
	*s = whole
	return nil
}

func (s *scanner) chosen(t *Type, dst []byte) *Error {
	var name []byte
	ok := s.take('{')
	if ok {
		name, ok = s.string()
	}
	for tag, h := range t.handlers {
		if !ok || h.key != string(name) {
			continue
		} else if !s.take(':') {
			return s.want(`":" after the name`).within("." + h.key)
		} else if err := s.value(h.Type, dst[h.offset:]); err != nil {
			return err.within("." + h.key)
		} else if !s.take('}') {
			return s.want(`"}", since a message is for one handler`)
		}
		dst[t.fields[0].offset] = byte(tag)
		return nil
	}
	names := list("handler", len(t.handlers), func(i int) string { return t.handlers[i].key })
	if ok {
		return s.fail("unknown handler %.64q; %s", name, names)
	}
	return s.fail(`want an object that names a handler, as in {%q: ...}; %s`, t.handlers[0].key, names)
}

// appendMessage reports false for a message that is for none of the handlers.
func (t *Type) appendMessage(dst, memory []byte) ([]byte, bool) {
	tag := int(memory[t.fields[0].offset])
	if tag >= len(t.handlers) {
		return dst, false
	}
	h := t.handlers[tag]
	return append(h.Append(appendKey(append(dst, '{'), h.key), memory[h.offset:]), '}'), true
}
