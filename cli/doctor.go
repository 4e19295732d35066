package cli

import (
	"errors"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/granary/granary/cli/internal/doctor"
	"github.com/granary/granary/cli/internal/settings"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this machine is fit to run a node",
		Long: `Check the drivers, compilers and devices of this machine, and the certificates, store,
ports and peers of a node with these settings, which are those of start. Each finding
has its remedy. The exit status is 1 if any is a failure. It creates and changes no
store, and may run beside the node.`,
		Example: "  granary doctor\n  granary doctor --config /etc/granary/node.yaml --json",
		Args:    noArguments,
	}
	var o nodeOptions
	configFlag(cmd)
	asJSON, timeout := jsonFlag(cmd), cmd.Flags().Duration("timeout", time.Minute, "give up on one check after this long; on the store or a peer after 5s at most")
	o.define(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		_, err := readSettings(cmd.Flags(), configPath(cmd))
		if err := errors.Join(err, checkTimeout(*timeout)); err != nil {
			return err
		}
		invalid := o.vet(cmd)
		report := doctor.Examine(cmd.Context(), doctor.Target{Config: o.config, HTTP: o.http, Invalid: invalid, Timeout: *timeout})
		if err := cmd.Context().Err(); err != nil {
			return err
		}
		for i, f := range report.Findings {
			report.Findings[i].Detail = settings.Redact(f.Detail)
		}
		if *asJSON {
			err = printJSON(cmd.OutOrStdout(), report)
		} else {
			err = printFindings(cmd.OutOrStdout(), report)
		}
		if err == nil && !report.Fit {
			err = errors.New("this node is not fit to run; mend each failure as its remedy says")
		}
		return err
	}
	return cmd
}

func printFindings(w io.Writer, report doctor.Report) error {
	var rows [][]string
	for _, f := range report.Findings {
		level := string(f.Level)
		if f.Level == doctor.Failure || f.Level == doctor.Warning {
			level = strings.ToUpper(level)
		}
		rows = append(rows, []string{level, f.Check + " " + f.Subject, strings.Join(strings.Fields(f.Detail), " ")})
		if f.Remedy != "" {
			rows = append(rows, []string{"", "", "remedy: " + f.Remedy})
		}
	}
	err := printTable(w, rows)
	if err == nil && report.Fit {
		_, err = io.WriteString(w, "\nThis node is fit to run.\n")
	}
	return err
}
