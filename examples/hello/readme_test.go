package main

import (
	"os"
	"strings"
	"testing"
)

// The programs' own tests check their output.
func TestTheReadmeShowsTheFirstProgramsAsTheyAre(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	_, ring, _ := strings.Cut(read("../ringhello/main.go"), "\n)\n\n")
	_, grain, _ := strings.Cut(read("main.go"), "//go:generate go tool kernelgen\n\n")
	grain, _, _ = strings.Cut(grain, "\nfunc main()")

	readme := read("../../README.md")
	for what, code := range map[string]string{"ringhello after its imports": ring, "hello's kernel and grain": grain} {
		if !strings.Contains(readme, "```go\n"+code+"```") {
			t.Errorf("README.md does not show %s", what)
		}
	}
}
