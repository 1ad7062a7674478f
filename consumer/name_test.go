package consumer_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// deployment is one consumer of a fixture, with the settings that it was made with.
type deployment struct {
	*consumer.Consumer
	f     *fixture
	name  string
	ended chan error
}

// deploy makes a consumer and does not run it. An empty name defaults to the group.
func (f *fixture) deploy(group, name string) *deployment {
	f.config.Group, f.config.Name = group, name
	c, err := consumer.New(f.pool, f.config)
	require.NoError(f.t, err)
	if name == "" {
		name = group
	}
	return &deployment{Consumer: c, f: f, name: name, ended: make(chan error, 1)}
}

// try runs the consumer until it has passed all that was sent, or has failed.
func (d *deployment) try() error {
	stop := d.start()
	d.awaitEnd()
	return stop()
}

func (d *deployment) start() (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	go func() { d.ended <- d.Run(ctx) }()
	stop = sync.OnceValue(func() error { cancel(); return <-d.ended })
	d.f.t.Cleanup(func() { _ = stop() })
	return stop
}

func (d *deployment) awaitEnd() {
	ends, err := d.f.admin().ListEndOffsets(d.f.t.Context(), d.f.config.Topics...)
	require.NoError(d.f.t, err)
	testenv.Eventually(d.f.t, d.name+" to fail, or to commit the end of each partition", func() bool {
		offsets, _ := d.f.admin().FetchOffsets(d.f.t.Context(), d.f.config.Group)
		for topic, partitions := range ends {
			for number, end := range partitions {
				committed, found := offsets.Lookup(topic, number)
				if end.Err == nil && (!found || committed.At != end.Offset || !d.stored(topic, number, end.Offset)) {
					return len(d.ended) > 0
				}
			}
		}
		return true
	})
}

func (d *deployment) stored(topic string, partition int32, next int64) bool {
	return one[bool](d.f, `select exists (select from oncepost.consumer_position where (consumer, topic, partition, next_offset) = ($1, $2, $3, $4))`,
		d.name, topic, partition, next)
}

// keepOnlyVersion1 leaves what a program of schema version 1 would have stored.
func (f *fixture) keepOnlyVersion1() {
	f.exec(`truncate oncepost.consumer_group, oncepost.consumer_topic`)
}

func inBothVersions(t *testing.T, test func(t *testing.T, f *fixture, stopped func())) {
	t.Parallel()
	t.Run("stored by this version", func(t *testing.T) { test(t, newFixture(t, 1), func() {}) })
	t.Run("stored by version 1", func(t *testing.T) {
		f := newFixture(t, 1)
		test(t, f, f.keepOnlyVersion1)
	})
}

func TestANewGroupDoesNotApplyTheTopicAgainUnlessItsNameIsStated(t *testing.T) {
	inBothVersions(t, func(t *testing.T, f *fixture, stopped func()) {
		billing, v2, audit := testenv.Name(t, "billing"), testenv.Name(t, "v2"), testenv.Name(t, "audit")
		f.send(record("a", "k", "v"))
		f.deploy(billing, "") // made and never run, as to check the settings
		require.NoError(t, f.deploy(billing, "").try())
		stopped()

		f.config.Retention = time.Hour
		err := f.deploy(v2, "").try()
		require.Equal(t, []string{"a"}, f.done())
		require.ErrorIs(t, err, consumer.ErrNewName)
		require.ErrorContains(t, err, "set Name to "+strconv.Quote(billing))
		require.ErrorContains(t, err, "set Name to "+strconv.Quote(v2))
		require.ErrorContains(t, err, fmt.Sprintf("oncepost consumer rename %s %s", billing, v2))
		for _, table := range []string{"consumer_position", "consumer_retention", "consumer_group", "consumer_topic"} {
			require.Zero(t, one[int](f, `select count(*) from oncepost.`+table+` where consumer = $1`, v2), table)
		}

		f.send(record("b", "k", "v"), record("a", "k", "v"))
		require.NoError(t, f.deploy(v2, billing).try())
		require.Equal(t, []string{"a", "b"}, f.done())
		require.ErrorIs(t, f.deploy(billing, "other").try(), consumer.ErrGroupBound, "the group that it left stays bound")

		require.NoError(t, f.deploy(audit, audit).try())
		require.Equal(t, []string{"a", "b", "a", "b"}, f.done())
		f.send(record("c", "k", "v"))
		require.NoError(t, f.deploy(audit, "").try(), "only a first start needs the name stated")
	})
}

func TestTwoConsumersOfOneProcessAreTwo(t *testing.T) {
	t.Parallel()
	for name, run := range map[string]func(f *fixture, billing, audit string){
		"both made, then run in turn": func(f *fixture, billing, audit string) {
			first, second := f.deploy(billing, ""), f.deploy(audit, "")
			require.NoError(f.t, second.try())
			f.config.Group = billing
			require.NoError(f.t, first.try())
		},
		"one made while the other runs": func(f *fixture, billing, audit string) {
			first := f.deploy(billing, "")
			first.start()
			first.awaitEnd()
			require.NoError(f.t, f.deploy(audit, "").try())
		},
		"a new one runs before the old one": func(f *fixture, billing, audit string) {
			require.NoError(f.t, f.deploy(billing, "").try())
			f.deploy(billing, "")
			require.NoError(f.t, f.deploy(audit, "").try())
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1)
			f.send(record("a", "k", "v"))
			run(f, testenv.Name(t, "billing"), testenv.Name(t, "audit"))
			require.Equal(t, []string{"a", "a"}, f.done())
		})
	}
}

func TestATopicMovedToANewNameInTheSameProcessIsNotAppliedAgain(t *testing.T) {
	f := newFixture(t, 1)
	billing := f.config.Group
	f.send(record("a", "k", "v"))
	require.NoError(t, f.deploy(billing, "").try())

	f.config.Topics = []string{testenv.Topic(t, 1)}
	f.deploy(billing, "")
	f.config.Topics = []string{f.topic}
	require.ErrorIs(t, f.deploy(testenv.Name(t, "split"), "").try(), consumer.ErrNewName)
	require.Equal(t, []string{"a"}, f.done())
}

func TestAGroupKeepsOneName(t *testing.T) {
	inBothVersions(t, func(t *testing.T, f *fixture, stopped func()) {
		group := f.config.Group
		f.send(record("placed", "k", "poison"))
		require.NoError(t, f.deploy(group, "A").try())
		stopped()

		f.send(record("cancelled", "k", "v"), record("other", "j", "v"))
		err := f.deploy(group, "B").try()
		require.Empty(t, f.done())
		require.ErrorIs(t, err, consumer.ErrGroupBound)
		require.ErrorContains(t, err, "oncepost consumer bind "+group+" B")

		require.NoError(t, f.deploy(group, "A").try())
		require.Equal(t, []string{"other"}, f.done())
		require.Equal(t, []string{"placed:failed", "cancelled:held"}, f.quarantine())
	})
}

func TestAnUnsetRetentionKeepsWhatIsStored(t *testing.T) {
	f := newFixture(t, 1)
	const year = 365 * 24 * time.Hour
	f.config.Retention = year
	stop := f.start()
	for _, id := range []string{"payment", "expired"} {
		f.send(record(id, "k", "v"))
		f.settle()
	}
	testenv.Eventually(t, "the retention to be stored", func() bool { return one[int](f, `select count(*) from oncepost.consumer_retention`) == 1 })
	stop()
	f.exec(`update oncepost.inbox_batch set received_at = now() - interval '1 day' * case offsets[1] when 0 then 100 else 400 end`)

	f.config.Retention = 0
	f.start()
	testenv.Eventually(t, "a pruning", func() bool { return one[int](f, `select count(*) from oncepost.consumer_inbox`) < 2 })
	require.Equal(t, year, one[time.Duration](f, `select retention from oncepost.consumer_retention`))
	f.send(record("payment", "k", "v"))
	f.settle()
	require.Equal(t, []string{"payment", "expired"}, f.done())
}
