// Package client reaches a cluster from a program that is not one of its nodes.
//
// It links no store, gossip, actor system or telemetry exporter, and neither do the
// packages that take a [Client]: grains, jobs, remote and rings. So such a program is
// much smaller than one that imports package granary.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/granary/granary/cluster"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/cluster/trust"
	"github.com/granary/granary/internal/grains/contract"
)

// A Client calls the grains of a cluster without being a member: it runs no
// grains, opens no port and needs no access to the store. It is a grains.Caller,
// and is safe for concurrent use.
type Client struct{ endpoint }

// Connect reaches a cluster through the first of some nodes' listen addresses
// that answers. The client learns of the other nodes, and outlives that one. For a
// cluster that has certificates, use [Config.Connect].
func Connect(ctx context.Context, addresses ...string) (*Client, error) {
	return Config{}.Connect(ctx, addresses...)
}

// Config describes a client. The zero value suits a cluster without certificates.
type Config struct {
	// Certs is this client's directory from the certs command. With it, calls use
	// mutual TLS and go only to holders of a node's certificate. It is read again
	// for each new connection.
	Certs string
	// Logger hears of trouble with Certs after Connect. The default is slog.Default.
	Logger *slog.Logger
}

// Connect is [Connect] with these settings.
func (c Config) Connect(ctx context.Context, addresses ...string) (*Client, error) {
	if len(addresses) == 0 {
		return nil, errors.New("there is nothing to connect to: give a node's listen address")
	}
	for _, address := range addresses {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return nil, fmt.Errorf("cannot connect to %q: want a node's listen address as host:port", address)
		}
	}
	id, err := trust.Load(c.Certs, trust.Client, cmp.Or(c.Logger, slog.Default()))
	if err != nil {
		return nil, err
	}
	router, err := route.Connect(ctx, addresses, id)
	if err != nil {
		return nil, fmt.Errorf("cannot connect; is this a running node's listen address, and do both sides or neither have Certs (--certs)? %w", err)
	}
	return &Client{endpoint{contract.Outside(router), router}}, nil
}

// Close ends the client's connections. Calls in flight fail with their outcome
// unknown. It may be called again.
func (c *Client) Close() error {
	c.router.Close()
	return nil
}

// An endpoint makes a Client a grains.Caller.
type endpoint struct {
	origin
	router *route.Router
}

type origin = contract.Origin

// Members lists the live nodes, oldest first.
func (e endpoint) Members(ctx context.Context) ([]cluster.Member, error) {
	return e.router.Members(ctx)
}

// WaitForMembers returns once at least n nodes are live. A shard whose state is
// only in memory stays where it was first used, so wait before sending work.
func (e endpoint) WaitForMembers(ctx context.Context, n int) error {
	return e.router.WaitForMembers(ctx, n)
}
