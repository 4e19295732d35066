package trial

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/granary/granary/internal/base/ram"
)

const (
	maxLogBytes = 4 << 10
	// drainTime is how long a dead child's pipes are read, which a program that it started may hold open.
	drainTime = time.Second
)

// A child is the parent's side of one process. One caller has it at a time.
type child struct {
	cmd   *exec.Cmd
	kill  context.CancelFunc
	in    *os.File
	out   *os.File
	lines *bufio.Reader
	log   head
	began bool
	// err is set when exited is closed.
	exited chan struct{}
	err    error
}

func start(env []string) (*child, error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	c := &child{exited: make(chan struct{})}
	var stdin, stdout *os.File
	if stdin, c.in, err = os.Pipe(); err != nil {
		return nil, err
	}
	if c.out, stdout, err = os.Pipe(); err != nil {
		return nil, errors.Join(err, stdin.Close(), c.in.Close())
	}
	life, kill := context.WithCancel(context.Background())
	c.cmd, c.kill, c.lines = exec.CommandContext(life, self), kill, bufio.NewReader(c.out)
	c.cmd.Args[0], c.cmd.Env, c.cmd.Stdin, c.cmd.Stdout, c.cmd.Stderr, c.cmd.WaitDelay = childName, env, stdin, stdout, &c.log, drainTime
	go func() {
		defer close(c.exited)
		c.err = runChild(c.cmd)
		deadline := time.Now().Add(drainTime)
		_ = errors.Join(stdin.Close(), stdout.Close(), c.in.SetDeadline(deadline), c.out.SetDeadline(deadline)) // close may have come first
	}()
	return c, nil
}

func (c *child) close() {
	c.kill()
	<-c.exited
	_, _ = c.in.Close(), c.out.Close() // nothing more is wanted of them
}

// ask fails only if the child has ended, or has sent more than limit.
func (c *child) ask(input []byte, limit int) (output []byte, spent bool, err error) {
	if !c.began {
		if _, err := c.await(started); err != nil {
			return nil, false, err
		}
		c.began = true
	}
	c.log.take()
	if err := send(c.in, input); err != nil {
		return nil, false, err
	}
	marker, err := c.await(ended, endedSpent)
	if err == nil {
		output, err = receive(c.lines, limit)
	}
	return output, marker == endedSpent, err
}

// await passes over what the program's packages and a job's libraries print.
func (c *child) await(markers ...string) (string, error) {
	for {
		line, err := c.lines.ReadSlice('\n')
		if slices.Contains(markers, string(line)) {
			return string(line), nil
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", err
		}
	}
}

func send(w io.Writer, message []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint64(nil, uint64(len(message))), message...))
	return err
}

var errTooLong = errors.New("the message is too long")

func receive(r io.Reader, limit int) ([]byte, error) {
	var size uint64
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > uint64(limit) {
		return nil, errTooLong
	}
	message := make([]byte, size)
	_, err := io.ReadFull(r, message)
	return message, err
}

// idle has the children that linger.
var idle struct {
	sync.Mutex
	timers map[*child]*time.Timer
}

// linger keeps the child for reuse.
func (c *child) linger(d time.Duration) {
	idle.Lock()
	defer idle.Unlock()
	if idle.timers == nil {
		idle.timers = map[*child]*time.Timer{}
	}
	idle.timers[c] = time.AfterFunc(d, func() {
		idle.Lock()
		delete(idle.timers, c)
		idle.Unlock()
		c.close()
	})
}

func init() { ram.WhenShort(Dismiss) }

// Dismiss ends the children that linger.
func Dismiss() {
	idle.Lock()
	defer idle.Unlock()
	for c, timer := range idle.timers {
		if timer.Stop() {
			delete(idle.timers, c)
			c.close()
		}
	}
}

// reuse returns a live child that was started with env, which names its job and limits, or nil.
func reuse(env []string) *child {
	idle.Lock()
	defer idle.Unlock()
	for c, timer := range idle.timers {
		select {
		case <-c.exited:
		default:
			if slices.Equal(c.cmd.Env, env) && timer.Stop() {
				delete(idle.timers, c)
				return c
			}
		}
	}
	return nil
}

// A head keeps the start of what is written to it.
type head struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (h *head) Write(b []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.text.Write(b[:min(len(b), maxLogBytes-h.text.Len())])
	return len(b), nil
}

func (h *head) take() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	defer h.text.Reset()
	return h.text.String()
}
