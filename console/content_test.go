package console_test

import (
	"encoding/base64"
	"html"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// hasMarker also finds it in base64, at any alignment.
func hasMarker(text string) bool {
	for shift := range 3 {
		if strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(marker[shift:shift+12]))) {
			return true
		}
	}
	return strings.Contains(text, "SECRET")
}

func TestStoredContentNeedsThePayloadsRoleOnEveryRoute(t *testing.T) {
	t.Parallel()
	s := newShopSite(t)
	s.stopShop()
	s.stopRelay()
	s.must(onCall, post, s.recordOf("place-1014")+"/edit", `{"value": "`+marker+`", "header": "`+marker+`=`+marker+`", "reason": "a test"}`)
	s.must(onCall, post, s.recordOf("place-1015")+"/discard", `{"reason": "a test"}`)
	// The texts that the shop has no way to cause, and a database error that quotes a value.
	s.exec(strings.ReplaceAll(`
		insert into oncepost.consumer_position (consumer, topic, partition, topic_id, consumer_group, start_offset, next_offset, pause_reason, pause_detail, paused_at, resume_topic_id, resume_offset)
		select 'paused', topic, 0, topic_id, 'paused', 0, 0, 'unreadable', 'MARKER', now(), topic_id, 1 from oncepost.consumer_position;
		update oncepost.consumer_position set stalled_since = now() - interval '1 hour', stalled_next_offset = next_offset, stalled_offset = next_offset, stalled_cause = 'MARKER'
		where consumer = 'orders';
		insert into oncepost.outbox_hold (topic, scope, reason, partition, partition_count, healing) values ('sick', 'partition', 'MARKER', 0, 1, true);
		update oncepost.outbox_hold set reason = reason || ' MARKER';
		create function refuse() returns trigger language plpgsql as $$ begin raise '%', convert_from(old.value, 'utf8'); end $$;
		create trigger refuse before delete on oncepost.timer for each row execute function refuse()`, "MARKER", marker))

	type request struct{ method, path, body string }
	var requests []request
	get := func(prefix, query string) {
		for _, name := range testenv.Column[string](t, s.pool, query) {
			requests = append(requests, request{http.MethodGet, prefix + name, ""})
		}
	}
	get("/", `select unnest('{status, doctor, consumers, quarantine, quarantine/causes, quarantine/edits, outbox/holds, outbox/events, timers, effects, audit, me, openapi.json}'::text[])`)
	get("/quarantine/", `select min(id)::text from oncepost.quarantine group by reason, cause_id`)
	get("/timers/", `select min(name) from oncepost.timer`)
	get("/effects/", `select min(key) from oncepost.effect group by state`)
	get("/messages/", `select unnest('{checkout-1000, place-1001, place-1003, place-1007, place-1011, place-1013, place-1015}'::text[])`)
	get("/keys/order-", `select unnest('{1000, 1001, 1004, 1007, 1009, 1011, 1013, 1014, 1029}'::text[])`)
	get("/search?q=", `select unnest('{order-1013, place-1001}'::text[]) union all select min(id) from oncepost.outbox`)
	plans := map[string]string{
		"/consumers/paused/accept-gap": ``, s.effectNamed("receipt-order-1009") + "/resolve": `"as": "declined"`, "/timers/expire-order-1004/fire": ``,
		"/outbox/holds/" + s.text(`select min(id) from oncepost.outbox_hold`) + "/discard": ``, "/quarantine/discard": `"all": true`,
		"/erase": `"tenant": "default"`, "/effects/retry": `"state": "unknown"`,
	}
	for path, arguments := range plans {
		requests = append(requests, request{post, path + "/plan", "{" + arguments + "}"})
	}
	failed := s.call(onCall, post, "/timers/expire-order-1004/cancel", `{"reason": "a test"}`)
	require.Contains(t, failed.body, "P0001")
	get("/repairs", `select '' union all select '/' || id from oncepost.console_repair`)

	covered, revealing := map[string]bool{}, map[string]bool{}
	for _, r := range requests {
		_, route := documented().Handler(httptest.NewRequest(r.method, "/api/v1"+r.path, nil))
		covered[route] = true
		hidden := s.must(repairer, r.method, r.path, r.body)
		assert.False(t, hasMarker(hidden), "%s: %s", r.path, hidden)
		if hasMarker(s.must(onCall, r.method, r.path, r.body)) {
			revealing[strings.Replace(route, " /api/v1", " ", 1)] = true
		}
	}
	for path, item := range document().Paths.Map() {
		require.True(t, item.Get == nil || covered["GET "+path], "%s was not read", path)
	}
	require.ElementsMatch(t, []string{
		"GET /status", "GET /consumers", "GET /messages/{id}", "GET /keys/{key}", "GET /search", "GET /quarantine", "GET /quarantine/{id}", "GET /quarantine/causes",
		"GET /quarantine/edits", "GET /outbox/holds", "GET /timers/{name}", "GET /effects", "GET /effects/{key}",
		"POST /consumers/{consumer}/accept-gap/plan", "POST /effects/{key}/resolve/plan", "POST /outbox/holds/{hold}/discard/plan",
	}, slices.Collect(maps.Keys(revealing)), "with the role, the marker shows")

	// What is left still says what is wrong.
	require.Contains(t, s.get(reader, "/status"), "paused is paused on")
	require.Contains(t, s.get(reader, "/outbox/holds"), "MESSAGE_TOO_LARGE")
	require.Contains(t, s.get(reader, s.recordOf("place-1025")), "a check constraint was violated")
	require.JSONEq(t, `{"items": [], "unknown": []}`, s.get(reader, "/search?q="+marker))
	for _, path := range []string{"/quarantine?cause=S", "/quarantine/causes?cause=S"} {
		s.refuses(http.StatusForbidden, "payloads", repairer, http.MethodGet, path, "")
	}
	s.refuses(http.StatusForbidden, "payloads", repairer, post, "/quarantine/retry/plan", `{"cause": "S"}`)
	s.refuses(http.StatusForbidden, "payloads", repairer, post, s.recordOf("place-1013")+"/edit/plan", `{"value": "x"}`)

	require.False(t, s.pagesHaveMarker(repairer))
	require.True(t, s.pagesHaveMarker(onCall))
}

// pagesHaveMarker follows the links from the first page, to a few pages of each shape.
func (s *site) pagesHaveMarker(token string) bool {
	link, digits := regexp.MustCompile(`href="([^"#]+)`), regexp.MustCompile(`[0-9a-f-]{16,}|[A-Z2-7]{26}|\d+`)
	home, err := url.Parse(s.url + "/")
	require.NoError(s.t, err)
	seen, shapes := map[string]bool{}, map[string]int{}
	for queue := []*url.URL{home}; len(queue) > 0; queue = queue[1:] {
		page := send(s.t, http.DefaultClient, http.MethodGet, queue[0].String(), "", "Authorization", "Bearer "+token)
		if hasMarker(page.body) {
			s.t.Log(token, "sees the marker at", queue[0])
			return true
		}
		for _, match := range link.FindAllStringSubmatch(page.body, -1) {
			next, err := queue[0].Parse(html.UnescapeString(match[1]))
			require.NoError(s.t, err)
			shape := digits.ReplaceAllString(next.Path, "") + strings.Join(slices.Sorted(maps.Keys(next.Query())), ",")
			if next.Host == home.Host && !seen[next.String()] && shapes[shape] < 12 {
				queue, seen[next.String()], shapes[shape] = append(queue, next), true, shapes[shape]+1
			}
		}
	}
	return false
}
