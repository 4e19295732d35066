package python

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/granary/granary/cli"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/internal/testing/testenv"
)

var only = flag.String("k", "", "run the Python tests that match this, as pytest's -k")

type (
	deposit struct{ Amount int64 }
	account struct{ Balance int64 }
)

var (
	accounts = grains.NewKind("account")
	bank     = grains.Implement(accounts, func(grains.Context) (*account, error) { return new(account), nil },
		grains.SaveAfterEachCall(func(a *account) *account { return a }),
		grains.Handle(grains.NewMethod[deposit, account](accounts, "Deposit"), func(a *account, _ grains.Context, d deposit) (account, error) {
			if a.Balance+d.Amount < 0 {
				return *a, errors.New("overdrawn")
			}
			a.Balance += d.Amount
			return *a, nil
		}))
)

// Under the name granary, this program is that command, with one kind of grain.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "granary" {
		cli.Main(bank)
	}
	m.Run()
}

func TestTheInstalledWheel(t *testing.T) {
	testenv.Program(t, "cc")
	root, dir := testenv.Root(t), t.TempDir()
	python, source, tests := filepath.Join(root, "bin/python/bin/python"), filepath.Join(root, "python"), filepath.Join(dir, "tests")
	if _, err := os.Stat(python); err != nil {
		testenv.Missing(t, `Python is not in bin/python; run "make python"`)
	}
	self, err := os.Executable()
	if err = errors.Join(err, os.Symlink(self, filepath.Join(dir, "granary")), os.CopyFS(tests, os.DirFS(filepath.Join(source, "tests")))); err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{
		{python, "-m", "build", "--no-isolation", "--outdir", "dist", source}, // the wheel comes from the source archive
		{python, "-m", "venv", "--system-site-packages", "--without-pip", "env"},
		{"env/bin/python", "-m", "pip", "install", "--no-index", "--find-links", "dist", "granary"},
		{"env/bin/python", "-m", "pytest", "-q", "-W", "error", "--tb=short", "--durations=5", "--basetemp", "tmp", "-k", *only, tests},
	} {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = dir, t.Output(), t.Output()
		cmd.Env = append(os.Environ(), "PYTHONPATH=", "PATH="+dir+string(os.PathListSeparator)+os.Getenv("PATH"))
		if err := cmd.Run(); err != nil {
			t.Fatalf("%v: %v", args, err)
		}
	}
}
