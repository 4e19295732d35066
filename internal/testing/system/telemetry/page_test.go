package telemetry_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/granary/granary"
	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/grains/streams"
	_ "github.com/granary/granary/grains/streams/kafka"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/internal/base/meter"
	"github.com/granary/granary/internal/device/vitals"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/ringkernel"
)

const hostile = `<img src=x onerror="document.title='owned'"></td><script>document.title='owned'</script>&amp;`

// slowDown gives a kernel the verdict that would take it a minute to earn.
func slowDown(device *actors.Device, kernel string) {
	vitals.Of(device).Kernels.Row(kernel).Slow.Store(&meter.Verdict{At: time.Now(), Usual: time.Millisecond, Lately: 3 * time.Millisecond})
}

// keepBusy repeats some work until the returned function is called, or the test ends.
func keepBusy(t *testing.T, work func(ctx context.Context, round int) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var working sync.WaitGroup
	working.Go(func() {
		for round := 0; ctx.Err() == nil; round++ {
			if err := work(ctx, round); err != nil && ctx.Err() == nil {
				t.Error(err)
				return
			}
		}
	})
	stop = func() {
		cancel()
		working.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// Patterns of what the page writes.
const (
	since    = `Since \d\d.*, for \d+ (s|min)`
	someRate = `([1-9]|0\.)[\d.]*k?/s`
	someTime = `[\d.]+ [nµm]?s`
)

func TestThePageInABrowser(t *testing.T) {
	t.Parallel()
	browser := startBrowser(t)
	t.Run("AtWork", func(t *testing.T) { t.Parallel(); pageAtWork(browser, t) })
	t.Run("ThroughFailures", func(t *testing.T) { t.Parallel(); pageThroughFailures(browser, t) })
}

// pageAtWork has nodes in this process, on SQLite.
func pageAtWork(browser context.Context, t *testing.T) {
	const secret = `<img src=x onerror=alert(1)>`
	ctx, dir, cluster, quoted := t.Context(), t.TempDir(), granarytest.Start(t, 0), regexp.QuoteMeta(hostile)
	first := cluster.Add(granary.Config{Name: hostile, Devices: []string{"go"}, DataDir: dir, Lease: 5 * time.Second}, books)
	second := cluster.Add(granary.Config{Name: "second", Devices: []string{"card"}, DataDir: dir, Lease: 5 * time.Second})
	card := second.Devices()[0]
	sums, err := rings.Open[string](ctx, first, "sums", TallyRing, rings.Options{Shards: 2})
	must(t, err)
	local, err := ringkernel.Open[uint64](ctx, first.Devices()[0], TallyRing, ringkernel.Options{})
	must(t, err)
	slowDown(first.Devices()[0], hostile)
	stop := keepBusy(t, func(ctx context.Context, round int) error {
		time.Sleep(20 * time.Millisecond)
		if _, err := sums.Ask(ctx, strconv.Itoa(round%8), 1); err != nil {
			return err
		} else if _, err := local.Ask(ctx, 1, 1); err != nil {
			return err
		}
		_, err := reprice.Call(ctx, first, hostile+strconv.Itoa(round%3), 8)
		return err
	})
	feed(t, first)

	var silent, proxied atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if silent.Load() {
			panic(http.ErrAbortHandler)
		} else if proxied.Load() {
			r.Header.Set("X-Forwarded-For", "192.0.2.1")
		}
		http.StripPrefix("/granary", first.Handler()).ServeHTTP(w, r)
	}))
	defer server.Close()
	b := browse(browser, t, server.URL+"/granary/")
	for _, shown := range [][2]string{
		{"#summary", "2 of 2 nodes serving"}, {"#nodes td", quoted}, {"#devices td:nth-child(3)", quoted}, {"#devices td", "25% · 61 °C · 300 W"},
		{"#shards tr", "^book 3 " + quoted + ": 3"}, {"#shards tr", "^sums ring 2 .*: [12]"},
		{"#rings tr", "^sums running Tally 2 of 2 8 " + someRate + " 0/s " + someTime + " " + someTime}, {"#kernels tr", "^Double " + someRate + " 0/s " + someTime + " " + someTime},
		{"#rings tr", "^local running Tally – – " + someRate}, {"#rings-rate li", "^sums " + someRate}, {"#rings-latency li", "^sums " + someTime}, {"#kernels-rate li", "^Double " + someRate},
		{"#kernels-latency li", "^Double " + someTime}, {"#grains-rate strong", someRate}, {"#grains-latency strong", someTime}, {"#memory strong", "iB"},
		{"#problems li", "slower: kernel " + quoted + ".*" + since + ".*What to do: Look for other work"},
		{"#events li", "second joined"}, {"#events li", "Ring sums was deployed: version 0, with Tally"},
	} {
		b.await(shown[0], shown[1])
	}
	if got := b.eval(`[performance.getEntriesByType("resource").every(r => r.name.startsWith(location.href)),
		(() => { try { document.body.innerHTML = "<b>" } catch (e) { return e.name } })()]`); got != "true,TypeError" {
		t.Errorf("whether all files are its own, and what a script gets that writes markup: %s", got)
	}
	b.forgive("TrustedHTML")

	t.Log("Messages fault")
	if _, err := sums.Ask(ctx, secret, 0); err == nil {
		t.Fatal("no fault for a division by zero")
	}
	must(t, sums.Tell(ctx, "a\u202eb\xff", 0))
	b.await("#problems li", "Messages to ring sums have faulted "+since+".*Tally at kernels_test.go:15.*What to do")
	b.await("#faults tr", "sums Tally kernels_test.go:15 "+regexp.QuoteMeta(secret)+" .*divi")
	b.await("#faults tr", regexp.QuoteMeta(`"a\u202eb\xff"`))
	b.audit("faults")
	proxied.Store(true)
	b.await("#faults", "Keys and full reasons are hidden")
	if b.await("#faults tr", "sums Tally kernels_test.go:15"); strings.Contains(b.text("body"), "alert(1)") {
		t.Error("one who may not read the ring sees a key")
	}
	proxied.Store(false)

	t.Log("A ring's own view is reached by keyboard")
	b.press(`#rings a[href="#ring=events"]`)
	for _, shown := range [][2]string{
		{"#ring h2", "Ring events paused"}, {"#ring dl", "Handler Echo .*Watermark 9 Sept? 2001, .* behind the clock Waiting for it 1 "},
		{"#topics tr", "/in source running .* 0 3 4 "}, {"#topics tr", `/out sink of \(replies\) running`}, {"#consumers tr", "^audit echoes 2$"},
		{"#ring-lag strong", "^4$"}, {"#events li", "Ring events was paused"}, {"#problems li", "Ring events is paused " + since},
	} {
		b.await(shown[0], shown[1])
	}
	b.audit("ring")
	b.press(`nav a[href$="span=1h"]`)
	b.await("nav [aria-current]", "1 hour")
	b.open(server.URL + "/granary/")

	t.Log("A GPU restarts, and is then lost")
	stop()
	must(t, local.Close(ctx))
	double := func() { _ = card.Run(ctx, DoubleMsg{Over: kernels.Range(1), X: memory.Host(make([]float32, 1))}) } // it is struck
	card.Inject(actors.Injection{})
	double()
	b.await("#events li", "Device card:0 of second failed, and had 1 restart")
	card.Inject(actors.Injection{Err: gpu.ErrDeviceLost})
	double()
	b.await("#problems li", "^failure Device card:0 of second is lost "+since+".*What to do: Restart the node")
	b.await("#devices tr", "second · card:0 lost")
	b.await("#events li", "Device card:0 of second was lost")
	if strings.Contains(b.text("#problems"), "injected") {
		t.Error("the driver's own words are shown unasked")
	}
	b.press(`#problems li[data-key$="is lost"] summary`)
	b.await("#problems code", "injected")
	b.await("#rings tr", "^sums running Tally 2 of 2")
	b.audit("device")
	cluster.Stop(second)
	b.await("#problems li", "^failure second lost a device, and has stopped "+since)
	b.await("#nodes tr", "^second exited")
	third := cluster.Add(granary.Config{Name: "second", Devices: []string{"go"}, DataDir: dir, Lease: 5 * time.Second})
	b.await("#summary", "2 of 2 nodes serving")

	t.Log("The store's lock is held")
	deaths := func() int {
		return strings.Count(b.eval(`document.querySelector("#events").textContent`), "taken for dead")
	}
	before := deaths() // on a very busy machine
	lock, err := os.Open(filepath.Join(dir, "state.db-lock"))
	must(t, err)
	defer lock.Close()
	must(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	b.await("#problems li", "^failure The store is away "+since+".*takes no writes.*What to do: End whatever holds its lock")
	eventually(t, "both leases run out", func() bool { members, _ := third.Members(ctx); return len(members) == 0 })
	b.open(server.URL + "/granary/")
	b.await("#summary", "No store · 2 nodes last known")
	b.await("#nodes tr", "^second paused")
	b.await("#rings tr", "^sums waiting")
	b.audit("lock")
	must(t, lock.Close())
	b.await("#summary", "2 of 2 nodes serving")
	b.await("#events li", "second has renewed its lease")
	if deaths() > before {
		t.Errorf("a node that waited for the store was taken for dead: %s", b.text("#events li"))
	}

	t.Log("The page's own node falls silent")
	silent.Store(true)
	b.await("#silence", "not answering.*another node may say why: second")
	b.await("#nodes td", "second")
	b.audit("silent")
	silent.Store(false)
	if b.await("#pulse", "Live"); b.text("#silence") != "" {
		t.Error("the page still says that its node is silent")
	}
}

// feed makes the ring "events", with a source, a sink and a consumer. It has taken three records,
// of which one waits for the watermark, and is paused with four to go.
func feed(t *testing.T, node *granary.Node) {
	ctx := t.Context()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "in", "out"))
	must(t, err)
	t.Cleanup(broker.Close)
	writer, err := kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...), kgo.DisableClientMetrics())
	must(t, err)
	defer writer.Close()
	put := func(seconds ...int64) {
		for _, s := range seconds {
			must(t, writer.ProduceSync(ctx, &kgo.Record{Topic: "in", Key: []byte("k"), Value: []byte("1"), Timestamp: time.Unix(1e9+s, 0)}).FirstErr())
		}
	}
	ring, err := rings.Open[string](ctx, node, "events", EchoRing, rings.Options{Shards: 1, Ring: ringkernel.Options{EventTime: &ringkernel.EventTime{Lateness: time.Second}}})
	must(t, err)
	consumer, err := rings.Consume(ctx, ring, echoes, "audit", rings.Cursor{})
	must(t, err)
	consumer.Close()
	url := func(topic string) string { return fmt.Sprint("kafka://", broker.ListenAddrs()[0], "/", topic) }
	put(0, 1, 60)
	must(t, streams.Start(ctx, node, "events", streams.Config{
		Sources: []streams.Source{{URL: url("in"), IdleAfter: time.Hour}}, Sinks: []streams.Sink{{URL: url("out"), Output: streams.Replies}},
	}))
	eventually(t, "three records in the ring's log", func() bool {
		tasks, err := streams.Describe(ctx, node, "events")
		return err == nil && len(tasks) > 0 && tasks[0].Offset == 3
	})
	must(t, ring.Pause(ctx))
	put(61, 62, 63, 64)
	t.Cleanup(func() { must(t, rings.Delete(context.WithoutCancel(ctx), node, "events")) })
}
