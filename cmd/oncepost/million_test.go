//go:build long

package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// The times are logged and not asserted. The rows take about 400 MB of disk.
func TestAMillionQuarantinedRecordsHideNothingAndStopNothing(t *testing.T) {
	s := newSite(t)
	stop := s.work()
	s.awaitOffset(0)
	stop()
	s.fillQuarantine("undecodable", 1_000_000, 12)
	testenv.Produce(t, s.record("good", "a", `""`))
	timed := func(what string, do func()) {
		began := time.Now()
		do()
		t.Logf("%s: %s", what, time.Since(began).Round(time.Millisecond))
	}
	timed("a new worker's first message", func() {
		stop = s.work()
		s.awaitApplied("good")
	})
	testenv.Produce(t, s.record("bad", "b", `"poison"`))
	s.awaitOffset(2)
	stop()

	timed("status", func() {
		report, kinds := s.status("--brokers=")
		require.Equal(t, []string{"quarantine-full", "record-unusable"}, kinds)
		require.Equal(t, "1 failed", report.Quarantine[0].String())
		require.Equal(t, "100000+ undecodable", report.Quarantine[1].String())
	})
	timed("the first page", func() {
		require.Len(t, jsonLines[admin.Record](t, s.must("quarantine", "list", "--json", "--limit=100")), 100)
	})
	var causes []admin.Cause
	timed("the causes", func() { causes = s.causes() })
	require.Equal(t, []int64{1_000_000, 1}, []int64{causes[0].Records, causes[1].Records})
	timed("the large cause's first page", func() {
		require.Len(t, jsonLines[admin.Record](t, s.must("quarantine", "list", "--json", "--limit=100", "--cause-id", causes[0].ID.String())), 100)
	})
	for _, filter := range []string{"--cause-id=" + causes[1].ID.String(), "--with-reason=failed", "--key=b", "--cause=swallow"} {
		timed(filter, func() { require.Len(t, jsonLines[admin.Record](t, s.must("quarantine", "list", "--json", filter)), 1) })
	}
}
