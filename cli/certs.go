package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/granary/granary/internal/cluster/trust"
)

func certsCommand() *cobra.Command {
	var dir string
	var nodes, clients []string
	var life time.Duration
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "certs",
		Short: "Make or renew a cluster's certificates and gossip key",
		Long: `Make a certificate authority and a gossip key, unless the directory has them, and
a directory to give to --certs for each node and client named. A name that is
already there is renewed. With no names, all are renewed, or else one node and
one client are made. No key is ever overwritten.`,
		Example: "  granary certs --node a --node b --client ops",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var holders []trust.Holder
			for _, name := range nodes {
				holders = append(holders, trust.Holder{Role: trust.Node, Name: name})
			}
			for _, name := range clients {
				holders = append(holders, trust.Holder{Role: trust.Client, Name: name})
			}
			issued, err := trust.Issue(dir, life, holders...)
			if err != nil {
				return err
			}
			return printList(cmd.OutOrStdout(), asJSON, issued, []string{"ROLE", "NAME", "EXPIRES", "CERTS"}, func(h trust.Holder) []string {
				return []string{string(h.Role), h.Name, h.Expires.Format(time.RFC3339), h.Dir}
			})
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&dir, "dir", "granary-certs", "the authority's directory")
	f.StringSliceVar(&nodes, "node", nil, "name of a node; may be repeated")
	f.StringSliceVar(&clients, "client", nil, "name of a client; may be repeated")
	f.DurationVar(&life, "valid-for", trust.DefaultLife, "how long the certificates last")
	f.BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
