package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/granary/granary/cli/internal/settings"
)

// group makes cmd a command that only holds others.
func group(cmd *cobra.Command, commands ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(commands...)
	if cmd.Example == "" {
		cmd.Example = commands[0].Example
	}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return unknownCommand(cmd, args[0])
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	return cmd
}

func unknownCommand(parent *cobra.Command, word string) error {
	var names []string
	for _, cmd := range parent.Commands() {
		if cmd.IsAvailableCommand() {
			names = append(names, cmd.Name())
		}
	}
	if name := settings.Suggest(word, names); name != "" {
		return fmt.Errorf("unknown command %q; did you mean %q?", word, parent.CommandPath()+" "+name)
	}
	return fmt.Errorf("unknown command %q; %s has %s", word, parent.CommandPath(), strings.Join(names, ", "))
}

func flagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if words := cmd.Flags().Args(); cmd.HasSubCommands() && len(words) > 0 {
			return unknownCommand(cmd, words[0]) // the flag may suit the command that was meant
		}
		word := unknown.GetSpecifiedName()
		if letters := unknown.GetSpecifiedShortnames(); letters != "" { // a long flag with one dash, and perhaps a value
			word, _, _ = strings.Cut(letters, "=")
			err = fmt.Errorf("unknown flag: -%s", word)
		}
		if name := settings.Suggest(word, settings.Names(cmd.Flags())); name != "" {
			return fmt.Errorf("%w; did you mean --%s? See %s --help", err, name, cmd.CommandPath())
		}
	}
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return fmt.Errorf("--%s %s", bad.GetFlag().Name, settings.Complaint(bad.GetFlag(), bad.GetValue()))
	}
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}

var noArguments = arguments(0, 0)

func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) > most:
			return fmt.Errorf("unexpected argument %q; use %s, and see its --help", args[most], cmd.UseLine())
		case len(args) < least:
			return fmt.Errorf("too few arguments; use %s, and see its --help", cmd.UseLine())
		}
		return nil
	}
}

// finish gives cobra's own commands the manners of the rest, and has the examples
// name this program, which may be a user's own.
func finish(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Example = "  granary help kernel run"
			cmd.Args = func(_ *cobra.Command, words []string) error {
				if found, rest, _ := root.Find(words); len(rest) > 0 && found.HasSubCommands() {
					return unknownCommand(found, rest[0])
				}
				return nil
			}
		case "completion":
			shells := cmd.Commands()
			for _, shell := range shells {
				shell.Example = fmt.Sprintf("  granary completion %s > granary.%[1]s", shell.Name())
			}
			cmd.Short, cmd.Example = "Print the completion script for a shell", "  source <(granary completion bash)"
			group(cmd)
		}
	}
	rename := strings.NewReplacer(" granary ", " "+root.Name()+" ", "(granary ", "("+root.Name()+" ")
	walk(root, func(cmd *cobra.Command) {
		cmd.Example = rename.Replace(cmd.Example)
		for name, values := range choices {
			if cmd.Flags().Lookup(name) != nil {
				_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)) // it has the flag
			}
		}
	})
}

// choices are what a shell offers for a flag's value.
var choices = map[string][]string{
	"device":     {"auto", "cpu", "cuda", "hip", "opencl", "vulkan", "go"},
	"dialect":    {"c", "opencl", "cuda", "hip", "spirv", "ir"},
	"log-format": {"text", "json"},
	"log-level":  {"debug", "info", "warn", "error"},
}

func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, child := range cmd.Commands() {
		walk(child, visit)
	}
}

// explain makes an error fit to print: no password, and nothing for a terminal to act on.
func explain(err error) string {
	lines := strings.Split(strings.ReplaceAll(settings.Redact(err.Error()), "\t", "    "), "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}
