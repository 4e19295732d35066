// Pricing prices a book of European options on a cluster. It splits the book
// over grains, and each grain runs a Black-Scholes kernel on its node's device.
//
//	go run ./examples/pricing [--nodes 3] [--device auto] [--greeks] [FILE]
//
// FILE is a CSV, perhaps gzipped, with the columns type (call or put), strike,
// spot, dividend_yield, rate, years and vol. Yield, rate and vol are yearly
// fractions (0.05 or 5%), and yield and rate compound continuously. "-" reads
// standard input, and no file prices a small sample.
//
// It prints row,price for each option, and on standard error how many options
// each node and device priced. --greeks adds the columns delta, vega, theta and rho:
// the price's derivatives by the spot, the vol, the passing of a year, and the rate.
package main

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary/examples/internal/grid"
	"github.com/granary/granary/examples/internal/table"
	"github.com/granary/granary/grains"
)

//go:embed sample.csv
var sample string

// maxBatch makes a call about 450 KB, which is enough to hide what a call costs.
const maxBatch = 8192

func main() { grid.Main("pricing", "[FILE]", run) }

func run(ctx context.Context, c *grid.Command, args []string) error {
	greeks := c.Bool("greeks", false, "also print each option's delta, vega, theta and rho")
	files, err := c.Parse(args)
	if err != nil {
		return err
	}
	var text *table.Text
	switch len(files) {
	case 0:
		text, err = table.NewText("the sample", strings.NewReader(sample))
	case 1:
		text, err = table.Open(files[0], c.Stdin)
	default:
		err = fmt.Errorf("got %d files, %q: want one book", len(files), files)
	}
	if err != nil {
		return err
	}
	defer text.Close()
	b, err := readBook(text)
	if err != nil {
		return err
	}
	return c.Run(ctx, "options", func(ctx context.Context, cluster grid.Cluster) error {
		method, header := Price, "row,price"
		if *greeks {
			method, header = PriceWithGreeks, "row,price,delta,vega,theta,rho"
		}
		batches, err := priceAll(ctx, cluster, c.Nodes, method, b.Options)
		if err != nil {
			return err
		}
		return b.write(c.Stdout, header, batches)
	}, pricers)
}

// priceAll sends equal batches to some pricers, which the cluster spreads over its nodes.
func priceAll(ctx context.Context, cluster grid.Cluster, pricerCount int, method *grains.Method[Options, Prices], options Options) ([]Prices, error) {
	n := len(options.Side)
	batches := (n/(maxBatch*pricerCount) + 1) * pricerCount
	replies := make([]Prices, batches)
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(2 * pricerCount) // one batch travels while another is priced
	for i := range batches {
		calls.Go(func() (err error) {
			replies[i], err = method.Call(ctx, cluster, strconv.Itoa(i%pricerCount), options.slice(n*i/batches, n*(i+1)/batches))
			if err == nil {
				cluster.Did(replies[i].Place, len(replies[i].Values))
			}
			return err
		})
	}
	return replies, calls.Wait()
}
