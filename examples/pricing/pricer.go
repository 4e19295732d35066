package main

import (
	"slices"

	"github.com/granary/granary/examples/internal/grid"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// The contract. There are few pricers and each is busy, so each is placed by itself.
var (
	Pricer          = grains.NewKind("pricer", grains.Needs(gpu.Float64), grains.ShardPerKey())
	Price           = grains.NewMethod[Options, Prices](Pricer, "Price")
	PriceWithGreeks = grains.NewMethod[Options, Prices](Pricer, "PriceWithGreeks")
)

// Prices answers Options, in the same order.
type Prices struct {
	Values []float64
	Greeks []Greeks // if they were asked for
	Place  grid.Place
}

// Greeks are a price's derivatives by the spot, the vol, the passing of time, and the rate.
type Greeks struct{ Delta, Vega, Theta, Rho float64 }

var pricers = grains.Implement(Pricer, newPricer, grains.Handle(Price, (*pricer).price), grains.Handle(PriceWithGreeks, (*pricer).priceWithGreeks))

// A pricer prices batches of options on its node's device.
type pricer struct{ place grid.Place }

func newPricer(c grains.Context) (*pricer, error) { return &pricer{grid.Here(c)}, nil }

func (p *pricer) price(c grains.Context, o Options) (Prices, error) {
	values := make([]float64, len(o.Side))
	err := c.Device().Run(c, o.launch(values))
	return Prices{Values: values, Place: p.place}, err
}

// priceWithGreeks takes the gradient of the sum of the prices. Each option has inputs of its own, so that has the Greeks of all.
func (p *pricer) priceWithGreeks(c grains.Context, o Options) (Prices, error) {
	n := len(o.Side)
	values, bySpot, byVol, byYears, byRate := make([]float64, n), make([]float64, n), make([]float64, n), make([]float64, n), make([]float64, n)
	err := c.Device().Run(c, BlackScholesGradMsg{
		Launch:    o.launch(values),
		Weights:   BlackScholesFloats{Price: memory.Host(slices.Repeat([]float64{1}, n))},
		Gradients: BlackScholesFloats{Spot: memory.Host(bySpot), Vol: memory.Host(byVol), Years: memory.Host(byYears), Rate: memory.Host(byRate)},
	})
	greeks := make([]Greeks, n)
	for i := range greeks {
		greeks[i] = Greeks{Delta: bySpot[i], Vega: byVol[i], Theta: 0 - byYears[i], Rho: byRate[i]} // a minus alone would make -0
	}
	return Prices{values, greeks, p.place}, err
}

func (o Options) launch(values []float64) BlackScholesMsg {
	return BlackScholesMsg{
		Over:   kernels.Range(len(values)),
		Side:   memory.Host(o.Side),
		Strike: memory.Host(o.Strike),
		Spot:   memory.Host(o.Spot),
		Yield:  memory.Host(o.Yield),
		Rate:   memory.Host(o.Rate),
		Years:  memory.Host(o.Years),
		Vol:    memory.Host(o.Vol),
		Price:  memory.Host(values),
	}
}
