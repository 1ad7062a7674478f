package main

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

const day = 24 * time.Hour

func (s *site) recordFrom(id string, ago time.Duration) *kgo.Record {
	record := s.record(id, "a", `""`)
	record.Timestamp = time.Now().Add(-ago)
	return record
}

// consume applies each record in a batch of its own, as if at the record's time.
func (s *site) consume(records ...*kgo.Record) {
	s.t.Helper()
	s.keepRecordsForEver()
	defer s.work()()
	for _, record := range records {
		testenv.Produce(s.t, record)
		s.awaitOffset(record.Offset + 1)
		s.exec(`update oncepost.inbox_batch set received_at = $1::timestamptz + '1 second' where offsets[1] = $2`, record.Timestamp, record.Offset)
	}
}

func (s *site) keepRecordsForEver() {
	responses, err := kadm.NewClient(testenv.Client(s.t)).AlterTopicConfigs(s.t.Context(), []kadm.AlterConfig{{Name: "retention.ms", Value: new("-1")}}, s.topic)
	require.NoError(s.t, err)
	require.NoError(s.t, responses[0].Err)
}

// mirror replaces the topic with one that has these records at their own times, and returns when a worker has paused on it.
func (s *site) mirror(records ...*kgo.Record) {
	s.t.Helper()
	kafka := kadm.NewClient(testenv.Client(s.t))
	_, err := kafka.DeleteTopic(s.t.Context(), s.topic)
	require.NoError(s.t, err)
	testenv.Eventually(s.t, "the topic to go", func() bool {
		topics, err := kadm.NewClient(testenv.Client(s.t)).ListTopics(s.t.Context(), s.topic)
		return err == nil && errors.Is(topics[s.topic].Err, kerr.UnknownTopicOrPartition)
	})
	testenv.Cluster(testenv.Brokers(s.t)).CreateTopic(s.t, s.topic, 1, "retention.ms=-1")
	for _, r := range records {
		testenv.Produce(s.t, &kgo.Record{Topic: r.Topic, Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp})
	}
	s.work()
	testenv.Eventually(s.t, "the pause", func() bool {
		return testenv.Value[bool](s.t, s.pool, `select pause_reason is not null from oncepost.consumer_position`)
	})
}

func TestAcceptGapOnAMirrorCountsPrunedReceiptsAndCanStartByTime(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	old := []*kgo.Record{s.recordFrom("0", 50*day), s.recordFrom("1", 45*day), s.recordFrom("2", 40*day), s.recordFrom("3", 10*day), s.recordFrom("4", day)}
	s.consume(old...)
	require.Equal(t, []admin.Pruned{{Receipts: 3}}, jsonLines[admin.Pruned](t, s.must("prune", "--yes", "--json")))
	// The mirror began late, so its offsets are not the old topic's.
	s.mirror(append(old[1:], s.recordFrom("unread", time.Hour))...)

	const warning = "the 2 before offset 2 are older than any receipt within retention, and if this is a mirror of the old topic they may be APPLIED AGAIN"
	s.refuses(warning+"; to leave them out, give --from a time after 20", "consumer", "accept-gap")
	s.refuses(warning, "consumer", "seek", "--to=earliest")
	s.refuses("the 1 before offset 2 are older", "consumer", "accept-gap", "--from=1000h")
	s.refuses("up to 5 records before it would be SKIPPED", "consumer", "accept-gap", "--from=1m")
	s.refuses("only Kafka can say", "consumer", "accept-gap", "--yes", "--brokers=")
	s.refuses("neither a time", "consumer", "accept-gap", "--yes", "--from=yesterday")

	accepted := s.run("consumer", "accept-gap", "--from=480h", "--yes", "--json")
	require.NotContains(t, accepted.err, "AGAIN")
	require.Equal(t, []admin.Move{{Consumer: "shop", Topic: s.topic, From: 5, To: 2, Pause: "topic_recreated"}}, jsonLines[admin.Move](t, accepted.out))
	s.awaitApplied("0", "1", "2", "3", "4", "unread")
}

func TestAcceptGapCountsReceiptsThatAShorterRetentionPruned(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	old := []*kgo.Record{s.recordFrom("0", 20*day), s.recordFrom("1", day)}
	s.consume(old...)
	s.mirror(old...)
	require.NotContains(t, s.run("consumer", "accept-gap").err, "AGAIN", "every receipt is still there")

	s.exec(`insert into oncepost.consumer_retention values ('shop', '10 days') on conflict (consumer) do update set retention = '10 days'`)
	s.must("prune", "--yes")
	s.exec(`update oncepost.consumer_retention set retention = '1 year'`)
	s.refuses("the 1 before offset 1 are older than any receipt", "consumer", "accept-gap")

	s.exec(`update oncepost.consumer_position set topic_id = resume_topic_id`)
	s.refuses("these brokers have the old topic", "consumer", "accept-gap", "--yes")
	s.exec(`update oncepost.consumer_position set pause_reason = 'gap'`)
	s.refuses("a start by time is for a topic that was re-created", "consumer", "accept-gap", "--from=1h", "--yes")
}
