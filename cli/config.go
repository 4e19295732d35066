package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/granary/granary/cli/internal/settings"
)

func configFlag(cmd *cobra.Command) {
	cmd.Flags().SortFlags = false
	cmd.Flags().String(settings.FileFlag, "", "the node's config file, in YAML")
}

func configPath(cmd *cobra.Command) string {
	if f := cmd.Flags().Lookup(settings.FileFlag); f != nil && f.Changed {
		return f.Value.String()
	}
	return os.Getenv(settings.Variable(settings.FileFlag))
}

func defineNodeFlags(f *pflag.FlagSet) { new(nodeOptions).define(f) }

// nodeFlags returns the names of all that a node reads from the environment.
func nodeFlags() []string {
	f := pflag.NewFlagSet("", pflag.ContinueOnError)
	defineNodeFlags(f)
	return append(settings.Names(f), settings.FileFlag, "addr")
}

// readSettings fills in the node's flags in f, and checks only their forms.
func readSettings(f *pflag.FlagSet, path string) ([]settings.Setting, error) {
	return settings.Load(f, defineNodeFlags, path)
}

// load reads and checks the options of a command that has their flags.
func (o *nodeOptions) load(cmd *cobra.Command) error {
	if _, err := readSettings(cmd.Flags(), configPath(cmd)); err != nil {
		return err
	}
	return o.vet(cmd)
}

func (o *nodeOptions) vet(cmd *cobra.Command) error {
	if err := o.check(cmd.ErrOrStderr()); err != nil {
		return err
	}
	for _, slip := range settings.Misspelt(nodeFlags()) {
		o.config.Logger.Warn("a variable of the environment is unknown", "detail", slip)
	}
	return nil
}

func configCommand() *cobra.Command {
	check := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Test a config file, and print the settings that start would use",
		Long: `Test a config file, together with the environment, and print each setting with its
source. It reads the certificates, and opens no port, device or store.`,
		Example: "  granary config check /etc/granary/node.yaml",
		Args:    arguments(0, 1),
	}
	configFlag(check)
	asJSON := jsonFlag(check)
	check.RunE = func(cmd *cobra.Command, args []string) error {
		path := configPath(cmd)
		if len(args) > 0 {
			path = args[0]
		}
		if path == "" {
			return errors.New("there is no file to check: name one, or set GRANARY_CONFIG")
		}
		var o nodeOptions
		f := pflag.NewFlagSet("", pflag.ContinueOnError)
		o.define(f)
		all, err := readSettings(f, path)
		if err != nil {
			return err
		}
		if err := o.vet(cmd); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		return printList(cmd.OutOrStdout(), *asJSON, all, []string{"KEY", "FROM", "VALUE"}, func(s settings.Setting) []string {
			return []string{s.Name, string(s.Source), cmp.Or(s.Value, "-")}
		})
	}
	return group(&cobra.Command{Use: "config", Short: "Check a node's config file"}, check)
}
