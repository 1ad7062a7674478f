package consumer_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// sendToEach adds a second topic, and sends a copy of the records to each.
func (f *fixture) sendToEach(records func() []*kgo.Record) {
	f.send(records()...)
	f.topic = testenv.Topic(f.t, 1)
	f.config.Topics = append(f.config.Topics, f.topic)
	f.send(records()...)
}

func TestOneIDOnTwoTopicsIsAConflictThatNamesBoth(t *testing.T) {
	f := newFixture(t, 1)
	f.sendToEach(func() []*kgo.Record { return []*kgo.Record{record("a", "k", "v"), record("a", "k", "v")} })
	require.NoError(t, f.deploy(f.config.Group, "").try())
	require.Equal(t, []string{"a"}, f.done())
	require.Equal(t, []string{"a:conflict", "a:conflict"}, f.quarantine())
	for _, cause := range column[string](f, `select cause from oncepost.quarantine`) {
		require.Contains(t, cause, f.config.Topics[0])
		require.Contains(t, cause, f.config.Topics[1])
	}

	// The remedy that the cause gives for two messages.
	f.config.Identity = consumer.Func(func(r *kgo.Record) (string, error) { return r.Topic + "/" + string(r.Headers[0].Value), nil })
	f.start()
	f.operate(f.store.Retry, "true")
	testenv.Eventually(t, "the replay", func() bool { return len(f.quarantine()) == 0 })
	require.Len(t, f.done(), 2)
}

func TestOneMessageOnTwoTopicsIsADuplicate(t *testing.T) {
	t.Parallel()
	id, source := kgo.RecordHeader{Key: "ce_id", Value: []byte("a")}, kgo.RecordHeader{Key: "ce_source", Value: []byte("/shop")}
	for name, c := range map[string]struct {
		identity consumer.Field
		share    bool
		headers  []kgo.RecordHeader
	}{
		"a CloudEvent":                {headers: []kgo.RecordHeader{id, source}},
		"a CloudEvent with no source": {headers: []kgo.RecordHeader{id}},
		"topics that share IDs":       {identity: consumer.Key(), share: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1)
			f.config.Identity, f.config.TopicsShareIDs = c.identity, c.share
			f.sendToEach(func() []*kgo.Record { return []*kgo.Record{{Key: []byte("a"), Value: []byte("v"), Headers: c.headers}} })
			require.NoError(t, f.deploy(f.config.Group, "").try())
			require.Equal(t, []string{"a"}, f.done())
			require.Empty(t, f.quarantine())
		})
	}
}

func TestARequestAndAMessageOfAnyTopicRepeatEachOther(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Fingerprint = func(r *kgo.Record) ([]byte, error) { return r.Value, nil }
	box, err := inbox.New(f.pool, inbox.Config{Consumer: f.config.Name})
	require.NoError(t, err)
	request := func(id string) inbox.Outcome {
		return box.Do(t.Context(), inbox.Identity{ID: id}, []byte("v"), func(context.Context, pgx.Tx) (inbox.Result, error) { return inbox.Result{}, nil }).Outcome
	}
	require.Equal(t, inbox.Applied, request("request first"))
	f.send(record("message first", "k", "v"))
	f.sendToEach(func() []*kgo.Record { return []*kgo.Record{record("request first", "k", "v")} })
	require.NoError(t, f.deploy(f.config.Group, f.config.Name).try())
	require.Equal(t, inbox.Replayed, request("message first"))
	require.Equal(t, []string{"message first"}, f.done())
	require.Empty(t, f.quarantine())
}
