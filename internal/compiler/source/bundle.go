package source

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"go/token"
	"maps"
	"slices"
	"strings"
)

// Bundle is one entry with all that it reaches and nothing else. Every
// declaration keeps its line and column.
type Bundle struct {
	Entry string
	// TypeArgs instantiates a generic entry with predeclared number types.
	TypeArgs []string
	// Packages starts with the entry's own.
	Packages []Package
	// Derived is set on a bundle to differentiate, which also has the rules of the functions that it reaches.
	Derived bool
}

// Entry returns the entry of that name.
func (u *Unit) Entry(name string) (Entry, error) {
	if u.errs != nil {
		return Entry{}, u.Err()
	}
	var names []string
	for _, e := range u.entries {
		if e.Name == name {
			return e, u.problems(u.reach(e)).Err()
		}
		names = append(names, e.Name)
	}
	if names == nil {
		return Entry{}, fmt.Errorf("%w: no function has a directive; write %skernel above %q", ErrRefused, directivePrefix, name)
	}
	return Entry{}, fmt.Errorf("%w: no function %q with a directive; there is %s", ErrRefused, name, strings.Join(names, ", "))
}

// SplitName takes the type arguments off a name such as "Sum[float32]".
func SplitName(name string) (entry string, typeArgs []string) {
	if base, list, generic := strings.Cut(name, "["); generic && strings.HasSuffix(list, "]") {
		return base, strings.Split(strings.ReplaceAll(list[:len(list)-1], " ", ""), ",")
	}
	return name, nil
}

// Bundle cuts an entry out of the unit.
func (u *Unit) Bundle(name string, typeArgs ...string) (*Bundle, error) {
	return u.bundle(name, typeArgs, false)
}

// DerivedBundle is Bundle for an entry that is to be differentiated.
func (u *Unit) DerivedBundle(name string, typeArgs ...string) (*Bundle, error) {
	return u.bundle(name, typeArgs, true)
}

// entry is Entry, with the rules of derivatives if derived is set.
func (u *Unit) entry(name string, derived bool) (Entry, error) {
	e, err := u.Entry(name)
	if e.Derived = derived; err == nil && derived {
		err = u.problems(u.reach(e)).Err()
	}
	return e, err
}

func (u *Unit) bundle(name string, typeArgs []string, derived bool) (*Bundle, error) {
	e, err := u.entry(name, derived)
	if err != nil {
		return nil, err
	}
	keep := map[*file][]span{}
	for _, d := range u.reach(e).decls {
		if d.file.builtin {
			continue
		}
		keep[d.file] = append(keep[d.file], d.spans()...)
		if c := d.ruleComment(); c != nil && derived {
			keep[d.file] = append(keep[d.file], span{c.Pos(), d.Node.Pos()})
		}
	}
	own := u.Decl(e.Func).file
	for _, h := range e.functions() {
		keep[own] = append(keep[own], span{h.comment.Pos(), h.decl.Pos()})
	}

	b := &Bundle{Entry: name, TypeArgs: typeArgs, Derived: derived}
	for _, path := range slices.Sorted(maps.Keys(u.packages)) {
		p := u.packages[path]
		cut := Package{Path: path, GoVersion: p.GoVersion}
		for _, f := range p.files {
			if spans := keep[f]; spans != nil {
				cut.Files = append(cut.Files, File{Name: f.Name, Text: f.only(spans)})
			}
		}
		if p == u.root {
			b.Packages = slices.Insert(b.Packages, 0, cut)
		} else if cut.Files != nil {
			b.Packages = append(b.Packages, cut)
		}
	}
	return b, b.checkSize()
}

type span struct{ from, to token.Pos }

func (d *Decl) spans() []span {
	switch g := d.group; {
	case g == nil:
		return []span{{d.Node.Pos(), d.Node.End()}}
	case g.Tok == token.CONST || !g.Lparen.IsValid(): // iota counts the whole group
		return []span{{g.Pos(), g.End()}}
	default:
		return []span{{g.Pos(), g.Lparen + 1}, {d.Node.Pos(), d.Node.End()}, {g.Rparen, g.End()}}
	}
}

// only blanks all of the file but its header and the spans.
func (f *file) only(spans []span) string {
	base := f.syntax.FileStart
	spans = append(spans, span{f.syntax.Package, f.syntax.Name.End()})
	for _, decl := range f.syntax.Decls {
		if strings.HasPrefix(f.Text[decl.Pos()-base:], "import") {
			spans = append(spans, span{decl.Pos(), decl.End()})
		}
	}
	for _, group := range f.syntax.Comments {
		for _, c := range group.List {
			if c.Pos() < f.syntax.Package && strings.HasPrefix(c.Text, "//go:build go1.") { // sets the language version
				spans = append(spans, span{c.Pos(), c.End()})
			}
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	var out strings.Builder
	at := 0
	for _, s := range slices.Compact(spans) {
		from, to := max(at, int(s.from-base)), int(s.to-base)
		gap := f.Text[at:from]
		out.WriteString(strings.Repeat("\n", strings.Count(gap, "\n")))
		out.WriteString(strings.Repeat(" ", len(gap)-1-strings.LastIndexByte(gap, '\n')))
		if rest := strings.TrimLeft(f.Text[to:], " \t"); strings.HasPrefix(rest, ";") {
			to = len(f.Text) - len(rest) + 1
		}
		out.WriteString(f.Text[from:to])
		at = to
	}
	return out.String() + "\n"
}

func (b *Bundle) checkSize() error {
	n := 0
	for _, p := range b.Packages {
		for _, f := range p.Files {
			n += len(f.Text)
		}
	}
	if n > MaxBytes {
		return fmt.Errorf("%w: %s reaches %d bytes of source and the limit is %d; pass large tables as slices", ErrRefused, b.Entry, n, MaxBytes)
	}
	return nil
}

// Open checks the bundle again, trusting nothing about where it came from.
func (b *Bundle) Open() (*Unit, Entry, error) {
	if len(b.Packages) == 0 {
		return nil, Entry{}, fmt.Errorf("%w: the bundle of %s is empty", ErrRefused, b.Entry)
	}
	if err := b.checkSize(); err != nil {
		return nil, Entry{}, err
	}
	u := Open(b.Packages[0], func(path string) (Package, error) {
		for _, p := range b.Packages[1:] {
			if p.Path == path {
				return p, nil
			}
		}
		return Package{}, fmt.Errorf("package %s is not in the bundle", path)
	})
	e, err := u.entry(b.Entry, b.Derived)
	return u, e, err
}

// Hash names the bundle: it changes with any helper, constant or type that
// the entry reaches.
func (b *Bundle) Hash() [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q", b.Entry, b.TypeArgs, b.Packages))
}
