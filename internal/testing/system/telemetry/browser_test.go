package telemetry_test

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/testing/testenv"
)

//go:embed testdata/audit.js
var auditScript string

var pictures = flag.String("pictures", "", "a directory for pictures of the status page; docs/status.png is its manual-light-1280.png")

// startBrowser starts a headless Chromium, which can reach only this machine.
func startBrowser(t *testing.T) context.Context {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.Program(t, "chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.StartTimeout(2*time.Minute))
	allocator, quit := chromedp.NewExecAllocator(context.Background(), options...)
	browser, closeBrowser := chromedp.NewContext(allocator)
	t.Cleanup(func() {
		closeBrowser()
		quit()
	})
	must(t, chromedp.Do(browser, chromedp.Navigate("about:blank")))
	return browser
}

type tab struct {
	t   *testing.T
	ctx context.Context

	mu      sync.Mutex
	console []string
}

// browse opens a tab, whose test fails if a script there does.
func browse(browser context.Context, t *testing.T, url string) *tab {
	ctx, closeTab := chromedp.NewContext(browser)
	b, messages := &tab{t: t, ctx: ctx}, chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			} else if !strings.Contains(m.String(), "Failed to load resource") { // which some tests bring about
				b.mu.Lock()
				b.console = append(b.console, m.String())
				b.mu.Unlock()
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		if listening.Wait(); len(b.console) > 0 {
			t.Errorf("the console has %q", b.console)
		}
	})
	b.look(1280, "light")
	_, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true}) // as if it were the only one
	must(t, err)
	b.open(url)
	return b
}

// forgive waits for the console to have some words, and takes out the message.
func (b *tab) forgive(words string) {
	eventually(b.t, words+" in the console", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		before := len(b.console)
		b.console = slices.DeleteFunc(b.console, func(m string) bool { return strings.Contains(m, words) })
		return len(b.console) < before
	})
}

// open loads a page anew, and waits for its first snapshot.
func (b *tab) open(url string) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, chromedp.Navigate(url)))
	b.await("#problems", ".")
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

// text has a line for each visible element that a selector finds, with single spaces between its words.
func (b *tab) text(selector string) string {
	b.t.Helper()
	return b.eval(fmt.Sprintf(`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText.replace(/\s+/g, " ")).join("\n")`, selector))
}

// await waits until a line of text matches a pattern.
func (b *tab) await(selector, pattern string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.t.Context(), time.Minute)
	defer cancel()
	want := regexp.MustCompile("(?m)" + pattern)
	if wait.Until(ctx, 100*time.Millisecond, func() bool { return want.MatchString(b.text(selector)) }) != nil {
		b.t.Fatalf("never saw %q in %s, which has:\n%s\nThe problems are:\n%s", pattern, selector, b.text(selector), b.text("#problems li"))
	}
}

// press uses the keyboard on an element.
func (b *tab) press(selector string) {
	b.t.Helper()
	b.eval(fmt.Sprintf(`document.querySelector(%q).focus()`, selector))
	must(b.t, chromedp.Do(b.ctx, chromedp.KeyEvent("\r")))
}

// points counts those of a node's line in the chart of memory, and gives its colour.
func (b *tab) points(node string) (n int, hue string) {
	b.t.Helper()
	found := b.eval(fmt.Sprintf(`[...document.querySelectorAll("#memory .key")].filter(e => e.textContent === %q).map(e => e.classList[1])
		.map(hue => document.querySelector("#memory path." + hue).getAttribute("d").match(/[ML]/g).length + " " + hue)`, node))
	_, _ = fmt.Sscan(found, &n, &hue) // it has no line
	return n, hue
}

// audit checks that the page can be read in light and dark, on a desk and on a phone. It saves pictures if they were asked for.
func (b *tab) audit(name string) {
	b.t.Helper()
	type screen struct {
		width  int64
		scheme string
	}
	screens := []screen{{360, "dark"}, {1280, "light"}}
	if *pictures != "" {
		screens = append([]screen{{360, "light"}, {1280, "dark"}}, screens...)
	}
	for _, s := range screens {
		b.look(s.width, s.scheme)
		if found := b.eval(auditScript); found != "" {
			b.t.Errorf("%s, %v:\n%s", name, s, found)
		}
		if *pictures != "" {
			image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			must(b.t, errors.Join(err, os.WriteFile(filepath.Join(*pictures, fmt.Sprintf("%s-%s-%d.png", name, s.scheme, s.width)), image, 0o600)))
		}
	}
}
