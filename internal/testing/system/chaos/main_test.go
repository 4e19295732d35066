//go:build chaos && linux

package chaos

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/granary/granary"
)

const (
	// roleVariable is "switch" in the test proper, and "host" in a node.
	roleVariable = "GRANARY_CHAOS_ROLE"
	// outsideVariable names the network namespace that the process was started from.
	outsideVariable = "GRANARY_CHAOS_OUTSIDE"
	certsVariable   = "GRANARY_CHAOS_CERTS"

	listenPort, gossipPort = ":7410", ":7411"
)

func TestMain(m *testing.M) {
	var err error
	switch role := os.Getenv(roleVariable); {
	case role == "" && os.Geteuid() == 0:
		// When the first process of a process namespace ends, the kernel ends the rest.
		cmd := isolated("switch", syscall.CLONE_NEWPID, os.Args[1:]...)
		cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Pdeathsig = os.Stdout, os.Stderr, syscall.SIGKILL
		err = cmd.Run()
	case role == "host":
		err = host(os.Args[1:])
	default:
		m.Run()
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func namespace() string {
	name, _ := os.Readlink("/proc/self/ns/net") // configure refuses an empty one
	return name
}

// isolated runs this binary in a new network namespace, which ends with it.
func isolated(role string, more uintptr, args ...string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Env = append(os.Environ(), roleVariable+"="+role, outsideVariable+"="+namespace())
	// A session of its own keeps job control, which hangs up on stopped processes, away from it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | more, Setsid: true}
	return cmd
}

// configure runs a command line of ip or nft, but only in a namespace made by isolated.
func configure(line string) error {
	if here, outside := namespace(), os.Getenv(outsideVariable); here == "" || outside == "" || here == outside {
		return errors.New("this process has no network namespace of its own")
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	words := strings.Fields(line)
	if out, err := exec.CommandContext(ctx, words[0], words[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", line, err, out)
	}
	return nil
}

// host is one machine of the cluster. It answers each line of its input with "ok".
// Its arguments are its name, IP address, store, lease and the seeds to join.
func host(args []string) error {
	lease, err := time.ParseDuration(args[3])
	if err != nil {
		return err
	}
	var node *granary.Node
	ctx := context.Background()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println("ok") {
		switch line := lines.Text(); line {
		case "start":
			node, err = granary.Start(ctx, granary.Config{
				Name: args[0], Listen: args[1] + listenPort, Gossip: args[1] + gossipPort, Certs: os.Getenv(certsVariable), Insecure: os.Getenv(certsVariable) == "",
				Store: args[2], Lease: lease, Join: args[4:], Devices: []string{cmp.Or(os.Getenv(deviceVariable), "go")},
				Logger: slog.New(slog.NewTextHandler(os.Stderr, nil)),
			}, journals, relays, trays)
			if err == nil && os.Getenv(deviceVariable) == "" {
				node.Devices()[0].Inject(slowLaunches)
			}
		case "drain":
			err = errors.Join(node.Drain(ctx), node.Close(ctx))
		default:
			err = configure(line)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
