package grid

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/mattn/go-isatty"
)

const (
	barWidth = 20 // with the figures, a bar fits in 80 columns
	// A bar is drawn at most every barPause, and a plain line written every linePause.
	barPause  = 50 * time.Millisecond
	linePause = 5 * time.Second
	eraseLine = "\r\x1b[K"
)

// A screen is standard error, shared by the nodes' logs and the run's progress.
// It is safe for concurrent use.
type screen struct {
	out      io.Writer
	things   string
	terminal bool
	now      func() time.Time

	mu          sync.Mutex
	done, total int
	shown       time.Time
	bar         string // on the last line now
	finished    bool
}

func newScreen(out io.Writer, things string) *screen {
	f, ok := out.(*os.File)
	terminal := ok && isatty.IsTerminal(f.Fd()) && os.Getenv("TERM") != "dumb"
	return &screen{out: out, things: things, terminal: terminal, now: time.Now, shown: time.Now()}
}

// Write puts whole lines above the bar.
func (s *screen) Write(lines []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bar == "" {
		return s.out.Write(lines)
	}
	_, err := fmt.Fprintf(s.out, "%s%s%s", eraseLine, lines, s.bar)
	return len(lines), err
}

func (s *screen) advance(done, total int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.done, s.total = min(done, total), total
	now := s.now()
	switch since := now.Sub(s.shown); {
	case s.finished:
	case s.terminal && (since >= barPause || s.bar == ""):
		full := int(s.share() * barWidth)
		s.bar, s.shown = "["+strings.Repeat("#", full)+strings.Repeat("-", barWidth-full)+"] "+s.figures(), now
		fmt.Fprint(s.out, eraseLine, s.bar)
	case !s.terminal && since >= linePause:
		s.shown = now
		fmt.Fprintln(s.out, s.figures())
	}
}

func (s *screen) share() float64 { return float64(s.done) / float64(max(s.total, 1)) }

func (s *screen) figures() string {
	return fmt.Sprintf("%d%% (%d of %d %s)", int(100*s.share()), s.done, s.total, s.things)
}

// position says how far the run is.
func (s *screen) position() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.figures()
}

// finish takes the bar away for good.
func (s *screen) finish() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bar != "" {
		fmt.Fprint(s.out, eraseLine)
	}
	s.bar, s.finished = "", true
}
