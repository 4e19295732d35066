package testenv

import (
	"log/slog"
	"strings"
	"sync"
)

// A Transcript is a log that a test can read while it is written.
type Transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

// Logger returns a logger that writes text to the transcript.
func (l *Transcript) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *Transcript) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(b)
}

// Count returns how often some words have been logged.
func (l *Transcript) Count(words string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), words)
}

// String returns all that has been written.
func (l *Transcript) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
