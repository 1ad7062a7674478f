package registry_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/consumer/registry"
)

// The recording is of Debezium 3.7.1 with Apicurio's Avro converter. It was killed after the
// truncate, and then sent all but the first two changes again.
func TestAvroChangesThatDebeziumSendsAgainApplyOnce(t *testing.T) {
	f := newFixture(t)
	type row struct {
		ID, Total int
		Price     string `avro:"price,default=none"`
	}
	describe := func(_ context.Context, _ pgx.Tx, m *consumer.Message[consumer.Change[row]]) error {
		m.SetResult(fmt.Appendf(nil, "%s %s %v %v", m.Value.Source.Table, m.Value.Op, m.Value.Before, m.Value.After))
		return nil
	}
	ignore := func(context.Context, pgx.Tx, *consumer.Message[consumer.Tombstone]) error { return nil }
	k := start(t, consumer.Config{Identity: f.Client.DebeziumID(), Handler: consumer.Handle(registry.Debezium[row](f.Client), describe).OnTombstone(ignore)})

	var records []*kgo.Record
	for _, r := range f.replay("testdata/debezium.json") {
		records = append(records, r.record())
	}
	require.Len(t, records, 24)
	result := k.Deliver(records...)
	require.Empty(t, result.Quarantined)
	var changes []string
	for _, r := range result.Receipts {
		if len(r.Result) > 0 {
			changes = append(changes, string(r.Result))
		}
	}
	assert.Equal(t, []string{
		"orders r <nil> &{1 10 1.50}", "orders c <nil> &{2 20 12.50}", "orders u <nil> &{2 25 12.50}",
		"orders c <nil> &{3 30 none}", "orders c <nil> &{4 30 none}", "orders u <nil> &{2 26 12.50}", "orders u <nil> &{2 25 12.50}",
		"orders d &{4 0 none} <nil>", "orders c <nil> &{5 30 none}", "orders d &{1 0 none} <nil>", "orders t <nil> <nil>",
	}, changes)

	decode := registry.Debezium[row](f.Client)
	assert.NotEqual(t, fingerprintOf(t, decode, records[5]), fingerprintOf(t, decode, records[6]), "other rows are other content")
	assert.ErrorContains(t, failure(decode(f.avro(orderV1, fields{"id": "o-1", "total": 30}))), "not Debezium's change envelope")
}
