package main

import (
	"context"
	"fmt"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary/examples/internal/grid"
)

const (
	// maxPart is the most numbers in a call, be they rows or queries: 4 MiB.
	maxPart = 1 << 19
	// A batch has at most maxBatch queries and, unless it has only a few, at most
	// maxPairs distances in a shard and maxNeighbours in a reply.
	maxBatch      = 256
	maxPairs      = 1 << 21
	maxNeighbours = 1 << 15
)

// An index is the base, split among shards in runs of rows.
type index struct {
	cluster grid.Cluster
	k       int
	shares  []Share
}

func newIndex(ctx context.Context, cluster grid.Cluster, shardCount, k int, base *vectors) (*index, error) {
	rows := base.len()
	x := &index{cluster: cluster, k: min(k, rows), shares: make([]Share, min(shardCount, rows))}
	for i := range x.shares {
		from, to := rows*i/len(x.shares), rows*(i+1)/len(x.shares)
		x.shares[i] = Share{from, to - from, base.width}
	}
	return x, x.each(ctx, func(ctx context.Context, i int, s Share) error {
		values := base.values[s.First*s.Width:][:s.Rows*s.Width]
		for at := 0; at < len(values); at += maxPart {
			if _, err := Load.Call(ctx, cluster, strconv.Itoa(i), Part{s, at, values[at:min(at+maxPart, len(values))]}); err != nil {
				return err
			}
		}
		return nil
	})
}

// each calls all the shards at once, and fails if any does.
func (x *index) each(ctx context.Context, call func(context.Context, int, Share) error) error {
	calls, ctx := errgroup.WithContext(ctx)
	for i, s := range x.shares {
		calls.Go(func() error {
			if err := call(ctx, i, s); err != nil {
				return fmt.Errorf("no answer can be trusted without rows %d to %d of the base, so run the search again: %w", s.First, s.First+s.Rows-1, err)
			}
			return nil
		})
	}
	return calls.Wait()
}

func (x *index) batchSize() int {
	s := x.shares[0]
	return max(1, min(maxBatch, max(queryBlock, maxPairs/s.Rows/queryBlock*queryBlock), maxNeighbours/x.k, maxPart/s.Width))
}

// search answers a batch of queries by merging the nearest rows of every shard.
func (x *index) search(ctx context.Context, queries [][]float64, rows [][]int) error {
	answers := make([]Answers, len(x.shares))
	err := x.each(ctx, func(ctx context.Context, i int, s Share) (err error) {
		answers[i], err = Search.Call(ctx, x.cluster, strconv.Itoa(i), Queries{s, x.k, queries})
		return err
	})
	if err != nil {
		return err
	}
	for i, a := range answers {
		x.cluster.Did(a.Place, len(queries)*x.shares[i].Rows)
	}
	for query := range queries {
		var all []Neighbour
		for _, a := range answers {
			all = append(all, a.Nearest[query]...)
		}
		for _, n := range nearest(x.k, all) {
			rows[query] = append(rows[query], n.Row)
		}
	}
	return nil
}
