package main

import (
	"bufio"
	"context"
	_ "embed" // for the baselines
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/granary/granary/gpu"
)

//go:embed c/cub.cu
var cubSource []byte

// errNoBaseline skips a row even under -no-skip: it says nothing against the card.
var errNoBaseline = errors.New("its baseline cannot be built")

// A cubProcess runs cub.cu. CUB is C++ for the host too, so it takes nvcc.
type cubProcess struct {
	command *exec.Cmd
	in      io.WriteCloser
	out     *bufio.Reader
}

func findNVCC() (string, error) {
	for _, name := range []string{"nvcc", filepath.Join(os.Getenv("CUDA_HOME"), "bin", "nvcc"), "/usr/local/cuda/bin/nvcc"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%w: CUB needs nvcc, which is not on PATH, under CUDA_HOME or in /usr/local/cuda", errNoBaseline)
}

func startCUB(ctx context.Context, card gpu.Info, job string, n int) (*cubProcess, error) {
	nvcc, err := findNVCC()
	if err != nil {
		return nil, err
	}
	folder, err := os.MkdirTemp("", "granary-cub")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	source, program := filepath.Join(folder, "cub.cu"), filepath.Join(folder, "cub")
	if err := os.WriteFile(source, cubSource, 0o600); err != nil {
		return nil, err
	}
	architecture := "-arch=sm_" + strings.ReplaceAll(card.Capability, ".", "")
	if log, err := exec.CommandContext(ctx, nvcc, "-O3", "-std=c++17", architecture, "-o", program, source).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", nvcc, err, log)
	}
	p := &cubProcess{command: exec.CommandContext(ctx, program, job, strconv.Itoa(n))}
	p.command.Stderr = os.Stderr
	if p.in, err = p.command.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := p.command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.out = bufio.NewReader(out)
	return p, p.command.Start()
}

// run asks for the job's "time", or for its "digest" too.
func (p *cubProcess) run(request string) (nanoseconds float64, digest uint64, err error) {
	if _, err = fmt.Fprintln(p.in, request); err == nil {
		_, err = fmt.Fscanln(p.out, &nanoseconds, &digest)
	}
	if err != nil {
		err = fmt.Errorf("CUB's program: %w", err)
	}
	return nanoseconds, digest, err
}

func (p *cubProcess) close() error { return errors.Join(p.in.Close(), p.command.Wait()) }
