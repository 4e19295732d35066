package kernelgen

import (
	"fmt"
	"strings"
	"testing"
)

func TestElementFunctionsGetTypedHandles(t *testing.T) {
	p := newProject(t, map[string]string{"a.go": "package app\n" + imports + `
type bind struct{ V int }

//granary:func
func Value(b bind) int { return b.V }

//granary:func
func pick[T ~int32 | ~float32](first bool, a, _ T) [1]T { return [1]T{a} }

var _ kernels.Func[bind, int] = ValueFunc
var _ kernels.Func3[bool, float32, float32, [1]float32] = pickFunc[float32]()
`})
	p.mustGenerate()
	p.wantGo("", "vet", ".")
}

func TestBadElementFunctions(t *testing.T) {
	for source, want := range map[string]string{
		"\nfunc F() int { return 0 }":                         "a.go:3:6: element function F must have 1 to 3 parameters and one result",
		"\nfunc F(a, b, c, d int) int { return 0 }":           "1 to 3 parameters",
		"\nfunc F(a int) {}":                                  "one result",
		"\nfunc F(a ...int) int { return 0 }":                 "1 to 3 parameters",
		"\nfunc F(a []int) int { return 0 }":                  "a.go:3:8: F has type []int here",
		"\nfunc F(a int) *int { return nil }":                 "F has type *int here",
		"\nfunc F(a int) (s struct{}) { return }":             "F has type struct{} here",
		"\nfunc F(a int) int { return F(a) }":                 "recursion",
		"\nfunc F(a int) int { return a }\nvar FFunc int":     "would be FFunc, which is already declared",
		" fast\nfunc F(a float32) float32 { return a*a + a }": "cannot be fast",
	} {
		p := newProject(t, map[string]string{"a.go": "package app\n//granary:func" + source + "\n"})
		if err := p.generate(false); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s\ngave %v, want %q", source, err, want)
		}
	}
}
