package browser

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/console"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// secret is in the content of every order that has gone wrong, and in their errors.
const secret = "teapot"

// stop is a page of the tour. After opening the path, then may go on to another.
type stop struct {
	name, path string
	status     int
	then       func(*tab)
}

func (b *tab) visit(s stop) {
	b.t.Helper()
	b.navigate(cmp.Or(s.status, http.StatusOK), chromedp.Navigate(b.base+s.path))
	if s.then != nil {
		s.then(b)
	}
}

// haveABadDay gives every page something to show, and returns the pages that a reader can open, and those for repairs.
func (s *shop) haveABadDay(missingTopic string) (reading, repairing []stop) {
	s.t.Helper()
	s.request("9b1f6c52-7d0e-4c1a", order{ID: "o-10482", Total: 4200, Card: "visa", Remind: true, Note: secret})
	s.await(1, `invoice where paid and order_id = 'o-10482'`)
	s.send(order{ID: "o-10482", Note: secret}, order{ID: "o-10482", Total: 1900, Item: secret}, order{ID: "o-10482", Total: 350, Note: secret},
		order{ID: "o-10517", Total: 8900, Card: "silent", Remind: true, Note: secret}, order{ID: "o-10533", Total: 1250, Topic: missingTopic, Note: secret})
	for n := range 7 {
		s.send(order{ID: fmt.Sprint("o-", 10540+3*n), Total: 1900, Item: secret})
	}
	longKey := strings.Repeat("very-long-key/", 20)
	s.produce(s.record("o-10571", `{"id": "o-10571", "total": "12,50", "item": "teapot"}`), s.record(longKey, "<teapot>\xff\x00"+strings.Repeat("w", 300)))
	s.await(11, `oncepost.quarantine`)
	s.await(1, `oncepost.effect where state = 'unknown'`)
	s.await(1, `oncepost.outbox where held`)
	unknown := testenv.Value[string](s.t, s.pool, `select key from oncepost.effect where state = 'unknown'`)

	reading = []stop{
		{name: "overview", path: "/"},
		{name: "story", path: "/story?key=o-10482"},
		{name: "story-long-key", path: "/story?key=" + longKey},
		{name: "message", path: "/message?id=placed-o-10482"},
		{name: "search-nothing", path: "/search?q=o-1"},
		{name: "consumers", path: "/consumers"},
		{name: "consumer", path: "/consumer?consumer=billing"},
		{name: "causes", path: "/quarantine"},
		{name: "records", path: "/quarantine/records?consumer=billing"},
		{name: "record", path: s.recordPath("o-10482")},
		{name: "record-binary", path: s.recordPath(longKey)},
		{name: "bad-filter", path: "/quarantine/records?since=soon", status: http.StatusBadRequest},
		{name: "outbox", path: "/outbox"},
		{name: "events", path: "/outbox/events"},
		{name: "verify", path: "/outbox/verify?topic=" + s.invoices},
		{name: "timers", path: "/timers"},
		{name: "timers-no-match", path: "/timers?overdue=true"},
		{name: "timer", path: "/timer?name=remind/o-10482"},
		{name: "effects", path: "/effects"},
		{name: "effect", path: "/effect?key=" + unknown},
		{name: "doctor", path: "/doctor"},
		{name: "missing", path: "/nowhere", status: http.StatusNotFound},
	}
	edit := stop{name: "edit", path: s.recordPath("o-10571") + "/edit"}
	review := func(b *tab) {
		b.fill("Value", `{"id": "o-10571", "total": 1250}`)
		b.click("Review the change")
	}
	return reading, []stop{
		{name: "erase", path: "/erase"},
		{name: "plan-erase", path: "/plan/erase?key=o-10482"},
		{name: "plan-discard", path: "/plan/quarantine-discard?with_reason=failed"},
		edit,
		{name: "plan-edit", path: edit.path, then: review},
		{name: "run", path: edit.path, then: func(b *tab) {
			review(b)
			b.confirm("Save and retry", "SUP-2291: the till sent a decimal comma")
		}},
		{name: "edits", path: "/quarantine/edits"},
		{name: "repairs", path: "/repairs"},
		{name: "audit", path: "/audit"},
		{name: "search", path: "/search?q=" + testenv.Value[string](s.t, s.pool, `select id from oncepost.outbox where held`)},
		{name: "sign-in", path: "/", then: func(b *tab) { b.navigate(http.StatusOK, chromedp.Submit(chromedp.CSS(".viewer form"))) }},
	}
}

// checkAccessibility has axe-core look at the page in light on a wide screen and in dark on a phone.
func (b *tab) checkAccessibility() {
	b.t.Helper()
	axe, err := os.ReadFile(os.Getenv("ONCEPOST_TEST_AXE"))
	require.NoError(b.t, err, "ONCEPOST_TEST_AXE must name axe.min.js; make test-browser sets it")
	eval[chromedp.Void](b, string(axe))
	for _, look := range []struct {
		screen
		scheme string
	}{{phone, dark}, {tablet, ""}, {wide, light}} {
		b.show(look.screen, look.scheme)
		page := fmt.Sprint(run(b, chromedp.Location()), " at ", look)
		require.LessOrEqual(b.t, eval[int64](b, `document.documentElement.scrollWidth`), look.width, "%s scrolls sideways", page)
		if look.scheme != "" {
			require.Empty(b.t, eval[[]string](b, `axe.run({resultTypes: ["violations"], preload: false, rules: {"target-size": {enabled: true}}}).then(found => found.violations
				.filter(v => ["serious", "critical"].includes(v.impact)).flatMap(v => v.nodes.map(n => v.id + ": " + n.html + " " + n.failureSummary)))`), page)
		}
	}
}

func TestEveryPageIsAccessibleAndFitsAPhone(t *testing.T) {
	s := newShop(t)
	reading, repairing := s.haveABadDay(testenv.Name(t, "receipts"))
	b := s.signIn(onCall)
	for _, stop := range append(reading, repairing...) {
		b.visit(stop)
		b.checkAccessibility()
	}
}

func TestAViewerIsOfferedAndShownOnlyWhatTheirRolesAllow(t *testing.T) {
	s := newShop(t)
	reading, _ := s.haveABadDay(testenv.Name(t, "receipts"))
	const repairs = `main :is([href*="/plan/"], [action*="/plan/"], [href$="/edit"]), [href*="/erase"]`

	b := s.signIn(support)
	for _, stop := range reading {
		b.visit(stop)
		require.Zero(t, b.count(repairs), stop.name)
		require.NotContains(t, eval[string](b, `document.documentElement.outerHTML`), secret, stop.name)
	}
	record := s.recordPath("o-10482")
	for _, path := range []string{"/plan/quarantine-discard?all=true", "/erase", record + "/edit", record + "/value", "/quarantine?cause=tea"} {
		b.visit(stop{path: path, status: http.StatusForbidden})
		b.sees("Your roles do not allow this")
	}
	b.checkAccessibility()
	require.Equal(t, http.StatusForbidden, eval[int](b,
		`fetch("`+s.url+`/start/quarantine-discard", {method: "POST", body: new URLSearchParams({all: true, reason: "x"})}).then(answer => answer.status)`))
	require.Equal(t, 11, s.rows(`oncepost.quarantine`))

	b = s.signIn(fixer)
	b.open(record)
	b.sees("Retry…", "Discard…", "Stored content is hidden")
	require.NotContains(t, b.text("main"), "Edit and retry")

	b = s.signIn(onCall)
	b.open(record)
	b.sees("Edit and retry…", secret)
	require.JSONEq(t, `{"id":"o-10482","total":1900,"item":"teapot"}`, eval[string](b, `fetch(document.querySelector("a[download]").href).then(answer => answer.text())`))
}

func TestAServicesOwnLoginNeedsNoSignIn(t *testing.T) {
	s := newShop(t)
	b := newTab(t, s.serve(s.pool, console.Config{Authenticate: func(r *http.Request) (console.User, bool) {
		_, err := r.Cookie("staff")
		return console.User{Name: "ada", Roles: []console.Role{console.Read}}, err == nil
	}}))
	b.visit(stop{path: "/", status: http.StatusUnauthorized})
	b.sees("part of a service")
	eval[chromedp.Void](b, `document.cookie = "staff=1; path=/"`)
	for _, path := range []string{"/quarantine", "/quarantine/records", "/quarantine/edits", "/outbox", "/outbox/events", "/timers", "/effects", "/audit", "/repairs", "/search"} {
		b.open(path)
		require.Equal(t, 1, b.count("#empty"), "%s says that it is empty", path)
	}
	require.Equal(t, "ada\nread", b.text(".viewer"))
}

// deadBroker is an address of this test's own that hangs up on every connection.
func deadBroker(t *testing.T) string {
	t.Helper()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	return listener.Addr().String()
}
