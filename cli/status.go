package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/granary/granary/internal/node/status"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show how a cluster and each of its nodes are",
		Long: `Show each node's state and load, and then whatever is amiss. It works while the
store is away. The exit status is 0 whenever a node has answered.`,
		Example: `  granary status --addr 10.0.0.1:7410 --certs granary-certs/clients/ops
  granary status --json | jq -e 'all(.nodes[]; .ready)'`,
		Args: noArguments,
	}
	t, asJSON := targetFlags(cmd, anyNode), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := t.cluster(cmd, true)
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(cmd.OutOrStdout(), c)
		}
		return printStatus(cmd.OutOrStdout(), c)
	}
	return cmd
}

func printStatus(w io.Writer, c status.Cluster) error {
	ready, nodes := 0, slices.Clone(c.Nodes)
	for _, d := range c.Departed {
		nodes = append(nodes, status.Node{Name: d.Name, Address: d.Address, State: d.State})
	}
	for _, n := range nodes {
		if n.Ready {
			ready++
		}
	}
	fmt.Fprintf(w, "Cluster %s, as %s sees it: %d of %d nodes ready\n\n", printable(c.ID), printable(c.Reporter), ready, len(nodes))
	heading := []string{"NAME", "ADDRESS", "STATE", "UP", "SHARDS", "GRAINS", "BACKLOG", "MESSAGES", "FAILED", "DEVICES", "VERSION"}
	err := printList(w, false, nodes, heading, func(n status.Node) []string {
		var devices []string
		for _, d := range n.Devices {
			devices = append(devices, d.ID)
		}
		known := func(text string) string {
			if n.Time.IsZero() { // it has not answered
				return "-"
			}
			return text
		}
		return []string{
			n.Name, n.Address, string(n.State), known(span(n.UptimeSeconds)), count(n.ShardCount()), known(count(n.Activations)),
			count(n.Backlog), known(count(n.Messages)), known(count(n.Failures)), cmp.Or(strings.Join(devices, ","), "-"), known(n.Version),
		}
	})
	for i, trouble := range troubles(c) {
		if i == 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprintln(w, "!", printable(trouble))
	}
	return err
}

// troubles has a line for each problem.
func troubles(c status.Cluster) (found []string) {
	for _, p := range status.Problems(c) {
		line := p.Headline
		if len(p.Nodes) > 0 {
			line += ", on " + strings.Join(p.Nodes, ", ")
		}
		if !p.Since.IsZero() {
			line += ", since " + p.Since.Local().Format(time.DateTime)
		}
		if line = strings.Join(slices.Compact([]string{line + ".", cmp.Or(p.Detail, p.Remedy), p.Remedy}), " "); p.Error != "" {
			line += " (" + p.Error + ")"
		}
		found = append(found, line)
	}
	return found
}

// A place is the node of a row in a list of all nodes' parts.
type place struct {
	Node    string `json:"node"`
	Address string `json:"address"`
}

// listing makes cmd one that lists some part of every node.
func listing[Row any](cmd *cobra.Command, heading []string, rows func(place, status.Node) []Row, cells func(Row) []string) *cobra.Command {
	t, asJSON := targetFlags(cmd, anyNode), jsonFlag(cmd)
	cmd.Args = noArguments
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := t.cluster(cmd, false)
		if err != nil {
			return err
		}
		var all []Row
		for _, n := range c.Nodes {
			all = append(all, rows(place{n.Name, n.Address}, n)...)
		}
		return printList(cmd.OutOrStdout(), *asJSON, all, heading, cells)
	}
	return cmd
}

func shardsCommand() *cobra.Command {
	type row struct {
		place
		status.Holding
	}
	return listing(&cobra.Command{
		Use:     "shards",
		Short:   "Count the shards of each kind on each node and device",
		Long:    "Count the shards of each kind on each node and device. A shard is placed when it is\nfirst used. Kinds in parentheses are Granary's own.",
		Example: "  granary shards --addr 10.0.0.1:7410",
	}, []string{"NODE", "KIND", "DEVICE", "SHARDS"},
		func(at place, n status.Node) (rows []row) {
			for _, h := range n.Shards {
				rows = append(rows, row{at, h})
			}
			return rows
		},
		func(r row) []string { return []string{r.Node, r.Kind, r.Device, count(r.Shards)} })
}
