// Command api holds Granary to its listings: those in the folder api, which are promised
// to users, and internal/cluster/protocol.txt, which is promised to the previous release's
// nodes. A change is compatible if it only adds lines. It runs in the module's root.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

type mode int

const (
	check   mode = iota
	extend       // writes the listings, unless a promise is broken
	rewrite      // writes them regardless
)

func main() {
	write := flag.Bool("write", false, "add what is new to the listings")
	force := flag.Bool("break", false, "with -write, also drop the promises that are broken")
	flag.Parse()
	m := check
	if *write && *force {
		m = rewrite
	} else if *write {
		m = extend
	}
	listings, err := survey(context.Background())
	if err == nil {
		err = reconcile(".", listings, m)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "api:", err)
		os.Exit(1)
	}
}

// survey returns each listing's lines by the path of its file.
func survey(ctx context.Context) (map[string][]string, error) {
	packages, err1 := listPackages(ctx, ".")
	commands, err2 := listCommands(ctx)
	routes, err3 := listRoutes(os.DirFS("internal/node/telemetry"))
	service, err4 := listProtos(ctx, "messages/proto", isPublicProto)
	protocol, err5 := listProtos(ctx, "messages/proto", func(path string) bool { return !isPublicProto(path) })
	listings := map[string][]string{
		"api/go.txt": packages, "api/commands.txt": commands, "api/http.txt": routes, "api/proto.txt": service,
		"internal/cluster/protocol.txt": protocol,
	}
	return listings, errors.Join(err1, err2, err3, err4, err5)
}

func reconcile(dir string, listings map[string][]string, m mode) error {
	var broken, added []string
	texts := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(listings)) {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil && (m != rewrite || !errors.Is(err, fs.ErrNotExist)) {
			return err
		}
		was := slices.Sorted(strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == '\n' || r == '\r' }))
		now := slices.Compact(slices.Sorted(slices.Values(listings[name])))
		broken = append(broken, lacking(now, was, "- "+name+": ")...)
		added = append(added, lacking(was, now, "+ "+name+": ")...)
		texts[name] = strings.Join(now, "\n") + "\n"
	}
	switch changes := strings.Join(slices.Concat(broken, added), "\n"); {
	case len(broken) > 0 && m != rewrite:
		return fmt.Errorf("this change is incompatible:\n%s\nkeep what is marked -; or, if CONTRIBUTING.md allows the break, run \"make api BREAK=1\"", changes)
	case len(added) > 0 && m == check:
		return fmt.Errorf("these are not listed yet:\n%s\nif each is to be kept for good, run \"make api\" and commit the listings", changes)
	case m == check:
		return nil
	}
	var err error
	for name, text := range texts {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return err
}

// lacking returns, each after a prefix, the lines that sorted does not have.
func lacking(sorted, lines []string, prefix string) (missing []string) {
	for _, line := range lines {
		if _, found := slices.BinarySearch(sorted, line); !found {
			missing = append(missing, prefix+line)
		}
	}
	return missing
}

func output(ctx context.Context, dir, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	var log strings.Builder
	cmd.Dir, cmd.Stderr = dir, &log
	cmd.Env = append(cmd.Environ(), "GOWORK=off") // users get the root module alone
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%v: %w\n%s", cmd.Args, err, &log)
	}
	return string(out), nil
}
