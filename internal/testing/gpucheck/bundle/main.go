// Command bundle builds the archive of "make gpu-bundle". It runs in the module's root.
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	_ "embed" // for the script
	"encoding/gob"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/granary/granary/internal/testing/gpucheck"
)

const (
	folder        = "granary-gpu-bundle"
	maxBytes      = 40 << 20
	randomKernels = 40
)

//go:embed run
var script []byte

func main() {
	arch := flag.String("arch", "amd64", "the `processor` of the machine with the GPU")
	output := flag.String("o", folder+".tar.gz", "the archive's `path`")
	flag.Parse()
	if err := build(context.Background(), *arch, *output); err != nil {
		fmt.Fprintln(os.Stderr, "gpu-bundle:", err)
		os.Exit(1)
	}
}

func build(ctx context.Context, arch, output string) error {
	work, err := os.MkdirTemp("", folder)
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	contents := filepath.Join(work, folder)
	if err := errors.Join(os.Mkdir(contents, 0o755), compile(ctx, arch, contents)); err != nil {
		return err
	}
	if err := addData(ctx, contents); err != nil {
		return err
	}
	var archive bytes.Buffer
	zipper := gzip.NewWriter(&archive)
	packer := tar.NewWriter(zipper)
	if err := errors.Join(packer.AddFS(os.DirFS(work)), packer.Close(), zipper.Close()); err != nil {
		return err
	}
	if archive.Len() >= maxBytes {
		return fmt.Errorf("the archive has %d bytes and the limit is %d; leave something out", archive.Len(), maxBytes)
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(output), 0o755), os.WriteFile(output, archive.Bytes(), 0o644)); err != nil {
		return err
	}
	fmt.Printf("%s has %.1f MiB. On the machine with the GPU:\n  tar -xzf %s && %s/run\n", output, float64(archive.Len())/(1<<20), filepath.Base(output), folder)
	return nil
}

func compile(ctx context.Context, arch, contents string) error {
	goBuild := func(name, cgo, pkg string, command ...string) error {
		if cgo == "0" {
			command = append(command, "-trimpath") // as "make dist" does, so the two share what is compiled
		}
		cmd := exec.CommandContext(ctx, "go", append(command, "-ldflags=-s -w", "-o", filepath.Join(contents, name), pkg)...)
		cmd.Env = append(os.Environ(), "GOOS=linux", "GOARCH="+arch, "CGO_ENABLED="+cgo)
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("building %s: %w\n%s", name, err, out)
		}
		return nil
	}
	if err := errors.Join(goBuild("check", "0", "./internal/testing/gpucheck", "test", "-c"), goBuild("bench", "0", "./bench", "build"),
		goBuild("check-pipeline", "0", "./kernels/pipeline", "test", "-c")); err != nil {
		return err
	}
	if _, err := exec.LookPath("cc"); err != nil || runtime.GOOS != "linux" || runtime.GOARCH != arch {
		fmt.Fprintf(os.Stderr, "gpu-bundle: the check of the sensors is left out, since it takes a C compiler on linux/%s to build\n", arch)
		return nil
	}
	return goBuild("sensors", "1", "./internal/testing/gpucheck/sensors", "build", "-tags", "nvml")
}

func addData(ctx context.Context, contents string) error {
	root, err := os.Getwd()
	if err != nil {
		return err
	}
	batch, err := gpucheck.NewBatch(ctx, root, randomKernels)
	if err != nil {
		return err
	}
	var random bytes.Buffer
	if err := gob.NewEncoder(&random).Encode(batch); err != nil {
		return err
	}
	version := "of an unknown commit"
	if out, err := exec.CommandContext(ctx, "git", "describe", "--always", "--dirty").Output(); err == nil {
		version = strings.TrimSpace(string(out))
	}
	return errors.Join(
		os.WriteFile(filepath.Join(contents, "random.gob"), random.Bytes(), 0o644),
		os.WriteFile(filepath.Join(contents, "version"), []byte(version+"\n"), 0o644),
		os.WriteFile(filepath.Join(contents, "run"), script, 0o755))
}
