package kmath_test

import (
	"math"
	"slices"
	"testing"

	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/kernels/kmath"
)

func TestPhiloxKnownAnswers(t *testing.T) {
	counters, keys, answers := testenv.Philox(t)
	for i, want := range answers {
		if got := kmath.Philox(counters[i], keys[i]); got != want {
			t.Errorf("Philox(%x, %x) = %x, want %x", counters[i], keys[i], got, want)
		}
	}
}

func TestUniformIsTheTopOfPhilox(t *testing.T) {
	w := kmath.Philox([4]uint32{3, 4, 0, 0}, [2]uint32{1, 2})
	const seed, counter = 2<<32 | 1, 4<<32 | 3
	if got, want := kmath.Uniform[float32](seed, counter), float32(w[0]>>9)/(1<<23); got != want {
		t.Errorf("float32: got %v, want %v", got, want)
	}
	if got, want := kmath.Uniform[float64](seed, counter), float64(uint64(w[0])<<20|uint64(w[1]>>12))/(1<<52); got != want {
		t.Errorf("float64: got %v, want %v", got, want)
	}
}

func TestDistributions(t *testing.T) {
	distributions[float32](t)
	distributions[float64](t)
}

func distributions[T kmath.Float](t *testing.T) {
	const n = 40000
	normal := func(z T) float64 { return math.Erfc(-float64(z)/math.Sqrt2) / 2 }
	for name, rank := range map[string]func(i uint64) float64{
		"Uniform":         func(i uint64) float64 { return float64(kmath.Uniform[T](1, i)) },
		"Uniform by seed": func(i uint64) float64 { return float64(kmath.Uniform[T](i, 1)) },
		"Normal":          func(i uint64) float64 { return normal(kmath.Normal[T](1, i)) },
		"the sum of a pair": func(i uint64) float64 { // has variance 2 only if they are uncorrelated
			a, b := kmath.NormalPair[T](1, i)
			return normal((a + b) / math.Sqrt2)
		},
	} {
		ranks := make([]float64, n)
		for i := range ranks {
			ranks[i] = rank(uint64(i))
		}
		slices.Sort(ranks)
		distance := 0.0
		for i, p := range ranks {
			distance = max(distance, math.Abs(p-(float64(i)+0.5)/n))
		}
		// Kolmogorov and Smirnov's test, at one in a thousand.
		if limit := 1.95 / math.Sqrt(n); !(distance < limit) {
			t.Errorf("%s[%T] is %.4f from its distribution, limit %.4f", name, T(0), distance, limit)
		}
	}
}
