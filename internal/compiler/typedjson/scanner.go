package typedjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
)

// An Error says what is wrong with a JSON text, and where.
type Error struct {
	// Path leads to the value, as in "bodies[3].Pos[1]". It is empty at the top.
	Path string
	// Line counts from 1.
	Line   int
	Reason string
}

func (e *Error) Error() string {
	if e.Path == "" {
		return e.Reason
	}
	return e.Path + ": " + e.Reason
}

// within puts a step before the path, so that paths cost nothing until one is needed.
func (e *Error) within(step string) *Error {
	e.Path = step + e.Path
	return e
}

// A scanner is led through JSON by the type that it expects. encoding/json has
// no such mode: its tokens allocate, and it would not say inside which value a
// syntax error lies.
type scanner struct {
	text []byte
	at   int
}

func (s *scanner) fail(format string, args ...any) *Error {
	return &Error{Line: 1 + bytes.Count(s.text[:s.at], []byte("\n")), Reason: fmt.Sprintf(format, args...)}
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.text); s.at++ {
		if c := s.text[s.at]; c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

func (s *scanner) take(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.at++
	return true
}

var endsWord = [256]bool{' ': true, '\n': true, '\r': true, '\t': true, ',': true, ':': true, '[': true, ']': true, '{': true, '}': true, '"': true}

// token returns the next string, bare word or punctuation, and stays before it.
func (s *scanner) token() []byte {
	first := s.peek()
	rest := s.text[s.at:]
	n := min(1, len(rest))
	switch {
	case first == '"':
		for n < len(rest) && rest[n] != '"' && rest[n] != '\n' {
			if rest[n] == '\\' {
				n++
			}
			n++
		}
		n = min(n+1, len(rest))
	case !endsWord[first]:
		for n < len(rest) && !endsWord[rest[n]] {
			n++
		}
	}
	return rest[:n]
}

// want is the error of finding the next token where something else belongs.
func (s *scanner) want(what string) *Error {
	return s.fail("want %s, found %s", what, show(s.token()))
}

func show(token []byte) string {
	const longest = 48
	switch {
	case len(token) == 0:
		return "the end of the text"
	case token[0] == '/' || token[0] == '#':
		return "a comment, which JSON does not allow"
	case token[0] == '[':
		return "an array"
	case token[0] == '{':
		return "an object"
	case len(token) > longest:
		return show(token[:longest]) + "..."
	case endsWord[token[0]] && token[0] != '"', bytes.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }):
		return strconv.Quote(string(token))
	}
	return string(token)
}

func (s *scanner) end() *Error {
	if s.peek(); s.at < len(s.text) {
		return s.want("nothing after the value")
	}
	return nil
}

// string takes a string, if one is next.
func (s *scanner) string() (text []byte, ok bool) {
	token := s.token()
	if len(token) < 2 || token[0] != '"' || token[len(token)-1] != '"' {
		return nil, false
	}
	text = token[1 : len(token)-1]
	if bytes.IndexByte(text, '\\') >= 0 {
		var unquoted string
		if json.Unmarshal(token, &unquoted) != nil {
			return nil, false
		}
		text = []byte(unquoted)
	}
	s.at += len(token)
	return text, true
}

// elements calls element for each of an array whose "[" has been taken.
func (s *scanner) elements(element func(i int) *Error) (n int, err *Error) {
	for ; !s.take(']'); n++ {
		if n > 0 && !s.take(',') {
			return 0, s.want(`"," or "]"`).within(fmt.Sprintf("[%d]", n-1))
		}
		if s.peek() == ']' {
			return 0, s.fail(`JSON allows no "," after the last element; remove it`)
		}
		if err := element(n); err != nil {
			return 0, err.within(fmt.Sprintf("[%d]", n))
		}
	}
	return n, nil
}

// members reads an object whose "{" has been taken. It must have each of n
// keys once, and no other; noun is what a key names.
func (s *scanner) members(noun string, n int, key func(i int) string, value func(i int) *Error) *Error {
	return s.someMembers(noun, n, key, value, false)
}

// someMembers is members, which with optional lets keys be missing.
func (s *scanner) someMembers(noun string, n int, key func(i int) string, value func(i int) *Error, optional bool) *Error {
	seen := make([]bool, n)
	last := -1
	for !s.take('}') {
		if last >= 0 && !s.take(',') {
			return s.want(`"," or "}" after the value`).within("." + key(last))
		}
		if s.peek() == '}' {
			return s.fail(`JSON allows no "," after the last %s; remove it`, noun)
		}
		name, ok := s.string()
		if !ok {
			return s.want("the name of a " + noun + " in double quotes")
		}
		// Keys mostly come in their declared order.
		tried := 0
		for tried < n && key((last+1+tried)%n) != string(name) {
			tried++
		}
		if tried == n {
			return s.fail("unknown %s %.64q; %s", noun, name, list(noun, n, key))
		}
		last = (last + 1 + tried) % n
		var err *Error
		switch {
		case seen[last]:
			err = s.fail("this %s is given twice; keep one", noun)
		case !s.take(':'):
			err = s.want(`":" after the name`)
		default:
			err = value(last)
		}
		if err != nil {
			return err.within("." + key(last))
		}
		seen[last] = true
	}
	for i := range seen {
		if !seen[i] && !optional {
			return s.fail("this %s is missing; %s", noun, list(noun, n, key)).within("." + key(i))
		}
	}
	return nil
}

func list(noun string, n int, key func(int) string) string {
	if n == 0 {
		return "there are no " + noun + "s"
	}
	text := "give " + key(0)
	for i := 1; i < n; i++ {
		text += ", " + key(i)
	}
	return text
}
