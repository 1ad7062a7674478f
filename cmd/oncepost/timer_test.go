package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/relay"
)

// schedule adds a timer whose event has the ID "tenant/name" and the key "k".
func (s *site) schedule(tenant, name, after string) {
	s.t.Helper()
	s.exec(`select oncepost.schedule($2, now() + $3::text::interval, $4, 'Expired', 'k', E'v\x1b[2J', id => $1 || '/' || translate($2, E'\x1b', ''),
		headers => array['h', 'w'], tenant => $1)`, tenant, name, after, s.topic)
}

func (s *site) timers(args ...string) (ids []string) {
	s.t.Helper()
	for _, timer := range jsonLines[admin.Timer](s.t, s.must(append([]string{"timer", "list", "--json"}, args...)...)) {
		ids = append(ids, timer.EventID)
	}
	return ids
}

func TestTimersAreListedInOrderAndShownSafely(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	require.Contains(t, s.run("timer").err, "No timers")
	s.schedule("default", "expire-1", "2 hours")
	s.schedule("acme", "expire-1", "1 hour")
	s.schedule("acme", "remind-\x1b[31m%", "-1 hour")

	require.Equal(t, []string{"acme/remind-[31m%", "acme/expire-1", "default/expire-1"}, s.timers("--topic", s.topic, "--key", "k"))
	require.Equal(t, []string{"default/expire-1"}, s.timers("--tenant", "default"))
	require.Equal(t, []string{"acme/expire-1", "default/expire-1"}, s.timers("--prefix", "expire-"))
	require.Equal(t, []string{"acme/remind-[31m%"}, s.timers("--overdue"))
	require.Empty(t, append(s.timers("--prefix", "%"), append(s.timers("--key", "other"), s.timers("--topic", "other")...)...))
	first := s.run("timer", "list", "--limit", "1")
	require.Regexp(t, `^DUE .*\n20\S+ +acme +remind-\\x1b\[31m% .*\n$`, first.out)
	require.Contains(t, first.err, "There are more")

	shown := s.must("timer", "show", "remind-\x1b[31m%", "--tenant", "acme")
	require.NotContains(t, shown, "\x1b")
	require.Regexp(t, `Header +h: w\nValue +v\\x1b\[2J\n`, shown)
	detail := jsonLines[admin.TimerDetail](t, s.must("timer", "show", "expire-1", "--json"))[0]
	require.Equal(t, "default/expire-1", detail.EventID)
	require.Equal(t, "v\x1b[2J", string(detail.Value))

	s.refuses(`tenant "default" has no timer "remind-\x1b[31m%"`, "timer", "show", "remind-\x1b[31m%")
	s.refuses("the timer's name", "timer", "show", strings.Repeat("n", 1025))
	s.refuses("the prefix", "timer", "list", "--prefix", "\x00")
	s.refuses("at least 1", "timer", "list", "--limit", "0")
}

func TestAnOperatorCancelsAndFiresOneTenantsTimer(t *testing.T) {
	t.Parallel()
	o := newOutput(t, 1)
	o.relay(relay.Config{})
	for _, tenant := range []string{"default", "acme", "other"} {
		o.schedule(tenant, "expire", "1 hour")
	}
	o.refuses("add --yes", "timer", "cancel", "expire")
	o.refuses("add --yes", "timer", "fire", "expire")
	require.Len(t, o.timers(), 3)
	require.Empty(t, o.timers("--overdue"))

	require.JSONEq(t, `{"cancelled": true}`, o.must("timer", "cancel", "expire", "--yes", "--reason", "paid by hand", "--json"))
	o.must("timer", "fire", "expire", "--tenant", "acme", "--yes", "--reason", "fraud")
	testenv.Consume(t, o.topic, 1)
	o.awaitDelivered()
	require.Equal(t, []string{"acme/expire"}, testenv.Column[string](t, o.pool, `select unnest(event_ids) from oncepost.outbox_delivery`))
	require.Equal(t, []string{"other/expire"}, o.timers())
	o.refuses("it has fired", "timer", "cancel", "expire", "--tenant", "acme", "--yes")
	require.Equal(t, []string{"timer cancel default/expire paid by hand", "timer fire acme/expire fraud"},
		testenv.Column[string](t, o.pool, `select concat_ws(' ', action, facts->'timer'->>'event_id', reason) from oncepost.audit order by id`))
}

func TestATimerThatMovedSinceThePlanIsLeftAlone(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	schema, err := pg.ParseSchema("")
	require.NoError(t, err)
	a := admin.New(s.pool, schema, nil)
	s.schedule("acme", "expire", "1 hour")
	seen, err := a.Timer(t.Context(), admin.TimerName{Tenant: "acme", Name: "expire"})
	require.NoError(t, err)
	s.schedule("acme", "expire", "2 hours")

	require.ErrorIs(t, a.CancelTimer(t.Context(), admin.By{}, seen.Summary), admin.ErrNotFound)
	require.ErrorIs(t, a.FireTimer(t.Context(), admin.By{}, seen.Summary), admin.ErrNotFound)
	require.Len(t, s.timers(), 1)
	require.Empty(t, s.timers("--overdue"))
	require.Empty(t, s.must("audit", "--json"))
}

func TestStatusCountsTimersAndReportsLateOnes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	require.Regexp(t, `(?m)^Timers +none$`, s.must("status"))
	s.schedule("default", "later", "1 hour")
	require.Regexp(t, `(?m)^Timers +1 waiting; the next is due at 20`, s.must("status"))
	s.schedule("default", "in the past", "-3 hours")
	s.must("status", "--check", "--stale", "1h")

	s.exec(`update oncepost.timer set scheduled_at = now() - interval '2 hours'`)
	report, kinds := s.status("--stale", "1h")
	require.Equal(t, []string{"timers-late"}, kinds)
	require.Equal(t, [2]int64{2, 1}, [2]int64{report.Timers.Waiting, report.Timers.Overdue})
	require.InDelta(t, 7200, report.Timers.LatenessSeconds, 600)

	s.exec(`insert into oncepost.timer (name, due_at, id, type, topic) select n, now(), n, 'T', 't' from generate_series(1, 110000) n; analyze oncepost.timer`)
	report, _ = s.status()
	require.GreaterOrEqual(t, report.Timers.Waiting, int64(110_000))
	require.Regexp(t, `(?m)^Timers +about \d+ waiting; 100000\+ timers overdue, the oldest for 2h`, s.must("status"))
}

func TestInspectShowsAMessagesTimersAndAKeysStory(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	testenv.Produce(t, s.record("o-1", "a", `"order"`), s.record("o-2", "b", `"order"`), s.record("paid", "a", `"early"`), s.record("behind", "a", `""`))
	s.work()
	s.awaitOffset(4)
	s.exec(`select oncepost.enqueue('events', 'T', key, 'v', id => 'for-' || key) from unnest(array['a', 'b']) key`)

	story := jsonLines[admin.Story](t, s.must("inspect", "o-1", "--json"))[0]
	require.Len(t, story.Timers, 1)
	require.Regexp(t, `(?m)^Timer +expire-o-1 of tenant default, due at 20\S+: Expired `+story.Timers[0].EventID, s.must("inspect", "o-1"))
	require.Regexp(t, `(?m)^By +message o-1 of shop$`, s.must("timer", "show", "expire-o-1"))

	require.Regexp(t, `^TIME .*\n(\S+Z +(`+strings.Join([]string{
		`message +o-1 of shop: applied, from \S+/0@0; result: noted order`, `timer +expire-o-1 .*\(made by o-1\)`,
		`quarantine +paid of shop: .* until .*: no order .*quarantine show \d+`, `quarantine +behind of shop: .* held: .*`,
	}, "|")+`)\n){4}\S+Z +event +for-a pending .*\n$`, s.must("inspect", "--key", "a"))
	ofOther := jsonLines[admin.KeyStory](t, s.must("inspect", "--key", "a", "--tenant", "other", "--json"))[0]
	require.Len(t, ofOther.Entries, 1, "only the event has no tenant")

	s.exec(`select oncepost.schedule(n::text, now(), 't', 'T', 'b', 'v') from generate_series(1, 100) n`)
	latest := jsonLines[admin.KeyStory](t, s.must("inspect", "--key", "b", "--json"))[0]
	require.Len(t, latest.Entries, admin.StoryLimit)
	require.Contains(t, s.run("inspect", "--key", "b").err, "--before "+latest.Next)
	require.Contains(t, s.must("inspect", "--key", "b", "--before", latest.Next), "o-2 of shop: applied")
	require.Contains(t, s.run("inspect", "--key", "c").err, "Nothing is stored of this key")
	s.refuses("either a message ID or --key", "inspect")
	s.refuses("either a message ID or --key", "inspect", "o-1", "--key", "a")
	s.refuses("the key is empty", "inspect", "--key", "")
	s.refuses("is not where a page of a story ended", "inspect", "--key", "b", "--before", "yesterday")
	s.refuses("the limit must be 1 to 1000", "inspect", "--key", "b", "--limit", "1001")

	require.Regexp(t, `(?m)^key .* oncepost inspect --key a$`, s.must("search", " a "))
	require.Regexp(t, `(?m)^message .* paid of shop: postponed +oncepost inspect paid$`, s.must("search", "paid"))
	require.Equal(t, "pending", jsonLines[admin.Match](t, s.must("search", "for-b", "--json"))[0].Event.State)
	s.refuses("nothing stored has this key or ID", "search", "for-c")
}
