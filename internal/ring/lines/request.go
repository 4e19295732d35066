package lines

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/granary/granary/internal/compiler/typedjson"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
)

const form = `write one object a line, as in {"key": "a", "message": 1}`

// A request is one line on its way through the ring.
type request struct {
	ring.Call
	// key is the JSON as it came, so that it goes back the same.
	key []byte
	// refused says why the message was not sent.
	refused error
	wait    Wait
}

// parse fails for a line that has no key to answer to. Anything else that is wrong
// with it is that message's own error.
func (s *session) parse(line []byte) (*request, error) {
	var members map[string]json.RawMessage
	if !utf8.Valid(line) {
		return nil, errors.New("it is not UTF-8; save the input so")
	}
	if err := json.Unmarshal(line, &members); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("%w; %s", syntax, form)
		}
		return nil, errors.New("it is not an object; " + form)
	}
	r := &request{key: members["key"]}
	if r.key == nil {
		return nil, errors.New(`it has no "key"; ` + form)
	}
	r.Op, r.Messages, r.Replies = layout.OpAsk, make([]byte, s.message.Size()), make([]byte, s.reply.Size())
	switch r.refused = s.setKey(r); {
	case r.refused != nil:
	case members["message"] != nil:
		r.refused = s.message.Decode("message", members["message"], r.Messages)
		if e, ok := errors.AsType[*typedjson.Error](r.refused); ok { // its line would always be 1
			r.refused = fmt.Errorf("%s: %s", e.Path, e.Reason)
		}
	case s.message.Size() > 0:
		r.refused = errors.New(`the line has no "message"; ` + form)
	}
	return r, nil
}

// escapes finds each escape in a JSON string, taking a surrogate pair as one.
var escapes = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\u....|\\.`)

func (s *session) setKey(r *request) error {
	if s.numbers {
		n, err := strconv.ParseUint(strings.Trim(string(r.key), `"`), 10, 64)
		if r.Numbers = []uint64{n}; err != nil {
			return errors.New("the key is not a uint64; write it in digits, or leave out --uint64-keys")
		}
		return nil
	}
	r.Strings = make([]string, 1)
	if r.key[0] != '"' || json.Unmarshal(r.key, &r.Strings[0]) != nil {
		return errors.New("the key is not a string; put it in quotes, or give --uint64-keys")
	}
	if n := len(r.Strings[0]); n > layout.MaxKeyLen {
		return fmt.Errorf("the key has %d bytes and the limit is %d; shorten or hash it", n, layout.MaxKeyLen)
	}
	// Every half of a pair decodes to U+FFFD, so such keys would share an actor.
	for _, e := range escapes.FindAll(r.key, -1) {
		if e = bytes.ToLower(e); len(e) == len(`\ud800`) && e[2] == 'd' && e[3] >= '8' {
			return fmt.Errorf("the key has %s, which is half of a surrogate pair; write the whole character", e)
		}
	}
	return nil
}
