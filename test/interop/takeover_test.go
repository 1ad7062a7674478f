package interop

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// These tests follow "Take over a consumer group" in docs/migrating.md.

func TestATakeoverAfterACleanStopNeitherRepeatsNorSkips(t *testing.T) {
	s := newService(t, 2)
	s.config.Identity = consumer.Key()
	before := s.send("m-1", "m-2", "m-3", "m-4")
	s.runOldConsumer(len(before), commitOffsets, s.applyPlainly)
	after := s.send("m-5", "m-6")

	s.consumeAll()
	s.requirePayments(append(before, after...)...)
}

func TestATakeoverRepeatsWhatTheOldConsumerLeftUncommitted(t *testing.T) {
	s := newService(t, 1)
	s.config.Identity = consumer.Key()
	s.runOldConsumer(len(s.send("m-1")), loseOffsets, s.applyPlainly)

	s.consumeAll()
	s.requirePayments("m-1 30", "m-1 30")
}

func TestReceiptsClaimedByTheOldConsumerCloseThatGap(t *testing.T) {
	s := newService(t, 2)
	s.config.Identity = consumer.Key()
	s.config.Fingerprint = func(r *kgo.Record) ([]byte, error) { return inbox.JSONFingerprint(r.Value) }
	box, err := inbox.New(s.pool, inbox.Config{Consumer: s.config.Group})
	require.NoError(t, err)

	before := s.send("m-1", "m-2")
	s.runOldConsumer(len(before), loseOffsets, func(tx pgx.Tx, r *kgo.Record) error {
		fingerprint, err := inbox.JSONFingerprint(r.Value)
		if err != nil {
			return err
		}
		claim, err := box.Claim(t.Context(), tx, inbox.Identity{ID: string(r.Key)}, fingerprint)
		if err != nil || !claim.New {
			return err
		}
		return s.applyPlainly(tx, r)
	})
	s.send("m-1") // a producer's late retry
	after := s.send("m-3")

	s.consumeAll()
	s.requirePayments(append(before, after...)...)
}

// send spreads payments over the partitions, and returns the rows that they should make.
func (s *service) send(ids ...string) (rows []string) {
	client := testenv.Client(s.t, kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	for _, id := range ids {
		require.NoError(s.t, client.ProduceSync(s.t.Context(), &kgo.Record{Topic: s.topic, Key: []byte(id), Value: []byte(`{"amount": 30}`)}).FirstErr())
		rows = append(rows, fmt.Sprint(id, " 30"))
	}
	return rows
}

func (s *service) applyPlainly(tx pgx.Tx, r *kgo.Record) error {
	var p payment
	if err := json.Unmarshal(r.Value, &p); err != nil {
		return err
	}
	return pay(s.t.Context(), tx, string(r.Key), p)
}

type ending bool

const commitOffsets, loseOffsets ending = true, false

// runOldConsumer handles count records in the service's group, and leaves the group empty.
func (s *service) runOldConsumer(count int, end ending, apply func(pgx.Tx, *kgo.Record) error) {
	ctx := s.t.Context()
	old := testenv.Client(s.t, kgo.ConsumerGroup(s.config.Group), kgo.ConsumeTopics(s.topic), kgo.DisableAutoCommit(),
		kgo.Balancers(kgo.RangeBalancer()), kgo.FetchMaxWait(100*time.Millisecond))
	testenv.Eventually(s.t, "the old consumer to handle its records", func() bool {
		fetches := old.PollFetches(nil) //nolint:staticcheck // a nil context asks for what is buffered, without waiting
		require.NoError(s.t, fetches.Err())
		for _, r := range fetches.Records() {
			require.NoError(s.t, pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error { return apply(tx, r) }))
			count--
		}
		return count == 0
	})
	if end == commitOffsets {
		require.NoError(s.t, old.CommitUncommittedOffsets(ctx))
	}
	require.NoError(s.t, old.LeaveGroupContext(ctx))

	groups, err := kadm.NewClient(testenv.Client(s.t)).DescribeGroups(ctx, s.config.Group)
	require.NoError(s.t, err)
	require.Empty(s.t, groups[s.config.Group].Members)
}
