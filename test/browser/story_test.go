package browser

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/console"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestAnOrderIsFollowedFromItsRequestToTheProvidersAnswer(t *testing.T) {
	s := newShop(t)
	s.request("req-77", order{ID: "o-1001", Total: 30, Card: "visa", Remind: true})
	s.await(1, `invoice where paid`)
	s.await(0, `oncepost.outbox`)
	var eventID string
	for _, h := range testenv.Consume(t, s.invoices, 1)[0].Headers {
		if h.Key == "ce_id" {
			eventID = string(h.Value)
		}
	}

	b := s.signIn(onCall)
	b.search("  o-1001 ")
	kinds := eval[[]string](b, `[...document.querySelectorAll(".timeline > li")].map(step => step.dataset.kind)`)
	require.Equal(t, "request", kinds[0])
	require.ElementsMatch(t, []string{"request", "event", "message", "timer", "event", "effect"}, kinds)
	run(b, b.clickOn(b.find("summary", "The provider's answer", "")))
	b.sees("req-77", "placed-o-1001 from "+s.orders+"/0@0", eventID+" is at "+s.invoices+"/0@0", "remind/o-1001", `"charge": "ch_7Hq2"`)

	// The link goes into a ticket, and is opened by somebody who is not signed in.
	_, err := chromedp.CallBrowser(b.ctx, browser.SetPermission, browser.SetPermissionParams{
		Permission: &browser.PermissionDescriptor{Name: "clipboard-write"}, Setting: browser.PermissionSettingGranted,
		BrowserContextID: chromedp.FromContext(b.ctx).BrowserContextID,
	})
	require.NoError(t, err, "a headless shell refuses what other browsers allow after a click")
	run(b, b.press("Copy link", ""))
	b.awaitText("[data-copy]", "Copied")
	eval[chromedp.Void](b, `search.focus(); search.select()`)
	call(b, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Commands: []string{"paste"}})
	link := eval[string](b, `search.value`)
	colleague := newTab(t, s.url)
	colleague.navigate(http.StatusOK, chromedp.Navigate(link+"&utm_source=tickets"))
	colleague.fill("Token", "wrong")
	colleague.navigate(http.StatusUnauthorized, colleague.press("Sign in", ""))
	colleague.fill("Token", " "+support+" ")
	colleague.click("Sign in")
	colleague.sees("Key o-1001", eventID)

	colleague.search("req-77")
	colleague.sees("Request applied")
	colleague.search("placed-o-1001")
	colleague.sees("Message applied", "Effect succeeded")
	colleague.search(eventID)
	colleague.click("Open the story")
	colleague.sees("Message placed-o-1001")
	colleague.search("o-100")
	colleague.sees("Nothing is recorded under that")
}

func TestAnyKeyHasAWorkingLink(t *testing.T) {
	s := newShop(t)
	keys := []string{"eu/2026/../o 1?x=1&y#z+%41", " spaces ", "\x00\xff\r\n", `"quoted"`, `"a\n"`, "<img src=x onerror=alert(1)>\u202e"}
	for _, key := range keys {
		s.produce(s.record(key, "broken"))
	}
	s.await(len(keys), `oncepost.quarantine`)

	b := s.signIn(support)
	for i := range keys {
		id := "m-" + strconv.Itoa(i+1)
		b.open("/quarantine/records")
		b.navigate(http.StatusOK, b.clickOn(`document.querySelectorAll("tbody a[href*='/story']")[`+strconv.Itoa(i)+`]`))
		require.Equal(t, 1, b.count(".timeline > li"), "the story of %q", keys[i])
		b.sees(s.orders + "/0@" + strconv.Itoa(i))
		require.NotContains(t, b.text("main"), "\u202e", id)
	}
	b.search(`"\x00\xff\r\n"`)
	b.sees(s.orders + "/0@2")
}

func TestALoginLinkCanBePastedOnTheWayToAStory(t *testing.T) {
	s := newShop(t)
	links := make(chan string, 8)
	url := s.serve(s.pool, console.Config{OnLoginLink: func(path string) { links <- path }})
	b := newTab(t, url)
	b.open("/story?key=o-1")
	b.fill("Login link", strings.TrimSuffix(url, prefix)+<-links)
	b.click("Sign in")
	b.sees("Key o-1")

	b.navigate(http.StatusOK, b.clickOn(`document.querySelector(".viewer button")`))
	b.open("/story?key=o-1")
	b.sees("Sign in")
	b.open(strings.TrimPrefix(<-links, prefix))
	b.sees("Overview")
}
