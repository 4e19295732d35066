package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
)

// closedForms returns the textbook's price, delta, vega, theta and rho.
func closedForms(side, strike, spot, yield, rate, years, vol float64) []float64 {
	cdf := func(x float64) float64 { return math.Erfc(-x/math.Sqrt2) / 2 }
	d1 := (math.Log(spot/strike) + (rate-yield+vol*vol/2)*years) / (vol * math.Sqrt(years))
	d2 := d1 - vol*math.Sqrt(years)
	asset, cash := spot*math.Exp(-yield*years)*cdf(side*d1), strike*math.Exp(-rate*years)*cdf(side*d2)
	vega := spot * math.Exp(-yield*years) * math.Exp(-d1*d1/2) / math.Sqrt(2*math.Pi) * math.Sqrt(years)
	return []float64{side * (asset - cash), side * asset / spot, vega, -vega*vol/(2*years) + side*(yield*asset-rate*cash), side * years * cash}
}

func TestTheGreeksAreTheClosedForms(t *testing.T) {
	// At expiry, or with no vol, an option is its payoff, and its formula 0/0 is on a branch that is not taken.
	book := header + "call,95,100,0,0.05,0,0.2\nput,95,100,0,0.05,0,0.2\nput,110,100,0,0,2,0\n"
	want := [][]float64{{5, 1, 0, -0.05 * 95, 0}, {0, 0, 0, 0, 0}, {10, -1, 0, 0, -220}}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 200 {
		side, strike, spot := float64(1-i%2*2), 50+100*random.Float64(), 50+100*random.Float64()
		yield, rate, years, vol := 0.05*random.Float64(), 0.1*random.Float64()-0.02, 0.05+3*random.Float64(), 0.05+0.6*random.Float64()
		book += fmt.Sprintf("%s,%v,%v,%v,%v,%v,%v\n", []string{"call", "put"}[i%2], strike, spot, yield, rate, years, vol)
		want = append(want, closedForms(side, strike, spot, yield, rate, years, vol))
	}
	onEachDevice(t, func(t *testing.T, device string) {
		need(t, device)
		stdout, _, err := pricing(t, book, "--greeks", "--nodes", "2", "--device", device, "-")
		lines := strings.Split(strings.TrimSpace(stdout), "\n")
		if err != nil || len(lines) != 1+len(want) || lines[0] != "row,price,delta,vega,theta,rho" {
			t.Fatalf("the output starts %.80q: %v", stdout, err)
		}
		for i, row := range want {
			got := strings.Split(lines[i+1], ",")[1:]
			for j, x := range row {
				if !(math.Abs(number(t, got[j])-x) <= 1e-11*(1+math.Abs(x))) {
					t.Fatalf("row %d is %v, want %v", i+1, got, row)
				}
			}
		}
	})
}
