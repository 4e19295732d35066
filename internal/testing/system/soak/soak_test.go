//go:build soak && linux

package soak

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/granary/granary"
)

var duration = flag.Duration("for", 10*time.Minute, "how long the load lasts")

const (
	// A run has so many periods, of so many samples each.
	periods, samples = 5, 12
	// The last period may be above this one by a gauge's slack, or by this part.
	settled, growth = 2, 0.05

	mebibyte = 1 << 20
)

// A gauge is the samples of one figure. slack is the rise that chance can give it.
type gauge struct {
	name   string
	slack  float64
	values []float64
}

// judge compares medians, which a checkpoint in flight at a sample does not move.
func (g *gauge) judge(t *testing.T) {
	var medians []float64
	for period := range slices.Chunk(g.values, samples) {
		medians = append(medians, slices.Sorted(slices.Values(period))[len(period)/2])
	}
	t.Logf("%-22s %7.1f", g.name, medians)
	if from, to := medians[settled], medians[periods-1]; to-from > max(g.slack, from*growth) {
		t.Errorf("%s does not level off: it rose from %.1f to %.1f", g.name, from, to)
	}
}

// sample adds a value to each gauge. The store's log is left out: SQLite bounds and reuses it.
func (g *grid) sample(gauges []*gauge) ([]*gauge, error) {
	g.still.Lock()
	defer g.still.Unlock()
	next := 0
	add := func(name string, value, slack float64) {
		if next == len(gauges) {
			gauges = append(gauges, &gauge{name: name, slack: slack})
		}
		gauges[next].values = append(gauges[next].values, value)
		next++
	}
	for _, n := range g.nodes {
		u, err := n.usage()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", n.name, err)
		}
		add(n.name+" heap, MiB", u.Heap/mebibyte, 1)
		add(n.name+" resident, MiB", u.Resident/mebibyte, 8)
		add(n.name+" goroutines", u.Goroutines, 15)
		add(n.name+" file handles", u.Handles, 5)
	}
	store, err := os.Stat(filepath.Join(g.dir, "state.db"))
	if err != nil {
		return nil, err
	}
	add("store, MiB", float64(store.Size())/mebibyte, 0.25)
	return gauges, nil
}

// profile saves what go tool pprof -diff_base needs to find a leak.
func (g *grid) profile(ctx context.Context, period int) error {
	for _, n := range g.nodes {
		for _, name := range []string{"heap", "goroutine"} {
			data, err := n.get(ctx, "/debug/pprof/"+name)
			if err = errors.Join(err, os.WriteFile(filepath.Join(g.dir, fmt.Sprint(n.name, ".", name, period)), data, 0o600)); err != nil {
				return err
			}
		}
	}
	return nil
}

// repeat runs a load until stop is closed or a round fails.
func (g *grid) repeat(t *testing.T, l load, stop <-chan struct{}) {
	ticker := time.NewTicker(l.every)
	defer ticker.Stop()
	for round := 0; ; round++ {
		select {
		case <-stop:
			if t.Logf("%6d %s", round, l.name); round == 0 {
				t.Errorf("%s: none ran", l.name)
			}
			return
		case <-ticker.C:
		}
		g.still.RLock()
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		err := l.run(ctx, round)
		g.still.RUnlock()
		if cancel(); err != nil {
			t.Errorf("%s, round %d: %v", l.name, round, err)
			return
		}
	}
}

func TestNodesLevelOff(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, g := t.Context(), &grid{dir: t.ArtifactDir()}
	for _, name := range []string{"node1", "node2", "node3"} {
		g.nodes = append(g.nodes, startNode(t, g.dir, name))
	}
	var err error
	g.client, err = granary.Connect(ctx, g.nodes[0].Listen)
	must(err)
	defer g.client.Close()
	must(g.client.WaitForMembers(ctx, len(g.nodes)))
	g.lasting, err = openBank(ctx, g.client, "lasting", 0)
	must(err)
	g.expiring, err = openBank(ctx, g.client, "expiring", idle)
	must(err)

	var running sync.WaitGroup
	stopping := make(chan struct{})
	stop := sync.OnceFunc(func() {
		close(stopping)
		running.Wait()
	})
	defer stop()
	for _, l := range g.loads() {
		running.Go(func() { g.repeat(t, l, stopping) })
	}
	var gauges []*gauge
	ticker := time.NewTicker(*duration / (periods * samples))
	defer ticker.Stop()
	for period := range periods {
		for range samples {
			<-ticker.C
			if t.Failed() {
				return
			}
			gauges, err = g.sample(gauges)
			must(err)
		}
		must(g.profile(ctx, period+1))
	}
	stop()
	for _, gauge := range gauges {
		gauge.judge(t)
	}
	must(g.lasting.Drain(ctx))
	must(errors.Join(g.books.Audit(ctx, g.lasting.Read), g.lasting.Close(ctx), g.expiring.Close(ctx)))
}
