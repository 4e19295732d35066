// Package settings fills a set of flags from the environment and a YAML file. The
// flags are the only definition, so a new one is a variable and a key at once.
package settings

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

const (
	prefix = "GRANARY_"
	// FileFlag names the file. It is a variable too, but not a key.
	FileFlag = "config"

	hidden = "xxxxx"
)

// A Source is where a value came from.
type Source string

// The sources, strongest first.
const (
	FromFlag        Source = "flag"
	FromEnvironment Source = "environment"
	FromFile        Source = "file"
	FromDefault     Source = "default"
)

// A Setting is a flag's final value, fit to be shown.
type Setting struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Source Source `json:"source"`
}

// Variable returns a flag's name in the environment.
func Variable(flag string) string {
	return prefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// Load gives each of the flags that define adds, and that the command line has not
// set, its value from the environment or else from the file. An empty variable is
// unset. A list or map comes whole from one source. The path may be empty.
//
// The whole file is checked, even what is overridden, so that a mistake in it does
// not lie in wait. For that, define is called on a set of its own.
func Load(flags *pflag.FlagSet, define func(*pflag.FlagSet), path string) ([]Setting, error) {
	scratch := pflag.NewFlagSet("", pflag.ContinueOnError)
	define(scratch)
	var file map[string][]string
	if path != "" {
		var err error
		if file, err = readFile(path, scratch); err != nil {
			return nil, err
		}
	}
	var all []Setting
	for _, name := range Names(scratch) {
		f, source := flags.Lookup(name), FromDefault
		values, inFile := file[name]
		switch variable := os.Getenv(Variable(name)); {
		case f.Changed:
			source = FromFlag
		case variable != "":
			if source = FromEnvironment; f.Value.Set(spelled(f, variable)) != nil {
				return nil, fmt.Errorf("the variable %s %s", Variable(name), Complaint(f, variable))
			}
		case inFile:
			source = FromFile
			for _, value := range values {
				_ = f.Value.Set(value) // its twin took it
			}
		}
		all = append(all, Setting{name, shown(f), source})
	}
	return all, nil
}

// Names lists the flags in their set's order.
func Names(flags *pflag.FlagSet) (names []string) {
	flags.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	return names
}

// Misspelt describes each variable that is nearly, but not, one of the names'. Others
// are let be: Kubernetes, for one, makes many with this prefix for a service's name.
func Misspelt(names []string) (found []string) {
	var known []string
	for _, name := range names {
		known = append(known, strings.TrimPrefix(Variable(name), prefix))
	}
	for _, entry := range os.Environ() {
		variable, _, _ := strings.Cut(entry, "=")
		if rest, ours := strings.CutPrefix(variable, prefix); ours && !slices.Contains(known, rest) {
			if near := nearest(rest, known); near != "" {
				found = append(found, fmt.Sprintf("%s is ignored; did you mean %s%s?", variable, prefix, near))
			}
		}
	}
	return found
}

func shown(f *pflag.Flag) string {
	text := f.Value.String()
	if isList(f) || isMap(f) {
		items, _ := csv.NewReader(strings.NewReader(text[1 : len(text)-1])).Read() // pflag wrote it; none if it is empty
		if isMap(f) {
			slices.Sort(items)
		}
		text = strings.Join(items, ",")
	}
	return Redact(text)
}

func isList(f *pflag.Flag) bool {
	_, list := f.Value.(pflag.SliceValue)
	return list
}

func isMap(f *pflag.Flag) bool { return strings.HasPrefix(f.Value.Type(), "stringTo") }

var truths = map[string]string{"yes": "true", "on": "true", "true": "true", "no": "false", "off": "false", "false": "false"}

// spelled turns the words that people use for a switch into those that a flag takes.
func spelled(f *pflag.Flag, value string) string {
	if f.Value.Type() == "bool" {
		return cmp.Or(truths[strings.ToLower(value)], value)
	}
	return value
}

var wants = map[string]string{
	"bool":           "true or false",
	"duration":       "a time with its unit, as in 500ms, 3s or 1m30s",
	"int":            "a whole number",
	"int64":          "a whole number",
	"float64":        "a number, as in 0.25",
	"size":           "bytes, or a size as in 512MiB or 1.5GB",
	"stringSlice":    "values with commas between them",
	"stringToString": "NAME=VALUE, with commas between several",
}

// Complaint ends a sentence about a value that a flag has refused.
func Complaint(f *pflag.Flag, value string) string {
	return fmt.Sprintf("cannot be %.80q: want %s", Redact(value), cmp.Or(wants[f.Value.Type()], f.Usage))
}
