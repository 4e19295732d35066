package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/granary/granary/internal/testing/testenv"
)

const ringSource = `package anything

import rk "github.com/granary/granary/ringkernel"

type Order struct{ Add, Divide int64 }

//granary:ring
func Sum(c rk.Context, total *int64, o Order) int64 {
	*total += o.Add
	for o.Divide < 0 {
	}
	return *total / o.Divide
}

var Echoes = rk.NewOutput[uint64]("echoes")

//granary:ring
func Relay(c rk.Context, _ *struct{}, n int64) {
	Echoes.Publish(c, c.Key().Uint64())
	SumRing.Send(c, c.Key(), Order{n, 0})
}

//granary:ring
func Bad(c rk.Context, s *string, n int64) {}
`

func inRingFolder(t *testing.T) {
	t.Helper()
	testenv.Program(t, "cc")
	t.Chdir(t.TempDir())
	if err := os.WriteFile("r.go", []byte(ringSource), 0o600); err != nil {
		t.Fatal(err)
	}
}

func runRing(ctx context.Context, line string, stdin io.Reader, stdout io.Writer) (status int, stderr string) {
	var log strings.Builder
	return run(ctx, strings.Fields("granary ring run "+line), stdin, stdout, &log, nil), log.String()
}

func order(key string, add, divide int64) string {
	return fmt.Sprintf(`{"key": %s, "message": {"Add": %d, "Divide": %d}}`, key, add, divide)
}

func TestRingRunAnswersEveryLineInOrder(t *testing.T) {
	inRingFolder(t)
	longest := `"` + strings.Repeat("é", 127) + `x"`
	cases := [][2]string{
		{"\ufeff" + order(`"a"`, 9007199254740993, 1) + "\r\n", `{"key":"a","reply":9007199254740993}`},
		{order(`"a"`, 5, 0), `{"key":"a","error":"ring Sum (r.go:12), key \"a\": integer divide by zero"}`},
		{order(`"a"`, 5, -1), `(r.go:10), key \"a\": the handler ran out of its budget`},
		{order(`"\u0061"`, 1, 1), `{"key":"\u0061","reply":9007199254740994}`},
		{order(`""`, 1, 1), `{"key":"","reply":1}`},
		{order(`"\u0000"`, 2, 1), `"reply":2}`},
		{order(`"\ud83d\ude00 \\ud800"`, 3, 1), `"reply":3}`},
		{order(longest, 4, 1), `{"key":` + longest + `,"reply":4}`},
		{order(`"x`+longest[1:], 4, 1), `"error":"the key has 256 bytes`},
		{order(`"\ud800"`, 1, 1), `half of a surrogate pair`},
		{order(`7`, 1, 1), `{"key":7,"error":"the key is not a string`},
		{`{"key": "a", "message": {"Add": 1.5}}`, `"error":"message.Add: `},
		{`{"key": "a"}`, `has no \"message\"`},
	}
	for i := range int64(5000) {
		cases = append(cases, [2]string{order(fmt.Sprintf(`"k%d"`, i%700), 1, 1), fmt.Sprintf(`{"key":"k%d","reply":%d}`, i%700, i/700+1)})
	}
	var in, out strings.Builder
	for _, c := range cases {
		fmt.Fprintln(&in, c[0])
	}
	status, stderr := runRing(t.Context(), "r.go Sum", strings.NewReader(in.String()), &out)
	got := strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n")
	if status != 0 || stderr != "" || len(got) != len(cases) {
		t.Fatalf("got status %d, %q and %d lines, want %d", status, stderr, len(got), len(cases))
	}
	for i, c := range cases {
		if !strings.Contains(got[i], c[1]) {
			t.Fatalf("%s: got %s, want %s", c[0], got[i], c[1])
		}
	}
}

func TestRingRunReportsWhatWentWrong(t *testing.T) {
	inRingFolder(t)
	for _, c := range []struct {
		line, stdin    string
		status         int
		stdout, stderr string
	}{
		{"r.go Sum", "", 0, "", ""},
		{"r.go Sum", order(`"a"`, 1, 1) + "\n\n{oops\n", 1, `{"key":"a","reply":1}` + "\n", "line 3: "},
		{"r.go Sum", `{"message": 1}`, 1, "", `no "key"`},
		{"r.go Sum", `[1]`, 1, "", "not an object"},
		{"r.go Sum", "{\"key\": \"\xff\"}", 1, "", "not UTF-8"},
		{"r.go Sum --device go", "", 1, "", "linked"},
		{"r.go Bad", "", 1, "", "r.go:24:24: the state has type string"},
		{"r.go Nothing", "", 1, "", "there is Sum, Relay, Bad"},
		{"r.go", "", 1, "", "want a file and a handler's name"},
		{"r.go Relay --uint64-keys", `{"key": 7, "message": 1}`, 0, `{"key":7,"reply":{}}` + "\n", "published 1 values, which only a program can subscribe to\na send between actors failed: ring Sum (r.go:12), key \"7\""},
	} {
		var out strings.Builder
		if status, stderr := runRing(t.Context(), c.line, strings.NewReader(c.stdin), &out); status != c.status || out.String() != c.stdout || !strings.Contains(stderr, c.stderr) {
			t.Errorf("%s: got %d %q %q, want %d %q %q", c.line, status, &out, stderr, c.status, c.stdout, c.stderr)
		}
	}
}

func TestRingRunAnswersBeforeTheNextLine(t *testing.T) {
	inRingFolder(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	stdin, keyboard := io.Pipe()
	defer keyboard.Close()
	screen, stdout := io.Pipe()
	ended := make(chan string)
	go func() {
		_, stderr := runRing(ctx, "r.go Sum", stdin, stdout)
		_, _ = stdin.Close(), stdout.Close()
		ended <- stderr
	}()
	replies := bufio.NewScanner(screen)
	for _, want := range []string{`{"key":"a","reply":2}`, `{"key":"a","reply":4}`} {
		if fmt.Fprintln(keyboard, order(`"a"`, 2, 1)); !replies.Scan() || replies.Text() != want {
			t.Fatalf("got %q, want %s", replies.Text(), want)
		}
	}
	interrupt()
	if got := <-ended; got != "granary: ring Sum: interrupted\n" {
		t.Fatalf("got %q", got)
	}
}
