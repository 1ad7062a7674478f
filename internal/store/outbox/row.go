package outboxstore

import (
	"fmt"
	"strings"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/txn"
)

// An event that the user's own transaction enqueues belongs to the request that the transaction has claimed, if any.
const insertEvent = `
	insert into {schema}.outbox (id, type, topic, key, value, headers, source, content_type, trace_parent, inbox_batch, inbox_slot, in_batch_range)
	select $1::text, $2::text, $3::text, $4::bytea, $5::bytea, $6::bytea[], $7::text, $8::text, $9::text,
		batch, case when batch is not null then coalesce($11::integer, 1) end, $12::boolean
	from coalesce($10::bigint, {schema}.link_to_request($4)) batch`

// Table is where a [Row] is inserted.
func Table(schema pg.Schema) *txn.Table {
	return txn.NewTable(schema, "outbox",
		"id", "type", "topic", "key", "value", "headers", "source", "content_type", "trace_parent", "inbox_batch", "inbox_slot", "in_batch_range",
	).WithInsert(schema.SQL(insertEvent))
}

// Row is an event to insert. Empty optional text and a zero InboxBatch are stored as null.
type Row struct {
	ID, Type, Topic                  string
	Key, Value                       []byte
	Headers                          [][]byte // name, value, name, value...
	Source, ContentType, TraceParent string
	InboxBatch                       int64
	InboxSlot                        int32
	// InBatchRange says that the row of InboxBatch notes where the event is, which spares it two index entries.
	InBatchRange bool
	// Bytes is roughly how much memory the row holds.
	Bytes int
}

// Size returns Bytes, for the transaction's buffer.
func (r *Row) Size() int { return r.Bytes }

// Values are in the order of the columns of [Table].
func (r *Row) Values() []any {
	values := []any{r.ID, r.Type, r.Topic, r.Key, r.Value, nil, nil, nil, nil, nil, nil, nil}
	if r.Headers != nil {
		values[5] = r.Headers
	}
	for i, text := range [...]string{r.Source, r.ContentType, r.TraceParent} {
		if text != "" {
			values[6+i] = text
		}
	}
	if r.InboxBatch != 0 {
		values[9], values[10] = r.InboxBatch, r.InboxSlot
	}
	if r.InBatchRange {
		values[11] = true
	}
	return values
}

// SQLValues is Values for database/sql, whose drivers may not support arrays,
// and may store nil bytes as empty ones.
func (r *Row) SQLValues() []any {
	values := r.Values()
	for i, value := range values {
		switch value := value.(type) {
		case []byte:
			if value == nil {
				values[i] = nil
			}
		case [][]byte:
			values[i] = ArrayLiteral(value)
		}
	}
	return values
}

// ArrayLiteral writes a bytea[] as text.
func ArrayLiteral(elements [][]byte) string {
	written := make([]string, len(elements))
	for i, element := range elements {
		written[i] = "NULL"
		if element != nil {
			written[i] = fmt.Sprintf(`"\\x%x"`, element)
		}
	}
	return "{" + strings.Join(written, ",") + "}"
}
