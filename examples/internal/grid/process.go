package grid

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/granary/granary"
)

// nodeVariable holds the settings of a process that is to be a node.
const nodeVariable = "GRANARY_EXAMPLE_NODE"

type settings struct{ Name, Dir, Device string }

func (s settings) config(log io.Writer) granary.Config {
	return granary.Config{
		Name: s.Name, DataDir: s.Dir, Devices: []string{s.Device},
		Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
}

// An answer is what a node's process writes after its start and after each order.
type answer struct{ Address, Error string }

// A process is a node in a second run of this executable, which takes orders on
// its standard input.
type process struct {
	name, address string
	cmd           *exec.Cmd
	killed        atomic.Bool

	mu      sync.Mutex // one order at a time
	orders  io.WriteCloser
	answers *json.Decoder
}

func startProcess(ctx context.Context, s settings, log io.Writer) (*process, error) {
	if os.Getenv(nodeVariable) != "" {
		return nil, errors.New("this process was meant to be a node: call grid.ServeIfNode first, in main or TestMain")
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	p := &process{name: s.Name, cmd: exec.Command(self)}
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), nodeVariable+"="+string(encoded)), log
	// In a group of its own it is spared the terminal's interrupt, and is closed in good order.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if p.orders, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	answers, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.answers = json.NewDecoder(answers)
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	if p.address, err = p.order(ctx, "start"); err != nil {
		_, _ = p.kill(), p.cmd.Wait() // err says more
		return nil, err
	}
	return p, nil
}

// order kills the process if ctx ends first, since its answers would then be out of step.
func (p *process) order(ctx context.Context, what string) (address string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer context.AfterFunc(ctx, func() { _ = p.kill() })()
	var a answer
	if _, err = fmt.Fprintln(p.orders, what); err == nil {
		err = p.answers.Decode(&a)
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("the process of %s did not answer the order to %s: %w", p.name, what, errors.Join(ctx.Err(), err))
	case a.Error != "":
		return "", errors.New(a.Error)
	}
	return a.Address, nil
}

func (p *process) Name() string    { return p.name }
func (p *process) Address() string { return p.address }

func (p *process) Drain(ctx context.Context) error {
	_, err := p.order(ctx, "drain")
	return err
}

func (p *process) Close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	if p.killed.Load() {
		_ = p.cmd.Wait() // it reports the signal
		return nil
	}
	_, err := p.order(ctx, "close")
	return errors.Join(err, p.cmd.Wait())
}

func (p *process) kill() error {
	p.killed.Store(true)
	return p.cmd.Process.Kill()
}

// ServeIfNode returns at once, unless Run started this process as a node; then it
// serves and exits. Main calls it, and so must the TestMain of tests that use --kill-one.
func ServeIfNode() {
	encoded := os.Getenv(nodeVariable)
	if encoded == "" {
		return
	}
	var s settings
	if err := json.Unmarshal([]byte(encoded), &s); err != nil {
		fmt.Fprintf(os.Stderr, "%s is not a node's settings: %v\n", nodeVariable, err)
		os.Exit(1)
	}
	signal.Ignore(syscall.SIGPIPE) // an orphan's log must not end it before it has tidied up
	orders := make(chan string, 1)
	go func() {
		// Input ends when the parent does, however that dies and whatever this node is busy with.
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			orders <- lines.Text()
		}
		_ = os.RemoveAll(s.Dir) // there is nobody to tell
		os.Exit(1)
	}()
	ctx := context.Background()
	var node *granary.Node
	for order := range orders {
		var a answer
		var err error
		switch order {
		case "start":
			if node, err = granary.Start(ctx, s.config(os.Stderr)); err == nil {
				a.Address = node.Address()
			}
		case "drain":
			err = node.Drain(ctx)
		case "close":
			err = node.Close(ctx)
		}
		if err != nil {
			a.Error = err.Error()
		}
		_ = json.NewEncoder(os.Stdout).Encode(a) // it fails only for an orphan
		if order == "close" {
			os.Exit(0)
		}
	}
}
