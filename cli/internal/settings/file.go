package settings

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

// maxFile bounds the bytes of a config file.
const maxFile = 1 << 20

// readFile sets the flags, and returns what it passed to each one's Set. It reports
// every bad key and value at once.
func readFile(path string, flags *pflag.FlagSet) (map[string][]string, error) {
	top, err := parse(path)
	if err != nil || top == nil {
		return nil, err
	}
	var errs []error
	values, lines := make(map[string][]string), make(map[string]int)
	for i := 0; i < len(top.Content); i += 2 {
		key, value := top.Content[i], top.Content[i+1]
		var err error
		switch f := flags.Lookup(key.Value); {
		case f == nil:
			err = unknownKey(key.Value, flags)
		case lines[f.Name] != 0:
			err = fmt.Errorf("%s is already set on line %d: keep one, or give a list as [a, b]", f.Name, lines[f.Name])
		default:
			lines[f.Name] = key.Line
			if values[f.Name], err = set(f, value); err != nil {
				err = fmt.Errorf("%s %w", f.Name, err)
			}
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s:%d: %w", path, key.Line, err))
		}
	}
	return values, errors.Join(errs...)
}

func unknownKey(key string, flags *pflag.FlagSet) error {
	if name := Suggest(key, Names(flags)); name != "" {
		return fmt.Errorf("unknown key %.60q; did you mean %q?", Redact(key), name)
	}
	return fmt.Errorf("unknown key %.60q; the keys are the flags of start: %s", Redact(key), strings.Join(Names(flags), ", "))
}

// parse returns the file's mapping, or nil if it holds nothing.
func parse(path string) (top *yaml.Node, err error) {
	f, err := os.Open(path)
	var text []byte
	if err == nil {
		defer f.Close()
		text, err = io.ReadAll(io.LimitReader(f, maxFile+1))
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read the config file: %w", err)
	case len(text) > maxFile:
		return nil, fmt.Errorf("%s is over the limit of %d bytes for a config file", path, maxFile)
	case len(bytes.TrimSpace(text)) == 0: // a node with no settings would start a cluster of its own
		return nil, fmt.Errorf("%s is empty, as after a failed copy: restore it, or put a # comment in it if the defaults are meant", path)
	}
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return top, nil
		} else if err != nil {
			return nil, syntaxError(path, text, err)
		}
		switch n := document.Content[0]; {
		case n.Tag == "!!null":
		case n.Kind != yaml.MappingNode: // not quoted, since it may be all of the file, with a password
			return nil, fmt.Errorf("%s:%d: want YAML, with lines of the form key: value (a colon and a space)", path, n.Line)
		case top != nil:
			return nil, fmt.Errorf("%s:%d: a second document starts here: remove the ---, or keep one file for each node", path, n.Line)
		default:
			top = n
		}
	}
}

// slips are the usual causes of a syntax error. The parser names the line at which it
// gave up, which is often another.
var slips = []struct {
	line   *regexp.Regexp
	remedy string
}{
	{regexp.MustCompile(`^ *\t+ *[^\s#]`), "is indented with a tab: use spaces"},
	{regexp.MustCompile(`^[^#]*[\x{a0}\x{2007}\x{202f}\x{3000}]`), "has a no-break or wide space: type a plain one"},
	{regexp.MustCompile(`^\s*(export )?[\w-]+ *=`), "has an equals sign: write key: value"},
	{regexp.MustCompile(`^[\w-]+:[^\s]`), "needs a space after the colon"},
	{regexp.MustCompile(`^\s*([\w-]+:|-) +(\[[\da-fA-F:.]+\]:|[*&@%])`), "has a value that needs quotes around it"},
	{regexp.MustCompile("^```"), "is Markdown: remove it"},
	{regexp.MustCompile(`^\s*(//|;)`), "is no comment: start one with #"},
}

func syntaxError(path string, text []byte, err error) error {
	reason := strings.TrimPrefix(err.Error(), "yaml: ")
	switch {
	case strings.Contains(reason, "UTF-") || strings.Contains(reason, "Unicode") || strings.Contains(reason, "control characters"):
		return fmt.Errorf("%s: %s: save it as plain text in UTF-8", path, reason)
	case strings.Contains(reason, "anchor"): // its name may be a password that starts with a star
		reason = "a * names no anchor"
	}
	for i, line := range strings.Split(string(text), "\n") {
		for _, slip := range slips {
			if slip.line.MatchString(line) {
				return fmt.Errorf("%s:%d: this line %s (%s)", path, i+1, slip.remedy, reason)
			}
		}
	}
	return fmt.Errorf("%s: %s: want YAML, with a key: value at the start of each line", path, reason)
}

func set(f *pflag.Flag, n *yaml.Node) (values []string, err error) {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	items := []*yaml.Node{n}
	if n.Kind == yaml.SequenceNode && (isList(f) || isMap(f)) || n.Kind == yaml.MappingNode && isMap(f) {
		items = n.Content
	}
	for _, item := range items {
		value, err := scalar(item)
		if err != nil {
			return nil, err
		}
		values = append(values, spelled(f, value))
	}
	if n.Kind == yaml.MappingNode {
		if values, err = pairs(values); err != nil {
			return nil, err
		}
	}
	for i, value := range values {
		if n.Kind != yaml.ScalarNode && (f.Value.Type() == "stringSlice" || isMap(f) && strings.Count(value, "=") > 1) {
			values[i] = field(value)
		} else if f.Value.Type() == "stringSlice" {
			values[i] = strings.ReplaceAll(value, ", ", ",")
		}
		if f.Value.Set(values[i]) != nil {
			return nil, errors.New(Complaint(f, value))
		}
	}
	return values, nil
}

func pairs(words []string) (joined []string, err error) {
	seen := make(map[string]bool)
	for i := 0; i < len(words); i += 2 {
		if seen[words[i]] {
			return nil, fmt.Errorf("has %.60q twice: keep one", words[i])
		}
		seen[words[i]], joined = true, append(joined, words[i]+"="+words[i+1])
	}
	return joined, nil
}

// field keeps a value whole where a flag would split it at commas.
func field(value string) string {
	var line strings.Builder
	w := csv.NewWriter(&line)
	_ = w.WriteAll([][]string{{value}}) // a Builder takes everything
	return strings.TrimSuffix(line.String(), "\n")
}

// scalar returns the text as it was written, so that a name such as 007 or no stays
// itself. It refuses what would be taken literally and cannot have been meant so.
func scalar(n *yaml.Node) (string, error) {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	switch plain := n.Style == 0; {
	case n.Kind != yaml.ScalarNode:
		return "", errors.New("has a list or mapping where it takes one value; if the brackets are part of it, put it in quotes")
	case n.Tag == "!!null":
		return "", errors.New("has no value: give one, or remove the line")
	case !plain:
		return strings.TrimSuffix(n.Value, "\n"), nil
	case strings.IndexAny(n.Value, "“”‘’„«") == 0:
		return "", errors.New(`has curly quotes: use " or '`)
	case strings.HasPrefix(n.Value, "~/") || strings.Contains(n.Value, ":~/") || strings.HasPrefix(n.Value, "$") || strings.Contains(n.Value, "${"):
		return "", errors.New("has a ~ or a variable, which is not expanded here: write it out, or set it in the environment; quotes keep it as it is")
	case strings.ContainsFunc(n.Value, func(r rune) bool { return !unicode.IsPrint(r) }):
		return "", errors.New("has an invisible character, such as a no-break space: type it again, or put it in quotes if that is meant")
	}
	return n.Value, nil
}
