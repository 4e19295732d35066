// Command bench measures Granary beside a baseline for each row, in one run.
//
//	make bench                 # a table
//	make bench ONLY='^cpu/'    # or -only: the rows whose names match
//	make -s bench JSON=1       # or -json: a line of JSON for each row
//
// It fails if a row cannot run or gives a wrong result. A ratio under its target
// is marked in the table and is no failure, since ratios vary with the machine.
// Nor is a row for a GPU that the machine lacks, which is named on standard error
// as skipped, unless -no-skip is given.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"

	"github.com/granary/granary/actors"
)

var noSkip = flag.Bool("no-skip", false, "fail if a row's GPU is absent")

// skips takes a line for each row that is skipped, and what a row prints besides its result.
var skips io.Writer = os.Stderr

func main() {
	playRole()
	checkGrid()
	only := flag.String("only", os.Getenv("ONLY"), "run the rows whose names match this `regexp`")
	asJSON := flag.Bool("json", os.Getenv("JSON") == "1", "print a line of JSON for each row")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "bench: unexpected argument %q: pick rows with -only\n", flag.Arg(0))
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, rows, *only, *asJSON)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run prints each row as soon as it is measured. A row that fails does not stop the others.
func run(ctx context.Context, out io.Writer, all []row, only string, asJSON bool) error {
	picked, err := pick(all, only)
	if err != nil {
		return err
	}
	if !asJSON {
		fmt.Fprintf(out, tableLine, "row", "ours", "baseline", "unit", "ratio", "target", "baseline is")
	}
	var failures []error
	for _, r := range picked {
		res, err := r.measure(ctx)
		switch {
		case ctx.Err() != nil:
			return errors.Join(append(failures, context.Cause(ctx))...)
		case r.onGPU && !*noSkip && errors.Is(err, actors.ErrNoDevice), errors.Is(err, errNoBaseline):
			fmt.Fprintf(skips, "bench: skipped %s: %v\n", r.name, err)
		case err != nil:
			failures = append(failures, fmt.Errorf("row %s: %w", r.name, err))
		case asJSON:
			failures = append(failures, json.NewEncoder(out).Encode(res))
		case res.Baseline == nil:
			fmt.Fprintf(out, tableLine, res.Name, figure(res.Ours), "-", res.Unit, "-", "-", "none")
		default:
			fmt.Fprintf(out, tableLine, res.Name, figure(res.Ours), figure(*res.Baseline), res.Unit,
				fmt.Sprintf("%.2f", *res.Ratio), verdict(*res.Ratio, r.target), res.BaselineName)
		}
	}
	return errors.Join(failures...)
}

const tableLine = "%-22s %10s %10s  %-11s %7s  %-12s %s\n"

func pick(all []row, only string) ([]row, error) {
	pattern, err := regexp.Compile(only)
	if err != nil {
		return nil, fmt.Errorf("ONLY=%q: %w", only, err)
	}
	var picked []row
	var names []string
	for _, r := range slices.SortedFunc(slices.Values(all), func(a, b row) int { return strings.Compare(a.name, b.name) }) {
		names = append(names, r.name)
		if pattern.MatchString(r.name) {
			picked = append(picked, r)
		}
	}
	if len(picked) == 0 {
		return nil, fmt.Errorf("ONLY=%q matches none of the rows: %s", only, strings.Join(names, ", "))
	}
	return picked, nil
}

func figure(x float64) string {
	if x >= 1000 {
		return fmt.Sprintf("%.0f", x)
	}
	return fmt.Sprintf("%.4g", x)
}

func verdict(ratio, target float64) string {
	switch {
	case target == 0:
		return "-"
	case ratio < target:
		return fmt.Sprintf("%.3g MISSED", target)
	}
	return fmt.Sprintf("%.3g met", target)
}
