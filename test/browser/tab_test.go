package browser

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// stepTimeout ends a step that waits for something that will never be on the page.
const stepTimeout = 90 * time.Second

// tab is one person at the console. The test fails if a page has a script error, breaks its
// content security policy, lacks an asset, or asks for anything outside the console's address.
type tab struct {
	t    *testing.T
	ctx  context.Context
	base string
}

func newTab(t *testing.T, base string) *tab {
	t.Helper()
	ctx, closeTab := chromedp.NewContext(chromium, chromedp.WithNewBrowserContext())
	var mu sync.Mutex
	var faults []string
	require.NoError(t, chromedp.Listen(ctx, func(event any) {
		if fault := faultIn(event, base); fault != "" {
			mu.Lock()
			defer mu.Unlock()
			faults = append(faults, fault)
		}
	}))
	t.Cleanup(func() {
		closeTab()
		mu.Lock()
		defer mu.Unlock()
		require.Empty(t, faults)
	})
	b := &tab{t, ctx, base}
	call(b, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	b.show(wide, light)
	return b
}

func faultIn(event any, base string) string {
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		return fmt.Sprint(e.ExceptionDetails.Text, " ", e.ExceptionDetails.Exception.Description)
	case *log.EventEntryAdded:
		// A page's own status is checked where it is opened.
		if e.Entry.Level == log.EntryLevelError && (e.Entry.Source != log.EntrySourceNetwork || strings.Contains(e.Entry.URL, "/assets/")) {
			return e.Entry.Text + " " + e.Entry.URL
		}
	case *network.EventRequestWillBeSent:
		if !strings.HasPrefix(e.Request.URL, base+"/") && !strings.HasPrefix(e.Request.URL, "data:") {
			return "a request for " + e.Request.URL
		}
	}
	return ""
}

func run[T any](b *tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, stepTimeout)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	require.NoError(b.t, err)
	return result
}

func call[P, R any](b *tab, command cdp.Command[P, R], params P) R {
	b.t.Helper()
	result, err := chromedp.Call(b.ctx, command, params)
	require.NoError(b.t, err)
	return result
}

func eval[T any](b *tab, script string) T {
	b.t.Helper()
	return run(b, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
}

type screen struct{ width, height int64 }

var wide, tablet, phone = screen{1440, 900}, screen{800, 1000}, screen{360, 740}

const light, dark = "light", "dark"

func (b *tab) show(s screen, scheme string) {
	b.t.Helper()
	run(b, chromedp.EmulateViewport(s.width, s.height))
	call(b, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
}

// navigate takes a step that loads a page, which must have the status.
func (b *tab) navigate(status int, step chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, stepTimeout)
	defer cancel()
	response, err := chromedp.RunResponse(ctx, step)
	require.NoError(b.t, err)
	require.EqualValues(b.t, status, response.Status, "%s:\n%s", response.URL, b.text("body"))
}

func (b *tab) open(path string) {
	b.t.Helper()
	b.navigate(http.StatusOK, chromedp.Navigate(b.base+path))
}

// find is a script for the first visible match of the selector that has the text, within the first row that has rowText.
func (b *tab) find(selector, text, rowText string) string {
	b.t.Helper()
	script := fmt.Sprintf(`(() => {
		const having = (root, selector, text) => [...root.querySelectorAll(selector)].find(e => e.checkVisibility() && e.innerText.includes(text));
		const row = %[3]s ? having(document, "main tr, main li", %[3]s) : document.querySelector("main");
		return row && having(row, %[1]s, %[2]s);
	})()`, strconv.Quote(selector), strconv.Quote(text), strconv.Quote(rowText))
	require.True(b.t, eval[bool](b, "!!"+script), "no %s with %q in a row with %q:\n%s", selector, text, rowText, b.text("body"))
	return script
}

// press is a click of the mouse on a link or a button, which must not be covered by anything.
func (b *tab) press(label, rowText string) chromedp.Action[chromedp.Void] {
	b.t.Helper()
	return b.clickOn(b.find("a, button", label, rowText))
}

func (b *tab) clickOn(element string) chromedp.Action[chromedp.Void] {
	b.t.Helper()
	at := eval[[2]float64](b, `(e => { e.scrollIntoView({block: "center"}); const r = e.getClientRects()[0]; return [r.x + r.width / 2, r.y + r.height / 2] })(`+element+`)`)
	return chromedp.MouseClickXY(at[0], at[1])
}

func (b *tab) click(label string) {
	b.t.Helper()
	b.clickIn("", label)
}

func (b *tab) clickIn(rowText, label string) {
	b.t.Helper()
	b.navigate(http.StatusOK, b.press(label, rowText))
}

func (b *tab) tick(rowText string) {
	b.t.Helper()
	run(b, b.clickOn(b.find("input[type=checkbox]", "", rowText)))
}

// fill replaces the text of the field that has the label.
func (b *tab) fill(label, text string) {
	b.t.Helper()
	eval[chromedp.Void](b, `(field => { field.focus(); field.select() })(`+b.find("label", label, "")+`.control)`)
	call(b, input.InsertText, input.InsertTextParams{Text: text})
}

func (b *tab) search(text string) {
	b.t.Helper()
	eval[chromedp.Void](b, `search.focus(); search.select()`)
	call(b, input.InsertText, input.InsertTextParams{Text: text})
	b.navigate(http.StatusOK, chromedp.KeyEvent("\r"))
}

// confirm gives a plan its reason, and waits until the repair is done.
func (b *tab) confirm(verb, reason string) {
	b.t.Helper()
	b.fill("Reason", reason)
	b.navigate(http.StatusOK, b.clickOn(b.find("form button", verb, "")))
	testenv.Eventually(b.t, "the repair ends", func() bool { return b.count("#run[data-state=running]") == 0 })
	require.Equal(b.t, 1, b.count("#run[data-state=succeeded]"), b.text("main"))
}

// text is what a person reads in the elements that match.
func (b *tab) text(selector string) string {
	b.t.Helper()
	return eval[string](b, `[...document.querySelectorAll(`+strconv.Quote(selector)+`)].map(e => e.innerText).join("\n")`)
}

func (b *tab) count(selector string) int {
	b.t.Helper()
	return eval[int](b, `document.querySelectorAll(`+strconv.Quote(selector)+`).length`)
}

func (b *tab) sees(texts ...string) {
	b.t.Helper()
	page := b.text("main")
	for _, text := range texts {
		require.Contains(b.t, page, text)
	}
}

// awaitText waits, with no reload, until the elements that match have the text.
func (b *tab) awaitText(selector, text string) {
	b.t.Helper()
	testenv.Eventually(b.t, selector+" has "+text, func() bool { return strings.Contains(b.text(selector), text) })
}
