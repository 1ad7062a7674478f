package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func (s *site) causes(args ...string) []admin.Cause {
	s.t.Helper()
	return jsonLines[admin.Cause](s.t, s.must(append([]string{"quarantine", "causes", "--json"}, args...)...))
}

func TestAGroupOfFailuresIsRetriedOrDiscardedAsItWasCounted(t *testing.T) {
	s := newPayments(t)
	s.start()
	noRate := func(n int) *kgo.Record {
		return s.pay(fmt.Sprint("rate-", n), fmt.Sprint("r", n), fmt.Sprintf(`{"fail": "no rate for order %s"}`, uuid.New()))
	}
	closed := func(n int) *kgo.Record {
		return s.pay(fmt.Sprint("closed-", n), fmt.Sprint("c", n), fmt.Sprintf(`{"fail": "account %d is \u001b[1mclosed"}`, n*997))
	}
	s.send(noRate(1), closed(1), noRate(2), noRate(3), closed(2), s.pay("text", "t", `{"amount": "ten"}`))

	causes := s.causes()
	require.Len(t, causes, 3)
	rates, accounts, broken := causes[0], causes[1], causes[2]
	require.Equal(t, []int64{3, 2, 1}, []int64{rates.Records, accounts.Records, broken.Records})
	listed := s.quarantined("--cause-id", " "+strings.ToUpper(rates.ID.String()))
	require.Len(t, listed, 3)
	require.Equal(t, admin.Cause{
		ID: rates.ID, Consumer: "shop", Reason: "failed", Label: "the handler failed", Example: listed[2].Cause, ExampleID: listed[2].ID,
		Records: 3, Retrying: 3, NextRetry: listed[0].NextRetry, FirstSeen: listed[0].QuarantinedAt, LastSeen: listed[2].QuarantinedAt,
	}, rates)
	require.Equal(t, "it cannot be decoded: a JSON value has the wrong type", broken.Label)
	require.Nil(t, broken.NextRetry)
	require.Equal(t, []admin.Cause{broken}, s.causes("--with-reason=undecodable"))
	table := s.must("quarantine", "causes")
	require.Equal(t, 4, strings.Count(table, "\n"))
	require.NotContains(t, table, "\x1b")
	s.refuses("16 hex digits", "quarantine", "discard", "--cause-id=0", "--yes")

	plan, err := s.admin.PlanRecords(t.Context(), admin.RecordFilter{CauseID: accounts.ID}, false)
	require.NoError(t, err)
	s.send(closed(3))
	again, err := s.admin.PlanRecords(t.Context(), admin.RecordFilter{CauseID: accounts.ID, MaxID: plan.IDs[1]}, false)
	require.NoError(t, err)
	require.Equal(t, plan.Digest(), again.Digest())
	discarded, err := s.admin.DiscardRecords(t.Context(), admin.By{Actor: "ann"}, plan, nil)
	require.NoError(t, err)
	require.EqualValues(t, 2, discarded)

	s.fixed.Store(true)
	require.Contains(t, s.must("quarantine", "retry", "--cause-id", rates.ID.String()), "Marked 3 records")
	s.awaitApplied("rate-1:0", "rate-2:0", "rate-3:0")
	left := s.quarantined()
	require.Len(t, left, 2)
	require.Equal(t, []string{"text", "closed-3"}, []string{left[0].MessageID, left[1].MessageID})

	s.must("consumer", "rename", "shop", "till", "--yes")
	s.exec(`update oncepost.quarantine set cause = 'account 1 is \x1b[1mclosed', reason = 'failed' where message_id = 'text'`)
	causes = s.causes()
	require.Len(t, causes, 1, "a record joins the group of its latest error, whoever stores that, and a rename splits no group")
	require.Equal(t, accounts.ID, causes[0].ID)
}

func TestRecordsFromTheFirstReleaseAreGroupedToo(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.exec(`
		insert into oncepost.quarantine (consumer, topic, partition, topic_id, "offset", leader_epoch, headers, timestamp_ms, reason, cause, cause_id)
		select 'shop', 't', 0, gen_random_uuid(), n, 0, '{}', 0, 'failed', 'no order ' || n, case when n > 1 then 1 end from generate_series(1, 1200) n`)
	s.exec(`update oncepost.quarantine set cause_id = null where cause_id = 1`)
	causes := s.causes()
	require.Len(t, causes, 1)
	require.EqualValues(t, 1200, causes[0].Records)
	require.Zero(t, testenv.Value[int](t, s.pool, `select count(*) from oncepost.quarantine where cause_id is null`))
}
