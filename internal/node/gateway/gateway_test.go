package gateway_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/granary/granary"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/internal/cluster/trust"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/internal/node/gateway"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/messages"
)

type (
	deposit struct{ Amount int64 }
	account struct{ Balance int64 }
)

var (
	accounts = grains.NewKind("account")
	add      = grains.NewMethod[deposit, account](accounts, "Deposit")
	greet    = grains.NewMethod[*wrapperspb.StringValue, *wrapperspb.StringValue](accounts, "Greet")

	errOverdrawn = errors.New("overdrawn")

	bank = grains.Implement(accounts, func(grains.Context) (*account, error) { return new(account), nil },
		grains.SaveAfterEachCall(func(a *account) *account { return a }),
		grains.Handle(add, func(a *account, _ grains.Context, d deposit) (account, error) {
			if a.Balance+d.Amount < 0 {
				return *a, errOverdrawn
			}
			a.Balance += d.Amount
			return *a, nil
		}),
		grains.Handle(greet, func(_ *account, _ grains.Context, name *wrapperspb.StringValue) (*wrapperspb.StringValue, error) {
			return wrapperspb.String("hello, " + name.Value), nil
		}))
)

const file = `package anything

import (
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kmath"
)

//granary:kernel
func Scale[T float32 | float64](t kernels.Thread, a T, x, y []T) {
	y[t.X()] = a * kmath.Sqrt(x[t.X()])
}

//granary:kernel
func Spin(t kernels.Thread) {
	for {
	}
}

//granary:kernel
func Vast(t kernels.Thread, v [][1 << 24]struct{ AFieldWithALongName uint8 }) {}
`

// grpcurl returns all that it printed, with no space.
func grpcurl(t *testing.T, args ...string) string {
	t.Helper()
	out, _ := exec.CommandContext(t.Context(), testenv.Program(t, "grpcurl"), args...).CombinedOutput() // a failure is in the output
	return strings.Join(strings.Fields(string(out)), "")
}

func expect(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, strings.ReplaceAll(want, " ", "")) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func TestGrainsThroughGrpcurl(t *testing.T) {
	c := granarytest.Start(t, 0)
	stock := c.Add(granary.Config{Devices: []string{"go"}}).Address() // it lacks the kind, and passes calls on
	c.Add(granary.Config{Devices: []string{"go"}}, bank)
	if got := grpcurl(t, "-plaintext", stock, "list"); got != "granary.v1.Granary" {
		t.Errorf("it lists %s", got)
	}
	expect(t, grpcurl(t, "-plaintext", stock, "describe", "granary.v1.Granary"), "rpc RunStream ( stream .granary.v1.RunRequest )")

	inProtobuf := func(text string) string {
		encoded, _ := proto.Marshal(wrapperspb.String(text))
		return `"protobuf":"` + base64.StdEncoding.EncodeToString(encoded) + `"`
	}
	request := func(key, rest string) string { return fmt.Sprintf(`{"kind":"account","key":%q,%s}`, key, rest) }
	amount := func(n int64) string { return `"method":"Deposit","json":` + quote(fmt.Sprintf(`{"Amount":%d}`, n)) }
	for body, wants := range map[string][]string{
		request("a", amount(1<<53+1)):                             {quote(`{"Balance":9007199254740993}`)},
		request("b", `"method":"Deposit"`):                        {quote(`{"Balance":0}`)},
		request("b", `"method":"Greet","json":"\"you\""`):         {quote(`"hello, you"`)},
		request("b", `"method":"Greet",`+inProtobuf("me")):        {inProtobuf("hello, me")},
		request("b", amount(-1)):                                  {"Code: Unknown", "overdrawn", `"outcome": "GRAIN"`},
		request("b", `"method":"Deposit","protobuf":""`):          {"Code: InvalidArgument", "send JSON", `"outcome": "NOT_DELIVERED"`},
		request("b", `"method":"Deposit","json":"{} {}"`):         {"Code: InvalidArgument"},
		request("b", `"method":"Deposit","json":"{\"Amont\":1}"`): {"Code: InvalidArgument", "Amont"},
		request("b", `"method":"Withdraw"`):                       {"Code: Unimplemented", "it has Deposit, Greet"},
		request(strings.Repeat("k", 1025), amount(1)):             {"Code: ResourceExhausted"},
		`{"kind":"nothing"}`:                                      {"Code: NotFound"},
	} {
		expect(t, grpcurl(t, "-plaintext", "-d", body, stock, "granary.v1.Granary/Call"), wants...)
	}
	// What one node has passed on, the next does not, or two could do so for ever.
	expect(t, grpcurl(t, "-plaintext", "-H", "granary-forwarded: 1", "-d", request("b", amount(1)), stock, "granary.v1.Granary/Call"), "Code: NotFound", "NOT_DELIVERED")
	once := request("s", amount(10)+`,"idempotency_key":"first"`)
	stream := request("s", amount(1)+`,"tell":true`) + once + once + request("s", amount(-100)) + request("s", amount(1000))
	reply := `{"json":` + quote(`{"Balance":11}`) + `}`
	expect(t, grpcurl(t, "-plaintext", "-d", stream, stock, "granary.v1.Granary/CallStream"), "{}"+reply+reply+"ERROR: Code: Unknown")
	if got, err := add.Call(t.Context(), c.Client(), "s", deposit{}); err != nil || got.Balance != 11 {
		t.Errorf("from Go: %v, %v", got, err)
	}
}

func TestKernelsThroughGrpcurl(t *testing.T) {
	testenv.Program(t, "cc")
	node := granarytest.Start(t, 0).Add(granary.Config{Devices: []string{"go", "cpu"}})
	run := func(method, body string, flags ...string) string {
		return grpcurl(t, append(flags, "-plaintext", "-d", body, node.Address(), "granary.v1.Granary/"+method)...)
	}
	scale := `"source":` + quote(file) + `,"name":"Scale[float32]"`
	args := func(text string) string { return `,"over":[2],"args":` + quote(text) + "}" }
	first := run("Run", "{"+scale+args(`{"a":2,"x":[4,9],"y":{"len":2}}`))
	expect(t, first, quote(`{"x":[4,9],"y":[4,6]}`), `"device":"cpu"`)
	hash := "{" + regexp.MustCompile(`"hash":"\w{64}"`).FindString(first)

	for body, wants := range map[string][]string{
		hash + `,"binary":{"y":"AAAAAAAAAAA="}` + args(`{"a":1,"x":[1,4]}`): {quote(`{"x":[1,4]}`), `"binary":{"y":"AACAPwAAAEA="}`},
		hash + `,"binary":{"y":"AAAA"}` + args(`{"a":1,"x":[1,4]}`):         {"Code: InvalidArgument", "no whole number"},
		hash + args(`{"a":1,"x":[1,4],"y":[0]}`):                            {"Code: Unknown", "(kernel.go:10)", `"line": 10`, `"kind": "index"`},
		hash + args(`{"a":1,"x":[1,4],"y":{"len":4611686018427387904}}`):    {"Code: InvalidArgument", "past their limit"},
		hash + args(`{"a":1}`):                            {"Code: InvalidArgument"},
		hash + `,"over":[4294967296,4294967296]}`:         {"Code: InvalidArgument", "2^62"},
		hash + `,"device":"go"` + args(`{}`):              {"Code: FailedPrecondition"},
		`{"hash":"` + strings.Repeat("0", 64) + `"}`:      {"Code: NotFound", "send the source"},
		`{"hash":"00"}`:                                   {"Code: InvalidArgument"},
		`{}`:                                              {"Code: InvalidArgument", "there is no kernel"},
		`{"source":` + quote(file) + `,"name":"Nothing"}`: {"Code: InvalidArgument", "there is Scale, Spin"},
		`{"source":` + quote(file) + `,"name":"Vast"` + args(`{"v":{"len":1}}`):                 {"Code: ResourceExhausted", "give it in binary"},
		`{"source":` + quote(file) + `,"name":"Scale"}`:                                         {"Code: InvalidArgument"},
		`{"source":` + quote(strings.Replace(file, "for {", "for go {", 1)) + `,"name":"Spin"}`: {"Code: InvalidArgument", "kernel.go:15:"},
	} {
		expect(t, run("Run", body), wants...)
	}
	expect(t, run("RunStream", "{"+scale+args(`{"a":1,"x":[1,4],"y":[0,0]}`)+`{"over":[1],"args":`+quote(`{"a":3,"x":[4],"y":[0]}`)+"}"),
		quote(`{"x":[1,4],"y":[1,2]}`), quote(`{"x":[4],"y":[6]}`))

	expect(t, run("Grad", "{"+scale+`,"adjoints":"{\"y\":[1,3]}"`+args(`{"a":2,"x":[4,16],"y":{"len":2}}`)),
		quote(`{"x":[4,16],"y":[4,8]}`), quote(`{"a":14,"x":[0.5,0.75],"y":[0,0]}`))
	expect(t, run("Grad", hash+`,"adjoints":"{}"`+args(`{"a":1,"x":[1,4],"y":[0,0]}`)), "Code: InvalidArgument", "without the rules")
	expect(t, run("Run", hash+`,"adjoints":"{}"}`), "Code: InvalidArgument", "Run takes none")

	spin := `{"source":` + quote(file) + `,"name":"Spin","over":`
	expect(t, run("Run", spin+"[0]}"), `"slices":"{}"`)
	device := node.Devices()[1]
	launches := device.Stats().Launches
	expect(t, run("Run", spin+"[1]}", "-max-time", "2"), "DeadlineExceeded")
	for deadline := time.Now().Add(time.Minute); device.Stats().Launches == launches; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the kernel outlived its deadline")
		}
	}
}

func TestCertificatesAreNeeded(t *testing.T) {
	dir := t.TempDir()
	if _, err := trust.Issue(dir, time.Hour, trust.Holder{Role: trust.Node, Name: "a"}, trust.Holder{Role: trust.Client, Name: "b"}); err != nil {
		t.Fatal(err)
	}
	node := granarytest.Start(t, 0).Add(granary.Config{Devices: []string{"go"}, Certs: filepath.Join(dir, "nodes", "a")}, bank)
	in := func(name string) string { return filepath.Join(dir, "clients", "b", name) }
	call := func(flags ...string) string {
		return grpcurl(t, append(flags, "-cacert", in("ca.crt"), "-servername", trust.NodeName,
			"-d", `{"kind":"account","method":"Deposit"}`, node.Address(), "granary.v1.Granary/Call")...)
	}
	expect(t, call("-cert", in("tls.crt"), "-key", in("tls.key")), "Balance")
	expect(t, call("-cert", in("tls.crt"), "-key", in("tls.key"), "-rpc-header", "granary-cluster: another"), "Code: FailedPrecondition")
	if got := call("-connect-timeout", "1"); strings.Contains(got, "Balance") || node.Stats().Messages != 1 {
		t.Errorf("with no certificate: %s", got)
	}
}

func TestTheGoClient(t *testing.T) {
	c := granarytest.Start(t, 0)
	c.Add(granary.Config{Devices: []string{"go"}}, bank)
	client := c.Client()
	call := gateway.Call{Kind: "account", Key: "a", Method: "Deposit", JSON: `{"amount": 5}`}
	if reply, err := call.Do(t.Context(), client); err != nil || reply != `{"Balance":5}` {
		t.Errorf("got %s, %v", reply, err)
	}
	for call, wants := range map[gateway.Call][2]error{
		{Kind: "account", Method: "Deposit", JSON: `{"Amount": -1}`}: {messages.ErrGrain, errOverdrawn},
		{Kind: "account", Method: "Deposit", JSON: `[`}:              {messages.ErrNotDelivered, messages.ErrBadMessage},
		{Kind: "account", Key: "\xff"}:                               {messages.ErrNotDelivered, messages.ErrBadMessage},
		{Kind: "account"}:                                            {messages.ErrNotDelivered, messages.ErrUnknownMethod},
		{Kind: "(topic)"}:                                            {messages.ErrNotDelivered, messages.ErrUnknownKind},
	} {
		_, err := call.Do(t.Context(), client)
		if !errors.Is(err, wants[0]) || !errors.Is(err, wants[1]) || errors.Is(err, messages.ErrGrain) == errors.Is(err, messages.ErrNotDelivered) {
			t.Errorf("%+v: got %v, want %v", call, err, wants)
		}
	}
}

func TestARunWithVastListsIsNotDecoded(t *testing.T) {
	c := granarytest.Start(t, 0)
	node := c.Add(granary.Config{Devices: []string{"go"}})
	router, err := contract.RouterOf(c.Client())
	if err != nil {
		t.Fatal(err)
	}
	line, err := router.Channel(t.Context(), node.Address())
	if err != nil {
		t.Fatal(err)
	}
	many := map[string][]byte{}
	for i := range 1<<16 + 1 {
		many[fmt.Sprint(i)] = nil
	}
	for want, r := range map[string]*wire.RunRequest{
		"the limit is 1024":     {Over: make([]int64, 1<<20)},
		"limit of 65536 fields": {Binary: many},
		"there is no kernel":    {Over: []int64{-1, -1, -1}, Binary: map[string][]byte{"x": make([]byte, 4<<20)}}, // it was decoded
	} {
		if _, err := wire.NewGranaryClient(line).Run(t.Context(), r); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
