// Command dist builds the archives of "make dist". It runs in the module's root.
// The same source, version and Go release give the same bytes on any machine.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var platforms = []string{"linux/amd64", "linux/arm64", "darwin/arm64"}

// A version goes into file names and the linker's flags.
var versionForm = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.+-]*$`)

func main() {
	version := flag.String("version", "", "the `version` to stamp in (default from git describe)")
	chosen := flag.String("platforms", "", "which of "+strings.Join(platforms, " ")+" to build (default all)")
	output := flag.String("o", "dist", "the `folder` for the archives")
	flag.Parse()
	if err := release(context.Background(), *version, strings.Fields(*chosen), *output); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func release(ctx context.Context, version string, chosen []string, output string) error {
	if version == "" {
		described, err := exec.CommandContext(ctx, "git", "describe", "--tags", "--match=v*", "--always", "--abbrev=12", "--dirty").Output()
		if err != nil {
			return fmt.Errorf("git cannot name this version (%w); give VERSION=v1.2.3", err)
		}
		version = strings.TrimSpace(string(described))
	}
	if !versionForm.MatchString(version) {
		return fmt.Errorf("version %q: want letters, digits, dots, + and -, as in v1.2.3", version)
	}
	for _, platform := range chosen {
		if !slices.Contains(platforms, platform) {
			return fmt.Errorf("platform %q: want one of %s", platform, strings.Join(platforms, ", "))
		}
	}
	var sums []byte
	for _, platform := range platforms {
		if len(chosen) > 0 && !slices.Contains(chosen, platform) {
			continue
		}
		system, processor, _ := strings.Cut(platform, "/")
		name := "granary-" + version + "-" + system + "-" + processor
		files, err := target{system, processor}.contents(ctx, version)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		archive, err := pack(name, files)
		if err != nil {
			return err
		}
		path := filepath.Join(output, name+".tar.gz")
		if err := errors.Join(os.MkdirAll(output, 0o755), os.WriteFile(path, archive, 0o644)); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), filepath.Base(path))
		fmt.Printf("%s has %.1f MiB\n", path, float64(len(archive))/(1<<20))
	}
	return os.WriteFile(filepath.Join(output, "SHA256SUMS"), sums, 0o644)
}
