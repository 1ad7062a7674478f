package consumer

import (
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/identity"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/telemetry"
)

// kafkaRecord is franz-go's record as an apply.Record. It must stay a single
// pointer, which an interface holds without allocating.
type kafkaRecord struct{ record *kgo.Record }

func (k kafkaRecord) Offset() int64        { return k.record.Offset }
func (k kafkaRecord) Timestamp() time.Time { return k.record.Timestamp }
func (k kafkaRecord) Key() []byte          { return k.record.Key }
func (k kafkaRecord) IsTombstone() bool    { return isTombstone(k.record) }

// Trace joins repeated tracestate headers, as W3C asks.
func (k kafkaRecord) Trace() telemetry.Trace {
	parent := optionalHeader(k.record, telemetry.TraceParentHeader)
	if parent == "" {
		return telemetry.Trace{}
	}
	var states []string
	for _, h := range k.record.Headers {
		if strings.EqualFold(h.Key, telemetry.TraceStateHeader) {
			states = append(states, string(h.Value))
		}
	}
	return telemetry.Trace{Parent: parent, State: strings.Join(states, ",")}
}

func (k kafkaRecord) IsCloudEvent(id identity.Identity) bool {
	if id.Source != "" {
		return true // only the field CloudEvents finds a source
	}
	event, err := CloudEvents().in(k.record)
	return err == nil && event.source == "" && event.text == id.MessageID
}

func (k kafkaRecord) ForQuarantine() positionstore.Record {
	r := k.record
	headers := make([]positionstore.RecordHeader, len(r.Headers))
	for i, h := range r.Headers {
		headers[i] = positionstore.RecordHeader(h)
	}
	return positionstore.Record{Offset: r.Offset, LeaderEpoch: r.LeaderEpoch, Timestamp: r.Timestamp, Key: r.Key, Value: r.Value, Headers: headers}
}

// fromQuarantine is the reverse of [kafkaRecord.ForQuarantine].
func fromQuarantine(key positionstore.Key, stored *positionstore.Record) *kgo.Record {
	r := &kgo.Record{
		Topic: key.Topic, Partition: key.Partition, Offset: stored.Offset, LeaderEpoch: stored.LeaderEpoch,
		Timestamp: stored.Timestamp, Key: stored.Key, Value: stored.Value,
	}
	for _, h := range stored.Headers {
		r.Headers = append(r.Headers, kgo.RecordHeader(h))
	}
	return r
}
