package kit_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/consumer/registry"
	"github.com/oncepost/oncepost/consumer/registry/registrytest"
	"github.com/oncepost/oncepost/test/kit"
)

type Placed struct {
	Customer string `avro:"customer"`
	Total    int    `avro:"total"`
}

func TestKitTakesAvroFromARegistry(t *testing.T) {
	t.Parallel()
	pool, _ := setUp(t)
	schemas := registrytest.New(t).Client
	encoder, err := registry.AvroEncoder[Placed](t.Context(), schemas, registry.EncoderConfig{Topic: "orders", Schema: avro.MustSchemaFor[Placed]().String()})
	require.NoError(t, err)
	k := kit.New(t, pool, consumer.Config{
		Topics: []string{"orders"}, Identity: schemas.Field("customer"),
		Handler: consumer.Handle(registry.Avro[Placed](schemas), func(ctx context.Context, tx pgx.Tx, m *consumer.Message[Placed]) error {
			_, err := tx.Exec(ctx, addInvoice, m.Value.Customer, m.Value.Total)
			return err
		}),
	})

	require.NoError(t, k.Withstand(func(unique string) kit.Trial {
		event, err := encoder.Event([]byte(unique), Placed{Customer: unique, Total: 30})
		require.NoError(t, err)
		trial := billedOnce(t, pool)(unique)
		trial.Records = []*kgo.Record{{Key: event.Key, Value: event.Value}}
		return trial
	}))
}
