// Hoarder uses more grains than fit in its memory: hoarder DIR MEGABYTES GRAINS BYTES.
// With "pool" and "mailbox" for the last two, it fills those.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/messages"
)

// declare returns a kind whose grains fill BYTES with the number of their calls.
func declare(name string, parts ...grains.Part[*[]byte]) (*grains.Method[struct{}, byte], grains.Implementation) {
	kind := grains.NewKind(name)
	fill := grains.NewMethod[struct{}, byte](kind, "Fill")
	return fill, grains.Implement(kind, func(grains.Context) (*[]byte, error) { return new([]byte), nil },
		append(parts, grains.Handle(fill, func(state *[]byte, _ grains.Context, _ struct{}) (byte, error) {
			if *state == nil {
				*state = make([]byte, must(strconv.Atoi(os.Args[4])))
			}
			for i := range *state {
				(*state)[i]++
			}
			return (*state)[0], nil
		}))...)
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func main() {
	whole := func(state *[]byte) *[]byte { return state }
	eachCall, a := declare("each-call", grains.SaveAfterEachCall(whole))
	byHand, b := declare("by-hand", grains.SaveByHand(whole))
	unsaved, c := declare("unsaved")
	ctx := context.Background()
	config := granary.Config{DataDir: os.Args[1], MemoryLimit: int64(must(strconv.Atoi(os.Args[2]))) * 1e6, Devices: []string{"go"}, Lease: time.Minute}
	count, err := strconv.Atoi(os.Args[3])
	if err != nil {
		glut(ctx, config, os.Args[3:])
		return
	}
	node := must(granary.Start(ctx, config, a, b, c))

	for round, callers := range []int{64, max(count/4, 64)} {
		var all errgroup.Group
		all.SetLimit(callers)
		for i := range count {
			all.Go(func() error {
				got, err := []*grains.Method[struct{}, byte]{eachCall, byHand}[i%2].Call(ctx, node, strconv.Itoa(i), struct{}{})
				if int(got) != round+1 {
					return errors.Join(fmt.Errorf("grain %d counts %d in round %d", i, got, round+1), err)
				}
				return nil
			})
		}
		must(0, all.Wait())
	}
	for i := range count {
		brief, cancel := context.WithTimeout(ctx, 2*time.Second)
		_, err := unsaved.Call(brief, node, strconv.Itoa(i), struct{}{})
		if cancel(); errors.Is(err, messages.ErrFull) {
			fmt.Println("refused, and the first still counts", must(unsaved.Call(ctx, node, "0", struct{}{})))
			break
		}
	}
	must(0, node.Close(ctx))
}
