package main

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestWorkersOnTheKIP848ProtocolShareATopicAndAreCounted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.topic = testenv.Topic(t, 2)
	brokers := kadm.NewClient(testenv.Client(t))
	work := func() (stop func()) {
		c, err := consumer.New(s.pool, consumer.Config{
			Brokers: testenv.Brokers(t), Group: s.group, Name: "shop", Topics: []string{s.topic}, Identity: consumer.Header("id"),
			KafkaOptions: []kgo.Opt{kgo.ServerSideBalancer()}, Logger: testenv.Logger(t),
			Handler: consumer.Handle(consumer.JSON, func(ctx context.Context, tx pgx.Tx, m *consumer.Message[string]) error {
				_, err := tx.Exec(ctx, `insert into applied (id) values ($1)`, m.ID)
				return err
			}),
		})
		require.NoError(t, err)
		return testenv.Background(t, c.Run)
	}
	var sent []string
	sendAndAwaitCommit := func() {
		var records []*kgo.Record
		for _, key := range strings.Split("abcdefgh", "") {
			sent = append(sent, fmt.Sprint(len(sent)))
			records = append(records, s.record(sent[len(sent)-1], key, `""`))
		}
		testenv.Produce(t, records...)
		testenv.Eventually(t, "the group to commit every message", func() bool {
			offsets, _ := brokers.FetchOffsets(t.Context(), s.group)
			return int(offsets[s.topic][0].At+offsets[s.topic][1].At) == len(sent)
		})
		require.ElementsMatch(t, sent, s.applied())
	}
	requireWorkers := func(count int) {
		report, _ := s.status()
		require.Equal(t, &count, report.Partitions[0].Workers)
	}

	stopFirst := work()
	sendAndAwaitCommit()
	requireWorkers(1)

	stopSecond := work()
	testenv.Eventually(t, "two members on the new protocol, with a partition each", func() bool {
		groups, err := brokers.DescribeConsumerGroups(t.Context(), s.group)
		require.NoError(t, err)
		members := groups[s.group].Members
		return len(members) == 2 && len(members[0].Assignment[s.topic]) == 1 && len(members[1].Assignment[s.topic]) == 1
	})
	sendAndAwaitCommit()
	requireWorkers(2)

	stopFirst()
	stopSecond()
	requireWorkers(0)
}
