package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/messages"
)

// glut fills a node's pool and a mailbox, in the order given, until each is refused. The
// buffers are written last, so until then the system knows nothing of them.
func glut(ctx context.Context, config granary.Config, order []string) {
	const piece = 1 << 20
	kind, release := grains.NewKind("stuck"), make(chan struct{})
	take := grains.NewMethod[[]byte, struct{}](kind, "Take")
	node := must(granary.Start(ctx, config, grains.Implement(kind, func(grains.Context) (int, error) { return 0, nil },
		grains.Handle(take, func(int, grains.Context, []byte) (struct{}, error) { return <-release, nil }))))
	var buffers []*memory.Buffer[byte]
	data := make([]byte, piece)
	for _, what := range order {
		pieces, err := -1, error(nil)
		for ; err == nil; pieces++ {
			brief, cancel := context.WithTimeout(ctx, time.Second)
			var b *memory.Buffer[byte]
			if what == "mailbox" {
				err = take.Tell(brief, node, "", data)
			} else if b, err = memory.New[byte](ctx, node.Devices()[0], piece); err == nil {
				buffers = append(buffers, b)
			}
			cancel()
		}
		if !errors.Is(err, messages.ErrFull) && !errors.Is(err, gpu.ErrOutOfMemory) {
			must(0, err)
		}
		fmt.Println(what, pieces)
	}
	for _, b := range buffers {
		must(0, b.Write(ctx, data))
	}
	close(release)
	must(0, node.Close(ctx))
}
