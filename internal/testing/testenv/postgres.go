//go:build unix

package testenv

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/granary/granary/internal/base/wait"
)

// PostgresPassword is in the URL of every Postgres, so that a test can look for it in logs.
const PostgresPassword = "hush-7f3a9c"

// A Postgres is a private PostgreSQL server, which stops when its test ends.
// Its methods end the test on a failure, and are not safe for concurrent use.
type Postgres struct {
	t         testing.TB
	bin, dir  string
	hosts     []string
	port      int
	as        *syscall.Credential
	stop      func()
	databases int
}

// StartPostgres starts a server on a free port of loopback, and on the same port
// of some further addresses of this machine, or ends the test as Missing does.
func StartPostgres(t testing.TB, also ...string) *Postgres {
	t.Helper()
	p := newPostgres(t, also)
	p.initialise()
	p.Start()
	return p
}

// unused is a data directory as initdb left it, since to copy one is much quicker than to make one.
var unused struct {
	sync.Mutex
	files []dataFile
}

type dataFile struct {
	path string
	dir  bool
	data []byte
}

func (p *Postgres) initialise() {
	p.t.Helper()
	unused.Lock()
	defer unused.Unlock()
	for _, f := range unused.files {
		path := filepath.Join(p.dir, f.path)
		if f.dir {
			p.check(os.Mkdir(path, 0o700))
		} else {
			p.check(os.WriteFile(path, f.data, 0o600))
		}
		if p.as != nil {
			p.check(os.Chown(path, int(p.as.Uid), int(p.as.Gid)))
		}
	}
	if unused.files != nil {
		return
	}
	p.check(os.WriteFile(filepath.Join(p.dir, "password"), []byte(PostgresPassword), 0o644))
	p.run("initdb", "-D", "data", "-U", "granary", "--pwfile", "password", "-A", "md5", "-E", "UTF8", "--locale", "C", "--no-sync")
	p.check(os.WriteFile(filepath.Join(p.dir, "data", "pg_hba.conf"), []byte("host all,replication all samenet password\n"), 0o600))
	var files []dataFile
	p.check(fs.WalkDir(os.DirFS(p.dir), "data", func(path string, e fs.DirEntry, err error) error {
		f := dataFile{path: path, dir: err == nil && e.IsDir()}
		if err == nil && !f.dir {
			f.data, err = os.ReadFile(filepath.Join(p.dir, path))
		}
		files = append(files, f)
		return err
	}))
	unused.files = files
}

// StartStandby starts a server that replicates p, asynchronously until p's
// synchronous_standby_names is set.
func (p *Postgres) StartStandby() *Postgres {
	p.t.Helper()
	standby := newPostgres(p.t, nil)
	standby.run("pg_basebackup", "-D", "data", "-d", p.URL(), "--write-recovery-conf", "--checkpoint", "fast", "--no-sync", "--no-manifest")
	standby.Start()
	return standby
}

func newPostgres(t testing.TB, also []string) *Postgres {
	t.Helper()
	p := &Postgres{t: t, hosts: append([]string{"127.0.0.1"}, also...)}
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		p.bin = filepath.Dir(found[len(found)-1])
	} else if path, err := exec.LookPath("initdb"); err == nil {
		p.bin = filepath.Dir(path)
	} else {
		Missing(t, "PostgreSQL is not installed (Debian: postgresql)")
	}
	var err error
	p.dir, err = os.MkdirTemp("", "postgres") //nolint:usetesting // another user could not enter t.TempDir
	p.check(err)
	t.Cleanup(func() {
		p.Stop()
		p.check(os.RemoveAll(p.dir))
	})
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		nobody, err := user.Lookup("nobody")
		p.check(err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		p.as = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		p.check(os.Chown(p.dir, uid, gid))
	}
	p.port = FreePort(p.t)
	return p
}

// Address is the server's host and port, as its URLs have them.
func (p *Postgres) Address() string { return fmt.Sprint("127.0.0.1:", p.port) }

// Query runs statements in the first database, and returns what they print.
func (p *Postgres) Query(statements ...string) string {
	p.t.Helper()
	args := []string{"-XAtq", "-v", "ON_ERROR_STOP=1", "-d", p.URL()}
	for _, s := range statements {
		args = append(args, "-c", s)
	}
	return strings.TrimSpace(p.run("psql", args...))
}

// Await repeats a query until it gives true.
func (p *Postgres) Await(query string) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Minute)
	defer cancel()
	if wait.Until(ctx, 10*time.Millisecond, func() bool { return p.Query(query) == "t" }) != nil {
		p.t.Fatalf("it never held that %s", query)
	}
}

// Set changes one of the running server's settings.
func (p *Postgres) Set(name, value string) {
	p.t.Helper()
	p.Query(fmt.Sprintf("ALTER SYSTEM SET %s = '%s'", name, value), "SELECT pg_reload_conf()")
	p.Await(fmt.Sprintf("SELECT current_setting('%s') = '%s'", name, value))
}

// URL names the server's first database.
func (p *Postgres) URL() string { return p.url("postgres") }

// NewDatabase makes an empty database and returns its URL.
func (p *Postgres) NewDatabase() string {
	p.t.Helper()
	p.databases++
	name := fmt.Sprint("test", p.databases)
	p.Query("CREATE DATABASE " + name)
	return p.url(name)
}

func (p *Postgres) url(database string) string {
	return fmt.Sprintf("postgres://granary:%s@%s/%s?sslmode=disable", PostgresPassword, p.Address(), database)
}

// Start starts the server again after Stop, and waits until it takes connections.
func (p *Postgres) Start() {
	p.t.Helper()
	p.stop = p.serve(p.command(context.Background(), "postgres", "-D", "data", "-p", strconv.Itoa(p.port), "-h", strings.Join(p.hosts, ","), "-k", "",
		"-c", "shared_buffers=32MB", "-c", "max_connections=200"), "ready to accept")
}

// serve starts a server, waits for some words in its log, and returns what ends it at once.
func (p *Postgres) serve(server *exec.Cmd, ready string) (stop func()) {
	p.t.Helper()
	log, err := os.CreateTemp(p.dir, "log")
	p.check(err)
	defer log.Close()
	server.Stdout, server.Stderr = log, log
	p.check(server.Start())
	exited := wait.Go(func() (struct{}, error) { return struct{}{}, server.Wait() })
	stop = func() {
		_ = server.Process.Signal(syscall.SIGQUIT) // it fails only if the server has ended
		<-exited.Done()
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var text []byte
	_ = wait.Until(ctx, 10*time.Millisecond, func() bool { // the log says how it went
		over := exited.Ready()
		text, _ = os.ReadFile(log.Name())
		return over || strings.Contains(string(text), ready)
	})
	if !strings.Contains(string(text), ready) {
		stop()
		p.t.Fatalf("%s did not start:\n%s", server.Path, text)
	}
	return stop
}

// Stop ends the server as a crash would, with no checkpoint.
func (p *Postgres) Stop() {
	if p.stop != nil {
		p.stop()
		p.stop = nil
	}
}

func (p *Postgres) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(p.bin, program), args...)
	cmd.Dir, cmd.SysProcAttr = p.dir, &syscall.SysProcAttr{Credential: p.as}
	return cmd
}

func (p *Postgres) run(program string, args ...string) string {
	p.t.Helper()
	out, err := p.command(p.t.Context(), program, args...).CombinedOutput()
	if err != nil {
		p.t.Fatalf("%s: %v\n%s", program, err, out)
	}
	return string(out)
}

func (p *Postgres) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}
