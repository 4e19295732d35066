package granary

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
	"github.com/granary/granary/internal/grains/host"
)

// A Client calls the grains of a cluster without being a member: it runs no
// grains, opens no port and needs no access to the store. It is a grains.Caller,
// and is safe for concurrent use.
type Client struct{ entrance }

// Connect reaches a cluster through the first of some nodes' listen addresses
// that answers. The client learns of the other nodes, and outlives that one. For a
// cluster that has certificates, use [ClientConfig.Connect].
func Connect(ctx context.Context, addresses ...string) (*Client, error) {
	return ClientConfig{}.Connect(ctx, addresses...)
}

// ClientConfig describes a client. The zero value suits a cluster without certificates.
type ClientConfig struct {
	// Certs is this client's directory from the certs command. With it, calls use
	// mutual TLS and go only to holders of a node's certificate. It is read again
	// for each new connection.
	Certs string
	// Logger hears of trouble with Certs after Connect. The default is slog.Default.
	Logger *slog.Logger
}

// Connect is [Connect] with these settings.
func (c ClientConfig) Connect(ctx context.Context, addresses ...string) (*Client, error) {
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
	return &Client{enter(router)}, nil
}

// Close ends the client's connections. Calls in flight fail with their outcome
// unknown. It may be called again.
func (c *Client) Close() error {
	c.router.Close()
	return nil
}

// An entrance is what nodes and clients have in common.
type entrance struct {
	origin
	router *route.Router
}

type origin = host.Origin

func enter(r *route.Router) entrance { return entrance{host.Outside(r), r} }

// Members lists the live nodes, oldest first.
func (e entrance) Members(ctx context.Context) ([]cluster.Member, error) {
	return e.router.Members(ctx)
}

// WaitForMembers returns once at least n nodes are live. A shard whose state is
// only in memory stays where it was first used, so wait before sending work.
func (e entrance) WaitForMembers(ctx context.Context, n int) error {
	return e.router.WaitForMembers(ctx, n)
}
