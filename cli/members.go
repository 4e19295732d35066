package cli

import (
	"cmp"
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/granary/granary/cluster"
)

func membersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "members",
		Short:   "List a cluster's live nodes",
		Example: "  granary members --addr 10.0.0.1:7410 --json",
		Args:    noArguments,
	}
	t, asJSON := targetFlags(cmd, anyNode), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := t.connect(cmd)
		if err != nil {
			return err
		}
		members, err := client.Members(cmd.Context())
		if err = errors.Join(err, client.Close()); err != nil {
			return err
		}
		return printList(cmd.OutOrStdout(), *asJSON, members,
			[]string{"NAME", "ADDRESS", "GOSSIP", "STATE", "SHARDS", "BACKLOG", "DEVICES", "KINDS"}, memberRow)
	}
	return cmd
}

func memberRow(m cluster.Member) []string {
	state := "serving"
	if m.Draining {
		state = "draining"
	}
	var devices []string
	for _, d := range m.Devices {
		devices = append(devices, d.ID)
	}
	return []string{
		m.Name, m.Address, m.GossipAddress, state, strconv.Itoa(m.Shards), strconv.Itoa(m.Backlog),
		strings.Join(devices, ","), cmp.Or(strings.Join(m.Kinds, ","), "-"),
	}
}
