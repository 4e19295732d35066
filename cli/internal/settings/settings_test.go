package settings

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/spf13/pflag"
)

func define(f *pflag.FlagSet) {
	f.SortFlags = false
	f.String("data-dir", "here", "")
	f.String("store", "", "")
	f.StringSlice("join", []string{"usual"}, "")
	f.StringToString("label", nil, "")
	f.Bool("insecure", false, "")
	f.Duration("lease", 0, "")
	f.Var(new(Size), "queue-limit", "")
}

// load returns the settings that are not defaults, or the error.
func load(t *testing.T, file string, args ...string) string {
	t.Helper()
	t.Chdir(t.TempDir())
	f := pflag.NewFlagSet("", pflag.ContinueOnError)
	define(f)
	if err := os.WriteFile("n.yaml", []byte(file), 0o600); err != nil || f.Parse(args) != nil {
		t.Fatal(err, args)
	}
	all, err := Load(f, define, "n.yaml")
	if err != nil {
		return err.Error()
	}
	var set []string
	for _, s := range all {
		if s.Source != FromDefault {
			set = append(set, fmt.Sprintf("%s=%s(%s)", s.Name, s.Value, s.Source))
		}
	}
	return strings.Join(set, " ")
}

func TestAFlagBeatsTheEnvironmentWhichBeatsTheFile(t *testing.T) {
	t.Setenv("GRANARY_DATA_DIR", "variable")
	t.Setenv("GRANARY_JOIN", "a,b")
	t.Setenv("GRANARY_INSECURE", "no")
	t.Setenv("GRANARY_LEASE", "")
	got := load(t, "data-dir: file\njoin: [c]\ninsecure: true\nlease: 5s\nlabel: {a: b}", "--data-dir", "flag", "--label", "c=d")
	if want := "data-dir=flag(flag) join=a,b(environment) label=c=d(flag) insecure=false(environment) lease=5s(file)"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := load(t, "lease: 5", "--lease", "5s"); !strings.Contains(got, "n.yaml:1: lease") {
		t.Errorf("a mistake that is overridden gave %s", got)
	}
	t.Setenv("GRANARY_LEASE", "5")
	if got := load(t, "#"); !strings.HasPrefix(got, `the variable GRANARY_LEASE cannot be "5": want a time with its unit`) {
		t.Error(got)
	}
}

func TestAFileReadsTheSameHoweverItIsSaved(t *testing.T) {
	const clean = "data-dir: 007\njoin:\n  - a:1\n  - '[::1]:2'\nlabel:\n  zone: no\n  v: 1.10\ninsecure: true\nqueue-limit: 1GiB\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, file := range []string{
		clean, "\ufeff" + clean, string(wide), strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", " # why\n\n"),
		"---\n" + clean + "---\n",
		"data-dir: '007'\njoin: a:1, [::1]:2\nlabel: [zone=no, v=1.10]\ninsecure: Yes\nqueue-limit: 1073741824",
		`{"data-dir": "007", "join": ["a:1", "[::1]:2"], "label": {"zone": "no", "v": "1.10"}, "insecure": true, "queue-limit": "1024 MiB"}`,
	} {
		if got, want := load(t, file), "data-dir=007(file) join=a:1,[::1]:2(file) label=v=1.10,zone=no(file) insecure=true(file) queue-limit=1GiB(file)"; got != want {
			t.Errorf("%q gave %s", file, got)
		}
	}
	if got := load(t, "# nothing\n"); got != "" {
		t.Error(got)
	}
	if got := load(t, "label: {q: 'a=b,c'}\ndata-dir: '$x'"); got != "data-dir=$x(file) label=q=a=b,c(file)" {
		t.Error(got)
	}
}

func TestAMistakeIsNamedWithItsLineAndNoPassword(t *testing.T) {
	const url = "postgres://u:hunter2@db/grid"
	for file, want := range map[string]string{
		"lease: 1s\n\nstroe: " + url: `n.yaml:3: unknown key "stroe"; did you mean "store"?`,
		"data_dir: x\nlabels: {}":    "did you mean \"data-dir\"?\nn.yaml:2: unknown key \"labels\"; did you mean \"label\"?",
		"cluster:\n  lease: 1s":      `n.yaml:1: unknown key "cluster"; the keys are the flags of start: data-dir, store`,
		"join: a\njoin: b":           "n.yaml:2: join is already set on line 1",
		"label: {a: 1, a: 2}":        `label has "a" twice`,
		"lease: 3":                   `n.yaml:1: lease cannot be "3": want a time with its unit`,
		"lease: " + url:              `lease cannot be "postgres://u:xxxxx@db/grid"`,
		"queue-limit: 1,5GB":         "want bytes, or a size",
		"\n":                         "n.yaml is empty",
		"```yaml\nlease: 1s\n```":    "n.yaml:1: this line is Markdown",
		"insecure: maybe":            "want true or false",
		"store:":                     "store has no value",
		"store: [" + url + "]":       "where it takes one value",
		"store: “" + url + "”":       "curly quotes",
		"store: " + url + "\u00a0":   "invisible character",
		"data-dir: ~/grid":           "not expanded",
		"store: ${STORE}":            "not expanded",
		"store = " + url:             "n.yaml:1: want YAML",
		"lease: 1s\nstore=" + url:    "n.yaml:2: this line has an equals sign",
		"lease: 1s\nstore:" + url:    "n.yaml:2: this line needs a space",
		"join:\n\t- a":               "n.yaml:2: this line is indented with a tab",
		"join:\n - [::1]:2":          "n.yaml:2: this line has a value that needs quotes",
		"store: *hunter2":            "needs quotes",
		"lease: 1s\n---\nlease: 2s":  "n.yaml:3: a second document",
		"data-dir: caf\xe9\n":        "save it as plain text in UTF-8",
		strings.Repeat("#", 1<<20+1): "over the limit",
	} {
		if got := load(t, file); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%.60q gave %s\nwant %s", file, got, want)
		}
	}
	if _, err := Load(nil, define, filepath.Join(t.TempDir(), "none")); err == nil || !strings.Contains(err.Error(), "no such file") {
		t.Error(err)
	}
}

func TestRedact(t *testing.T) {
	for text, want := range map[string]string{
		`"postgres://u:p@ss/w@db:5432/g" is wrong`: `"postgres://u:xxxxx@db:5432/g" is wrong`,
		"postgres://u:two words@db/g":              "postgres://u:xxxxx@db/g",
		"postgres://u:123@db/g":                    "postgres://u:xxxxx@db/g",
		"postgres://u@db:5432/g?password=p&a=b":    "postgres://u@db:5432/g?password=xxxxx&a=b",
		"host=db password='a b' user=u":            "host=db password=xxxxx user=u",
		"http://host:80/ of a@b":                   "http://host:80/ of a@b",
		"want postgres://USER:PASSWORD@HOST/DB":    "want postgres://USER:PASSWORD@HOST/DB",
	} {
		if got := Redact(text); got != want {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestOnlyANearMissOfAVariableIsPointedOut(t *testing.T) {
	for _, name := range []string{"GRANARY_DATADIR", "GRANARY_STORE", "GRANARY_STORE_PORT", "GRANARY_SERVICE_HOST"} {
		t.Setenv(name, "x")
	}
	if got := fmt.Sprint(Misspelt([]string{"data-dir", "store"})); got != "[GRANARY_DATADIR is ignored; did you mean GRANARY_DATA_DIR?]" {
		t.Error(got)
	}
}
