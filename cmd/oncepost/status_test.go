package main

import (
	"bufio"
	"context"
	"io"
	"net"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func (s *site) status(args ...string) (report admin.Status, kinds []string) {
	s.t.Helper()
	report = jsonLines[admin.Status](s.t, s.must(append([]string{"status", "--json"}, args...)...))[0]
	for _, a := range report.Attention {
		kinds = append(kinds, a.Kind)
	}
	return report, kinds
}

func TestStatusMeasuresLagFromPositionsAndOutlastsKafka(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	require.Contains(t, s.must("status", "--check"), "Nothing needs attention")
	testenv.Produce(t, s.record("0", "a", `""`), s.record("1", "a", `"poison"`))
	stop := s.work()
	s.awaitOffset(2)
	stop()
	s.exec(`update oncepost.consumer_position set next_offset = 0`) // Kafka's committed offset stays ahead
	s.exec(`insert into oncepost.outbox (id, type, topic) values ('e', 't', 'events')`)

	report, kinds := s.status()
	require.Equal(t, new(int64(2)), report.Partitions[0].Lag)
	require.Equal(t, []string{"no-worker", "no-relay", "message-retrying"}, kinds)
	require.Regexp(t, `^Needs attention:\n  \[no-worker\]`, s.must("status"))
	s.refuses("3 things to attend to", "status", "--check")

	report, kinds = s.status("--brokers=")
	require.Nil(t, report.Partitions[0].Lag)
	require.Equal(t, []string{"no-relay"}, kinds)

	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	_, kinds = s.status("--brokers", silent.Addr().String())
	require.Equal(t, []string{"kafka-down", "no-relay"}, kinds)
}

func TestWatchReportsChangesUntilItIsInterrupted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	reports, out := io.Pipe()
	status := make(chan int, 1)
	go func() {
		defer out.Close()
		status <- cli.Run(ctx, program(), []string{"status", "--watch", "--json", "--interval=100ms", "--brokers=", "--database-url", s.url}, cli.Streams{Out: out, Err: t.Output()})
	}()
	lines := bufio.NewScanner(reports)
	require.True(t, lines.Scan())
	require.Contains(t, lines.Text(), `"attention":[]`)
	s.must("effect", "pause")
	testenv.Eventually(t, "a report of the pause", func() bool {
		require.True(t, lines.Scan())
		return regexp.MustCompile(`"kind":"effects-paused"`).MatchString(lines.Text())
	})
	interrupt()
	_, _ = io.Copy(io.Discard, reports)
	require.Zero(t, <-status)
}

func TestStatusTellsAPauseFromARestore(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.must("effect", "pause")
	require.Contains(t, s.must("status"), "Effects are paused: an operator gave no reason\n")
	s.must("effect", "pause", "--restored")
	require.Contains(t, s.must("status"), "Effects are paused: the database was restored\n")
	s.must("effect", "pause", "--restored", "--reason=failed over")
	require.Contains(t, s.must("status"), "Effects are paused: failed over\n")
}
