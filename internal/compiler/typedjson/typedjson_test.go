package typedjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/granary/granary/internal/base/utf"
	"github.com/granary/granary/internal/launch/pool"
)

const declarations = `package p
type Base struct{ id uint16 }
type Body struct {
	Alive bool
	Base
	_   int8
	Pos [2]float32
	größe int64
}
`

// paramsOf takes a list of parameters in Go's syntax.
func paramsOf(t testing.TB, list string) (params []Param) {
	t.Helper()
	fset := token.NewFileSet()
	file, err := parser.ParseFile(fset, "p.go", declarations+"func F("+list+") {}", 0)
	if err != nil {
		t.Fatal(err)
	}
	pkg, err := new(types.Config).Check("p", fset, []*ast.File{file}, nil)
	if err != nil {
		t.Fatal(err)
	}
	for v := range pkg.Scope().Lookup("F").(*types.Func).Signature().Params().Variables() {
		p, goType := Param{Name: v.Name()}, v.Type()
		if slice, ok := goType.(*types.Slice); ok {
			p.Slice, goType = true, slice.Elem()
		}
		if p.Type, err = For(goType); err != nil {
			t.Fatal(err)
		}
		params = append(params, p)
	}
	return params
}

func roundTrip(params []Param, text string) (string, error) {
	args, err := DecodeArgs([]byte(text), params, 1<<20)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = WriteSlices(&out, params, args)
	return strings.TrimSuffix(out.String(), "\n"), err
}

func TestValuesSurvive(t *testing.T) {
	for _, c := range []struct{ params, in, out string }{
		{"v []int64", `{"v":[-9223372036854775808,9223372036854775807,9007199254740993]}`, ""},
		{"v []uint64", `{"v":[18446744073709551615,0]}`, ""},
		{"v []uint8", `{"v":[0,255]}`, ""},
		{"v []int8", `{"v":[-128,127,-0]}`, `{"v":[-128,127,0]}`},
		{"v []int", `{"v":[2.0,1e6,1.5E+1,100e-2,0e99,9.007199254740993e15]}`, `{"v":[2,1000000,15,1,0,9007199254740993]}`},
		{"v []float32", `{"v":[0.1,-0,"NaN","+Inf","-Inf",1e-45,3.4028235e+38,0.000001,1e-7]}`, ""},
		{"v []float32", `{"v":[1.00000005960464477539062500001]}`, `{"v":[1.0000001]}`}, // 1 if rounded twice
		{"v []float64", `{"v":[0.1,-0,5e-324,1.7976931348623157e+308,1e+21,"NaN"]}`, ""},
		{"v []float64", `{"\u0076":["\u002bInf"]}`, `{"v":["+Inf"]}`},
		{"v [][2]bool", `{"v":[[true,false]]}`, ""},
		{"v []Body", `{"v":[{"Alive":true,"Base":{"id":7},"Pos":[1,2.5],"größe":-1}]}`, ""},
		{"v []Base, a int, w []int", " {\r\n\"w\" : [ ] , \"a\":1, \"v\":{ \"len\": 2 } }\n", `{"v":[{"id":0},{"id":0}],"w":[]}`},
		{"_ int, _ []int", `{}`, ""},
	} {
		if c.out == "" {
			c.out = c.in
		}
		if got, err := roundTrip(paramsOf(t, c.params), c.in); got != c.out || err != nil {
			t.Errorf("%s gave %s, %v; want %s", c.in, got, err, c.out)
		}
	}
}

func TestLayoutIsGos(t *testing.T) {
	type body struct {
		alive bool
		id    uint16
		_     int8
		pos   [2]float32
		size  int64
	}
	layout, got := paramsOf(t, "b Body")[0].Type, []body{{id: 99}}
	if err := layout.Decode("b", []byte(`{"größe":-4,"Pos":[2,3],"Base":{"id":1},"Alive":true}`), pool.Bytes(got)); err != nil {
		t.Fatal(err)
	}
	if want := (body{alive: true, id: 1, pos: [2]float32{2, 3}, size: -4}); got[0] != want || layout.Size() != pool.SizeOf[body]() {
		t.Errorf("got %v in %d bytes", got[0], layout.Size())
	}
	for offset, want := range map[int]string{0: ".Alive", 1: "", 3: ".Base.id", 4: "", 13: ".Pos[1]", 23: ".größe"} {
		if path, leaf := layout.At(offset); path != want || (leaf == nil) != (want == "") {
			t.Errorf("byte %d is in %q, want %q", offset, path, want)
		}
	}
	if err := layout.Decode("message", []byte(`{"Pos":[2,true]}`), pool.Bytes(got)); err == nil || !strings.HasPrefix(err.Error(), "message.Pos[1]: ") {
		t.Errorf("got %v", err)
	}
	if _, err := For(types.NewArray(types.Typ[types.String], 2)); err == nil {
		t.Error("strings have a layout")
	}
}

func TestErrorsNameThePlace(t *testing.T) {
	for _, c := range []struct{ params, in, want string }{
		{"a, b int", `{"a":1}`, "b: this parameter is missing; give a, b"},
		{"a int", `{"A":1}`, `unknown parameter "A"; give a`},
		{"", `{"a":1}`, "there are no parameters"},
		{"a int", `{"a":1,"a":1}`, "a: this parameter is given twice"},
		{"a int8", `{"a":128}`, "a: 128 is out of range for int8, which holds -128 to 127"},
		{"a uint", `{"a":-1}`, "a: -1 is out of range for uint"},
		{"a uint64", `{"a":18446744073709551616}`, "out of range for uint64"},
		{"a int64", `{"a":1e999999999999}`, "out of range for int64"},
		{"a int", `{"a":1.5}`, "a: want a whole number for int, found 1.5"},
		{"a int", `{"a":"1"}`, `found "1"`},
		{"a int", `{"a":010}`, "found 010"},
		{"a bool", `{"a":1}`, "a: want true or false"},
		{"a float32", `{"a":1e39}`, "a: 1e39 is out of range for float32"},
		{"a float32", `{"a":NaN}`, "with the quotes), found NaN"},
		{"a float64", `{"a":0x10}`, "found 0x10"},
		{"a float64", `{"a":1,5}`, "want the name of a parameter in double quotes, found 5"},
		{"a [2]int", `{"a":[1]}`, "a: [2]int needs 2 elements, found 1"},
		{"a [2]int", `{"a":[1,2,3]}`, "a[2]: [2]int has only 2 elements"},
		{"v []uint8", `{"v":"AQI="}`, `v: want an array or {"len": N} for []uint8`},
		{"v []int", `{"v":null}`, "found null"},
		{"v []int", `{"v":[1,]}`, `v: JSON allows no "," after the last element`},
		{"v []int", `{"v":[1],}`, `JSON allows no "," after the last parameter`},
		{"v []int", `// note`, "found a comment"},
		{"v []int", `{"v":[1 2]}`, `v[0]: want "," or "]", found 2`},
		{"v []int", `{"v":[1`, "found the end of the text"},
		{"v []int", `{"v":[]}{}`, "want nothing after the value"},
		{"v []int", `[]`, "want a JSON object"},
		{"v []Body", `{"v":[{"Base":{"id":-1}}]}`, "v[0].Base.id: -1 is out of range"},
		{"v []Body", `{"v":[{"id":1}]}`, `v[0]: unknown field "id"; give Alive, Base, Pos, größe`},
		{"v []Base", `{"v":[{"id":1},{}]}`, "v[1].id: this field is missing"},
		{"v []int", `{"v":{"len":-1}}`, "v.len: a length cannot be -1"},
		{"v []int", `{"v":{"n":1}}`, `v: unknown member "n"; give len`},
		{"v []int", `{"v":{"len":2305843009213693952}}`, "v: 2305843009213693952 elements of 8 bytes take the slices past their limit"},
		{"v, w []int", `{"v":{"len":131072},"w":[1]}`, "w[0]: 1 elements of 8 bytes take the slices past their limit of 1048576 bytes"},
		{"v []struct{}", `{"v":{"len":1}}`, "has no size"},
	} {
		if _, err := roundTrip(paramsOf(t, c.params), c.in); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gave %v; want %s", c.in, err, c.want)
		}
	}
	_, err := roundTrip(paramsOf(t, "v []int"), "{\"v\": [\n1,\nx]}")
	if bad, ok := errors.AsType[*Error](err); !ok || bad.Line != 3 || bad.Path != "v[1]" {
		t.Errorf("got %#v", err)
	}
}

func TestFloatsAgreeWithEncodingJSON(t *testing.T) {
	params, random := paramsOf(t, "a float32, b float64"), rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		a, b := math.Float32frombits(random.Uint32()), math.Float64frombits(random.Uint64())
		for i, c := range []struct {
			value any
			bytes []byte
		}{{a, pool.Bytes([]float32{a})}, {b, pool.Bytes([]float64{b})}} {
			want, err := json.Marshal(c.value)
			if err != nil {
				continue // not finite
			}
			got, back := params[i].Type.Append(nil, c.bytes), make([]byte, len(c.bytes))
			if err := params[i].Type.Decode("f", got, back); err != nil || !bytes.Equal(got, want) || !bytes.Equal(back, c.bytes) {
				t.Fatalf("%s became %s and then %x, %v", want, got, back, err)
			}
		}
	}
}

func TestTextDecodesByteOrderMarks(t *testing.T) {
	const want = `{"größe":1}`
	var little, big []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + want)) {
		little, big = append(little, byte(unit), byte(unit>>8)), append(big, byte(unit>>8), byte(unit))
	}
	for _, in := range [][]byte{[]byte(want), []byte("\ufeff" + want), little, big} {
		if got, err := io.ReadAll(utf.NewReader(bytes.NewReader(in))); string(got) != want || err != nil {
			t.Errorf("%x gave %q, %v", in, got, err)
		}
	}
}

func FuzzDecodeArgs(f *testing.F) {
	params := paramsOf(f, "v []Body, w []uint64")
	f.Add(`{"v":[{"Alive":true,"Base":{"id":7},"Pos":[1e3,"NaN"],"größe":-1}],"w":{"len":2}}`)
	f.Add(`{"v":[],"w":[1.0,"\`)
	f.Fuzz(func(t *testing.T, text string) {
		once, err := roundTrip(params, text)
		if err != nil {
			return
		}
		if twice, err := roundTrip(params, once); !json.Valid([]byte(text)) || twice != once || err != nil {
			t.Errorf("%q became %q and then %q, %v", text, once, twice, err)
		}
	})
}

func BenchmarkMillionFloats(b *testing.B) {
	params, text := paramsOf(b, "v []float64"), []byte(`{"v":[0`)
	for i := range 1_000_000 {
		text = strconv.AppendFloat(append(text, ','), math.Sqrt(float64(i)), 'g', -1, 64)
	}
	text = append(text, "]}"...)
	var args [][]byte
	var standard struct{ V []float64 }
	for _, c := range []struct {
		name string
		run  func() error
	}{
		{"decode", func() (err error) { args, err = DecodeArgs(text, params, 1<<30); return err }},
		{"encode", func() error { return WriteSlices(io.Discard, params, args) }},
		{"decode-standard", func() error { return json.Unmarshal(text, &standard) }},
		{"encode-standard", func() error { return json.NewEncoder(io.Discard).Encode(standard) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				if err := c.run(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
