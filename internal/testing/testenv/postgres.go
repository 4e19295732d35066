//go:build unix

package testenv

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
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
	server    *exec.Cmd
	exited    chan struct{}
	databases int
}

// StartPostgres starts a server on a free port of loopback, and on the same port
// of some further addresses of this machine, or ends the test as Missing does.
func StartPostgres(t testing.TB, also ...string) *Postgres {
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
	p.check(os.WriteFile(filepath.Join(p.dir, "password"), []byte(PostgresPassword), 0o644))
	p.run("initdb", "-D", "data", "-U", "granary", "--pwfile", "password", "-A", "md5", "-E", "UTF8", "--locale", "C", "--no-sync")
	p.check(os.WriteFile(filepath.Join(p.dir, "data", "pg_hba.conf"), []byte("host all all samenet password\n"), 0o600))
	probe, err := net.Listen("tcp", "127.0.0.1:0")
	p.check(err)
	p.port = probe.Addr().(*net.TCPAddr).Port
	p.check(probe.Close())
	p.Start()
	return p
}

// URL names the server's first database.
func (p *Postgres) URL() string { return p.url("postgres") }

// NewDatabase makes an empty database and returns its URL.
func (p *Postgres) NewDatabase() string {
	p.t.Helper()
	p.databases++
	name := fmt.Sprint("test", p.databases)
	p.run("psql", "-X", "-c", "CREATE DATABASE "+name, p.URL())
	return p.url(name)
}

func (p *Postgres) url(database string) string {
	return fmt.Sprintf("postgres://granary:%s@127.0.0.1:%d/%s?sslmode=disable", PostgresPassword, p.port, database)
}

// Start starts the server again after Stop, and waits until it takes connections.
func (p *Postgres) Start() {
	p.t.Helper()
	log, err := os.Create(filepath.Join(p.dir, "log"))
	p.check(err)
	defer log.Close()
	server := p.command(context.Background(), "postgres", "-D", "data", "-p", strconv.Itoa(p.port), "-h", strings.Join(p.hosts, ","), "-k", "",
		"-c", "shared_buffers=32MB", "-c", "max_connections=200")
	server.Stdout, server.Stderr = log, log
	p.check(server.Start())
	exited := make(chan struct{})
	p.server, p.exited = server, exited
	go func() {
		_ = server.Wait() // how it ended is in its log
		close(exited)
	}()
	for limit := time.After(time.Minute); ; {
		text, _ := os.ReadFile(log.Name())
		if strings.Contains(string(text), "ready to accept connections") {
			return
		}
		select {
		case <-time.After(10 * time.Millisecond):
			continue
		case <-exited:
		case <-limit:
		}
		text, _ = os.ReadFile(log.Name())
		p.t.Fatalf("PostgreSQL did not start:\n%s", text)
	}
}

// Stop ends the server as a crash would, with no checkpoint.
func (p *Postgres) Stop() {
	if p.server != nil {
		_ = p.server.Process.Signal(syscall.SIGQUIT) // it fails only if the server has ended
		<-p.exited
		p.server = nil
	}
}

// Restart is Stop and then Start.
func (p *Postgres) Restart() {
	p.t.Helper()
	p.Stop()
	p.Start()
}

func (p *Postgres) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(p.bin, program), args...)
	cmd.Dir, cmd.SysProcAttr = p.dir, &syscall.SysProcAttr{Credential: p.as}
	return cmd
}

func (p *Postgres) run(program string, args ...string) {
	p.t.Helper()
	if out, err := p.command(p.t.Context(), program, args...).CombinedOutput(); err != nil {
		p.t.Fatalf("%s: %v\n%s", program, err, out)
	}
}

func (p *Postgres) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}
