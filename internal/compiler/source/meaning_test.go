package source_test

import (
	"strings"
	"testing"

	"github.com/granary/granary/internal/compiler/source"
)

func TestMeaningFollowsWhatTheUserWroteAndNotHow(t *testing.T) {
	const text = `package p
import "` + source.RingPath + `"
const step = 1
//granary:ring
func Add(_ ringkernel.Context, n *int64, x int64) int64 { *n += step * x; return *n }
`
	meaning := func(file, text string) [32]byte {
		b, err := source.Open(source.Package{Path: "example.com/" + file, Files: []source.File{{Name: file + ".go", Text: text}}}, source.Library).Bundle("Add")
		if err != nil {
			t.Fatal(err)
		}
		return b.Meaning()
	}
	for _, c := range []struct {
		old, next string
		same      bool
	}{
		{"const step", "// A comment.\n\nconst   step", true},
		{"x; return *n }", "x\n\treturn *n\n}\nfunc unused() {}", true},
		{"step = 1", "step = 2", false},
		{"+=", "-=", false},
	} {
		if same := meaning("a", text) == meaning("b", strings.Replace(text, c.old, c.next, 1)); same != c.same {
			t.Errorf("with %q the meaning is the same: %v", c.next, same)
		}
	}
}
