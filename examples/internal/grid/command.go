// Package grid is what the examples share: their command line, a cluster on
// loopback, their progress, and the report of who did the work.
package grid

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
)

// maxNodes bounds --nodes, since all of them share one machine.
const maxNodes = 64

// A Command is one run of an example. Add the example's own flags, then call Parse.
type Command struct {
	*flag.FlagSet
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	Nodes  int
	Device string
	// KillOne gives each node a process of its own. The example then calls Cluster.Kill.
	KillOne bool

	// OnProgress lets a test act in mid-run. Cluster.Progress calls it, and waits for it.
	OnProgress func(c Cluster, done, total int)
}

// NewCommand declares --nodes and --device. The usage is what follows the flags, such as "[FILE]".
func NewCommand(name, usage string, stdin io.Reader, stdout, stderr io.Writer) *Command {
	c := &Command{FlagSet: flag.NewFlagSet(name, flag.ContinueOnError), Stdin: stdin, Stdout: stdout, Stderr: stderr}
	c.IntVar(&c.Nodes, "nodes", 3, "how many nodes to start, on loopback")
	c.StringVar(&c.Device, "device", "auto", "each node's device: an id, a back end or auto")
	c.SetOutput(io.Discard) // Parse returns a mistake, for Main to print once
	c.Usage = func() {
		fmt.Fprintf(c.Output(), "usage: %s [flags] %s\n", name, usage)
		c.PrintDefaults()
	}
	return c
}

// OfferKillOne declares --kill-one.
func (c *Command) OfferKillOne() {
	c.BoolVar(&c.KillOne, "kill-one", false, "run each node as a process, and send SIGKILL to one in mid-run")
}

// Parse returns the operands. Flags may come before, between or after them, up to a "--".
func (c *Command) Parse(args []string) (operands []string, err error) {
	for len(args) > 0 {
		if err := c.FlagSet.Parse(args); errors.Is(err, flag.ErrHelp) {
			c.SetOutput(c.Stdout)
			c.Usage()
			return nil, err
		} else if err != nil {
			return nil, fmt.Errorf("%w: see --help", err)
		}
		rest := c.Args()
		if taken := len(args) - len(rest); len(rest) == 0 || taken > 0 && args[taken-1] == "--" {
			operands = append(operands, rest...)
			break
		}
		operands, args = append(operands, rest[0]), rest[1:]
	}
	if c.Nodes < 1 || c.Nodes > maxNodes {
		return nil, fmt.Errorf("--nodes %d is out of range: want 1 to %d", c.Nodes, maxNodes)
	}
	if c.KillOne && c.Nodes < 2 {
		return nil, errors.New("--kill-one would leave no node to finish the work: give --nodes 2 or more")
	}
	return operands, nil
}

// Main runs an example on the process's own arguments and streams, and on an
// error prints it and exits.
func Main(name, usage string, run func(ctx context.Context, c *Command, args []string) error) {
	ServeIfNode()
	err := run(context.Background(), NewCommand(name, usage, os.Stdin, os.Stdout, os.Stderr), os.Args[1:])
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}
