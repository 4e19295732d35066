package granary

import (
	"context"

	"github.com/granary/granary/client"
)

type (
	// A Client calls the grains of a cluster without being a member. See [client.Client].
	Client = client.Client
	// ClientConfig describes a client. The zero value suits a cluster without certificates.
	ClientConfig = client.Config
)

// Connect is [client.Connect]. A program that starts no node is much smaller if it
// imports package client in place of this one.
func Connect(ctx context.Context, addresses ...string) (*Client, error) {
	return client.Connect(ctx, addresses...)
}
