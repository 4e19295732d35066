package std_test

import (
	"context"
	"fmt"
	"log"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

func Example() {
	ctx := context.Background()
	device, err := actors.Open(ctx, "go", actors.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer device.Close(ctx)

	shops, sales := []int32{7, 3, 7, 9, 3, 7}, []float64{10, 2.5, 5, 40, 1, 20}
	groups, totals, count := make([]int32, len(shops)), make([]float64, len(shops)), []int{0}
	err = device.Run(ctx, std.SumByKey(memory.Host(groups), memory.Host(totals), memory.Host(count), memory.Host(shops), memory.Host(sales)))
	if err == nil {
		groups, totals = groups[:count[0]], totals[:count[0]]
		err = device.Run(ctx, std.SortByKeyDescending(memory.Host(totals), memory.Host(groups)))
	}
	fmt.Println(groups, totals, err)
	// Output: [9 7 3] [40 35 3.5] <nil>
}
