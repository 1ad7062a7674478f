package consumer_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/fingerprint"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

func (f *fixture) values() []string {
	return column[string](f, `select convert_from(value, 'UTF8') from done order by seq`)
}

func unnamed(key, value string) *kgo.Record {
	return &kgo.Record{Key: []byte(key), Value: []byte(value)}
}

func TestOffsetAppliesEachRecordOnceThroughAReplay(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Identity = consumer.Offset()
	f.send(unnamed("a", "same"), unnamed("a", "same"), unnamed("b", "poison"), unnamed("b", "after"))
	stop := f.start()
	f.settle()
	f.mended.Store(true)
	f.operate(f.store.Retry, `reason = 'failed'`)
	f.settle()
	stop()

	f.exec(`update oncepost.consumer_position set next_offset = 0, leader_epoch = -1, revision = revision + 1`)
	f.start()
	f.settle()
	require.Equal(t, []string{"same", "same", "poison", "after"}, f.values())
	require.Empty(t, f.quarantine())

	topics, err := f.admin().ListTopics(t.Context(), f.topic)
	require.NoError(t, err)
	id := topics[f.topic].ID
	require.Equal(t, fmt.Sprintf("%s/0@1:0:%s", f.topic, base64.RawURLEncoding.EncodeToString(id[:])), f.done()[1], "this is stored data")
}

// The row of the old topic must keep its own ID, or the new topic's record at that offset would make it a conflict.
func TestOffsetTellsARecreatedTopicFromTheOldOne(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Identity = consumer.Offset()
	f.send(unnamed("a", "same"), unnamed("b", "poison"))
	stop := f.start()
	f.settle()
	stop()

	_, err := f.admin().DeleteTopic(t.Context(), f.topic)
	require.NoError(t, err)
	testenv.Eventually(t, "the topic to be made again", func() bool {
		_, err := f.admin().CreateTopic(t.Context(), 1, 1, nil, f.topic)
		return err == nil
	})
	f.send(unnamed("a", "same"), unnamed("c", "new"))
	f.start()
	f.awaitPause(positionstore.TopicRecreated)
	f.exec(`update oncepost.consumer_position set pause_reason = null, topic_id = resume_topic_id, next_offset = 0, leader_epoch = -1, revision = revision + 1`)
	f.awaitDone(3)
	f.mended.Store(true)
	f.operate(f.store.Retry, `true`)
	f.settle()
	require.Equal(t, []string{"same", "same", "new", "poison"}, f.values())
}

func TestADecoderThatRunsOutOfTimeIsTriedAgain(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Timeout, f.config.RetryInterval = time.Second, 50*time.Millisecond
	var calls atomic.Int32
	f.config.Handler = consumer.Handle(func(r *kgo.Record) (string, error) {
		if string(r.Value) == "slow" && calls.Add(1) == 1 {
			<-r.Context.Done()
		}
		return string(r.Value), context.Cause(r.Context)
	}, f.note)
	f.send(record("a1", "a", "slow"), record("a2", "a", "v"), record("b1", "b", "v"))
	f.start()
	f.awaitDone(3)
	require.Equal(t, []string{"a1", "a2"}, column[string](f, `select id from done where key = 'a' order by seq`))
}

func TestADecoderCanSayWhatARepeatMustMatch(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Handler = consumer.Handle(func(r *kgo.Record) (string, error) {
		if r.Value[0] == 'v' {
			fingerprint.Offer(r.Context, r.Value, r.Value[2:])
		}
		return "", nil
	}, f.note)
	f.send(record("1", "k", "v1 same"), record("2", "k", "plain"), record("1", "k", "v2 same"), record("2", "k", "plain"),
		record("1", "k", "v2 other"), record("1", "other", "v1 same"))
	f.start()
	f.settle()
	require.Equal(t, []string{"1", "2"}, f.done())
	require.Equal(t, []int64{4, 5}, column[int64](f, `select "offset" from oncepost.quarantine where reason = 'conflict' order by id`))
}
