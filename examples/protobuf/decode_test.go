package protobuf_test

import (
	"context"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/examples/protobuf"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/kit"
)

func TestFramedMessagesApplyOnceAndOthersAreQuarantined(t *testing.T) {
	echo := func(_ context.Context, _ pgx.Tx, m *consumer.Message[*wrapperspb.Int64Value]) error {
		m.SetResult(strconv.AppendInt(nil, m.Value.GetValue(), 10))
		return nil
	}
	k := kit.New(t, testenv.Pool(t, testenv.DatabaseURL(t)), consumer.Config{
		Group: "amounts", Topics: []string{"amounts"},
		Identity:    consumer.Header("id"),
		Handler:     consumer.Handle(protobuf.Decode[wrapperspb.Int64Value], echo),
		Fingerprint: protobuf.Fingerprint,
	})
	deliver := func(id, value string) kit.Result {
		return k.Deliver(&kgo.Record{Headers: []kgo.RecordHeader{{Key: "id", Value: []byte(id)}}, Value: []byte(value)})
	}
	const (
		schema7, schema8      = "\x00\x00\x00\x00\x07", "\x00\x00\x00\x00\x08"
		firstType, secondType = "\x00", "\x02\x02"
		thirty, twelve        = "\x08\x1e", "\x08\x0c"
	)

	applied := deliver("m-1", schema7+firstType+thirty)
	require.Len(t, applied.Receipts, 1)
	require.Equal(t, "30", string(applied.Receipts[0].Result))

	repeat := deliver("m-1", schema8+firstType+thirty)
	require.Empty(t, repeat.Receipts)
	require.Empty(t, repeat.Quarantined, "a newer schema does not make a repeat a conflict")

	for _, bad := range []struct{ id, value, reason, cause string }{
		{"m-1", schema7 + firstType + twelve, "conflict", ""},
		{"bare", thirty, "undecodable", "no schema registry header"},
		{"only the ID", schema7, "undecodable", "names no Protobuf message type"},
		{"other type", schema7 + secondType + thirty, "undecodable", "first message type"},
		{"cut short", schema7 + firstType + thirty[:1], "undecodable", "wire-format"},
	} {
		result := deliver(bad.id, bad.value)
		require.Len(t, result.Quarantined, 1, bad.id)
		require.Equal(t, bad.reason, result.Quarantined[0].Reason, bad.id)
		require.Contains(t, result.Quarantined[0].Cause, bad.cause)
	}
}
