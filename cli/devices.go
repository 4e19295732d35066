package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/cli/internal/settings"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/node/status"
)

type deviceRow struct {
	place
	status.Device
}

func devicesCommand() *cobra.Command {
	cmd := listing(&cobra.Command{
		Use:   "devices",
		Short: "List this machine's devices, or with --addr a cluster's",
		Long: `List this machine's devices, and say on standard error why a back end has none.
With --addr or --config, list those that a cluster's nodes have opened.`,
		Example: "  granary devices\n  granary devices --addr 10.0.0.1:7410",
	}, []string{"NODE", "ID", "STATE", "MEMORY", "LAUNCHES", "FAULTS", "RESTARTS", "SENSORS", "NAME"},
		func(at place, n status.Node) (rows []deviceRow) {
			for _, d := range n.Devices {
				rows = append(rows, deviceRow{at, d})
			}
			return rows
		}, deviceRow.cells)
	f, ofCluster := cmd.Flags(), cmd.RunE
	f.Lookup("addr").DefValue = ""
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case f.Changed("addr") || f.Changed(settings.FileFlag):
			return ofCluster(cmd, args)
		case f.Changed("certs"):
			return errCertsAlone
		}
		asJSON, _ := f.GetBool("json") // listing has defined it
		return listOwnDevices(cmd, asJSON)
	}
	return cmd
}

func (d deviceRow) cells() []string {
	if d.State == "" {
		return []string{d.Node, d.ID, "unknown", "-", "-", "-", "-", "-", d.Name}
	}
	state, sensors, s := string(d.State), "", d.Stats
	if d.State == actors.Ready && d.Reason != "" {
		state = "unreliable"
	}
	if r := d.Sensors; r != nil {
		sensors = fmt.Sprintf("%.0f%% %.0fC %.0fW", 100*r.Load, r.Celsius, r.Watts)
	}
	return []string{
		d.Node, d.ID, state, size(s.Memory.InUse) + " of " + size(s.Memory.Limit), count(s.Launches), count(s.Faults),
		count(s.Generation - 1), cmp.Or(sensors, "-"), d.Name,
	}
}

func listOwnDevices(cmd *cobra.Command, asJSON bool) error {
	devices, missing := actors.Discover(cmd.Context())
	err := printList(cmd.OutOrStdout(), asJSON, devices, []string{"ID", "BACKEND", "UNITS", "FEATURES", "NAME"}, func(d gpu.Info) []string {
		return []string{d.ID, d.Backend, count(d.Units), d.Features.String(), d.Name}
	})
	for _, d := range devices {
		if d.Note != "" && !asJSON {
			fmt.Fprintf(cmd.ErrOrStderr(), "%s: %s\n", d.ID, printable(d.Note))
		}
	}
	for _, m := range missing {
		fmt.Fprintf(cmd.ErrOrStderr(), "no %s device: %s\n", m.Backend, printable(m.Reason))
	}
	return err
}
