package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/granary/granary/examples/internal/grid"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/grains/remote"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// pageRank takes the graph with its edges reversed. Each device ranks a range of vertices,
// and nothing comes back here until the last round.
func pageRank(ctx context.Context, cluster grid.Cluster, g *graph, damping float64, iterations int) ([]float64, error) {
	devices, err := remote.OpenAll(ctx, cluster, gpu.Float64) // they end with the nodes
	if err != nil {
		return nil, err
	}
	n := len(g.ids)
	outward, result := make([]int32, n), make([]float64, n)
	for _, source := range g.targets {
		outward[source]++
	}
	setup := func(ctx context.Context, devices []*remote.Device) (remote.Body, error) {
		cuts := remote.Cuts(g.bounds(len(devices))[1:len(devices)]...)
		var failures [6]error
		var degrees *remote.Array[int32]
		var ranks, shares, stranded, allShares, allStranded *remote.Array[float64]
		degrees, failures[0] = remote.ArrayFrom(ctx, devices, outward, cuts)
		ranks, failures[1] = remote.ArrayFrom(ctx, devices, slices.Repeat([]float64{1 / float64(n)}, n), cuts)
		shares, failures[2] = remote.NewArray[float64](ctx, devices, n, cuts)
		stranded, failures[3] = remote.NewArray[float64](ctx, devices, n, cuts)
		allShares, failures[4] = remote.NewArray[float64](ctx, devices, n, remote.Replicated())
		allStranded, failures[5] = remote.NewArray[float64](ctx, devices, 1, remote.Replicated())
		if err := cmp.Or(failures[:]...); err != nil {
			return remote.Body{}, err
		}
		rank := make([]RankMsg, len(devices))
		for i, d := range devices {
			p := ranks.Part(i)
			starts, sources := g.rows(p.From, p.Own().Len())
			rank[i] = RankMsg{Over: kernels.Range(p.Own().Len()), Damping: damping, Shares: allShares.Part(i).Own(), Stranded: allStranded.Part(i).Own(), Ranks: p.Own()}
			rank[i].Starts, failures[0] = memory.From(ctx, d, starts)
			rank[i].Sources, failures[1] = memory.From(ctx, d, sources)
			if err := cmp.Or(failures[:]...); err != nil {
				return remote.Body{}, err
			}
		}
		return remote.Body{
			Step: []remote.Op{
				ranks.Launch(func(p remote.Part[float64]) kernels.Message {
					return ShareMsg{Over: kernels.Range(p.Own().Len()), Degrees: degrees.Part(p.Index).Own(), Ranks: p.Own(), Shares: shares.Part(p.Index).Own(), Stranded: stranded.Part(p.Index).Own()}
				}),
				shares.Gather(allShares),
				remote.AllReduce(allStranded, stranded, remote.Sum),
				ranks.Launch(func(p remote.Part[float64]) kernels.Message { return rank[p.Index] }),
			},
			State: []remote.State{ranks},
			Finish: func(ctx context.Context) error {
				if err := ranks.Read(ctx, result); err != nil {
					return err
				}
				for i, d := range devices {
					cluster.Did(grid.PlaceOf(d), rank[i].Sources.Len()*iterations)
				}
				return nil
			},
		}, nil
	}
	return result, remote.Loop{Steps: iterations, Setup: setup, OnProgress: func(p remote.Progress) { cluster.Progress(p.Done, iterations) }}.Run(ctx, devices)
}
