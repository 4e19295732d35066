package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

const (
	same         = ""
	addition     = "not listed yet"
	incompatible = "incompatible"
)

func write(t *testing.T, dir, name, text string) {
	path := filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
}

// judge lists one form, and expects a verdict on the next from the check and from "make api".
func judge(t *testing.T, about string, before, after []string, verdict string) {
	t.Helper()
	dir := t.TempDir()
	try := func(lines []string, m mode) error { return reconcile(dir, map[string][]string{"x.txt": lines}, m) }
	if err := try(before, rewrite); err != nil || len(before) == 0 {
		t.Fatal(about, err, before)
	}
	if err := try(after, check); (err == nil) != (verdict == same) || !strings.Contains(fmt.Sprint(err), verdict) {
		t.Errorf("%s: got %v, want %q", about, err, verdict)
	}
	if verdict != incompatible {
		before = after
	}
	if refused := try(after, extend) != nil; refused != (verdict == incompatible) || try(before, check) != nil {
		t.Errorf("%s: the listing must take additions, and nothing else", about)
	}
}

func TestChangesToPackages(t *testing.T) {
	// What follows ";;" goes into an internal package.
	cases := [][3]string{
		{"func F(a int, f func(b int)) (n int)", "func F(x int, g func(y int)) int; func h()", same},
		{"type T struct{ A int }", "type T = in.U;; type U struct{ A int }", same},
		{"func F()", "func F(); func G()", addition},
		{"type T struct{ A int }", "type T struct{ A, B int }", addition},
		{"type I interface{ A(); b() }", "type I interface{ A(); B(); b() }", addition},
		{"type T int; func (*T) M()", "type T int; func (T) M()", addition},
		{"func F(); func G()", "func F()", incompatible},
		{"func F([]int)", "func F(...int)", incompatible},
		{"func F() chan int", "func F() <-chan int", incompatible},
		{"func F[T any]() {}", "func F[T comparable]() {}", incompatible},
		{"type n interface{ ~int | ~uint }; func F[T n]() {}", "type n interface{ ~int }; func F[T n]() {}", incompatible},
		{"const C = 1", "const C = 2", incompatible},
		{"var V int", "var V int64", incompatible},
		{"type I interface{ A() }", "type I interface{ A(); B() }", incompatible},
		{"type I interface{ A() }", "type I interface{ A(); b() }", incompatible},
		{"type I interface{ in.J };; type J interface{ A() }", "type I interface{ in.J };; type J interface{ A(); B() }", incompatible},
		{"type T int; func (T) M()", "type T int; func (*T) M()", incompatible},
		{"type T struct{ A int }", "type T struct{ A int; b []int }", incompatible},
		{"type T struct{ A int `json:\"a\"` }", "type T struct{ A int `json:\"b\"` }", incompatible},
		{"type T struct{ *e }; type e struct{ A int }", "type T struct{ *e }; type e struct{}", incompatible},
		{"type T struct{ e }; type e int; func (e) M()", "type T struct{ e }; type e int", incompatible},
		{"type T[X any] = in.U[X];; type U[X any] struct{ A X }", "type T[X any] = in.U[X];; type U[X any] struct{ B X }", incompatible},
		{"func F() in.U;; type U int; func (U) M()", "func F() in.U;; type U int", incompatible},
	}
	var listings [2][]string
	for side := range listings {
		dir := t.TempDir()
		write(t, dir, "go.mod", "module example.com/m\ngo 1.26\n")
		for i, c := range cases {
			pkg := fmt.Sprintf("p%02d", i)
			public, internal, imports := strings.Cut(c[side], ";;")
			if imports {
				public = fmt.Sprintf("import %q; %s", "example.com/m/"+pkg+"/internal/in", public)
				write(t, dir, pkg+"/internal/in/in.go", "package in;"+internal)
				write(t, dir, pkg+"/internal/in/in.s", "")
			}
			write(t, dir, pkg+"/p.go", "package p;"+public)
			write(t, dir, pkg+"/p.s", "") // so that functions need no body
		}
		var err error
		if listings[side], err = listPackages(t.Context(), dir); err != nil {
			t.Fatal(err)
		}
	}
	for i, c := range cases {
		own := func(lines []string) []string {
			return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !strings.HasPrefix(line, fmt.Sprintf("pkg p%02d", i)) })
		}
		judge(t, c[0]+" to "+c[1], own(listings[0]), own(listings[1]), c[2])
	}
}

func TestChangesToProtos(t *testing.T) {
	const before = "message M { int64 a = 1; map<string, E> b = 2; enum E { X = 0; Y = 1; } } service S { rpc R(M) returns (M); }"
	list := func(text string) []string {
		dir := t.TempDir()
		write(t, dir, "v1/m.proto", `syntax = "proto3"; `+text)
		lines, err := listProtos(t.Context(), dir, func(string) bool { return true })
		if err != nil {
			t.Fatal(err)
		}
		return lines
	}
	for _, c := range [][3]string{
		{"a = 1;", "a = 1; // a comment\n", same},
		{"a = 1;", "a = 1; bool c = 3;", addition},
		{"a = 1", "a = 3", incompatible},
		{"int64", "sint64", incompatible},
		{"int64", "repeated int64", incompatible},
		{"<string", "<int32", incompatible},
		{"Y = 1", "Y = 2", incompatible},
		{"returns (", "returns (stream ", incompatible},
	} {
		judge(t, c[1], list(before), list(strings.Replace(before, c[0], c[1], 1)), c[2])
	}
}

func TestFlagsAndRoutesAreFound(t *testing.T) {
	const help = "Examples:\n      --not  this\n\nFlags:\n  -h, --help   help\n  -o, --out string   a --file\n      --json   as JSON\n"
	if got, want := flagsIn("x", help), []string{"x -o VALUE", "x --out VALUE", "x --json"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	got, err := listRoutes(fstest.MapFS{"a.go": {Data: []byte(`mux.Handle("GET /a/{b}", h)`)}, "a_test.go": {Data: []byte(`"GET /test"`)}})
	if err != nil || !slices.Equal(got, []string{"GET /a/{b}"}) {
		t.Error(got, err)
	}
}
