package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/granary/granary/internal/settings"
)

// devVariable tells a node that its standard input is a pipe from dev.
const devVariable = "GRANARY_DEV_CHILD"

// A child is one of dev's nodes.
type child struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Gossip  string `json:"gossip_address"`
	Page    string `json:"status_page"`
	PID     int    `json:"pid"`

	cmd       *exec.Cmd
	done      chan struct{} // closed when it has ended, and lastWords is set
	lastWords string
	reported  bool
}

// followDev ends a node of dev's when dev does, even by SIGKILL.
func followDev() {
	if os.Getenv(devVariable) != "" {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // any end will do
			os.Exit(1)
		}()
	}
}

// spawn runs start in a new process, and waits until it serves or ends, or ctx does.
// Any child that it returns is the caller's to stop.
func spawn(ctx context.Context, name string, flags []string, log io.Writer) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	c := &child{Name: name, done: make(chan struct{})}
	c.cmd = exec.Command(self, slices.Concat([]string{"start", "--name", name}, flags, []string{"--log-format", "json"})...)
	verbose := slices.ContainsFunc(flags, func(f string) bool {
		level := strings.TrimPrefix(f, "--log-level=")
		return level == "debug" || level == "info"
	})
	if !verbose { // the line that says that it serves is of this level
		c.cmd.Args = append(c.cmd.Args, "--log-level", "info")
	}
	c.cmd.Args[0] = os.Args[0]
	c.cmd.Env = append(os.Environ(), devVariable+"=1")
	for _, flag := range nodeFlags() {
		c.cmd.Env = append(c.cmd.Env, settings.Variable(flag)+"=")
	}
	// In the terminal's group it would get Ctrl-C too, and take dev's signal for a second.
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	c.cmd.Stdout = log
	_, stdinErr := c.cmd.StdinPipe()
	stderr, err := c.cmd.StderrPipe()
	if err = errors.Join(stdinErr, err); err == nil {
		err = c.cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	c.PID = c.cmd.Process.Pid
	serving := make(chan struct{})
	go func() {
		defer close(c.done)
		c.relay(stderr, log, serving, verbose)
		_ = c.cmd.Wait() // outcome has it
	}()
	select {
	case <-serving:
		return c, nil
	case <-c.done:
		return nil, fmt.Errorf("%s did not start: %s", name, c.outcome())
	case <-ctx.Done():
		c.reported = true // it may not be catching signals yet
		return c, ctx.Err()
	}
}

// relay passes on the child's warnings or, if verbose, all of its log.
func (c *child) relay(from io.Reader, log io.Writer, serving chan<- struct{}, verbose bool) {
	console, lines := consoleLog(log), bufio.NewReader(from)
	for {
		line, err := lines.ReadString('\n')
		var entry struct{ Level, Message, Listen, Gossip, HTTP string }
		words, last := strings.CutPrefix(line, filepath.Base(os.Args[0])+": ")
		switch {
		case last || c.lastWords != "":
			c.lastWords += words
		case json.Unmarshal([]byte(line), &entry) != nil:
			fmt.Fprint(log, line) // a panic, or what a grain prints
		case verbose || entry.Level == "warn" || entry.Level == "error":
			_, _ = console.Write([]byte(line)) // there is nowhere to report a broken log
		}
		if entry.Message == "serving" && c.Address == "" {
			c.Address, c.Gossip, c.Page = entry.Listen, entry.Gossip, "http://"+entry.HTTP+"/"
			close(serving)
		}
		if err != nil {
			return
		}
	}
}

func (c *child) outcome() string {
	return cmp.Or(strings.TrimSpace(c.lastWords), c.cmd.ProcessState.String())
}

// stopChildren needs no deadline of its own: each node keeps its --stop-timeout.
func stopChildren(nodes []*child) (err error) {
	for _, c := range nodes {
		_ = c.cmd.Process.Signal(syscall.SIGTERM) // it may have ended
		_ = c.cmd.Process.Signal(syscall.SIGCONT) // or have been stopped, to see what happens
	}
	for _, c := range nodes {
		if <-c.done; !c.reported && c.cmd.ProcessState.ExitCode() > 0 {
			err = errors.Join(err, fmt.Errorf("%s: %s", c.Name, c.outcome()))
		}
	}
	return err
}
