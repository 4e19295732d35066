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

	"github.com/granary/granary/cli/internal/settings"
)

// devVariable tells a node that its file leashFile is a pipe from dev.
const devVariable, leashFile = "GRANARY_DEV_CHILD", 3

// A child is one of dev's nodes.
type child struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Gossip  string `json:"gossip_address"`
	Page    string `json:"status_page"`
	PID     int    `json:"pid"`

	cmd       *exec.Cmd
	leash     *os.File
	done      chan struct{} // closed when it has ended, and lastWords is set
	lastWords string
	reported  bool
}

// followDev returns a context that, in a node of dev's, ends when dev lets go of the
// leash. Unlike a signal, that also happens if dev is killed, and does not count as a
// second one for a node that is leaving already.
func followDev(ctx context.Context) context.Context {
	if os.Getenv(devVariable) == "" {
		return ctx
	}
	_ = os.Unsetenv(devVariable) // this process's own children have no leash
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, os.NewFile(leashFile, "leash")) // any end will do
	}()
	return ctx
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
	// In the terminal's group it would get Ctrl-C too, and might end before dev knew why.
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	collar, leash, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	defer collar.Close()
	c.leash, c.cmd.ExtraFiles, c.cmd.Stdin, c.cmd.Stdout = leash, []*os.File{collar}, os.Stdin, log
	stderr, err := c.cmd.StderrPipe()
	if err == nil {
		err = c.cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting %s: %w", name, err), leash.Close())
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
		c.reported = true
		return c, fmt.Errorf("%s did not start: %s", name, c.outcome())
	case <-ctx.Done():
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
		err = errors.Join(err, c.leash.Close())
		_ = c.cmd.Process.Signal(syscall.SIGCONT) // it may have been stopped, to see what happens, or have ended
	}
	for _, c := range nodes {
		if <-c.done; !c.reported && c.cmd.ProcessState.ExitCode() > 0 {
			err = errors.Join(err, fmt.Errorf("%s: %s", c.Name, c.outcome()))
		}
	}
	return err
}
