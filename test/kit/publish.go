package kit

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/telemetry"
	"github.com/oncepost/oncepost/relay"
)

// The events stay in the outbox, where results are read from.
const selectUnpublished = `
	select seq, topic, key, value, headers, id, type, created_at,
		coalesce(source, 'urn:uuid:' || (select id from {schema}.installation)), coalesce(content_type, 'application/json'), trace_parent
	from {schema}.outbox where seq > $1 and seq <> all(coalesce($2::bigint[], '{}')) and topic = any($3) order by seq`

type unpublished struct {
	Seq                 int64
	Topic               string
	Key, Value          []byte
	Headers             [][]byte // name, value, name, value...
	ID, Type            string
	CreatedAt           time.Time
	Source, ContentType string
	TraceParent         []byte
}

// publish delivers the new events that are for the consumer's own topics, and reports whether there were any.
func (k *Kit) publish(ctx context.Context, repeat repetition) (bool, error) {
	rows, _ := k.pool.Query(ctx, k.schema.SQL(selectUnpublished), k.started.event, k.published, k.config.Topics)
	events, err := pgx.CollectRows(rows, pgx.RowToStructByPos[unpublished])
	if err != nil || len(events) == 0 {
		return false, err
	}
	records := make([]*kgo.Record, len(events))
	for i, event := range events {
		records[i], k.published = event.record(k.RelayFormat), append(k.published, event.Seq)
	}
	return true, k.send(ctx, records, repeat)
}

// record is the event as a relay sends it.
func (e unpublished) record(format relay.Format) *kgo.Record {
	headers := []kgo.RecordHeader{
		{Key: "ce_specversion", Value: []byte("1.0")},
		{Key: "ce_id", Value: []byte(e.ID)},
		{Key: "ce_source", Value: []byte(e.Source)},
		{Key: "ce_type", Value: []byte(e.Type)},
		{Key: "ce_time", Value: e.CreatedAt.UTC().AppendFormat(nil, time.RFC3339Nano)},
		{Key: "content-type", Value: []byte(e.ContentType)},
	}
	if format == relay.Debezium {
		headers = []kgo.RecordHeader{{Key: "id", Value: []byte(e.ID)}}
	}
	for i := 0; i+1 < len(e.Headers); i += 2 {
		headers = append(headers, kgo.RecordHeader{Key: string(e.Headers[i]), Value: e.Headers[i+1]})
	}
	isTrace := func(h kgo.RecordHeader) bool { return h.Key == telemetry.TraceParentHeader }
	if e.TraceParent != nil && !slices.ContainsFunc(headers, isTrace) {
		headers = append(headers, kgo.RecordHeader{Key: telemetry.TraceParentHeader, Value: e.TraceParent})
	}
	return &kgo.Record{Topic: e.Topic, Key: e.Key, Value: e.Value, Headers: headers}
}
