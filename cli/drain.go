package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/cluster/trust"
	"github.com/granary/granary/internal/cluster/wire"
)

func drainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain",
		Short: "Move all shards off a node, and take it out of the cluster",
		Long: `Hand every shard of the node at --addr to other nodes, and wait until it has given
up its lease. The process goes on, unready, until it is stopped; only a restart puts
it back in service. With certificates, this needs a node's, and not a client's.`,
		Example: "  granary drain --addr 10.0.0.2:7410 --certs granary-certs/nodes/b",
		Args:    noArguments,
	}
	t := targetFlags(cmd, "listen address of the node to drain")
	timeout, asJSON := timeoutFlag(cmd, 5*time.Minute), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := checkTimeout(*timeout); err != nil {
			return err
		}
		if err := t.open(cmd); err != nil {
			return err
		}
		// The node would refuse it too, in fewer words.
		if t.identity != nil && trust.RoleOf(t.identity.Certificates()[0]) != trust.Node {
			return fmt.Errorf("%s is a client's, which may not drain a node; give --certs a node's directory, or send the node SIGTERM", t.certs)
		}
		err := t.ask(cmd.Context(), *timeout, func(ctx context.Context, line *transport.Channel) error {
			_, err := wire.NewOperatorClient(line).Drain(ctx, new(wire.DrainRequest))
			return err
		})
		switch {
		case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled):
			return fmt.Errorf("node %s is not drained yet (%w); it serves what it has left and takes no more; see the status command, and drain it again", t.node.Name, err)
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), struct {
				place
				Shards int `json:"shards"`
			}{place{t.node.Name, t.node.Address}, t.node.ShardCount()})
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s is drained (shards handed over: %d) and may be stopped\n", printable(t.node.Name), t.node.ShardCount())
		return err
	}
	return cmd
}

func timeoutFlag(cmd *cobra.Command, usual time.Duration) *time.Duration {
	return cmd.Flags().Duration("timeout", usual, "give up after this long")
}

func checkTimeout(timeout time.Duration) error {
	if timeout <= 0 {
		return fmt.Errorf("--timeout cannot be %v: want a time above zero, as in 30s", timeout)
	}
	return nil
}
