package cli

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/granary/granary/cli/internal/settings"
	"github.com/granary/granary/internal/testing/testenv"
)

func TestEveryCommandHasAnExampleAndEveryFlagIsDocumented(t *testing.T) {
	page := func(name string) string {
		text, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", name))
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	manual, root := page("commands.md"), rootCommand("granary", nil)
	finish(root)
	walk(root, func(cmd *cobra.Command) {
		words := strings.Fields(cmd.CommandPath())[1:]
		if help := output(t, append(words, "--help")...); !strings.Contains(help, "Examples:") || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example of its own:\n%s", cmd.CommandPath(), help)
		}
		if len(words) == 0 || words[0] == "help" {
			return
		}
		if !strings.Contains(manual, "| `"+words[0]) {
			t.Errorf("docs/commands.md lacks the command %s", words[0])
		}
		text := manual
		if own := map[string]string{"kernel": "kernel-tools.md", "ring": "rings.md", "certs": "security.md"}[words[0]]; own != "" {
			text += page(own)
		}
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if !slices.ContainsFunc([]string{"`", " ", "]"}, func(end string) bool { return strings.Contains(text, "--"+f.Name+end) }) {
				t.Errorf("docs/commands.md lacks --%s of %s", f.Name, cmd.CommandPath())
			}
		})
	})
	// The file in the manual is one that works.
	_, example, _ := strings.Cut(manual, "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	f := pflag.NewFlagSet("", pflag.ContinueOnError)
	defineNodeFlags(f)
	if _, err := readSettings(f, written(t, example)); err != nil || example == "" {
		t.Errorf("%v in %q", err, example)
	}
}

func TestAMistakeGetsOneLineWithItsRemedy(t *testing.T) {
	// The near end of a connection is a port that is ours, and on which nothing listens.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	const url = "postgres://u:hunter2@db/grid"
	for line, words := range map[string]string{
		"stauts --addr x":                            `did you mean "granary status"?`,
		"kernel rn":                                  `did you mean "granary kernel run"?`,
		"help nothing":                               "granary has call, certs",
		"completion cmd":                             "has bash, fish",
		"status --adr x":                             "did you mean --addr?",
		"start -store=" + url:                        "did you mean --store?",
		"start " + url:                               "unexpected argument",
		"start --lease 3":                            "want a time with its unit",
		"start --stop-timeout 0s":                    "want at least 1s",
		"start --join " + url:                        "want another node's gossip address",
		"start --store " + url[9:]:                   "no known form",
		"shards --addr localhost":                    "as host:port",
		"rings --addr http://127.0.0.1:1":            "as host:port",
		"status --addr " + conn.LocalAddr().String(): "nothing listens there",
		"devices --certs dir":                        "give --addr too",
		"call kind key":                              "use granary call KIND KEY METHOD",
		"drain --timeout 0s":                         "above zero",
		"dev --nodes 33":                             "want 1 to 32",
		"dev --port 65530":                           "or 0 for free ports",
		"config check":                               "name one",
	} {
		if stderr := refused(t, words, strings.Fields(line)...); strings.Count(stderr, "\n") != 1 || strings.Contains(stderr, "hunter2") {
			t.Errorf("%s: %q", line, stderr)
		}
	}
}

func TestANodeTakesItsSettingsFromAllThreeSources(t *testing.T) {
	file := written(t, "name: file\nlabel: {zone: west}\ndevice: go\nlog-format: text\n")
	t.Setenv("GRANARY_CONFIG", file)
	t.Setenv("GRANARY_NAME", "variable")
	p := startProcess(t) // which reads the log as JSON, as its flag asks
	t.Setenv("GRANARY_ADDR", p.Listen)
	if got := output(t, "members", "--json"); !strings.Contains(got, `"name": "variable"`) || !strings.Contains(got, `"zone": "west"`) {
		t.Error(got)
	}
	all := decoded[[]settings.Setting](t, "config", "check")
	for _, want := range []settings.Setting{
		{Name: "name", Value: "variable", Source: "environment"}, {Name: "device", Value: "go", Source: "file"}, {Name: "pprof", Value: "false", Source: "default"},
	} {
		if !slices.Contains(all, want) {
			t.Errorf("%v is not among %v", want, all)
		}
	}
}

func TestConfigCheckRefusesWhatStartWouldAndMakesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	for file, words := range map[string]string{
		"lease: 1ms":          "too short",
		"listen: 0.0.0.0:0":   "not on loopback",
		"http: ':0'":          "not on loopback",
		"store: state.db":     "no known form",
		"join: [seed]":        "host:port",
		"advertise: me":       "not the IP address",
		"certs: nowhere":      "certificates in nowhere",
		"log-level: loud":     "want debug",
		"otlp-endpoint: what": "OTLP endpoint",
		"config: other.yaml":  "unknown key",
	} {
		refused(t, words, "config", "check", written(t, file))
	}
	output(t, "config", "check", written(t, "data-dir: grid"))
	if made, err := os.ReadDir("."); err != nil || len(made) > 0 {
		t.Error(made, err)
	}
}

func TestVersionAndCompletion(t *testing.T) {
	b := decoded[map[string]any](t, "version")
	if hasMembers(t, b, "version go platform"); b["store_format"] != 1.0 {
		t.Error(b)
	}
	if got := output(t, "__complete", "start", "--log-level", ""); !strings.HasPrefix(got, "debug\ninfo\n") {
		t.Error(got)
	}
	if got := output(t, "completion", "bash"); !strings.Contains(got, "__start_granary") {
		t.Errorf("%.200s", got)
	}
}
