// Package eventrecord turns an event into its Kafka record, for the relay and for the test kit.
package eventrecord

import (
	"iter"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	"github.com/oncepost/oncepost/internal/telemetry"
)

var (
	specVersion        = []byte("1.0")
	defaultContentType = []byte("application/json")
)

// Encoder makes an event's record from its row alone, so a repeat is identical. It is not safe for concurrent use.
type Encoder struct {
	debezium      bool
	defaultSource []byte

	// The last time formatted, kept because the events of one transaction share it.
	lastTime time.Time
	lastText []byte
}

// NewEncoder writes Debezium's headers, or else those of CloudEvents with the installation as the default source.
func NewEncoder(debezium bool, installation string) *Encoder {
	return &Encoder{debezium: debezium, defaultSource: []byte("urn:uuid:" + installation)}
}

// Records yields each event with its record. That leaves the timestamp to the client. Kafka's retention
// counts from it, so an event that had waited long in the outbox could otherwise be deleted unread.
func (e *Encoder) Records(events []*outboxstore.Event) iter.Seq2[*outboxstore.Event, *kgo.Record] {
	return func(yield func(*outboxstore.Event, *kgo.Record) bool) {
		// A few objects for many records are far less work for the garbage collector.
		for some := range slices.Chunk(events, 100) {
			records, headers, ids := make([]kgo.Record, len(some)), make([]kgo.RecordHeader, 0, 6*len(some)), make([]byte, 0, 36*len(some))
			for i, event := range some {
				firstHeader, idStart := len(headers), len(ids)
				ids = append(ids, event.ID...)
				headers = e.appendHeaders(headers, event, slices.Clip(ids[idStart:]))
				records[i] = kgo.Record{Topic: event.Topic, Key: event.Key, Value: event.Value, Headers: slices.Clip(headers[firstHeader:])}
				if !yield(event, &records[i]) {
					return
				}
			}
		}
	}
}

func (e *Encoder) appendHeaders(headers []kgo.RecordHeader, event *outboxstore.Event, id []byte) []kgo.RecordHeader {
	if !e.debezium {
		headers = e.appendCloudEventHeaders(headers, event, id)
	} else {
		headers = append(headers, kgo.RecordHeader{Key: "id", Value: id})
	}
	traced := false
	for pair := range slices.Chunk(event.Headers, 2) {
		header := kgo.RecordHeader{Key: string(pair[0])}
		if len(pair) == 2 {
			header.Value = pair[1]
		}
		headers, traced = append(headers, header), traced || header.Key == telemetry.TraceParentHeader
	}
	if event.TraceParent != nil && !traced {
		headers = append(headers, kgo.RecordHeader{Key: telemetry.TraceParentHeader, Value: event.TraceParent})
	}
	return headers
}

func (e *Encoder) appendCloudEventHeaders(headers []kgo.RecordHeader, event *outboxstore.Event, id []byte) []kgo.RecordHeader {
	if !event.CreatedAt.Equal(e.lastTime) {
		e.lastTime, e.lastText = event.CreatedAt, event.CreatedAt.UTC().AppendFormat(nil, time.RFC3339Nano)
	}
	source, contentType := event.Source, event.ContentType
	if source == nil {
		source = e.defaultSource
	}
	if contentType == nil {
		contentType = defaultContentType
	}
	return append(headers, []kgo.RecordHeader{
		{Key: "ce_specversion", Value: specVersion},
		{Key: "ce_id", Value: id},
		{Key: "ce_source", Value: source},
		{Key: "ce_type", Value: event.Type},
		{Key: "ce_time", Value: e.lastText},
		{Key: "content-type", Value: contentType},
	}...)
}
