package main

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/granary/granary/examples/internal/grid"
	"github.com/granary/granary/gpu/opencl"
	"github.com/granary/granary/gpu/vulkan"
	"github.com/granary/granary/internal/testing/testenv"
)

const header = "type,strike,spot,dividend_yield,rate,years,vol\n"

// A transcript takes the nodes' logs and the report, from any goroutine.
type transcript struct {
	sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.Lock()
	defer t.Unlock()
	return t.text.Write(p)
}

func pricing(t *testing.T, stdin string, args ...string) (stdout, stderr string, err error) {
	var out, log transcript
	err = run(t.Context(), grid.NewCommand("pricing", "", strings.NewReader(stdin), &out, &log), args)
	return out.text.String(), log.text.String(), err
}

func need(t *testing.T, device string) {
	switch device {
	case "cpu":
		testenv.Program(t, "cc")
	case "opencl":
		testenv.Backend(t, opencl.Backend())
	case "vulkan":
		testenv.Lavapipe(t)
		testenv.Backend(t, vulkan.Backend())
	}
}

// mustPrice returns the prices, and the report's counts for a device's nodes.
func mustPrice(t *testing.T, stdin, device string, args ...string) (prices, counts []float64) {
	t.Helper()
	need(t, device)
	stdout, stderr, err := pricing(t, stdin, append(args, "--device", device)...)
	if err != nil {
		t.Fatal(err)
	}
	rows, ok := strings.CutPrefix(stdout, "row,price\n")
	if !ok {
		t.Fatalf("the output starts %.40q", stdout)
	}
	for line := range strings.Lines(rows) {
		prices = append(prices, number(t, strings.TrimPrefix(line, strconv.Itoa(len(prices)+1)+",")))
	}
	for _, m := range regexp.MustCompile(`(?m)^node-\d+ +`+device+`(?::\d+)? +(\d+)$`).FindAllStringSubmatch(stderr, -1) {
		counts = append(counts, number(t, m[1]))
	}
	return prices, counts
}

func number(t *testing.T, s string) float64 {
	x, err := strconv.ParseFloat(strings.TrimSpace(s), 64)
	if err != nil {
		t.Fatal(err)
	}
	return x
}

func onEachDevice(t *testing.T, test func(t *testing.T, device string)) {
	for _, device := range []string{"go", "cpu", "opencl", "vulkan"} {
		t.Run(device, func(t *testing.T) { test(t, device) })
	}
}

func TestHaugPrices(t *testing.T) {
	file := testenv.Data(t, "blackscholes", "haug_european.csv")
	content, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(bytes.NewReader(content)).ReadAll()
	if err != nil || len(rows) != 1+43 {
		t.Fatalf("read %d rows: %v", len(rows), err)
	}
	price, tolerance := slices.Index(rows[0], "price"), slices.Index(rows[0], "abs_tol")
	var first []float64
	onEachDevice(t, func(t *testing.T, device string) {
		for nodes, shares := range map[string][]float64{"1": {43}, "3": {14, 14, 15}} {
			prices, counts := mustPrice(t, "", device, "--nodes", nodes, file)
			if slices.Sort(counts); len(prices) != 43 || !slices.Equal(counts, shares) {
				t.Fatalf("%s nodes gave %d prices in shares of %v, want %v", nodes, len(prices), counts, shares)
			}
			for i, row := range rows[1:] {
				if !(math.Abs(prices[i]-number(t, row[price])) <= number(t, row[tolerance])) {
					t.Errorf("%s nodes: %v is priced at %v", nodes, row, prices[i])
				}
			}
			if first == nil {
				first = prices
			} else if !slices.Equal(prices, first) {
				t.Errorf("%s nodes: the bits differ from the first run's", nodes)
			}
		}
	})
}

func TestLimits(t *testing.T) {
	asset, cash := 100*math.Exp(-0.02), 90*math.Exp(-0.05)
	cases := []struct {
		option string
		want   float64
	}{
		{"call,90,100,0.02,0.05,0,0.2", 10}, // expiring now
		{"put,90,100,0.02,0.05,0,0.2", 0},
		{"PUT,110,100,0.02,0.05,-0,0.2", 10},
		{"put,100,100,0.02,0.05,0,0.2", 0},
		{"call,90,100,0.02,0.05,1,0", asset - cash}, // no volatility
		{"put,90,100,0.02,0.05,1,0", 0},
		{"call,100,100,0.05,0.05,1,0", 0},
		{"call,90,100,2%,5%,1,1e-320", asset - cash},
		{"call,90,100,0.02,0.05,1,1e200", asset}, // no end of it
		{"put,90,100,0.02,0.05,1,1e200", cash},
		{"call,0,100,0.02,0.05,1,0.2", asset}, // nothing to pay
		{"put,0,100,0.02,0.05,1,0.2", 0},
		{"call,90,0,0.02,0.05,1,0.2", 0}, // a worthless asset
		{"put,90,0,0.02,0.05,1,0.2", cash},
		{"put,0,0,0.02,0.05,1,0.2", 0},
		{"put,100,100,-0.01,-0.01,1,0.2", 100 * math.Exp(0.01) * math.Erf(0.1/math.Sqrt2)}, // negative rates
	}
	book := header
	for _, c := range cases {
		book += c.option + "\n"
	}
	onEachDevice(t, func(t *testing.T, device string) {
		prices, _ := mustPrice(t, book, device, "--nodes", "1", "-")
		for i, c := range cases {
			if !(math.Abs(prices[i]-c.want) <= 1e-14*c.want) || math.Signbit(prices[i]) {
				t.Errorf("%s is priced at %v, want %v", c.option, prices[i], c.want)
			}
		}
	})
}

func TestBadBooksPrintNoPrices(t *testing.T) {
	for option, want := range map[string]string{
		"swap,90,100,0,0.05,1,0.2":    `line 4: type "swap" is neither call nor put`,
		"call,-90,100,0,0.05,1,0.2":   `line 4: strike "-90" is negative`,
		"call,90,-1,0,0.05,1,0.2":     `line 4: spot "-1" is negative`,
		"call,90,100,0,0.05,-1,0.2":   `line 4: years "-1" is negative`,
		"call,90,100,0,0.05,1,-0.2":   `line 4: vol "-0.2" is negative`,
		"call,90,100,0,NaN,1,0.2":     `line 4: rate "NaN" is not a number`,
		"call,90,100,,0.05,1,0.2":     "line 4: dividend_yield is blank",
		"put,90,100,0,-5,1000000,0.2": "line 4: the price overflows",
	} {
		stdout, _, err := pricing(t, header+"call,90,100,0,0.05,1,0.2\n\n"+option, "--nodes", "1", "-")
		if err == nil || !strings.Contains(err.Error(), want) || stdout != "" {
			t.Errorf("%s: got %q and error %v, want only %q", option, stdout, err, want)
		}
	}
	if _, _, err := pricing(t, "", "--device", "abacus"); err == nil || !strings.Contains(err.Error(), "abacus") {
		t.Errorf("an unknown device gave %v", err)
	}
}

func TestSampleAndEmptyBook(t *testing.T) {
	// The first option is the textbook's: at the money, for a year, at 5% and 20% volatility.
	if prices, counts := mustPrice(t, "", "go"); math.Abs(prices[0]-10.4506) > 1e-4 || !slices.Equal(counts, []float64{4, 4, 4}) {
		t.Errorf("the sample gave %v in shares of %v", prices, counts)
	}
	if prices, counts := mustPrice(t, header, "go", "-"); len(prices) != 0 || !slices.Equal(counts, []float64{0, 0, 0}) {
		t.Errorf("an empty book gave %v in shares of %v", prices, counts)
	}
}

// Each row has its own price, so one out of place shows.
func TestAMillionRowsKeepTheirOrder(t *testing.T) {
	const rows = 1_000_000
	book := []byte(header)
	for i := range rows {
		book = fmt.Appendf(book, "call,%d,%d,0,0,1,1\n", i+1, i+1)
	}
	prices, counts := mustPrice(t, string(book), "cpu", "-")
	if len(prices) != rows || len(counts) != 3 || slices.Min(counts) < rows/3-100 {
		t.Fatalf("got %d prices in shares of %v", len(prices), counts)
	}
	atTheMoney := math.Erf(0.5 / math.Sqrt2)
	for i, got := range prices {
		if want := float64(i+1) * atTheMoney; !(math.Abs(got-want) <= 1e-14*want) {
			t.Fatalf("row %d is priced at %v, want %v", i+1, got, want)
		}
	}
}
