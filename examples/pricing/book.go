package main

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/granary/granary/examples/internal/table"
)

// Options holds a column for each term, so that the kernel's SIMD lanes read neighbours.
type Options struct {
	Side, Strike, Spot, Yield, Rate, Years, Vol []float64
}

func (o Options) slice(i, j int) Options {
	return Options{o.Side[i:j], o.Strike[i:j], o.Spot[i:j], o.Yield[i:j], o.Rate[i:j], o.Years[i:j], o.Vol[i:j]}
}

// A book is the options of a file.
type book struct {
	Options
	file  string
	lines []int // where each option is in the file
}

func readBook(text *table.Text) (*book, error) {
	const kind, strike, spot, yield, rate, years, vol = 0, 1, 2, 3, 4, 5, 6
	r, err := table.NewReader(text, "type", "strike", "spot", "dividend_yield", "rate", "years", "vol")
	if err != nil {
		return nil, err
	}
	amount := func(column int) float64 {
		x := r.Float(column)
		if x < 0 {
			r.Reject(column, "is negative: want zero or more")
		}
		return math.Abs(x) // -0 is 0
	}
	b := &book{file: text.Name}
	for r.Next() {
		b.lines = append(b.lines, r.Line())
		side := 1.0
		if strings.EqualFold(r.Text(kind), "put") {
			side = -1
		} else if !strings.EqualFold(r.Text(kind), "call") {
			r.Reject(kind, "is neither call nor put: mend it, or remove the row if it is not an option")
		}
		b.Side = append(b.Side, side)
		b.Strike = append(b.Strike, amount(strike))
		b.Spot = append(b.Spot, amount(spot))
		b.Yield = append(b.Yield, r.Float(yield)) // yields and rates can be negative
		b.Rate = append(b.Rate, r.Float(rate))
		b.Years = append(b.Years, amount(years))
		b.Vol = append(b.Vol, amount(vol))
	}
	return b, r.Err()
}

// write writes all the prices or none.
func (b *book) write(out io.Writer, header string, batches []Prices) error {
	var prices []float64
	var greeks []Greeks
	for _, batch := range batches {
		prices, greeks = append(prices, batch.Values...), append(greeks, batch.Greeks...)
	}
	for i, p := range prices {
		if math.IsNaN(p) || math.IsInf(p, 0) {
			return fmt.Errorf("%s: line %d: the price overflows a float64: check rate, dividend_yield and years (5%% is 0.05)", b.file, b.lines[i])
		}
	}
	w := bufio.NewWriter(out)
	fmt.Fprintln(w, header)
	for i, p := range prices {
		line, numbers := strconv.AppendInt(w.AvailableBuffer(), int64(i+1), 10), []float64{p}
		if len(greeks) > 0 {
			numbers = append(numbers, greeks[i].Delta, greeks[i].Vega, greeks[i].Theta, greeks[i].Rho)
		}
		for _, x := range numbers {
			line = strconv.AppendFloat(append(line, ','), x, 'g', -1, 64)
		}
		_, _ = w.Write(append(line, '\n')) // Flush reports a failure
	}
	return w.Flush()
}
