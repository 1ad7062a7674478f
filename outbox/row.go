package outbox

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/oncepost/oncepost/internal/telemetry"
)

var columns = []string{"id", "type", "topic", "key", "value", "headers", "source", "content_type", "trace_parent", "inbox_batch", "inbox_slot"}

// row is an event with bytes of its own, since it may be written long after Enqueue.
type row struct {
	id, kind, topic                  string
	key, value                       []byte
	headers                          [][]byte
	source, contentType, traceParent string
	batch                            int64
	slot                             int32
	size                             int
}

func newRow(event Event, source string, trace telemetry.Trace) *row {
	r := &row{
		id: event.ID, kind: event.Type, topic: event.Topic, key: bytes.Clone(event.Key), value: bytes.Clone(event.Value),
		source: source, contentType: event.ContentType, traceParent: trace.Parent, size: event.size(),
	}
	for _, header := range event.Headers {
		r.headers = append(r.headers, []byte(header.Name), bytes.Clone(header.Value))
	}
	// The state is stored as a header, which every relay sends in every format.
	if trace.State != "" && !slices.ContainsFunc(event.Headers, carriesTrace) {
		r.headers = append(r.headers, []byte(telemetry.TraceStateHeader), []byte(trace.State))
		r.size += len(trace.State)
	}
	return r
}

func carriesTrace(header Header) bool {
	return header.Name == telemetry.TraceParentHeader || header.Name == telemetry.TraceStateHeader
}

func (r *row) Size() int { return r.size }

func (r *row) Values() []any {
	values := []any{r.id, r.kind, r.topic, r.key, r.value, nil, nil, nil, nil, nil, nil}
	if r.headers != nil {
		values[5] = r.headers
	}
	for i, text := range [...]string{r.source, r.contentType, r.traceParent} {
		if text != "" {
			values[6+i] = text
		}
	}
	if r.batch != 0 {
		values[9], values[10] = r.batch, r.slot
	}
	return values
}

// scalars is Values for a driver that knows no arrays and takes nil bytes for empty ones.
func (r *row) scalars() []any {
	values := r.Values()
	for i, value := range values {
		switch value := value.(type) {
		case []byte:
			if value == nil {
				values[i] = nil
			}
		case [][]byte:
			values[i] = arrayLiteral(value)
		}
	}
	return values
}

func arrayLiteral(elements [][]byte) string {
	written := make([]string, len(elements))
	for i, element := range elements {
		written[i] = "NULL"
		if element != nil {
			written[i] = fmt.Sprintf(`"\\x%x"`, element)
		}
	}
	return "{" + strings.Join(written, ",") + "}"
}
