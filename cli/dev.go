package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
)

const (
	maxDevNodes = 32
	// devPort is the first node's listen port, and each next node's is devStride on.
	devPort, devStride = 7410, 10
)

type devOptions struct {
	nodes, port int
	dir         string
	asJSON      bool
	startFlags  []string
}

func devCommand() *cobra.Command {
	var o devOptions
	cmd := &cobra.Command{
		Use:   "dev [-- FLAGS OF START]",
		Short: "Run a cluster on this machine until Ctrl-C",
		Long: `Run several nodes of this program on loopback, each in a process of its own, with a
temporary store. They take no setting from the environment or a config file, so they
cannot join a real cluster by mistake.`,
		Example: "  granary dev --nodes 3\n  granary dev --nodes 2 --port 0 -- --device opencl --log-level debug",
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args, o.startFlags = args[:dash], args[dash:]
			}
			return noArguments(cmd, args)
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.IntVar(&o.nodes, "nodes", 3, "how many nodes to run")
	f.IntVar(&o.port, "port", devPort, "the first node's listen port; gossip and HTTP follow it, and each next node is 10 on; 0 takes free ports")
	f.StringVar(&o.dir, "data-dir", "", "keep the store here, for the next run (default a temporary directory, removed at the end)")
	f.BoolVar(&o.asJSON, "json", false, "print the nodes as JSON, once all are serving")
	return cmd
}

func (o *devOptions) run(cmd *cobra.Command) (err error) {
	if o.nodes < 1 || o.nodes > maxDevNodes {
		return fmt.Errorf("--nodes cannot be %d: want 1 to %d", o.nodes, maxDevNodes)
	}
	if highest := 1<<16 - o.nodes*devStride; o.port < 0 || o.port > highest {
		return fmt.Errorf("--port cannot be %d: want 1 to %d, or 0 for free ports", o.port, highest)
	}
	dir := o.dir
	if dir == "" {
		if dir, err = os.MkdirTemp("", "granary-dev-"); err != nil {
			return fmt.Errorf("%w: give --data-dir", err)
		}
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	}
	ctx, log := cmd.Context(), zerolog.SyncWriter(cmd.ErrOrStderr())
	var nodes []*child
	defer func() { err = errors.Join(err, stopChildren(nodes)) }()
	for i := range o.nodes {
		c, err := spawn(ctx, fmt.Sprint("node-", i+1), o.startArguments(i, dir), log)
		if c != nil {
			nodes = append(nodes, c)
		}
		switch {
		case ctx.Err() != nil:
			return nil // a signal asked for just this
		case err != nil && strings.Contains(err.Error(), "address already in use"):
			return fmt.Errorf("%w, with --port; --port 0 takes free ones", err)
		case err != nil:
			return err
		}
	}
	if o.asJSON {
		err = printJSON(cmd.OutOrStdout(), nodes)
	} else {
		err = welcome(cmd.OutOrStdout(), cmd.Root().Name(), nodes, cmp.Or(o.dir, dir+", which is removed at the end"))
	}
	if err != nil {
		return err
	}
	return watchChildren(ctx, nodes, log)
}

func (o *devOptions) startArguments(node int, dir string) []string {
	args := []string{"--data-dir", dir}
	for i, flag := range []string{"--listen", "--gossip", "--http"} {
		port := 0
		if o.port != 0 {
			port = o.port + node*devStride + i
		}
		args = append(args, flag, fmt.Sprint("127.0.0.1:", port))
	}
	return slices.Concat(args, o.startFlags)
}

func welcome(w io.Writer, name string, nodes []*child, dir string) error {
	fmt.Fprintf(w, "A cluster of %d is serving. Its store is in %s.\n\n", len(nodes), printable(dir))
	err := printList(w, false, nodes, []string{"NAME", "ADDRESS", "STATUS PAGE", "PID"}, func(c *child) []string {
		return []string{c.Name, c.Address, c.Page, count(c.PID)}
	})
	if filepath.Base(os.Args[0]) == name {
		name = os.Args[0] // as it was typed, since it may not be on PATH
	}
	at, last := "", nodes[len(nodes)-1]
	if nodes[0].Address != defaultListen {
		at = " --addr " + nodes[0].Address
	}
	tries := [][]string{
		{"", name + " status" + at, "# how the nodes are"},
		{"", name + " devices --addr " + nodes[0].Address, "# what they compute on"},
		{"", name + " kernel run --help", "# run a Go function on them, with --addr"},
		{"", name + " call --help", "# call a grain of your own node binary"},
	}
	if len(nodes) > 1 {
		tries = append(tries,
			[]string{"", name + " drain --addr " + last.Address, "# move its shards off " + last.Name},
			[]string{"", "kill -9 " + count(last.PID), "# or see the others carry on without it"})
	}
	fmt.Fprintf(w, "\nOpen %s in a browser, and in another terminal try:\n\n", nodes[0].Page)
	err = errors.Join(err, printTable(w, tries))
	fmt.Fprintln(w, "\nCtrl-C stops the cluster.")
	return err
}

// watchChildren lets the cluster go on without a node that ends, which is worth seeing.
func watchChildren(ctx context.Context, nodes []*child, log io.Writer) error {
	ended := make(chan *child, len(nodes))
	for _, c := range nodes {
		go func() {
			<-c.done
			ended <- c
		}()
	}
	for left := len(nodes) - 1; left >= 0; left-- {
		select {
		case <-ctx.Done():
			fmt.Fprintln(log, "stopping the cluster")
			return nil
		case c := <-ended:
			c.reported = true
			fmt.Fprintf(log, "%s has ended (%s); nodes left: %d\n", c.Name, c.outcome(), left)
		}
	}
	return errors.New("every node has ended")
}
