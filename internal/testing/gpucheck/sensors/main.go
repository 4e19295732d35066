// Command sensors checks a card's readings. It is a program of its own because it
// alone needs cgo, and a second build of the tests would not fit in the bundle.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/gpu/cuda"
)

func main() {
	id := flag.String("device", "cuda", "the card's id, or cuda for the best")
	flag.Parse()
	if err := check(context.Background(), *id); err != nil {
		fmt.Fprintln(os.Stderr, "sensors:", err)
		os.Exit(1)
	}
}

func check(ctx context.Context, id string) error {
	cards, err := cuda.Backend().Devices(ctx)
	if err != nil {
		return err
	}
	if id == "cuda" {
		id = cards[0].ID
	}
	d, err := cuda.Backend().Open(ctx, id, gpu.Options{})
	if err != nil {
		return err
	}
	r, err := d.(gpu.Sensor).Sense(ctx)
	fmt.Printf("device: %+v\n", r)
	if err == nil && (r.Celsius < 1 || r.Celsius > 120 || r.Load > 1) {
		err = errors.New("the readings are not those of a working card")
	}
	return errors.Join(err, d.Close())
}
