package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/granary/granary/internal/cluster/storeurl"
	"github.com/granary/granary/internal/version"
)

type build struct {
	Version string `json:"version"`
	// Commit is the program's, which in a user's own node binary is not Granary's.
	Commit      string `json:"commit,omitempty"`
	Go          string `json:"go"`
	Platform    string `json:"platform"`
	StoreFormat int    `json:"store_format"`
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print this build's version, and the format of the store that it writes",
		Example: "  granary version --json",
		Args:    noArguments,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		b := build{Version: version.String(), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH, StoreFormat: storeurl.Format}
		if info, ok := debug.ReadBuildInfo(); ok {
			for _, s := range info.Settings {
				if s.Key == "vcs.revision" {
					b.Commit = s.Value
				}
			}
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), b)
		}
		rows := [][]string{{"granary", b.Version}, {"store format", count(b.StoreFormat)}, {"go", b.Go + " " + b.Platform}}
		if b.Commit != "" {
			rows = append(rows, []string{"commit", b.Commit})
		}
		return printTable(cmd.OutOrStdout(), rows)
	}
	return cmd
}
