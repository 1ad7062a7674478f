package relay_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/kafka"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	"github.com/oncepost/oncepost/relay"
)

// archived returns the records in the archive, oldest first.
func (f *fixture) archived(topic string) (records []*kgo.Record) {
	f.t.Helper()
	var archive kafka.ArchiveReader
	for from := (outboxstore.Place{}); ; {
		page, err := f.queue.Deliveries(f.t.Context(), from, []string{topic}, true)
		require.NoError(f.t, err)
		if len(page) == 0 {
			return records
		}
		for _, d := range page {
			archive.Reset(d.Records)
			for i := 0; i < len(d.IDs) && d.Archived; i++ {
				record, err := archive.Next()
				require.NoError(f.t, err)
				require.Equal(f.t, d.IDs[i], header(record, "ce_id"))
				records = append(records, record)
			}
			from = d.End()
		}
	}
}

func TestArchiveStaysWithinItsSizeAtFullRate(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		const events, size = 30_000, 600_000
		topic := testenv.Topic(t, 4)
		f.fill(topic, events, 200)
		f.start(relay.Config{ArchiveSize: size})
		testenv.Eventually(t, "every delivery", func() bool {
			require.LessOrEqual(t, f.count(`select coalesce(sum(octet_length(records)), 0) from oncepost.outbox_archive`), size)
			return f.delivered() == events
		})
		kept := f.archived(topic)
		require.NotEmpty(t, kept)
		require.Less(t, len(kept), events)
		require.Regexp(t, `^30000 `, string(kept[len(kept)-1].Value))
		requireFilledInOrder(t, kept)
	})
}

func TestArchiveSizeBelongsToTheOutbox(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t), testenv.Topic(t, 1)
	f.publishWith(relay.Config{}, topic, "1")
	require.EqualValues(t, 2<<30, f.status().Archive.Limit)
	require.Equal(t, []string{"1"}, ids(f.archived(topic)))

	f.publishWith(relay.Config{ArchiveSize: relay.NoArchive}, topic, "2")
	defer f.start(relay.Config{})()
	f.enqueue(event(topic, "k", "3"))
	f.settle(0)
	testenv.Eventually(t, "an empty archive", func() bool { return f.status().Archive == outboxstore.ArchiveStatus{} })
	require.Equal(t, 3, f.delivered())

	_, err := relay.New(f.pool, relay.Config{Brokers: testenv.Brokers(t), ArchiveSize: -2})
	require.ErrorContains(t, err, "use NoArchive")
}

func TestPrunerOfTheLastReleaseRemovesTheArchiveToo(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.publishWith(relay.Config{}, testenv.Topic(t, 1), "1")
	require.NotNil(t, f.status().Archive.Since)
	f.exec(`delete from oncepost.outbox_delivery`)
	require.Nil(t, f.status().Archive.Since)
}
