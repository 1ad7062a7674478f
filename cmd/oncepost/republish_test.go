package main

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/relay"
)

func TestRepublishSendsTheSameBytes(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]relay.Config{"plain": {}, "transactional": {Transactional: true}, "debezium": {Format: relay.Debezium}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOutput(t, 3, "max.message.bytes=3000000")
			// The first events are held, for lack of their topic.
			o.deleteTopic()
			stop := o.relay(config)
			o.exec(`insert into oncepost.outbox (id, type, topic, key, value, headers, trace_parent) values
				('null value', 'T', $1, 'k', null, array['a', null, 'a', '', 'id', '\x00ff']::bytea[], null),
				('empty', 'T', $1, '', '', null, '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01'),
				('null key', 'T', $1, null, '\x00', null, null),
				('large', 'T', $1, 'k', (select string_agg(sha256(int4send(n)), '') from generate_series(1, 50000) n), null, null)`, o.topic)
			testenv.Eventually(t, "a hold", func() bool { return o.count(`select count(*) from oncepost.outbox where held`) == 4 })
			o.kafka.CreateTopic(t, o.topic, 3, "max.message.bytes=3000000")
			o.publish(100)
			o.publish(100)
			stop()
			testenv.Eventually(t, "every event to be readable", func() bool { return len(o.contents(o.topic)) == 204 })
			original := o.contents(o.topic)

			o.recreateTopic(3, "max.message.bytes=3000000")
			o.refuses("add --yes", "outbox", "republish", "--topic", o.topic, "--lost")
			require.Empty(t, o.contents(o.topic))
			require.Equal(t, admin.Republished{Topic: o.topic, ToTopic: o.topic, Sent: 204, Lost: 204, Finished: true}, o.republish("--lost"))
			require.Equal(t, original, o.contents(o.topic))
			require.Equal(t, verdict{Present: 204}, o.verify())
			require.Regexp(t, `outbox republish +a drill +204 events of topic .* for 204 lost`, o.must("audit"))
			require.Zero(t, o.republish("--lost").Sent)

			// What was sent again is kept and watched as before.
			o.relay(config)
			o.recreateTopic(3, "max.message.bytes=3000000")
			o.awaitAttention("events-lost")
			require.EqualValues(t, 204, o.republish("--since", "1h").Sent)
			require.Equal(t, original, o.contents(o.topic))
			o.awaitAttention()
		})
	}
}

func TestRepublishKeepsEachKeysLatestBesideLiveTraffic(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		partitions    int32
		transactional bool
	}{{2, false}, {7, true}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			o := newOutput(t, 4)
			o.relay(relay.Config{Transactional: c.transactional})
			o.publish(15_000)
			stopTraffic := o.keepPublishing()
			o.recreateTopic(c.partitions)
			o.awaitAttention("events-lost")
			require.GreaterOrEqual(t, o.republish("--lost").Lost, int64(15_000))
			stopTraffic()
			o.awaitDelivered()
			require.Equal(t, verdict{Present: int64(o.enqueued)}, o.verify())
			o.awaitAttention()
			testenv.Eventually(t, "the last transaction to end", func() bool { return len(o.kafka.ConsumeAll(t, o.topic)) >= o.enqueued })
			o.requireWhole(o.topic)
		})
	}
}

func TestRepublishFillsANewTopicFromATime(t *testing.T) {
	t.Parallel()
	o := newOutput(t, 2)
	o.relay(relay.Config{})
	o.publish(300)
	since := testenv.Value[time.Time](t, o.pool, `select now()`).Format(time.RFC3339Nano)
	o.publish(200)
	// This topic takes a few events at a time.
	all, recent := testenv.Topic(t, 2, "max.message.bytes=2000"), testenv.Topic(t, 5)

	require.EqualValues(t, 500, o.republish("--since", "1h", "--to-topic", all).Sent)
	require.Equal(t, o.contents(o.topic), o.contents(all))
	require.EqualValues(t, 200, o.republish("--since", since, "--to-topic", recent).Sent)
	require.Len(t, o.contents(recent), 200)
	require.Equal(t, verdict{Present: 500}, o.verify())
	require.Len(t, o.contents(o.topic), 500)

	o.refuses("either --lost or --since", o.republishArgs()...)
	o.refuses("either --lost or --since", o.republishArgs("--lost", "--since", "1h")...)
	o.refuses("raise the topic's max.message.bytes", o.republishArgs("--since", "1h", "--to-topic", testenv.Topic(t, 1, "max.message.bytes=100"))...)
}

func TestRepublishSaysWhatTheArchiveNoLongerHas(t *testing.T) {
	t.Parallel()
	o := newOutput(t, 2)
	o.relay(relay.Config{ArchiveSize: 20_000})
	for range 20 {
		o.publish(100)
	}
	report, _ := o.status()
	require.InDelta(t, 16_000, report.Outbox.Archive.Bytes, 4000)
	require.Regexp(t, `Archive +reaches back .* of 20 KiB`, o.must("status"))
	o.recreateTopic(2)
	o.awaitAttention("events-lost")
	gone := o.verify().LostNotArchived
	require.InDelta(t, 1500, gone, 400)

	got := o.run(o.republishArgs("--lost")...)
	require.Equal(t, 1, got.status)
	require.Contains(t, got.err, fmt.Sprintf("%d events CANNOT BE SENT: not archived. The archive reaches back to 20", gone))
	require.Equal(t, admin.Republished{Topic: o.topic, ToTopic: o.topic, Sent: 2000 - gone, Lost: 2000, NotArchived: gone, Finished: true},
		jsonLines[admin.Republished](t, got.out)[0])
	require.Equal(t, verdict{Present: 2000 - gone, Lost: gone, NotArchived: gone, LostNotArchived: gone}, o.verify())
	o.awaitAttention()
}

func TestRepublishWarnsOfLaterEventsThatAreNotArchived(t *testing.T) {
	t.Parallel()
	o := newOutput(t, 1)
	o.relay(relay.Config{})
	o.publish(10)
	o.recreateTopic(1)
	o.publish(5)
	o.exec(`delete from oncepost.outbox_archive where start_byte > 0`) // as if an older relay had delivered them
	o.refuses("5 events that followed these are not archived", o.republishArgs("--lost")...)
}

func TestRepublishesOfTwoTopicsShareDeliveryRecords(t *testing.T) {
	t.Parallel()
	first := newOutput(t, 2)
	second := &output{site: &site{t: t, url: first.url, pool: first.pool, topic: testenv.Topic(t, 3)}, kafka: first.kafka, enqueued: 4000}
	first.exec(`insert into oncepost.outbox (id, type, topic, key, value)
		select n, 'T', topic, 'k', convert_to(n::text, 'UTF8') from generate_series(1, 4000) n, unnest(array[$1, $2]) topic order by n`, first.topic, second.topic)
	first.enqueued = 4000
	stop := first.relay(relay.Config{})
	first.awaitDelivered()
	stop()
	var running sync.WaitGroup
	for _, o := range []*output{first, second} {
		o.recreateTopic(2)
		o.fill(2, 10)
	}
	for _, o := range []*output{first, first, second} {
		running.Go(func() {
			if got := o.run(o.republishArgs("--lost")...); got.status != 0 {
				require.Contains(t, got.err, "another republish of this topic is running")
			}
		})
	}
	running.Wait()
	for _, o := range []*output{first, second} {
		require.Equal(t, verdict{Present: 4000}, o.verify())
		o.requireWhole(o.topic)
	}
}

func TestVerifyAndRepublishWorkOnTheDemosBroker(t *testing.T) {
	t.Parallel()
	o := newOutput(t, 1)
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(2, o.topic))
	require.NoError(t, err)
	defer broker.Close()
	o.kafka = broker.ListenAddrs()
	there := "--brokers=" + o.kafka[0]
	defer o.relay(relay.Config{})()
	o.publish(40)
	require.Equal(t, verdict{Present: 40}, o.verify(there))
	o.recreateTopic(2)
	o.awaitAttention("events-lost")
	require.EqualValues(t, 40, o.republish("--lost", there).Sent)
	o.publish(40)
	require.Equal(t, verdict{Present: 80}, o.verify(there))
	o.requireWhole(o.topic)
	o.awaitAttention()
}

func TestArchiveSizeIsReadAsPeopleWriteIt(t *testing.T) {
	t.Parallel()
	for written, want := range map[string]archiveSize{
		"2GiB": 2 << 30, "2 gib": 2 << 30, "500MB": 500e6, "1.5G": 1.5e9, "64Mi": 64 << 20, "1048576": 1 << 20, "0": relay.NoArchive, "0GB": relay.NoArchive, "": 0,
	} {
		var size archiveSize
		require.NoError(t, size.UnmarshalText([]byte(written+" ")))
		require.Equal(t, want, size, written)
	}
	for _, written := range []string{"-1", "1,5GB", "0.5", "lots", "2 parsecs", "9999999PB"} {
		require.ErrorContains(t, new(archiveSize).UnmarshalText([]byte(written)), "is not a size", written)
	}
}

func TestRepublishWaitsForAnEventThatIsSentAndNotYetRecorded(t *testing.T) {
	t.Parallel()
	o := newOutput(t, 1)
	stop := o.relay(relay.Config{})
	o.publish(20)
	stop()
	o.recreateTopic(1, "max.message.bytes=20000")

	// The lock keeps the relay from recording the next events. A held one keeps the outbox from emptying, so the relay has to pause.
	o.exec(enqueueNumbered, o.topic, o.enqueued, 20)
	o.enqueued += 20
	locker, err := o.pool.Begin(t.Context())
	require.NoError(t, err)
	defer locker.Rollback(t.Context())
	_, err = locker.Exec(t.Context(), `select from oncepost.outbox for update`)
	require.NoError(t, err)
	o.exec(`select oncepost.enqueue($1, 'T', 'held'::bytea, (select string_agg(sha256(int4send(n)), '') from generate_series(1, 1000) n))`, o.topic)
	o.relay(relay.Config{Lease: time.Minute})
	o.kafka.Consume(t, o.topic, 20)

	ended := make(chan invocation, 1)
	go func() { ended <- o.run(o.republishArgs("--lost")...) }()
	testenv.Eventually(t, "the republish to ask for a pause", func() bool {
		return len(ended) > 0 || o.count(`select count(*) from oncepost.outbox_republish where pause_wanted`) > 0
	})
	o.refuses("another republish of this topic is running", o.republishArgs("--lost")...)
	require.NoError(t, locker.Rollback(t.Context()))
	got := <-ended
	require.Zero(t, got.status, got.err)
	o.requireWhole(o.topic)
}
