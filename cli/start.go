package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/granary/granary"
	"github.com/granary/granary/cli/internal/settings"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/internal/cluster/bind"
	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/cluster/storeurl"
)

const (
	defaultListen = "127.0.0.1:7410"
	defaultGossip = "127.0.0.1:7411"
	defaultHTTP   = "127.0.0.1:7412"

	// httpWait bounds reading one request, writing its answer, and idling after it.
	httpWait = 10 * time.Second
)

// nodeOptions are the settings of start.
type nodeOptions struct {
	config                    granary.Config
	http, logLevel, logFormat string
	stopTimeout               time.Duration
	watching                  monitoring
}

func startCommand(kinds []grains.Implementation) *cobra.Command {
	var o nodeOptions
	cmd := &cobra.Command{
		Use:   "start",
		Short: "Run a node until it gets SIGTERM or SIGINT",
		Long: `Run a node. On SIGTERM or SIGINT it fails /readyz, hands its shards to other nodes,
saves what is left and exits. A later SIGINT exits at once.

Each flag is also a variable of the environment (--data-dir is GRANARY_DATA_DIR) and
a key of the YAML file that --config names. A flag beats the environment, which
beats the file.`,
		Example: `  granary start --data-dir /var/lib/granary
  GRANARY_STORE=postgres://granary@db/grid granary start --config /etc/granary/node.yaml`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.load(cmd); err != nil {
				return err
			}
			return runNode(cmd.Context(), &o, kinds)
		},
	}
	configFlag(cmd)
	o.define(cmd.Flags())
	return cmd
}

// define adds the flags. The environment, the config file, config check and doctor
// all take theirs from here.
func (o *nodeOptions) define(f *pflag.FlagSet) {
	config := &o.config
	f.SortFlags = false
	f.StringVar(&config.DataDir, "data-dir", storeurl.DefaultDir, "directory for the node's files")
	f.StringVar(&config.Store, "store", "", "sqlite:PATH or postgres://USER@HOST/DATABASE, the same on every node; or temporary (default sqlite:DATA-DIR/state.db)")
	f.StringVar(&config.Listen, "listen", defaultListen, "address for calls from nodes and clients")
	f.StringVar(&config.Gossip, "gossip", defaultGossip, "address for membership, TCP and UDP")
	f.StringVar(&o.http, "http", defaultHTTP, "address for the status page, /healthz, /readyz and /metrics")
	f.StringSliceVar(&config.Join, "join", nil, "gossip address of another node; may be repeated")
	f.StringSliceVar(&config.Devices, "device", []string{"auto"}, "device to open: an id, a back end or auto; may be repeated")
	f.StringToStringVar(&config.Labels, "label", nil, "NAME=VALUE that kinds may need; may be repeated")
	f.StringVar(&config.Name, "name", "", "the node's name (default node- and random letters)")
	f.StringVar(&config.Advertise, "advertise", "", "IP address at which others reach this node (default the one bound)")
	f.StringVar(&config.Certs, "certs", "", "this node's directory from the certs command: mutual TLS and encrypted gossip")
	f.StringVar(&config.SecretsDir, "secrets-dir", "", "directory with a file for each secret that the URL of a source or a sink may name")
	f.BoolVar(&config.AllowRaw, "allow-raw", false, "let callers run raw CUDA C, PTX and OpenCL C, which can read and damage the node's memory")
	f.BoolVar(&config.Insecure, "insecure", false, "allow addresses off loopback with no encryption or authentication")
	f.DurationVar(&config.Lease, "lease", mesh.DefaultTerm, "how long a silent node keeps its shards")
	f.DurationVar(&config.CallTimeout, "call-timeout", route.DefaultCallTimeout, "deadline of a grain's calls when they have none")
	f.Var((*settings.Size)(&config.MemoryLimit), "memory-limit", "size that the process stays within, by passivating grains (default its cgroup's limit, or the machine's memory)")
	f.Var((*settings.Size)(&config.QueueLimit), "queue-limit", "size of the messages in all mailboxes, beyond which senders wait (default 1GiB, or a quarter of the memory limit)")
	f.DurationVar(&o.stopTimeout, "stop-timeout", defaultStopTimeout, "time from SIGTERM to the exit, in which to hand over shards and save")
	o.watching.declare(f)
	f.StringVar(&o.logLevel, "log-level", "info", "debug, info, warn or error")
	f.StringVar(&o.logFormat, "log-format", "text", "text or json")
}

// check refuses what start would, opening nothing. It makes the logger.
func (o *nodeOptions) check(log io.Writer) (err error) {
	if o.config.Logger, err = newLogger(log, o.logLevel, o.logFormat); err != nil {
		return err
	}
	if o.stopTimeout < minStopTimeout {
		return fmt.Errorf("--stop-timeout %v leaves no time to save: want at least %v", o.stopTimeout, minStopTimeout)
	}
	if _, err := o.watching.destination(os.Getenv, slog.New(slog.DiscardHandler)); err != nil {
		return err
	}
	if err := o.config.Check(); err != nil {
		return err
	}
	_, err = bind.Resolve("http", o.http, o.config.Certs != "" || o.config.Insecure)
	return err
}

func runNode(ctx context.Context, o *nodeOptions, kinds []grains.Implementation) error {
	config, watching := o.config, &o.watching
	flush, err := watching.exportTraces(ctx, config.Logger)
	if err != nil {
		return err
	}
	defer flush()
	// This port comes first, so that a clash over it disturbs no cluster.
	listener, err := listenHTTP(config, o.http, bind.Listen)
	if err != nil {
		return err
	}
	node, err := granary.Start(ctx, config, kinds...)
	if err != nil {
		if ctx.Err() != nil {
			err = nil // a signal asked for just this
		}
		return errors.Join(err, listener.Close())
	}
	log := config.Logger.With("node", node.Name())
	server := &http.Server{
		Handler: watching.handler(node), ReadTimeout: httpWait, WriteTimeout: httpWait,
		ErrorLog: complaints(log), MaxHeaderBytes: maxHTTPHeader,
	}
	failed := make(chan error, 1)
	go func() { failed <- serveHTTP(server, listener) }()
	log.Info("serving", "listen", node.Address(), "gossip", node.GossipAddress(), "http", listener.Addr().String())

	select {
	case <-ctx.Done():
	case err = <-failed:
		err = fmt.Errorf("serving HTTP: %w", err)
	case err = <-whenLost(node.Devices()):
	}
	// HTTP outlasts the node, so that /readyz reports the drain.
	return errors.Join(err, leave(context.WithoutCancel(ctx), node, o.stopTimeout, log), server.Close())
}

func newLogger(w io.Writer, level, format string) (*slog.Logger, error) {
	least, ok := map[string]zerolog.Level{
		"debug": zerolog.DebugLevel, "info": zerolog.InfoLevel, "warn": zerolog.WarnLevel, "error": zerolog.ErrorLevel,
	}[level]
	if !ok {
		return nil, fmt.Errorf("--log-level %q: want debug, info, warn or error", level)
	}
	w = zerolog.SyncWriter(w)
	switch format {
	case "text":
		w = consoleLog(w)
	case "json":
	default:
		return nil, fmt.Errorf("--log-format %q: want text or json", format)
	}
	return slog.New(zerolog.NewSlogHandler(zerolog.New(w).Level(least))), nil
}

// consoleLog turns lines of JSON into lines for people.
func consoleLog(w io.Writer) io.Writer {
	return zerolog.ConsoleWriter{Out: w, NoColor: true, TimeFormat: time.RFC3339}
}
