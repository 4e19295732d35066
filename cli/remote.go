package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/granary/granary"
	"github.com/granary/granary/grains/remote"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/messages"
)

// runOnCluster launches a kernel on the node at an address or, if that one cannot
// run it, on the oldest member that can. Any other failure is final.
func runOnCluster(ctx context.Context, config granary.ClientConfig, address, device string, m kernels.Message) error {
	client, err := config.Connect(ctx, address)
	if err != nil {
		return err
	}
	defer client.Close()
	members, err := client.Members(ctx)
	if err != nil {
		return err
	}
	type place struct{ address, device string }
	var places []place
	for _, member := range members {
		var here []place
		for _, d := range member.Devices {
			if !member.Draining && (device == "auto" || device == d.ID || device == d.Backend) {
				here = append(here, place{member.Address, d.ID})
			}
		}
		if member.Address == address {
			places = slices.Insert(places, 0, here...)
		} else {
			places = append(places, here...)
		}
	}
	err = fmt.Errorf("no serving node of the cluster at %s has device %q; the members command lists what they have", address, device)
	for i, p := range places {
		d, failure := remote.Open(ctx, client, p.address, p.device)
		if failure == nil {
			if failure = d.Run(ctx, m); !errors.Is(failure, messages.ErrUnmetNeed) {
				return failure // the node frees the rest when the client closes
			}
		}
		if i == 0 || ctx.Err() != nil {
			err = fmt.Errorf("no device of the cluster can run it; at %s: %w", p.address, failure)
		}
	}
	return err
}
