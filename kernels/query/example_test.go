package query_test

import (
	"context"
	"fmt"
	"log"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/kernels/query"
	"github.com/granary/granary/memory"
)

type Sale struct {
	Shop  int32
	Price float32
}

//granary:func
func Above(s Sale, least float32) bool { return s.Price > least }

//granary:func
func Shop(s Sale) int32 { return s.Shop }

//granary:func
func Price(s Sale) float32 { return s.Price }

//granary:func
func Total(g query.Group[int32, float32]) float32 { return g.Value }

func Example() {
	ctx := context.Background()
	device, err := actors.Open(ctx, "auto", actors.Options{})
	if err != nil {
		log.Fatal(err)
	}
	sales := query.From(memory.Host([]Sale{{7, 20}, {3, 45}, {7, 2}, {9, 12}, {7, 30}}))
	totals := query.SumBy(query.FilterWith(sales, AboveFunc, 10), ShopFunc, PriceFunc)
	fmt.Println(query.Take(query.OrderByDescending(totals, TotalFunc), 2).Collect(ctx, device))
	fmt.Println(device.Close(ctx))
	// Output:
	// [{7 50} {3 45}] <nil>
	// <nil>
}
