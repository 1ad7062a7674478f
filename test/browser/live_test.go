package browser

import (
	"net/http"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/console"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestARefreshTakesNothingAway(t *testing.T) {
	s := newShop(t)
	s.produce(s.record("o-1", "{"), s.record("o-2", "{"), s.record("o-3", "{"))
	s.await(3, `oncepost.quarantine`)
	typing, focused, ticking, selecting := s.signIn(fixer), s.signIn(fixer), s.signIn(fixer), s.signIn(fixer)
	for _, b := range []*tab{typing, focused, ticking, selecting} {
		b.open("/quarantine/records")
	}
	typing.fill("Topic", "half a na")
	eval[chromedp.Void](focused, focused.find("a", "o-2", "")+`.focus()`)
	ticking.tick("o-3")
	eval[chromedp.Void](selecting, `getSelection().selectAllChildren(`+selecting.find("a", "o-1", "")+`)`)

	s.exec(`delete from oncepost.quarantine where key in ('o-1', 'o-2')`)
	s.produce(s.record("o-4", "{"))

	typing.awaitText("tbody", "o-4")
	require.NotContains(t, typing.text("tbody"), "o-1")
	require.Equal(t, "half a na", eval[string](typing, `document.activeElement.value`))

	focused.awaitText("tbody", "o-4")
	require.NotContains(t, focused.text("tbody"), "o-1")
	require.Equal(t, "o-2", eval[string](focused, `document.activeElement.innerText`), "its row stays while it has the focus")

	selecting.awaitText(".live", "Paused for your selection")
	require.Equal(t, "o-1", eval[string](selecting, `getSelection().toString()`))
	eval[chromedp.Void](selecting, `getSelection().empty()`)

	ticking.awaitText(".live", "Paused for your selection")
	ticking.sees("1 selected")
	ticking.click("Discard selected…")
	ticking.confirm("Discard", "only this one")
	require.Equal(t, []string{"o-4"}, testenv.Column[string](t, s.pool, `select convert_from(key, 'UTF8') from oncepost.quarantine`))
	selecting.awaitText("tbody", "o-4")
}

func TestTheOverviewIsLive(t *testing.T) {
	s := newShop(t)
	b := s.signIn(support)
	b.sees("Nothing needs attention")
	s.request("req-1", order{ID: "o-1", Total: 5, Card: "visa"})
	s.produce(s.record("o-2", "{"))
	b.awaitText("#attention", "1 undecodable")
	for _, unit := range []string{"messages", "requests", "effects"} {
		b.awaitText("#stage-"+unit, "peak 0.2/s") // one, in a step of five seconds
	}
	require.Equal(t, "(1) Overview · oncepost", run(b, chromedp.Title()))
}

func TestAPageSaysWhenItIsStaleAndRecovers(t *testing.T) {
	s := newShop(t)
	proxy, pool := testenv.ProxiedPool(t, s.pool.Config().ConnString())
	url := s.serve(pool, console.Config{})
	watching, arriving := signInAt(t, url, support), signInAt(t, url, support)

	proxy.Refuse(true)
	proxy.CutAll()
	arriving.navigate(http.StatusServiceUnavailable, chromedp.Navigate(url+"/timers"))
	arriving.sees("This could not be done just now", "keeps trying")
	arriving.checkAccessibility()
	watching.awaitText(".live", "Not updated since")
	watching.sees("One PostgreSQL transaction")

	proxy.Refuse(false)
	arriving.awaitText("main", "No timers are waiting")
	watching.awaitText(".live", "Live")
}

func TestARepairWorksWithoutKafkaAndWithoutJavaScript(t *testing.T) {
	s := newShop(t)
	s.send(order{ID: "o-1", Total: 5, Item: "teapot"}, order{ID: "o-2", Total: 6, Item: "teapot"})
	s.await(2, `oncepost.quarantine`)
	s.exec(`delete from sold_out`)

	b := signInAt(t, s.serve(s.pool, console.Config{Brokers: []string{deadBroker(t)}}), fixer)
	call(b, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
	for _, path := range []string{"/consumers", "/consumer?consumer=billing", "/outbox", "/effects", "/doctor", "/"} {
		b.open(path)
	}
	b.sees("Lag is not known")
	require.Equal(t, 1, b.count(".live[hidden]"), "no script has run")

	b.show(phone, light)
	run(b, b.clickOn(`document.querySelector(".menu-button")`))
	b.navigate(http.StatusOK, b.clickOn(`document.querySelector("#menu a[href$=quarantine]")`))
	b.click("By record")
	b.tick("o-2")
	b.click("Retry selected…")
	b.fill("Reason", "from a phone")
	b.navigate(http.StatusOK, b.clickOn(b.find("form button", "Retry", "")))
	s.await(1, `invoice`)
	require.Equal(t, []string{"o-2:6"}, s.invoiced())
}

func TestTheKeyboardIsEnough(t *testing.T) {
	s := newShop(t)
	s.send(order{ID: "o/1", Total: 5, Item: "teapot"})
	s.await(1, `oncepost.quarantine`)
	s.exec(`delete from sold_out`)
	b := s.signIn(fixer)
	focus := func() string {
		return eval[string](b, `document.activeElement.innerText || document.activeElement.name`)
	}
	tabTo := func(text string) {
		for presses := 0; focus() != text; presses++ {
			require.Less(t, presses, 10, "%s is not reached", text)
			run(b, chromedp.KeyEvent(kb.Tab))
			require.Equal(t, "solid", eval[string](b, `getComputedStyle(document.activeElement).outlineStyle`))
		}
	}
	skipThenTabTo := func(text string) {
		tabTo("Skip to the content")
		run(b, chromedp.KeyEvent(kb.Enter))
		testenv.Eventually(t, "the content has the focus", func() bool { return b.count("main:focus") == 1 })
		tabTo(text)
	}

	for _, key := range []string{"/", "o", "/", "1"} { // the first slash goes to the search, and the second into it
		call(b, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: key, Text: key})
	}
	require.Equal(t, "o/1", eval[string](b, `document.activeElement.value`))
	b.navigate(http.StatusOK, chromedp.KeyEvent(kb.Enter))
	skipThenTabTo("Retry…")
	b.navigate(http.StatusOK, chromedp.KeyEvent(kb.Enter))
	skipThenTabTo("reason")
	run(b, chromedp.KeyEvent("fixed"))
	b.navigate(http.StatusOK, chromedp.KeyEvent(kb.Enter))
	s.await(1, `invoice`)
}
