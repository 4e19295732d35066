package source

import (
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"strconv"
	"strings"
)

const directivePrefix = "//granary:"

// Kind is the word after "//granary:".
type Kind string

// The directives.
const (
	Kernel Kind = "kernel"
	Ring   Kind = "ring"
	Func   Kind = "func"
	// Timer and Message mark further handlers of a ring, which are no entries of their own.
	Timer   Kind = "timer"
	Message Kind = "message"
	// Derivative marks a function that has a rule for its derivative. It makes no entry.
	Derivative Kind = "derivative"
)

// Directive is a parsed "//granary:" comment.
type Directive struct {
	Kind Kind
	// Fast trades equal bits on all devices for fused and hardware math.
	Fast bool
	// Relaxed lets a kernel's atomics order no other access.
	Relaxed bool
	// Grad asks kernelgen for the messages of a kernel's derivatives.
	Grad bool
	// Group is the shape of a group of work-items.
	Group [3]int
	// Of is the ring of a Timer or a Message, or the rule of a Derivative.
	Of string
	// Existing keeps a handler's messages from making an actor.
	Existing bool
}

// Entry is a function that bears a directive.
type Entry struct {
	Directive
	Name string
	Pos  token.Position
	Func *types.Func
	// Timer, unless nil, handles a ring's timers, and Others its further types of message.
	Timer  *Entry
	Others []*Entry
	// Derived is that of its Bundle.
	Derived bool

	decl    *ast.FuncDecl
	comment *ast.Comment
}

func parseDirective(text string) (Directive, error) {
	words := strings.Fields(strings.TrimPrefix(text, directivePrefix))
	d := Directive{Group: [3]int{DefaultGroup, 1, 1}}
	if len(words) > 0 {
		d.Kind = Kind(words[0])
	}
	switch d.Kind {
	case Kernel, Ring, Func:
	case Timer, Message:
		if len(words) < 2 || !token.IsIdentifier(words[1]) {
			return d, fmt.Errorf("%s%s needs the name of its ring's handler after it", directivePrefix, d.Kind)
		}
		d.Of, words = words[1], words[1:]
	case Derivative:
		if len(words) < 2 || !token.IsIdentifier(words[1]) {
			return d, fmt.Errorf("%s%s needs the name of the function that gives the derivative after it", directivePrefix, d.Kind)
		}
		d.Of, words = words[1], words[1:]
	default:
		return d, fmt.Errorf("unknown directive %q; use //granary:kernel, ring, timer, message, func or derivative", text)
	}
	for _, word := range words[1:] {
		shape, isGroup := strings.CutPrefix(word, "group=")
		switch {
		case strings.HasPrefix(word, "//"):
			return d, nil
		case word == "fast" && d.Kind == Func:
			return d, errors.New("an element function cannot be fast, since its results would depend on what it is fused with; call kmath.FMA, or write a kernel")
		case word == "existing" && (d.Kind == Ring || d.Kind == Message):
			d.Existing = true
		case word == "fast" && d.Of == "":
			d.Fast = true
		case word == "relaxed" && d.Kind == Kernel:
			d.Relaxed = true
		case word == "grad" && d.Kind == Kernel:
			d.Grad = true
		case isGroup && d.Kind == Kernel:
			var ok bool
			if d.Group, ok = parseGroup(shape); !ok {
				return d, fmt.Errorf("bad %q; write group=256 or group=16x16, with at most %d work-items", word, MaxGroup)
			}
		default:
			return d, fmt.Errorf("unknown option %q; the options are fast; grad, relaxed and group=N[xN[xN]] on a kernel; and existing on a handler of messages", word)
		}
	}
	return d, nil
}

func parseGroup(shape string) (group [3]int, ok bool) {
	group = [3]int{1, 1, 1}
	for i, part := range strings.Split(shape, "x") {
		n, err := strconv.Atoi(part)
		if i >= len(group) || err != nil || n < 1 || n > MaxGroup {
			return group, false
		}
		group[i] = n
	}
	return group, group[0]*group[1]*group[2] <= MaxGroup
}

// findEntries collects the directives of the root package. One that would be
// ignored is an error, since its kernel would silently be missing.
func (u *Unit) findEntries() {
	for _, f := range u.root.files {
		owner := map[*ast.CommentGroup]*ast.FuncDecl{}
		for _, d := range f.syntax.Decls {
			if fn, ok := d.(*ast.FuncDecl); ok && fn.Doc != nil {
				owner[fn.Doc] = fn
			}
		}
		for _, group := range f.syntax.Comments {
			for _, c := range group.List {
				if err := u.addEntry(c, owner[group]); err != nil {
					u.errs = append(u.errs, u.Errorf(c.Pos(), "%v", err))
				}
			}
		}
	}
	if u.attachHandlers(); u.errs == nil && u.declareRings() {
		u.findEntries()
	}
}

func (u *Unit) addEntry(c *ast.Comment, fn *ast.FuncDecl) error {
	if rest, ok := strings.CutPrefix(c.Text, "// granary:"); ok && fn != nil {
		if _, err := parseDirective(directivePrefix + rest); err == nil {
			return fmt.Errorf("a directive has no space after //; write %s%s", directivePrefix, rest)
		}
	}
	if !strings.HasPrefix(c.Text, directivePrefix) {
		return nil
	}
	d, err := parseDirective(c.Text)
	switch {
	case err != nil:
		return err
	case fn == nil:
		return fmt.Errorf("%s%s must stand directly above a function, with no blank line between", directivePrefix, d.Kind)
	case fn.Recv != nil:
		return fmt.Errorf("%s%s cannot mark a method; call the method from a plain function", directivePrefix, d.Kind)
	case fn.Name.Name == "_" || fn.Name.Name == "init":
		return fmt.Errorf("%s%s needs a function that can be called by name", directivePrefix, d.Kind)
	case d.Kind == Derivative:
		return nil
	}
	for _, e := range u.entries {
		if e.Name == fn.Name.Name {
			return fmt.Errorf("%s already has a directive, at %s", e.Name, u.Position(e.comment.Pos()))
		}
	}
	u.entries = append(u.entries, Entry{Directive: d, Name: fn.Name.Name, Pos: u.Position(fn.Name.Pos()), decl: fn, comment: c})
	return nil
}
