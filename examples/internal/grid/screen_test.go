package grid

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestATerminalGetsABarAndAFileGetsFewLines(t *testing.T) {
	for terminal, want := range map[bool]string{
		true: "~[##------------------] 10% (1 of 10 rows)~hello\n[##------------------] 10% (1 of 10 rows)" +
			"~[##########----------] 50% (5 of 10 rows)~bye\n",
		false: "hello\n50% (5 of 10 rows)\nbye\n",
	} {
		var out strings.Builder
		s := newScreen(&out, "rows")
		now := s.shown
		s.terminal, s.now = terminal, func() time.Time { return now }
		s.advance(1, 10)
		s.advance(2, 10)
		fmt.Fprintln(s, "hello")
		now = now.Add(linePause)
		s.advance(5, 10)
		s.finish()
		now = now.Add(linePause)
		s.advance(10, 10)
		fmt.Fprintln(s, "bye")
		if got := strings.ReplaceAll(out.String(), eraseLine, "~"); got != want {
			t.Errorf("terminal %v: got %q, want %q", terminal, got, want)
		}
	}
}
