package kernelgen

import (
	"strings"
	"testing"
)

const ringsFile = `package main

import (
	"context"
	"fmt"

	"github.com/granary/granary/actors"
	rings "github.com/granary/granary/ringkernel"
)

//granary:ring
func Ping(c rings.Context, hits *int, left int) int {
	if *hits++; left > 0 {
		PongRing.Send(c, c.Key(), state{left})
	}
	return *hits
}

func main() {
	ctx := context.Background()
	device, _ := actors.Open(ctx, "go", actors.Options{})
	pings, pongs := rings.New[string](PingRing, rings.Options{}), rings.New[string](PongRing, rings.Options{})
	fmt.Print(rings.OpenTogether(ctx, device, pings, pongs), pings.Tell(ctx, "a", 3), pings.Drain(ctx), " ")
	fmt.Println(pings.Ask(ctx, "a", 0))
}
`

// Its type has the name that the generated code would like for a variable.
const pongFile = `package main

import . "github.com/granary/granary/ringkernel"

type state struct{ Left int }

//granary:ring
func Pong(c Context, _ *struct{}, s state) { PingRing.Send(c, c.Key(), s.Left-1) }
`

func TestRingsNameEachOtherBeforeTheyAreGenerated(t *testing.T) {
	p := newProject(t, map[string]string{"main.go": ringsFile, "pong.go": pongFile})
	p.mustGenerate()
	p.wantGo("<nil> <nil> <nil> 5 <nil>", "run", ".")

	p.edit("main.go", "hits *int, left int) int", "hits *int8, left int) int8")
	p.wantGo("cannot use Ping", "build", "-o", t.TempDir(), ".")
	p.mustGenerate()

	for change, want := range map[string]string{
		"\nvar PongRing int\n":                             "would be PongRing, which is already declared",
		"\n//granary:ring\nfunc Odd(c Context, s *int) {}": "pong.go:11:6: a ring's handler has the form",
	} {
		p.write("pong.go", pongFile+change)
		if err := p.generate(false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
