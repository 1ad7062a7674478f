// Package interop tests oncepost against what other programs write. It is a
// module of its own, so that their libraries stay out of oncepost's go.mod.
package interop

import (
	"context"
	"testing"

	"github.com/IBM/sarama"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/migrations"
)

type payment struct {
	Amount int `json:"amount"`
}

// service stores a row for each payment that it handles, with nothing to stop a second.
type service struct {
	t      *testing.T
	pool   *pgxpool.Pool
	topic  string
	config consumer.Config
}

func newService(t *testing.T, partitions int32) *service {
	t.Parallel()
	s := &service{t: t, pool: migrated(t), topic: testenv.Topic(t, partitions)}
	_, err := s.pool.Exec(t.Context(), `create table payment (message_id text, amount integer)`)
	require.NoError(t, err)
	s.config = consumer.Config{
		Brokers: testenv.Brokers(t), Group: testenv.Name(t, "payments"), Topics: []string{s.topic}, Logger: testenv.Logger(t),
		Handler: consumer.Handle(consumer.JSON, func(ctx context.Context, tx pgx.Tx, m *consumer.Message[payment]) error {
			return pay(ctx, tx, m.ID, m.Value)
		}),
	}
	return s
}

func pay(ctx context.Context, tx pgx.Tx, messageID string, p payment) error {
	_, err := tx.Exec(ctx, `insert into payment values ($1, $2)`, messageID, p.Amount)
	return err
}

func migrated(t *testing.T) *pgxpool.Pool {
	pool := testenv.Pool(t, testenv.DatabaseURL(t))
	require.NoError(t, migrations.Apply(t.Context(), pool, ""))
	return pool
}

// consumeAll runs the consumer until it has passed all that the topic holds.
func (s *service) consumeAll() {
	c, err := consumer.New(s.pool, s.config)
	require.NoError(s.t, err)
	defer testenv.Background(s.t, c.Run)()
	last := map[int32]int64{}
	for _, r := range testenv.ConsumeAll(s.t, s.topic) {
		last[r.Partition] = r.Offset
	}
	for partition, offset := range last {
		testenv.Eventually(s.t, "the partition's last record", func() bool {
			return len(testenv.Column[string](s.t, s.pool, `select topic from oncepost.consumer_position where partition = $1 and next_offset > $2`, partition, offset)) > 0
		})
	}
}

// requirePayments takes each as "ID amount", and allows nothing in quarantine.
func (s *service) requirePayments(want ...string) {
	require.Empty(s.t, testenv.Column[string](s.t, s.pool, `select reason || ': ' || cause from oncepost.quarantine`))
	require.ElementsMatch(s.t, want, testenv.Column[string](s.t, s.pool, `select message_id || ' ' || amount from payment`))
}

func sendWithSarama(t *testing.T, messages ...*sarama.ProducerMessage) {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	producer, err := sarama.NewSyncProducer(testenv.Brokers(t), config)
	require.NoError(t, err)
	defer producer.Close()
	require.NoError(t, producer.SendMessages(messages))
}
