package main

import (
	"bufio"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"time"
)

//go:embed flink/*.java
var flinkJobs embed.FS

// A flink is a JVM that runs the jobs of flink/Bench.java, one at a time.
type flink struct {
	// dir is its own, and has the file of Nexmark's events.
	dir     string
	cmd     *exec.Cmd
	orders  io.WriteCloser
	answers *bufio.Reader
}

// findFlink returns the class path of the Flink in FLINK_HOME, or else of the one that "make flink" installs.
func findFlink() (string, error) {
	for _, program := range []string{"javac", "java"} {
		if _, err := exec.LookPath(program); err != nil {
			return "", fmt.Errorf("%w: Flink needs a JDK 17, and %s is not on PATH", errNoBaseline, program)
		}
	}
	lib, err := filepath.Abs(filepath.Join(cmp.Or(os.Getenv("FLINK_HOME"), "bin/flink/pyflink"), "lib"))
	if jars, _ := filepath.Glob(filepath.Join(lib, "flink-dist-2.*.jar")); err == nil && jars == nil {
		err = fmt.Errorf("%w: Flink 2 is not in %s; run \"make flink\", or set FLINK_HOME", errNoBaseline, lib)
	}
	return filepath.Join(lib, "*"), err
}

func startFlink(ctx context.Context) (_ *flink, err error) {
	jars, err := findFlink()
	if err != nil {
		return nil, err
	}
	f := new(flink)
	if f.dir, err = os.MkdirTemp("", "granary-flink-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(f.dir))
		}
	}()
	if err := os.CopyFS(f.dir, flinkJobs); err != nil {
		return nil, err
	}
	sources, _ := filepath.Glob(filepath.Join(f.dir, "flink", "*.java")) // if there are none, javac says so
	if out, err := exec.CommandContext(ctx, "javac", append([]string{"-proc:none", "-nowarn", "-cp", jars, "-d", f.dir}, sources...)...).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("javac: %w: %s", err, out)
	}
	f.cmd = exec.CommandContext(ctx, "java", "-Xms4g", "-Xmx4g", "-XX:+UseParallelGC", "-Xlog:disable", "-Xlog:all=warning:stderr", "-Djava.io.tmpdir="+f.dir,
		"-cp", f.dir+string(os.PathListSeparator)+jars, "Bench", f.dir, strconv.Itoa(runtime.GOMAXPROCS(0)))
	f.cmd.Stderr = os.Stderr
	if f.orders, err = f.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	answers, err := f.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	f.answers = bufio.NewReader(answers)
	return f, f.cmd.Start()
}

// job samples one's events a second, and checks its rows.
func (f *flink) job(name string, events, keys int, want digest) sample {
	return func(context.Context) (float64, error) {
		var got digest
		var took time.Duration
		var checkpoints int
		_, err := fmt.Fprintln(f.orders, name, events, keys)
		if err == nil {
			line, _ := f.answers.ReadString('\n') // the scan fails too
			if _, err = fmt.Sscanln(line, &got.rows, &got.sum, &took, &checkpoints); err != nil {
				rest, _ := f.answers.Peek(f.answers.Buffered()) // it has those
				err = fmt.Errorf("the JVM answered %.500q: %w", line+string(rest), err)
			}
		}
		if err = cmp.Or(err, got.is(want)); err != nil {
			return 0, fmt.Errorf("job %s of Flink: %w", name, err)
		}
		fmt.Fprintf(details, "bench: Flink ran %s at %.3g events/s, with %d checkpoints\n", name, float64(events)/took.Seconds(), checkpoints)
		return float64(events) / took.Seconds(), nil
	}
}

func (f *flink) stop() error {
	return errors.Join(f.orders.Close(), f.cmd.Wait(), os.RemoveAll(f.dir))
}
