package granary_test

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	"github.com/granary/granary"
	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/messages"
)

// A lost lease takes the shards with it, so the node is left as empty as by success.
func TestLosingTheLeaseWhileLeavingIsAnError(t *testing.T) {
	for name, leave := range map[string]func(*granary.Node, context.Context) error{"Drain": (*granary.Node).Drain, "Close": (*granary.Node).Close} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, url := t.Context(), "sqlite:"+filepath.Join(t.TempDir(), "state.db")
			running := make(chan struct{}, 2)
			j := newJob("stuck", func(c grains.Context, _ int) error {
				running <- struct{}{}
				<-c.Done()
				return nil
			}, grains.Shards(1))
			start := func() *granary.Node {
				node, err := granary.Start(ctx, granary.Config{Store: url, Devices: []string{"go"}}, j.code)
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(func() { _ = node.Close(context.WithoutCancel(ctx)) }) // the test has the error that matters
				return node
			}
			node := start()
			if err := errors.Join(j.Tell(ctx, node, "key", 1), j.Tell(ctx, node, "key", 2)); err != nil {
				t.Fatal(err)
			}
			<-running
			start()
			left := make(chan error, 1)
			go func() { left <- leave(node, ctx) }()
			soon(t, "the node starts to leave", func() bool { return errors.Is(node.Ready(), messages.ErrClosed) })

			s, err := store.Open(ctx, url)
			if err != nil {
				t.Fatal(err)
			}
			defer s.Close()
			view, err := s.Read(ctx, store.ShardID{})
			if err == nil {
				err = s.Release(ctx, view.Leases[0].ID)
			}
			if err != nil {
				t.Fatal(err)
			}
			if err := <-left; !errors.Is(err, messages.ErrNodeLost) {
				t.Errorf("with a tell lost, the error is %v", err)
			}
			if err := leave(node, ctx); !errors.Is(err, messages.ErrNodeLost) {
				t.Errorf("the second time, the error is %v", err)
			}
		})
	}
}
