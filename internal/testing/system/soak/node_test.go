//go:build soak && linux

package soak

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/granary/granary/cli"
	"github.com/granary/granary/internal/base/diskcache"
)

const (
	// roleVariable makes this binary a "node" or a "visitor".
	roleVariable = "GRANARY_SOAK_ROLE"
	patience     = time.Minute
)

func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "node":
		runtime.MemProfileRate = 16 << 10 // the default is too coarse to show a slow leak
		go reportUsage()
		cli.Main(counters, ledgers, vectors)
	case "command":
		cli.Main()
	case "visitor":
		if err := visit(os.Args[1]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	default:
		m.Run()
	}
}

// A usage is what a process holds.
type usage struct{ Heap, Resident, Goroutines, Handles float64 }

// reportUsage answers each line of the input, and ends the node with its test.
func reportUsage() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		// Garbage counts for neither figure, and it takes two collections to empty a sync.Pool.
		runtime.GC()
		debug.FreeOSMemory()
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		handles, err := os.ReadDir("/proc/self/fd")
		check(err)
		statm, err := os.ReadFile("/proc/self/statm")
		check(err)
		var mapped, resident int
		_, err = fmt.Sscan(string(statm), &mapped, &resident)
		check(err)
		check(json.NewEncoder(os.Stdout).Encode(usage{
			float64(memory.HeapAlloc), float64(resident * os.Getpagesize()), float64(goroutines()), float64(len(handles)),
		}))
	}
	os.Exit(1)
}

// goroutines leaves out the mailboxes' idle workers. They have a limit, and any burst
// raises their number for good.
func goroutines() int {
	var stacks strings.Builder
	check(pprof.Lookup("goroutine").WriteTo(&stacks, 2))
	return strings.Count("\n"+stacks.String(), "\ngoroutine ") - strings.Count(stacks.String(), "]:\ngithub.com/granary/granary/internal/base/actor.(*dispatcher).work(")
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

type node struct {
	name         string
	Listen, HTTP string
	in           io.Writer
	out          *json.Decoder
}

// startNode runs the start command. The node's log is dir/NAME.log.
func startNode(t *testing.T, dir, name string) *node {
	must := func(err error) {
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
	}
	const port = "127.0.0.1:0"
	// The long lease is for a crowded machine. Failover is package chaos's to test.
	cmd := exec.Command("/proc/self/exe", "start", "--name", name, "--device", "cpu", "--lease", "15s", "--pprof", "--log-format", "json",
		"--listen", port, "--gossip", port, "--http", port, "--data-dir", filepath.Join(dir, name), "--store", "sqlite:"+filepath.Join(dir, "state.db"))
	cmd.Env = append(os.Environ(), roleVariable+"=node", diskcache.Variable+"="+t.TempDir())
	log, err := os.Create(filepath.Join(dir, name+".log"))
	must(err)
	defer log.Close()
	cmd.Stderr = log
	in, err := cmd.StdinPipe()
	must(err)
	out, err := cmd.StdoutPipe()
	must(err)
	must(cmd.Start())
	t.Cleanup(func() {
		overdue := time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }) // which Wait reports
		defer overdue.Stop()
		must(cmd.Process.Signal(syscall.SIGTERM))
		must(cmd.Wait())
	})
	n := &node{name: name, in: in, out: json.NewDecoder(out)}
	for start := time.Now(); n.HTTP == ""; time.Sleep(50 * time.Millisecond) {
		text, err := os.ReadFile(log.Name())
		must(err)
		for line := range strings.Lines(string(text)) {
			if strings.Contains(line, `"message":"serving"`) && strings.HasSuffix(line, "\n") {
				must(json.Unmarshal([]byte(line), n))
			}
		}
		if time.Since(start) > patience {
			t.Fatalf("%s is not serving:\n%s", name, text)
		}
	}
	return n
}

func (n *node) usage() (u usage, err error) {
	if _, err = fmt.Fprintln(n.in); err == nil {
		err = n.out.Decode(&u)
	}
	return u, err
}
