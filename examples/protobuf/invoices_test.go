package protobuf_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer/registry"
	"github.com/oncepost/oncepost/consumer/registry/registrytest"
	"github.com/oncepost/oncepost/examples/protobuf"
	"github.com/oncepost/oncepost/examples/protobuf/shoppb"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/kit"
)

func TestOrderIsInvoicedOnceThoughItComesAgainUnderANewerSchema(t *testing.T) {
	schemas := registrytest.New(t).Client
	config, err := protobuf.Config(t.Context(), schemas)
	require.NoError(t, err)
	k := kit.New(t, testenv.Pool(t, testenv.DatabaseURL(t)), config)
	send := func(schema string, total int64) kit.Result {
		orders, err := registry.ProtobufEncoder[shoppb.Order](t.Context(), schemas, registry.EncoderConfig{Topic: "orders", Schema: schema})
		require.NoError(t, err)
		event, err := orders.Event([]byte("ada"), &shoppb.Order{Id: "o-1", Total: total})
		require.NoError(t, err)
		return k.Deliver(&kgo.Record{Key: event.Key, Value: event.Value})
	}

	first := send(`syntax = "proto3"; package shop; message Order { string id = 1; int32 total = 2; }`, 30)
	require.Len(t, first.Events, 1)
	require.Equal(t, "application/protobuf", first.Events[0].ContentType)
	invoice, err := registry.Protobuf[shoppb.Invoice](schemas)(&kgo.Record{Value: first.Events[0].Value})
	require.NoError(t, err)
	require.EqualValues(t, 30, invoice.GetTotal())

	repeat := send(shoppb.Source, 30)
	require.Empty(t, repeat.Events)
	require.Empty(t, repeat.Quarantined)

	other := send(shoppb.Source, 12)
	require.Len(t, other.Quarantined, 1)
	require.Equal(t, "conflict", other.Quarantined[0].Reason)
}
