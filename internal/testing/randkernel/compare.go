package randkernel

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/interp"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/internal/testing/randkernel/plain"
	"github.com/granary/granary/kernels"
)

// Reference builds the kernels as one Go program and returns the outcomes of
// each. root is this module's folder, which it does not change.
func Reference(ctx context.Context, root string, list []Kernel) ([][]plain.Outcome, error) {
	dir, err := os.MkdirTemp("", "randkernel")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	files, main := map[string]string{}, fmt.Sprintf("package main\nimport %q\nfunc main() { plain.Main([]plain.Kernel{\n", plainPath)
	for _, k := range list {
		files[k.Name+".go"] = k.Source
		main += fmt.Sprintf("{%d, %#v, plain.Bind(%s)},\n", k.Seed, k.Shape, k.Name)
	}
	files["main.go"] = main + "}) }\n"

	// The program imports internal packages, so an overlay shows it inside the module.
	const folder = "./internal/testing/randkernel/reference"
	overlay := map[string]string{}
	for name := range files {
		overlay[filepath.Join(root, folder, name)] = filepath.Join(dir, name)
	}
	text, err := json.Marshal(map[string]any{"Replace": overlay})
	if err != nil {
		return nil, err
	}
	files["overlay.json"] = string(text)
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return nil, err
		}
	}
	// Unoptimised, Go builds faster and gives each panic its own line.
	cmd := exec.CommandContext(ctx, "go", "run", "-gcflags=-N -l", "-overlay", filepath.Join(dir, "overlay.json"), folder)
	var out, log bytes.Buffer
	cmd.Dir, cmd.Stdout, cmd.Stderr = root, &out, &log
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("running the kernels as plain Go: %w\n%s", err, &log)
	}
	var outcomes [][]plain.Outcome
	err = gob.NewDecoder(&out).Decode(&outcomes)
	return outcomes, err
}

// Compile translates the kernel.
func (k Kernel) Compile() (*compiler.Kernel, error) {
	root := source.Package{Path: "example.com/random", Files: []source.File{{Name: k.Name + ".go", Text: k.Source}}}
	b, err := source.Open(root, func(path string) (source.Package, error) {
		if path == plainPath {
			return source.Package{Files: []source.File{{Name: "prelude.go", Text: plain.Prelude}}}, nil
		}
		return source.Library(path)
	}).Bundle(k.Name)
	if err != nil {
		return nil, err
	}
	return compiler.Compile(b)
}

// Listing is the source without the imports, and with the line numbers that faults name.
func (k Kernel) Listing() string {
	var text strings.Builder
	for i, line := range strings.Split(k.Source, "\n") {
		if i >= strings.Count(header, "\n") && line != "" {
			fmt.Fprintf(&text, "%3d %s\n", i+1, strings.ReplaceAll(line, "\t", "  "))
		}
	}
	return text.String()
}

// cpuRuns is how often device cpu runs each launch, since it may use another translation of the kernel each time.
const cpuRuns = 4

// Compare runs the kernel on a device, and returns the first difference from plain Go.
func (k Kernel) Compare(ctx context.Context, device kernels.Runner, outcomes []plain.Outcome) (err error) {
	compiled, err := k.Compile()
	if err != nil {
		return err
	}
	var fences []fence // one for each argument
	defer func() {
		for _, f := range fences {
			err = errors.Join(err, f.close())
		}
	}()
	lanes, info := []int{k.Lanes}, gpu.Info{Features: gpu.Exact}
	if d, ok := device.(interface{ Info() gpu.Info }); ok {
		info = d.Info()
	}
	if info.Backend == "cpu" {
		lanes = slices.Repeat(lanes, cpuRuns)
		if k.AlsoOneLane {
			lanes = append(lanes, 1)
		}
	}
	for _, want := range outcomes {
		args := want.Args(k.Types)
		var first *kernels.Fault
		for run, n := range lanes {
			launch := program.Raw{Kernel: compiled, Over: kernels.Range(want.Size[:]...)}
			for i, arg := range args {
				if i == len(fences) {
					f, err := newFence(plain.MaxBytes)
					if err != nil {
						return err
					}
					fences = append(fences, f)
				}
				launch.Args = append(launch.Args, fences[i].hold(arg.Bytes, run%2 == 0))
			}
			err := device.Run(ctx, program.Tuned{Lanes: n, Message: launch})
			fault, faulted := errors.AsType[*kernels.Fault](err)
			ran := faulted || err == nil
			if faulted {
				if first = cmp.Or(first, fault); fault.Item != first.Item {
					err = fmt.Errorf("work-item %v has %w, and in the first run it was work-item %v", fault.Item, fault, first.Item)
				} else {
					err = k.compareFault(fault, want)
				}
			} else if err == nil {
				err = compareResults(args, launch.Args, want)
			}
			if err != nil && ran && !info.Features.Has(gpu.Exact) {
				err = k.compareFlushed(ctx, launch, faulted, args, want, err)
			}
			if err != nil {
				return fmt.Errorf("run %d with %d lanes of %+v: %w", run+1, n, want.Trial, err)
			}
		}
	}
	return nil
}

// compareFlushed returns nil if denormals, taken for zero, explain a difference from plain Go.
func (k Kernel) compareFlushed(ctx context.Context, got program.Raw, faulted bool, before []plain.Buffer, want plain.Outcome, difference error) error {
	flushed := program.Raw{Kernel: got.Kernel, Over: got.Over}
	for _, b := range before {
		flushed.Args = append(flushed.Args, bytes.Clone(b.Bytes))
	}
	_, err := flushed.Interpret(ctx, interp.Options{Flush: true})
	fault, faults := errors.AsType[*kernels.Fault](err)
	switch {
	case faults && faulted && k.compareFault(fault, want) != nil:
		return nil
	case err != nil || faulted:
		return difference
	}
	for i, b := range before {
		if err := b.Compare(got.Args[i], b.Changes(flushed.Args[i])); err != nil {
			return fmt.Errorf("with denormals taken for zero, %w", err)
		}
	}
	return nil
}

func compareResults(before []plain.Buffer, after [][]byte, want plain.Outcome) error {
	if len(want.Faults) > 0 {
		return fmt.Errorf("no fault, and in plain Go work-item %v has %w", want.Faults[0].Item, &want.Faults[0])
	}
	for i, b := range before {
		if err := b.Compare(after[i], want.Changes[i]); err != nil {
			return err
		}
	}
	return nil
}

// compareFault accepts the fault of any work-item, since a device may run them
// in any order. Of a group, plain Go knows only the first.
func (k Kernel) compareFault(got *kernels.Fault, want plain.Outcome) error {
	for _, f := range want.Faults {
		bounds := got.Kind == kernels.FaultIndex || got.Kind == kernels.FaultSlice
		switch {
		case f.Item != got.Item && !k.sameGroup(f.Item, got.Item):
		case f.Item != got.Item:
			return nil
		case f.Kind == string(got.Kind) && f.Line == got.Line && (!bounds || f.Index == got.Index && f.Length == got.Length):
			return nil
		default:
			return fmt.Errorf("work-item %v has %w, and in plain Go %w", got.Item, got, &f)
		}
	}
	return fmt.Errorf("work-item %v has %w, and in plain Go no fault", got.Item, got)
}

func (k Kernel) sameGroup(a, b [3]int) bool {
	for d, n := range k.Group {
		if n == 0 || a[d]/n != b[d]/n {
			return false
		}
	}
	return true
}
