package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/granary/granary"
	"github.com/granary/granary/cli/internal/settings"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/cluster/trust"
	"github.com/granary/granary/internal/node/status"
)

const (
	// greetWait bounds a node's first answer, and reportWait one that needs its peers' too.
	greetWait, reportWait = 3 * time.Second, 10 * time.Second
)

// A target is the node that a command talks to.
type target struct {
	address, certs string
	identity       *trust.Identity
	// node is its first answer.
	node status.Node
}

func targetFlags(cmd *cobra.Command, usage string) *target {
	t := new(target)
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&t.address, "addr", defaultListen, usage)
	cmd.Flags().StringVar(&t.certs, "certs", "", "a client's or node's directory from the certs command")
	cmd.Flags().String(settings.FileFlag, "", "a node's config file, whose listen and certs stand in for these two")
	return t
}

const anyNode = "listen address of any node"

// resolve takes what the flags leave open from a node's own settings, so that on its
// host the commands need nothing that it did not.
func (t *target) resolve(cmd *cobra.Command) (err error) {
	var o nodeOptions
	f := pflag.NewFlagSet("", pflag.ContinueOnError)
	o.define(f)
	if _, err := readSettings(f, configPath(cmd)); err != nil {
		return err
	}
	if !cmd.Flags().Changed("addr") {
		t.address = cmp.Or(os.Getenv(settings.Variable("addr")), o.config.Listen)
	}
	if !cmd.Flags().Changed("certs") {
		t.certs = o.config.Certs
	}
	_, port, err := net.SplitHostPort(t.address)
	if number, bad := strconv.ParseUint(port, 10, 16); err != nil || bad != nil || number == 0 {
		return fmt.Errorf("cannot connect to %q: want a node's listen address as host:port, such as %s", t.address, defaultListen)
	}
	t.identity, err = trust.Load(t.certs, trust.Client, slog.New(slog.DiscardHandler))
	return err
}

// open checks that a node answers, which it can do even while its store is away.
func (t *target) open(cmd *cobra.Command) error {
	if err := t.resolve(cmd); err != nil {
		return err
	}
	err := t.ask(cmd.Context(), greetWait, func(ctx context.Context, line *transport.Channel) (err error) {
		t.node, err = status.AskNode(ctx, line)
		return err
	})
	if err != nil && cmd.Context().Err() == nil {
		cause, remedy := status.Diagnose(err, t.identity != nil)
		if strings.Contains(cause, "nothing listens") {
			remedy += fmt.Sprintf("; %q runs a cluster on this machine", cmd.Root().Name()+" dev")
		}
		return fmt.Errorf("cannot connect to %s: %s; %s", t.address, cause, remedy)
	}
	return err
}

func (t *target) ask(ctx context.Context, wait time.Duration, question func(context.Context, *transport.Channel) error) error {
	line, hangUp, err := transport.Direct(t.address, t.node.Cluster, t.identity)
	if err != nil {
		return err
	}
	defer hangUp()
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	return question(ctx, line)
}

// cluster returns the target's view. Unless whole, which is for one who shows that
// itself, it says on standard error what the view lacks.
func (t *target) cluster(cmd *cobra.Command, whole bool) (c status.Cluster, err error) {
	if err := t.open(cmd); err != nil {
		return c, err
	}
	err = t.ask(cmd.Context(), reportWait, func(ctx context.Context, line *transport.Channel) (err error) {
		c, err = status.AskCluster(ctx, line)
		return err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return c, fmt.Errorf("the node at %s made no report in %v; give another node's --addr", t.address, reportWait)
	}
	for _, n := range c.Nodes {
		if n.State == status.Unreachable && !whole {
			fmt.Fprintf(cmd.ErrOrStderr(), "%s is unreachable, so only what the store knows of it is shown\n", printable(n.Name))
		}
	}
	if c.StoreError != "" && !whole {
		fmt.Fprintf(cmd.ErrOrStderr(), "the store cannot be read, so nodes may be missing: %s\n", printable(c.StoreError))
	}
	return c, err
}

// connect returns a client, which is the caller's to close.
func (t *target) connect(cmd *cobra.Command) (*granary.Client, error) {
	if err := t.open(cmd); err != nil {
		return nil, err
	}
	client, err := granary.ClientConfig{Certs: t.certs}.Connect(cmd.Context(), t.address)
	if err != nil && cmd.Context().Err() == nil {
		return nil, fmt.Errorf("node %s answers, but cannot list its cluster; see the status command: %w", t.node.Name, cmp.Or(errors.Unwrap(err), err))
	}
	return client, err
}
