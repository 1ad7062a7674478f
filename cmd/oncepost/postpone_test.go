package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestAPostponedMessageNeedsAttentionOnlyAfterAPeriod(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	testenv.Produce(t, s.record("paid", "a", `"early"`), s.record("behind", "a", `""`))
	stop := s.work()
	s.awaitOffset(2)
	require.Regexp(t, `(?s)^Nothing needs attention.*\nQuarantine +1 held \(shop\)\nPostponed +1 postponed \(shop\), the oldest for `, s.must("status", "--check"))
	require.Regexp(t, `(?s)Outcome +postponed\n.*\nPostponed +\S+@0 since 20\S+, until 20\S+: no order \\x1b\[1myet\n`, s.must("inspect", "paid"))
	require.Regexp(t, `(?s)Reason +postponed\n.*Attempts +0\nNext try +20.*after its wait`, s.must("quarantine", "show", "1"))
	require.Empty(t, s.must("quarantine", "list", "--with-reason", "failed", "--json"))
	listed := jsonLines[admin.Record](t, s.must("quarantine", "list", "--with-reason", "postponed", "--json"))
	require.Len(t, listed, 1)
	require.True(t, listed[0].NextRetry.After(*listed[0].PostponedSince))
	stop()

	s.exec(`update oncepost.quarantine set postponed_at = postponed_at - interval '16 minutes'`)
	_, kinds := s.status("--brokers=")
	require.Equal(t, []string{"messages-held", "message-postponed"}, kinds)
	s.must("status", "--brokers=", "--postponed", "1h", "--check")

	s.exec(`update oncepost.quarantine set retry_at = retry_at - interval '2 hours'`)
	require.Regexp(t, `\[message-postponed\] .* one was due .* ago\n +check that a worker is running`, s.must("status", "--brokers=", "--postponed", "1h"))

	s.exec(`update oncepost.quarantine set retry_at = retry_at + interval '2 hours'`)
	s.fixed.Store(true)
	s.work()
	s.must("quarantine", "retry", "1")
	s.awaitApplied("paid", "behind")
}

func TestDiscardingAPostponedMessageReleasesItsKey(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	testenv.Produce(t, s.record("paid", "a", `"early"`), s.record("behind", "a", `""`))
	s.work()
	s.awaitOffset(2)
	s.must("quarantine", "discard", "--with-reason", "postponed", "--yes")
	s.awaitApplied("behind")
}
