package main

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func (s *payments) edit(r admin.Record, args ...string) (plan string) {
	s.t.Helper()
	got := s.run(append([]string{"quarantine", "edit", fmt.Sprint(r.ID), "--yes", "--reason=mended"}, args...)...)
	require.Zero(s.t, got.status, got.err)
	return got.err
}

func header(name, value string) kgo.RecordHeader {
	return kgo.RecordHeader{Key: name, Value: []byte(value)}
}

func TestAnEditedRecordAppliesInItsPlaceAndItsOriginalNeverDoes(t *testing.T) {
	s := newPayments(t)
	stop, _ := s.start()
	originals := func(trace string) []*kgo.Record {
		traced := header("traceparent", trace)
		return []*kgo.Record{
			s.pay("undecodable", "a", `{"amount": "ten"}`, traced),
			s.pay("", "b", `{"amount": 20}`, traced),
			s.pay("failed", "c", `{"amount": 30, "fail": "no", "sent_at": "`+trace+`"}`, traced),
			s.pay("binary", "d", "\x00\xff\xfe", traced),
			s.pay("used", "e", `{"amount": 51}`, traced),
		}
	}
	s.send(s.pay("used", "e", `{"amount": 50}`))
	s.send(originals("1")...)
	first := s.quarantined()
	require.Len(t, first, 5)
	s.send(originals("2")...) // these copies are in quarantine before the edits
	s.send(s.pay("after-a", "a", `{"amount": 1}`), s.pay("after-b", "b", `{"amount": 2}`), s.pay("after-c", "c", `{"amount": 3}`))
	require.Equal(t, []string{"used:50"}, s.applied())

	plan := s.edit(first[0], "--value", `{"amount": "eleven"}`)
	require.Contains(t, plan, `Value before:   {"amount": "ten"}`)
	require.Contains(t, plan, "1 repeat of the original")
	s.settle()
	stillBroken := s.quarantined("--key=a")[0]
	require.Equal(t, []int64{first[0].ID, 1}, []int64{stillBroken.ID, int64(stillBroken.Edits)})
	s.send(s.pay("undecodable", "a", `{ "amount":"ten" }`))
	require.Len(t, s.quarantined("--key=a"), 2, "the record and after-a")
	s.refuses("has had 1 edit", "quarantine", "edit", fmt.Sprint(first[0].ID), "--value={}", "--if-edits=0", "--yes")

	s.edit(first[0], "--value", `{"amount": 10}`)
	s.awaitApplied("used:50", "undecodable:10", "after-a:1")
	require.Contains(t, s.edit(first[1], "--header", "id=named"), "It has no ID")
	s.awaitApplied("used:50", "undecodable:10", "after-a:1", "named:20", "after-b:2")
	file := filepath.Join(t.TempDir(), "value")
	require.NoError(t, os.WriteFile(file, []byte(`{"amount": 40}`), 0o600))
	s.edit(first[2], "--header", "ID=renamed", "--value", `{"amount": 30}`)
	s.edit(first[3], "--value-file", file, "--remove-header", "TraceParent")
	require.Contains(t, s.edit(first[4], "--header", "id=unused"), "has not held its key")
	s.settle()
	all := []string{"used:50", "undecodable:10", "after-a:1", "named:20", "after-b:2", "renamed:30", "binary:40", "unused:51", "after-c:3"}
	require.ElementsMatch(t, all, s.applied())
	require.Empty(t, s.quarantined())

	// The handler would now take the failed original, whose own ID has no receipt.
	s.fixed.Store(true)
	s.send(originals("3")...)
	elsewhere := originals("4")
	for _, r := range elsewhere {
		r.Partition = 1
	}
	s.send(elsewhere...)
	require.NoError(t, stop())
	s.must("consumer", "rename", "shop", "till", "--yes")
	s.must("consumer", "seek", "--to=earliest", "--yes")
	s.config.Name = "till"
	s.start()
	s.send(s.pay("last", "a", `{"amount": 4}`))
	require.ElementsMatch(t, append(all, "last:4"), s.applied())
	require.Empty(t, s.quarantined())

	s.send(s.pay("undecodable", "a", `{"amount": 12}`), s.pay("", "b", `{"amount": 21}`), s.pay("", "b", `{"amount": 20}`, header("line", "2")))
	require.Len(t, s.quarantined(), 3, "other content is no repeat")

	edits := jsonLines[admin.Edit](t, s.must("quarantine", "edits", "--json", fmt.Sprint(first[0].ID)))
	require.Len(t, edits, 2)
	require.Equal(t, []string{`{"amount": "ten"}`, `{"amount": "eleven"}`, `{"amount": 10}`},
		[]string{string(edits[0].Before.Value), string(edits[1].Before.Value), string(edits[1].After.Value)})
	require.Contains(t, s.must("quarantine", "edits", "--message-id=named"), "id=named")
	audited := jsonLines[auditLine](t, s.must("audit", "--json", `message="binary"`))
	require.Len(t, audited, 1)
	require.Equal(t, []string{"mended", "\x00\xff\xfe", `{"amount": 40}`},
		[]string{audited[0].Reason, string(audited[0].Edit.Before.Value), string(audited[0].Edit.After.Value)})
	require.Contains(t, s.must("audit"), `Value before:   \x00\xff\xfe`)
	require.Zero(t, testenv.Value[int](t, s.pool, `select count(*) from oncepost.audit a where a::text like '%amount%'`), "content must stay erasable")
}

func TestAnEditWaitsItsTurnAndStandsOnlyForWhatTheOperatorMeant(t *testing.T) {
	s := newPayments(t)
	s.start()
	s.send(s.pay("head", "a", `{"fail": "no"}`), s.pay("second", "a", `{"amount": "two"}`), s.pay("given-up", "b", `{"fail": "no"}`),
		s.pay("", "c", `{"amount": 5}`), s.pay("", "c", `{"amount": 5}`))
	records := s.quarantined()
	id := fmt.Sprint(records[1].ID)
	s.refuses("say what to change", "quarantine", "edit", id, "--yes")
	s.refuses("would change nothing", "quarantine", "edit", id, "--header=id=second", "--yes")
	s.refuses("no header", "quarantine", "edit", id, "--remove-header=other", "--yes")
	s.refuses("is not a header", "quarantine", "edit", id, "--header=id", "--yes")
	s.refuses("add --yes", "quarantine", "edit", id, "--value={}")
	s.refuses("no record in quarantine", "quarantine", "edit", "999", "--value={}", "--yes")
	_, err := s.admin.PlanEdit(t.Context(), admin.EditRequest{ID: records[1].ID, Content: admin.Content{Value: make([]byte, admin.MaxEditBytes+1)}})
	require.ErrorIs(t, err, admin.ErrInvalid)
	require.Empty(t, s.must("quarantine", "edits", "--json"))

	require.Contains(t, s.edit(records[1], `--value={"amount": 2}`), fmt.Sprint("waits for record ", records[0].ID))
	s.edit(records[2], `--value={"fail": "still no"}`)
	s.edit(records[3], "--header=id=one", "--only-this-offset")
	s.edit(records[4], "--header=id=two", "--only-this-offset")
	s.settle()
	require.Equal(t, []string{"one:5", "two:5"}, s.applied())
	require.Equal(t, "still no", s.quarantined("--key=b")[0].Cause)

	s.must("quarantine", "discard", fmt.Sprint(records[2].ID), "--yes")
	s.fixed.Store(true)
	s.must("quarantine", "retry", fmt.Sprint(records[0].ID))
	s.settle()
	s.send(s.pay("given-up", "b", `{"fail": "no"}`), s.pay("", "c", `{"amount": 5}`))
	require.Equal(t, []string{"one:5", "two:5", "head:0", "second:2", "given-up:0"}, s.applied(), "a discarded edit stands for nothing")
	require.Len(t, s.quarantined(), 1)
}

func TestAnEditThatRacesWithARetryOrAnotherEditHappensOnce(t *testing.T) {
	s := newPayments(t)
	s.start()
	s.send(s.pay("m", "a", `{"fail": "no"}`), s.pay("n", "b", `{"fail": "no"}`))
	records := s.quarantined()
	planFor := func(r admin.Record, value string) admin.EditPlan {
		plan, err := s.admin.PlanEdit(t.Context(), admin.EditRequest{
			ID: r.ID, Content: admin.Content{Value: []byte(value), Headers: []admin.Header{{Name: "id", Value: []byte(r.MessageID)}}},
		})
		require.NoError(t, err)
		return plan
	}
	plans, overtaken := []admin.EditPlan{planFor(records[0], `{"amount": 1}`), planFor(records[0], `{"amount": 2}`)}, planFor(records[1], `{"amount": 3}`)

	// Both edits wait for an automatic retry, which then fails. Its error must not be put on the edited record.
	running, proceed := make(chan struct{}), make(chan struct{})
	s.beforeFailing.Store(new(sync.OnceFunc(func() { close(running); <-proceed })))
	s.exec(`with due as (update oncepost.quarantine set retry_at = now() where message_id = 'm') update oncepost.consumer_position set updated_at = now()`)
	<-running
	errs := make([]error, len(plans))
	var editing sync.WaitGroup
	for i, plan := range plans {
		editing.Go(func() { _, errs[i] = s.admin.EditRecord(t.Context(), admin.By{Actor: "ann"}, plan) })
	}
	watcher := testenv.Pool(t, s.url)
	testenv.Eventually(t, "the edits to wait", func() bool {
		return testenv.Value[int](t, watcher, `select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`) == 2
	})
	close(proceed)
	editing.Wait()
	winner := 0
	if errs[0] != nil {
		winner = 1
	}
	require.NoError(t, errs[winner])
	require.ErrorContains(t, errs[1-winner], "nothing was changed")
	s.awaitApplied(fmt.Sprint("m:", winner+1))

	s.fixed.Store(true)
	s.must("quarantine", "retry", "--all")
	s.settle()
	_, err := s.admin.EditRecord(t.Context(), admin.By{Actor: "ann"}, overtaken)
	require.ErrorIs(t, err, admin.ErrNotFound)
	require.Equal(t, []string{fmt.Sprint("m:", winner+1), "n:0"}, s.applied())
	require.Len(t, jsonLines[admin.Edit](t, s.must("quarantine", "edits", "--json")), 1)
}
