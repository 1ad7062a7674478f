package consumer

import (
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/debezium"
	"github.com/oncepost/oncepost/internal/fingerprint"
)

// Change is what happened to a table's row, as Debezium reports it.
type Change[Row any] struct {
	Op Op
	// Before is set for a delete, and may be for an update. Unless the source keeps
	// whole rows, as with REPLICA IDENTITY FULL, only its key's columns are real.
	Before *Row
	// After is set for a create, an update and a read.
	After  *Row
	Source ChangeSource
}

// Op is the kind of a [Change].
type Op string

// The kinds of change. A read is a row of a snapshot, and a truncate has no row.
const (
	OpCreate   Op = debezium.Create
	OpUpdate   Op = debezium.Update
	OpDelete   Op = debezium.Delete
	OpRead     Op = debezium.Read
	OpTruncate Op = debezium.Truncate
)

// ChangeSource says where a [Change] happened. What a connector does not report is zero.
type ChangeSource struct {
	// Connector is its kind, such as "postgresql", and Name is its topic prefix.
	Connector, Name         string
	Database, Schema, Table string
	// Time is when the database made the change, to the millisecond.
	Time time.Time
	// LSN is the change's place in PostgreSQL's log.
	LSN int64
}

// Debezium decodes Debezium's change envelope in JSON, with or without Kafka Connect's
// {"schema", "payload"} around it. Rows are decoded as strictly as by [JSON].
//
// A repeat is compared by its operation, table and rows, so it is a duplicate although
// Debezium gives it a new time.
//
// Debezium follows each delete with a tombstone, which is quarantined unless the handler has
// [Handler.OnTombstone]. Do nothing there: a tombstone that is sent again looks new.
func Debezium[Row any](r *kgo.Record) (Change[Row], error) {
	data, header, err := readChange(r)
	if err != nil {
		return Change[Row]{}, err
	}
	var rows struct {
		Before jsontext.Value `json:"before"`
		After  jsontext.Value `json:"after"`
	}
	if err := json.Unmarshal(data, &rows); err != nil {
		return Change[Row]{}, err
	}
	if err := header.CheckRows(!isNull(rows.Before), !isNull(rows.After)); err != nil {
		return Change[Row]{}, err
	}
	before, beforeContent, err := decodeRow[Row](rows.Before)
	if err != nil {
		return Change[Row]{}, fmt.Errorf(`the row in "before": %w`, err)
	}
	after, afterContent, err := decodeRow[Row](rows.After)
	if err != nil {
		return Change[Row]{}, fmt.Errorf(`the row in "after": %w`, err)
	}
	fingerprint.Offer(r.Context, r.Value, header.Fingerprint(beforeContent, afterContent))
	return Change[Row]{Op: Op(header.Op), Before: before, After: after, Source: ChangeSource(header.Source)}, nil
}

// DebeziumID identifies a change in JSON from Debezium's PostgreSQL connector by its place
// in the database's log, its table and its key. So it catches the changes that Debezium
// sends again after a crash, which [Offset] takes for new ones.
//
// A snapshot's rows are identified by their place in Kafka, so each snapshot delivers them
// anew. A change with no key, or from another connector, has no ID and is quarantined.
func DebeziumID() Field {
	return Func(func(r *kgo.Record) (string, error) {
		_, header, err := readChange(r)
		if err != nil {
			return "", undecodableError{err}
		}
		return header.ID(r)
	})
}

// readChange returns the envelope's JSON, without what is around it.
func readChange(r *kgo.Record) (data []byte, header debezium.Header, err error) {
	data = withoutBOM(r.Value)
	if e, is := openEnvelope(&kgo.Record{}, data); is && !e.isEvent {
		data = e.members["payload"]
	}
	if isNull(data) {
		return nil, header, errNull
	}
	header, err = debezium.ReadHeader(func(into any) error { return json.Unmarshal(data, into) })
	return data, header, err
}

// decodeRow also returns the row's fingerprint. Both are nil for a null row.
func decodeRow[Row any](data []byte) (row *Row, content []byte, err error) {
	if isNull(data) {
		return nil, nil, nil
	}
	row = new(Row)
	if err := json.Unmarshal(data, row, strictJSON); err != nil {
		return nil, nil, err
	}
	if err := typeFieldsOf[Row]().checkAnyRead(row, data); err != nil {
		return nil, nil, err
	}
	content, err = fingerprint.JSON(data)
	return row, content, err
}
