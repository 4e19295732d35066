package outsider

import (
	"bufio"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/granary/granary/client"
	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/journal"
	"github.com/granary/granary/internal/testing/bank"
	"github.com/granary/granary/internal/testing/testenv"
)

// lastRelease is the commit whose nodes this build must be able to replace.
const lastRelease = "ef52c15"

func TestTheLastReleasesNodesAreReplacedUnderLoad(t *testing.T) {
	testenv.Program(t, "git")
	testenv.Program(t, "cc")
	root, tree, bin := testenv.Root(t), t.TempDir(), t.TempDir()
	// These are the archive's settings, so its build and these share what they compile.
	here, old := newShell(t, root).with("CGO_ENABLED=0"), newShell(t, tree).with("CGO_ENABLED=0")
	if exec.CommandContext(t.Context(), "git", "-C", root, "cat-file", "-e", lastRelease).Run() != nil {
		testenv.Missing(t, "the checkout lacks commit %s; fetch the whole history", lastRelease)
	}
	here.run("git", "archive", "-o", filepath.Join(bin, "release.tar"), lastRelease)
	old.run("tar", "-xf", filepath.Join(bin, "release.tar"))
	write(t, read(t, "testdata", "teller", "main.go"), tree, "cmd", "teller", "main.go")
	old.run("go", "build", "-trimpath", "-o", bin, "./cmd/node", "./cmd/teller")
	here.run("go", "build", "-trimpath", "-o", filepath.Join(bin, "granary"), "./cmd/node")

	t.Run("sqlite", func(t *testing.T) { upgrade(t, bin, "sqlite:"+filepath.Join(t.TempDir(), "state.db")) })
	t.Run("postgres", func(t *testing.T) { upgrade(t, bin, testenv.StartPostgres(t).URL()) })
}

func upgrade(t *testing.T, bin, url string) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	sh := newShell(t, bin)
	start := func(program string) node {
		return sh.start(filepath.Join(bin, program), "start", "--log-format", "json", "--device", "cpu", "--store", url, "--data-dir", t.TempDir(),
			"--listen", "127.0.0.1:0", "--gossip", "127.0.0.1:0", "--http", "127.0.0.1:0")
	}
	olds, news := []node{start("node"), start("node"), start("node")}, []node(nil)
	records, err := store.Open(ctx, url)
	must(err)
	defer records.Close()
	format := func(ring string) byte {
		r, _, err := records.Get(ctx, sharded.RegistryKind, journal.DefinitionID(ring))
		must(err)
		return r.Value[0]
	}

	var steps atomic.Int64
	var said strings.Builder
	teller, ended := sh.command(filepath.Join(bin, "teller"), olds[2].Listen), make(chan error, 1)
	in, err1 := teller.StdinPipe()
	out, err2 := teller.StdoutPipe()
	teller.Stderr = &said
	must(errors.Join(err1, err2, teller.Start()))
	go func() {
		for lines := bufio.NewScanner(out); lines.Scan(); {
			steps.Add(1)
		}
		ended <- teller.Wait()
	}()
	goesOn := func() {
		t.Helper()
		from := steps.Load()
		if must(wait.Until(ctx, 10*time.Millisecond, func() bool { return steps.Load() > from+25 || len(ended) > 0 })); len(ended) > 0 {
			t.Fatalf("the teller ended: %v: %s", <-ended, &said)
		}
	}

	for _, n := range olds {
		goesOn()
		news = append(news, start("granary"))
		if goesOn(); format("busy") != 1 || format("dormant") != 1 {
			t.Fatal("the new format was written while a node of the release ran")
		}
		must(n.stop(syscall.SIGTERM))
	}
	if goesOn(); format("busy") != journal.Format {
		t.Fatal("the ring was not converted")
	}
	_ = news[0].stop(os.Kill) // it reports the signal
	goesOn()
	if err := errors.Join(in.Close(), <-ended); err != nil {
		t.Fatalf("the teller: %v: %s", err, &said)
	}

	// This build has the same handler, and resumes both producers.
	c, err := client.Connect(ctx, news[1].Listen)
	must(err)
	defer c.Close()
	resume := func(name string, want int64, send func(*rings.Ring[uint64, bank.Account, bank.Payment, int64], *bank.Books) error) {
		r, err := rings.Open[uint64](ctx, c, name, bank.PayRing, rings.Options{Producer: "teller", Shards: 8})
		if must(err); r.Position() != want {
			t.Fatalf("ring %s is at position %d, not %d", name, r.Position(), want)
		}
		var books bank.Books
		must(errors.Join(send(r, &books), r.Drain(ctx), books.Audit(ctx, r.Read), r.Close(ctx)))
	}
	resume("dormant", 1000, func(r *rings.Ring[uint64, bank.Account, bank.Payment, int64], books *bank.Books) error {
		keys, orders, _ := books.Orders(rand.New(rand.NewPCG(1, 1)), 3000, 3)
		return r.TellBatch(ctx, keys[1000:], orders[1000:])
	})
	resume("busy", steps.Load(), func(r *rings.Ring[uint64, bank.Account, bank.Payment, int64], books *bank.Books) error {
		random := rand.New(rand.NewPCG(2, 2))
		books.Orders(random, 50*int(steps.Load()), 3)
		keys, orders, _ := books.Orders(random, 500, 3)
		return r.TellBatch(ctx, keys, orders)
	})
}
