package browser

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestFailuresAreRetriedAndDiscardedByCause(t *testing.T) {
	s := newShop(t)
	for n := range 12 {
		s.send(order{ID: fmt.Sprint("o-", n), Total: 5, Item: "teapot"})
	}
	s.produce(s.record("x-1", "<order/>"), s.record("x-2", "<order/>"))
	s.await(14, `oncepost.quarantine`)

	b := s.signIn(onCall)
	b.clickIn("12 failed", "See causes")
	require.Equal(t, 1, b.count("tbody tr"))
	b.click("Clear")
	require.Equal(t, "12\n2", b.text(`td[data-label="Records"]`))

	b.clickIn("undecodable", "Discard…")
	b.sees("Discard 2 records", "cannot be undone")
	require.Equal(t, 14, s.rows(`oncepost.quarantine`), "a plan changes nothing")
	b.fill("Reason", "   ")
	b.navigate(http.StatusBadRequest, b.clickOn(b.find("form button", "Discard", "")))
	b.sees("Give a reason")
	b.confirm("Discard", "sent again as JSON")
	b.sees("Discarded 2 records")

	s.exec(`delete from sold_out`)
	b.open("/")
	b.clickIn("12 failed", "Retry…")
	b.confirm("Retry", "teapots are back")
	s.await(12, `invoice`)
	b.open("/")
	b.awaitText("main", "Nothing needs attention")
	b.open("/audit")
	b.fill("Contains", "teapots")
	b.click("Filter")
	require.Equal(t, s.url+"/audit?search=teapots", run(b, chromedp.Location()))
	require.Equal(t, onCall, b.text(`td[data-label="Who"]`))
}

func TestAnEditedRecordAppliesInItsPlaceWithItsOtherBytesIntact(t *testing.T) {
	s := newShop(t)
	const broken = "\r\n{\r\n\t\"id\": \"o-1\",\r\n\t\"total\": \"3O\"\r\n}\r\n"
	original := s.record("o-1", broken, kgo.RecordHeader{Key: "trace", Value: []byte("\x00\xff\r\n")}, kgo.RecordHeader{Key: "stale", Value: []byte("1")})
	s.produce(original)
	s.send(order{ID: "o-1", Total: 7})
	s.await(2, `oncepost.quarantine`)

	b := s.signIn(onCall)
	b.search("o-1")
	b.sees("needs an operator")
	b.click("Open record")
	b.click("Edit and retry…")
	b.navigate(http.StatusBadRequest, b.press("Review the change", "")) // as nothing has changed, no byte can have
	b.fill("Value", strings.Replace(eval[string](b, `document.querySelector("textarea").value`), `"3O"`, "30", 1))
	run(b, b.clickOn(b.find("label", "stale", "")+`.parentElement.querySelector("[type=checkbox]")`))
	b.click("Review the change")
	b.confirm("Save and retry", "a letter O for a zero")

	s.await(2, `invoice`)
	require.Equal(t, []string{"o-1:30", "o-1:7"}, s.invoiced())
	require.Equal(t, strings.Replace(broken, `"3O"`, "30", 1), string(testenv.Value[[]byte](t, s.pool, `select record from invoice where total = 30`)))
	require.Equal(t, `id="m-1" trace="\x00\xff\r\n"`, testenv.Value[string](t, s.pool, `select headers from invoice where total = 30`))
	b.click("See the audit")
	b.click("See both versions")
	b.sees(`"total": "3O"`, `"total": 30`)

	s.produce(&kgo.Record{Topic: s.orders, Key: original.Key, Value: original.Value, Headers: original.Headers})
	s.send(order{ID: "o-1", Total: 9})
	s.await(3, `invoice`)
	require.Equal(t, []string{"o-1:30", "o-1:7", "o-1:9"}, s.invoiced())
	require.Zero(t, s.rows(`oncepost.quarantine`))
}

func TestStoredBytesAreShownAsTextAndCanBeMended(t *testing.T) {
	s := newShop(t)
	s.produce(s.record("html", "</pre></textarea><h2 id=injected>\u202e\x1b[2J\xff\x00"), s.record("large", "{"),
		s.record("binary", "\xff{\"id\": \"b\\u00e9\",\r\"total\": 4,\n\"note\": \"\u200b\"}"))
	s.await(3, `oncepost.quarantine`)
	s.exec(`update oncepost.quarantine set value = convert_to(repeat('x', 10 << 20), 'UTF8') where key = 'large'`)

	b := s.signIn(onCall)
	for _, page := range []string{"/edit", ""} {
		b.open(s.recordPath("html") + page)
		require.Zero(t, b.count("#injected"))
	}
	require.Equal(t, `</pre></textarea><h2 id=injected>\u202e\x1b[2J\xff\x00`, b.text("pre"))

	b.open(s.recordPath("binary") + "/edit")
	spelled := eval[string](b, `document.querySelector("textarea").value`)
	b.fill("Value", spelled+`\q`)
	b.navigate(http.StatusBadRequest, b.press("Review the change", ""))
	b.sees("Line 2 has a backslash")
	require.Equal(t, spelled+`\q`, eval[string](b, `document.querySelector("textarea").value`), "what was typed stays")
	b.fill("Value", strings.TrimPrefix(spelled, `\xff`))
	b.click("Review the change")
	b.confirm("Save and retry", "a stray byte")
	s.await(1, `invoice`)
	require.Equal(t, "{\"id\": \"b\\u00e9\",\r\"total\": 4,\n\"note\": \"\u200b\"}", string(testenv.Value[[]byte](t, s.pool, `select record from invoice`))) //nolint:testifylint // the bytes matter, not their meaning

	b.open(s.recordPath("large"))
	b.sees("10 MiB", "only the start is shown")
	require.Less(t, eval[int](b, `document.documentElement.outerHTML.length`), 100_000)
	b.click("Edit and retry…")
	mended := `{"id": "large", "total": 5}` + strings.Repeat(" \r", 5<<20)
	file := filepath.Join(t.TempDir(), "mended")
	require.NoError(t, os.WriteFile(file, []byte(mended), 0o600))
	run(b, chromedp.SetUploadFiles(chromedp.CSS("input[type=file]"), []string{file}))
	b.click("Review the change")
	s.stopWorker() // its event would be too large for Kafka
	b.confirm("Save and retry", "from a file")
	require.True(t, testenv.Value[bool](t, s.pool, `select value = $1 from oncepost.quarantine where key = 'large'`, []byte(mended)))
}

func TestARepairHappensOnceAndShowsItsProgress(t *testing.T) {
	s := newShop(t)
	s.await(1, `oncepost.consumer_position`)
	s.stopWorker()
	s.quarantineMany(25_000)
	b := s.signIn(fixer)
	b.open("/quarantine/records?consumer=billing")
	b.click("Next page")
	b.sees("bulk-51")
	b.click("Retry all that match…")
	b.sees("25000 records")

	// Each step of the repair takes two seconds for as long as there is a row in slow.
	s.exec(`create table slow as select 1;
		create function linger() returns trigger language plpgsql as $$ begin perform pg_sleep(2) from public.slow; return new; end $$;
		create trigger linger before insert on oncepost.audit for each row execute function linger()`)
	b.fill("Reason", "a test load")
	again := eval[[]string](b, `(async form => {
		const submit = () => fetch(form.action, {method: "POST", body: new URLSearchParams(new FormData(form))}).then(answer => answer.url);
		return Promise.all([submit(), submit()]);
	})(document.querySelector("#plan form"))`)
	b.navigate(http.StatusOK, b.clickOn(b.find("form button", "Retry", "")))
	require.Equal(t, []string{run(b, chromedp.Location()), run(b, chromedp.Location())}, again)
	b.awaitText("#outcome", "00 of 25,000 records marked")
	b.checkAccessibility()

	s.exec(`delete from slow`)
	b.awaitText("#run[data-state=succeeded]", "Marked 25000 records")
	require.Equal(t, 25_000, s.rows(`oncepost.quarantine where retry`))
	require.Equal(t, 50, s.rows(`oncepost.audit where actor = 'fixer' and reason = 'a test load'`), "one entry for each step")
	b.open("/repairs")
	require.Equal(t, 1, b.count("tbody tr"))
}

func TestAPlanThatIsOutOfDateIsShownAgain(t *testing.T) {
	s := newShop(t)
	s.await(1, `oncepost.consumer_position`)
	s.quarantineMany(3)
	b := s.signIn(fixer)
	b.open("/plan/quarantine-discard?consumer=billing")
	s.exec(`delete from oncepost.quarantine where key = 'bulk-2'`)
	b.fill("Reason", "T-42")
	b.navigate(http.StatusConflict, b.clickOn(b.find("form button", "Discard", "")))
	b.sees("Nothing was changed", "Discard 2 records")
	require.Equal(t, 2, s.rows(`oncepost.quarantine`))
	require.Equal(t, "T-42", eval[string](b, `document.querySelector("[name=reason]").value`))
}
