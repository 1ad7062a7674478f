package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/relay"
)

type verdict = admin.PartitionVerdict

func TestVerifyTellsLossFromRetention(t *testing.T) {
	t.Parallel()
	o := newOutput(t, 1)
	stop := o.relay(relay.Config{Transactional: true})
	o.publish(50)
	o.publish(50)
	stop()
	require.Equal(t, verdict{Present: 100}, o.verify())
	o.deleteRecords(0, 30)
	require.Equal(t, verdict{Present: 70, Expired: 30}, o.verify())

	o.deleteTopic()
	require.Equal(t, verdict{Lost: 100}, o.verify())
	o.refuses("does not exist; create it", o.republishArgs("--lost")...)

	// The new topic's records take the same offsets, and its start passes some of them.
	o.kafka.CreateTopic(t, o.topic, 1)
	o.fill(1, 200)
	o.deleteRecords(0, 60)
	require.Equal(t, verdict{Lost: 100}, o.verify())
	o.refuses("lacks 100 delivered events; to send them again: oncepost outbox republish --topic "+o.topic+" --lost", "outbox", "verify", "--topic", o.topic)

	o.refuses("check its name", "outbox", "verify", "--topic", o.topic+"-typo")
	o.refuses("is not a Kafka topic name", "outbox", "verify", "--topic", "a b")
	o.refuses("--brokers", "outbox", "verify", "--topic", o.topic, "--brokers=")
}

func TestVerifyIsNotHeldUpByAnOpenTransaction(t *testing.T) {
	t.Parallel()
	o := newOutput(t, 1)
	other := o.kafka.Client(t, kgo.TransactionalID(testenv.Name(t, "other")))
	require.NoError(t, other.BeginTransaction())
	require.NoError(t, other.ProduceSync(t.Context(), &kgo.Record{Topic: o.topic}).FirstErr())
	o.relay(relay.Config{})
	o.publish(10)
	require.Equal(t, verdict{Present: 10}, o.verify())
	require.NotContains(t, o.run("outbox", "verify", "--topic", o.topic).err, "still open")
	o.exec(`update oncepost.outbox_delivery set delivered_at = delivered_at - interval '2 minutes'`)
	require.Contains(t, o.run("outbox", "verify", "--topic", o.topic).err, o.topic+"/0@0 is still open")
}

// A delivery record is made to name aborted copies, as it would if an unclean election had cut a commit's marker off.
func TestAbortedCopyIsLostAndNotCompacted(t *testing.T) {
	t.Parallel()
	o := newOutput(t, 1)
	other := o.kafka.Client(t, kgo.TransactionalID(testenv.Name(t, "other")))
	require.NoError(t, other.BeginTransaction())
	require.NoError(t, other.ProduceSync(t.Context(), &kgo.Record{Topic: o.topic, Headers: []kgo.RecordHeader{{Key: "ce_id", Value: []byte("aborted")}}}).FirstErr())
	require.NoError(t, other.EndTransaction(t.Context(), kgo.TryAbort))
	require.Empty(t, o.awaitStable())
	o.exec(`insert into oncepost.outbox_delivery (event_ids, topics, partitions, offsets, inbox_batches, inbox_slots)
		values ('{aborted}', array[$1], '{0}', '{0}', '{0}', '{0}')`, o.topic)
	require.Equal(t, verdict{Lost: 1, NotArchived: 1, LostNotArchived: 1}, o.verify())
}

func (o *output) awaitStable() []*kgo.Record {
	testenv.Eventually(o.t, "the transaction's marker", func() bool {
		stable, err := kadm.NewClient(o.kafka.Client(o.t)).ListCommittedOffsets(o.t.Context(), o.topic)
		return err == nil && stable[o.topic][0].Offset > 0
	})
	return o.kafka.ConsumeAll(o.t, o.topic)
}

func TestMirroredTopicHasLostOnlyWhatItLacks(t *testing.T) {
	t.Parallel()
	o := newOutput(t, 3)
	stop := o.relay(relay.Config{Format: relay.Debezium})
	o.publish(60)
	// Two events that differ, with one ID.
	o.exec(`select oncepost.enqueue($1, 'T', 'twin', value, id => 'twin') from unnest(array['copied', 'not copied']) value`, o.topic)
	o.awaitDelivered()
	stop()
	records := o.kafka.ConsumeAll(t, o.topic)

	mirror, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(2, o.topic))
	require.NoError(t, err)
	defer mirror.Close()
	o.kafka = mirror.ListenAddrs()
	there := "--brokers=" + o.kafka[0]
	require.Equal(t, verdict{Lost: 62}, o.verify(there))

	o.fill(2, 100)
	for _, r := range records {
		if string(r.Value) != "not copied" {
			o.kafka.Produce(t, &kgo.Record{Topic: o.topic, Key: r.Key, Value: r.Value, Headers: r.Headers})
		}
	}
	require.Equal(t, verdict{Moved: 61, Lost: 1}, o.verify(there))

	defer o.relay(relay.Config{})()
	o.awaitAttention("events-lost")
	require.EqualValues(t, 1, o.republish("--lost", there).Sent)
	require.Equal(t, verdict{Moved: 61, Present: 1}, o.verify(there))
	o.awaitAttention()
}

func TestEventThatTheRelaySentAgainIsNotLost(t *testing.T) {
	t.Parallel()
	o := newOutput(t, 2)
	o.relay(relay.Config{})
	o.publish(20)
	o.recreateTopic(2)
	o.fill(2, 50)
	o.enqueued = 0
	o.publish(15)
	require.Equal(t, verdict{Present: 15, Moved: 15, Lost: 5}, o.verify())
}

func TestLossIsReportedUntilItsRecordsPassTheirRetention(t *testing.T) {
	t.Parallel()
	o := newOutput(t, 2)
	stop := o.relay(relay.Config{})
	o.publish(20)
	stop()
	o.recreateTopic(2)
	o.fill(2, 50)
	stop = o.relay(relay.Config{})
	o.awaitAttention("events-lost")
	require.Contains(t, o.must("status"), "oncepost outbox republish --topic "+o.topic+" --lost")
	stop()

	o.relay(relay.Config{DeliveryRetention: time.Second})
	o.awaitAttention()
	testenv.Eventually(t, "the pruning", func() bool {
		return o.count(`select (select count(*) from oncepost.outbox_archive) + (select count(*) from oncepost.outbox_mark)`) == 0
	})
	require.Equal(t, verdict{}, o.verify())
}

func TestTopicThatWasDeletedOnPurposeStopsBeingReported(t *testing.T) {
	t.Parallel()
	o := newOutput(t, 2)
	o.relay(relay.Config{})
	o.publish(20)
	accept := []string{"outbox", "accept-loss", "--topic", o.topic, "--yes", "--reason", "retired"}
	o.refuses("no loss is reported", accept...)
	o.deleteTopic()
	o.awaitAttention("events-lost")
	o.must(accept...)
	require.Regexp(t, `outbox accept-loss +retired +topic `+o.topic, o.must("audit"))

	// A later loss shows that the relay has checked again since.
	retired := o.topic
	o.topic = testenv.Topic(t, 1)
	o.publish(1)
	o.deleteTopic()
	testenv.Eventually(t, "the later loss", func() bool { return strings.Contains(o.must("status"), o.topic) })
	require.NotContains(t, o.must("status"), retired)
}

func TestCompactionIsNotLoss(t *testing.T) {
	t.Parallel()
	o := newOutput(t, 1)
	broker, err := kfake.NewCluster(kfake.NumBrokers(1))
	require.NoError(t, err)
	defer broker.Close()
	o.kafka = broker.ListenAddrs()
	o.kafka.CreateTopic(t, o.topic, 2, "cleanup.policy=compact")
	stop := o.relay(relay.Config{Transactional: true})
	for range 3 {
		o.publish(30)
	}
	stop()
	broker.Compact()
	kept := int64(len(o.kafka.ConsumeAll(t, o.topic)))
	require.Less(t, kept, int64(60))
	got := o.verify("--brokers=" + o.kafka[0])
	require.Positive(t, got.Compacted)
	// This broker also moves the log's start past what it compacts there.
	require.Equal(t, verdict{Present: kept, Compacted: got.Compacted, Expired: 90 - kept - got.Compacted}, got)
}
