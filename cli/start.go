package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/granary/granary"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/internal/cluster/bind"
	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/grains/host"
)

const (
	defaultListen = "127.0.0.1:7410"
	defaultGossip = "127.0.0.1:7411"
	defaultHTTP   = "127.0.0.1:7412"

	// httpWait bounds reading one request, writing its answer, and idling after it.
	httpWait = 10 * time.Second
)

func startCommand(kinds []grains.Implementation) *cobra.Command {
	var config granary.Config
	var httpAddress, logLevel, logFormat string
	cmd := &cobra.Command{
		Use:   "start",
		Short: "Run a node until it gets SIGTERM or SIGINT",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if config.Logger, err = newLogger(cmd.ErrOrStderr(), logLevel, logFormat); err != nil {
				return err
			}
			return runNode(cmd.Context(), config, httpAddress, kinds)
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&config.DataDir, "data-dir", "granary-data", "directory for the node's files")
	f.StringVar(&config.Store, "store", "", "sqlite:PATH or postgres://USER@HOST/DATABASE, the same on every node (default sqlite:DATA-DIR/state.db)")
	f.StringVar(&config.Listen, "listen", defaultListen, "address for calls from nodes and clients")
	f.StringVar(&config.Gossip, "gossip", defaultGossip, "address for membership, TCP and UDP")
	f.StringVar(&httpAddress, "http", defaultHTTP, "address for /healthz, /readyz and /metrics")
	f.StringSliceVar(&config.Join, "join", nil, "gossip address of another node; may be repeated")
	f.StringSliceVar(&config.Devices, "device", []string{"auto"}, "device to open: an id, a back end or auto; may be repeated")
	f.StringToStringVar(&config.Labels, "label", nil, "NAME=VALUE that kinds may need; may be repeated")
	f.StringVar(&config.Name, "name", "", "the node's name (default node- and random letters)")
	f.StringVar(&config.Advertise, "advertise", "", "IP address at which others reach this node (default the one bound)")
	f.StringVar(&config.Certs, "certs", "", "this node's directory from the certs command: mutual TLS and encrypted gossip")
	f.BoolVar(&config.AllowRaw, "allow-raw", false, "let callers run raw CUDA C, PTX and OpenCL C, which can read and damage the node's memory")
	f.BoolVar(&config.Insecure, "insecure", false, "allow addresses off loopback with no encryption or authentication")
	f.DurationVar(&config.Lease, "lease", mesh.DefaultTerm, "how long a silent node keeps its shards")
	f.DurationVar(&config.CallTimeout, "call-timeout", mesh.DefaultPatience, "deadline of a grain's calls when they have none")
	f.Int64Var(&config.QueueLimit, "queue-limit", host.DefaultQueueLimit, "bytes of messages in all mailboxes, beyond which senders wait")
	f.StringVar(&logLevel, "log-level", "info", "debug, info, warn or error")
	f.StringVar(&logFormat, "log-format", "text", "text or json")
	return cmd
}

func runNode(ctx context.Context, config granary.Config, httpAddress string, kinds []grains.Implementation) error {
	// This port comes first, so that a clash over it disturbs no cluster.
	listener, err := listenHTTP(config, httpAddress, bind.Listen)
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
		Handler: monitor(node), ReadTimeout: httpWait, WriteTimeout: httpWait,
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
	log.Info("leaving")
	// HTTP outlasts the node, so that /readyz reports the drain.
	return errors.Join(err, node.Close(context.WithoutCancel(ctx)), server.Close())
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
		w = zerolog.ConsoleWriter{Out: w, NoColor: true, TimeFormat: time.RFC3339}
	case "json":
	default:
		return nil, fmt.Errorf("--log-format %q: want text or json", format)
	}
	return slog.New(zerolog.NewSlogHandler(zerolog.New(w).Level(least))), nil
}
