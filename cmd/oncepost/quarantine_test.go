package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

const oddID = "p \"1\": \x1b[2J é"

// troubledSite has one record in quarantine for each reason. They are at offsets 1 to 5.
func troubledSite(t *testing.T) (s *site, ids map[string]string) {
	t.Helper()
	s = newSite(t)
	testenv.Produce(t, s.record("ok", "a", `"one"`), s.record("ok", "a", `"two"`), s.record(oddID, "b", `"poison"`),
		s.record("behind", "b", `"three"`), s.record("junk", "\x1b[1m", "\xff\x00\x1b[2J"), &kgo.Record{Topic: s.topic, Value: []byte{}})
	s.work()
	s.awaitOffset(6)
	ids = map[string]string{}
	for _, q := range jsonLines[admin.Record](t, s.must("quarantine", "list", "--json")) {
		ids[string(q.Reason)] = fmt.Sprint(q.ID)
	}
	require.Len(t, ids, 5)
	return s, ids
}

func TestQuarantineIsFilteredAndShownExactlyButSafely(t *testing.T) {
	t.Parallel()
	s, ids := troubledSite(t)
	for filter, want := range map[string][]int64{
		"--with-reason=Failed, no-identity": {2, 5}, "--key=b": {2, 3}, "--message-id=ok": {1}, "--cause=SWALLOW": {2},
		"--since=1h": {1, 2, 3, 4, 5}, "--until=1h": nil, "--partition=1": nil, "--consumer=x' or true --": nil, "--topic=x": nil, "--tenant=x": nil,
	} {
		var offsets []int64
		for _, q := range jsonLines[admin.Record](t, s.must("quarantine", "list", "--json", filter)) {
			offsets = append(offsets, q.Offset)
		}
		require.ElementsMatch(t, want, offsets, filter)
	}
	s.refuses("is not one of", "quarantine", "list", "--with-reason=broken")
	s.refuses("time with its zone", "quarantine", "list", "--since=2026-01-02 03:04:05")
	require.Contains(t, s.run("quarantine", "list", "--limit=2").err, "more than these 2")

	require.Equal(t, "\xff\x00\x1b[2J", s.must("quarantine", "show", ids["undecodable"], "--raw"))
	require.Regexp(t, `"key_base64":null.*"value_base64":""`, s.must("quarantine", "show", ids["no_identity"], "--json"))
	require.Contains(t, s.must("quarantine", "show", ids["held"]), "oncepost quarantine show "+ids["failed"])
	shown := s.must("quarantine") + s.must("quarantine", "show", ids["undecodable"]) + s.must("quarantine", "show", ids["failed"]) + s.must("inspect", oddID)
	require.Contains(t, shown, `\xff\x00\x1b[2J`)
	require.Contains(t, shown, "1 later record of its key")
	require.Regexp(t, `^[ -~é\n]+$`, shown)
}

func TestRetryReplaysAKeyInOrder(t *testing.T) {
	t.Parallel()
	s, ids := troubledSite(t)
	s.fixed.Store(true)
	s.refuses("say which records", "quarantine", "retry")
	s.must("quarantine", "retry", ids["failed"])
	s.awaitApplied("ok", oddID, "behind")
}

func TestDiscardNeedsConfirmationAndLeavesAStory(t *testing.T) {
	t.Parallel()
	s, ids := troubledSite(t)
	s.refuses("Discard 1 record (1 failed)", "quarantine", "discard", ids["failed"])
	s.refuses("nothing was changed", "quarantine", "discard", ids["failed"], "999", "--yes")
	require.Equal(t, admin.Quarantined, jsonLines[admin.Story](t, s.must("inspect", oddID, "--json"))[0].Outcome)
	require.Empty(t, s.must("audit", "--json"))

	s.must("quarantine", "discard", ids["failed"], "--yes", "--actor=ops", "--reason=a test order")
	s.awaitApplied("ok", "behind")
	require.Regexp(t, `Outcome +discarded(?s:.*)@2, by ops at .* a test order`, s.must("inspect", oddID))
	s.refuses("nothing is recorded", "inspect", oddID, "--tenant=another")
	require.Len(t, jsonLines[admin.AuditEntry](t, s.must("audit", "TEST ORDER", "--json")), 1)
}

func TestABulkDiscardAppliesNoneOfTheRecordsThatItReleases(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	records := []*kgo.Record{s.record("first", "a", `"poison"`)}
	for i := range positionstore.RecordsPerPage + 10 {
		records = append(records, s.record(fmt.Sprint(i), "a", `"held"`))
	}
	testenv.Produce(t, records...)
	s.work()
	s.awaitOffset(int64(len(records)))
	require.JSONEq(t, fmt.Sprintf(`{"discarded": %d}`, len(records)), s.must("quarantine", "discard", "--all", "--yes", "--json"))
	testenv.Produce(t, s.record("marker", "a", `"free"`))
	s.awaitApplied("marker")
}

func TestInspectShowsTheFirstUseBesideAConflict(t *testing.T) {
	t.Parallel()
	s, _ := troubledSite(t)
	stories := jsonLines[admin.Story](t, s.must("inspect", "ok", "--json"))
	require.Len(t, stories, 1)
	require.Equal(t, admin.Applied, stories[0].Outcome)
	require.Equal(t, "noted one", stories[0].Result)
	require.Equal(t, new(int64(0)), stories[0].Offset)
	require.Len(t, stories[0].Quarantine, 1)
	require.EqualValues(t, "conflict", stories[0].Quarantine[0].Reason)
}
