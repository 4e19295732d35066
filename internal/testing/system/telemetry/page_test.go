package telemetry_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/granary/granary"
	"github.com/granary/granary/actors"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/internal/base/meter"
	"github.com/granary/granary/internal/device/vitals"
	"github.com/granary/granary/internal/testing/testenv"
)

const hostile = `<img src=x onerror="document.title='owned'"></td><script>document.title='owned'</script>&amp;`

// slowDown gives a kernel the verdict that would take it a minute to earn.
func slowDown(device *actors.Device, kernel string) {
	vitals.Of(device).Kernels.Row(kernel).Slow.Store(&meter.Verdict{At: time.Now(), Usual: time.Millisecond, Lately: 3 * time.Millisecond})
}

// A tab is a headless Chromium's.
type tab struct {
	t   *testing.T
	ctx context.Context

	mu      sync.Mutex
	console []string
}

func browse(t *testing.T, url string) *tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.Program(t, "chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.StartTimeout(2*time.Minute))
	allocator, quit := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	b, messages := &tab{t: t, ctx: ctx}, chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			b.mu.Lock()
			b.console = append(b.console, m.String())
			b.mu.Unlock()
		}
	})
	t.Cleanup(func() {
		closeTab()
		quit()
		listening.Wait()
	})
	b.look(1280, "light")
	must(t, chromedp.Do(ctx, chromedp.Navigate(url)))
	return b
}

func (b *tab) look(width int64, scheme string) {
	must(b.t, chromedp.Do(b.ctx, chromedp.EmulateViewport(width, 600)))
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	must(b.t, err)
}

func (b *tab) eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	must(b.t, err)
	return value
}

// await waits until what a selector finds shows a text.
func (b *tab) await(selector, want string) {
	b.t.Helper()
	eventually(b.t, fmt.Sprintf("%q in %s; the console has %q", want, selector, b.complaints()), func() bool {
		return strings.Contains(b.eval(`[...document.querySelectorAll("`+selector+`")].filter(e => e.checkVisibility()).map(e => e.textContent)`), want)
	})
}

func (b *tab) complaints() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Join(b.console, "\n")
}

var pictures = flag.String("pictures", "", "a directory for pictures of the status page; docs/status.png is its light.png")

// photograph saves the page, if pictures were asked for.
func (b *tab) photograph(name string) {
	if *pictures != "" {
		image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		must(b.t, errors.Join(err, os.WriteFile(filepath.Join(*pictures, name+".png"), image, 0o600)))
	}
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

func TestThePageInABrowser(t *testing.T) {
	t.Parallel()
	cluster := granarytest.Start(t, 0)
	first := cluster.Add(granary.Config{Name: hostile, Devices: []string{"go"}}, books)
	openRing(t, first, "sums")
	second := cluster.Add(granary.Config{Name: "second", Devices: []string{"card"}})
	full := fill(t, second.Devices()[0])
	defer func() { must(t, full.Free()) }()
	slowDown(first.Devices()[0], hostile)
	stop := keepBusy(t, func(ctx context.Context, round int) error {
		time.Sleep(time.Millisecond)
		_, err := reprice.Call(ctx, first, hostile+strconv.Itoa(round%3), 8)
		return err
	})

	var silent atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if silent.Load() {
			panic(http.ErrAbortHandler)
		}
		http.StripPrefix("/granary", first.Handler()).ServeHTTP(w, r)
	}))
	defer server.Close()
	b := browse(t, server.URL+"/granary/")
	for _, shown := range [][2]string{
		{"#summary", "2 of 2 nodes serving"}, {"#nodes td", hostile}, {"#devices td:nth-child(3)", hostile}, {"#devices td", "25% · 61 °C · 300 W"},
		{"#shards tr", "book31"}, {"#shards tr", "sumsring4"}, {"#rings td", "sums"},
		{"#notices li", "kernel " + hostile}, {"#notices li", "second, device card:0: 3.0 MiB of 3.0 MiB"},
		{"#rate strong", "/s"}, {"#latency strong", "s"}, {"#memory strong", "iB"},
	} {
		b.await(shown[0], shown[1])
	}
	eventually(t, "a line in each chart", func() bool {
		return b.eval(`[...document.querySelectorAll("figure")].every(f => [...f.querySelectorAll("path")].some(p => /^M[\d. ]+L[\d. L]+h0$/.test(p.getAttribute("d"))))`) == "true"
	})
	if got := b.eval(`[document.title.startsWith("Granary"), document.querySelectorAll("body script, main img").length,
		performance.getEntriesByType("resource").every(r => r.name.startsWith(location.href))]`); got != "true,0,true" || b.complaints() != "" {
		t.Errorf("its title, its count of injected elements and whether all files are its own: %s\n%s", got, b.complaints())
	}
	b.photograph("hostile")

	const ground = `getComputedStyle(document.body).backgroundColor`
	light := b.eval(ground)
	if b.look(360, "dark"); b.eval(ground) == light || b.eval(`document.documentElement.scrollWidth`) != "360" {
		t.Error("on a narrow, dark screen the page is light or scrolls sideways")
	}
	if got := b.eval(`(() => { try { document.body.innerHTML = "<b>" } catch (e) { return e.name } })()`); got != "TypeError" {
		t.Errorf("the policy lets a script write markup: %s", got)
	}

	stop()
	silent.Store(true)
	b.await("#silence", "not answering")
	b.await("#nodes td", "second")
	b.photograph("silent")
	silent.Store(false)
	b.await("#pulse", "Live")
	if b.eval(`document.querySelector("#silence").checkVisibility()`) != "false" {
		t.Error("the page still says that its node is silent")
	}
}
