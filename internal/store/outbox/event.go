package outboxstore

import (
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

const (
	// BatchEvents bounds the events of one read.
	BatchEvents = 5000
	// A read stops at the event that passes this many bytes.
	batchBytes = 2 << 20
	// MaxEventBytes bounds an event that the relay loads and sends.
	MaxEventBytes = 96 << 20
	minReadRows   = 128
	// A whole batch of events up to this size is within twice batchBytes.
	smallEventBytes = 2 * batchBytes / BatchEvents
)

// Event is a row of the outbox, as the relay reads it. Text that goes into headers is kept as bytes.
type Event struct {
	Seq         int64
	CreatedAt   time.Time
	ID          string
	Type        []byte
	Topic       string
	Key, Value  []byte
	Headers     [][]byte // name, value, name, value...
	Source      []byte
	ContentType []byte
	TraceParent []byte
	InboxBatch  int64
	InboxSlot   int32
	// Bytes is about how much memory it takes. Over MaxEventBytes, Value and Headers were not read.
	Bytes int
}

// measuredEvents selects the oldest $1 events that match. Their bytes are those that they
// take in memory, where each header's name and value cost about 48 beside their text.
func measuredEvents(where string) string {
	return `(
		select *, coalesce(octet_length(key), 0) + coalesce(octet_length(value), 0) + octet_length(id) + octet_length(type)
			+ coalesce(octet_length(source), 0) + coalesce(octet_length(content_type), 0)
			+ coalesce(octet_length(array_send(headers)) + 48 * least(cardinality(headers), 1000000), 0) as bytes
		from {schema}.outbox where ` + where + ` order by seq limit $1) measured`
}

func eventColumns(keyFits, fits string) string {
	return `seq, created_at, id, type, topic, case when ` + keyFits + ` then key end, case when ` + fits + ` then value end,
		case when ` + fits + ` then headers end, source, content_type, trace_parent, coalesce(inbox_batch, 0), coalesce(inbox_slot, 0), bytes`
}

// selectEvents reads the oldest events that match, up to $1 rows and $2 bytes. Of an event over MaxEventBytes it reads only the key.
func selectEvents(where string) string {
	limit := strconv.Itoa(MaxEventBytes)
	return `
		select ` + eventColumns(`octet_length(key) <= `+limit, `bytes <= `+limit) + `
		from (select *, sum(bytes) over (order by seq rows between unbounded preceding and 1 preceding) as bytes_before from ` + measuredEvents(where) + `) oldest
		where coalesce(bytes_before, 0) < $2 order by seq`
}

// selectSmallEvents is [selectEvents] without the running sum, which is half of that statement's work.
// It leaves out the content of each event over $2 bytes, and the caller must then read again with the other.
func selectSmallEvents(where string) string {
	return `select ` + eventColumns(`bytes <= $2`, `bytes <= $2`) + ` from ` + measuredEvents(where) + ` order by seq`
}

func allSmall(events []*Event) bool {
	return !slices.ContainsFunc(events, func(e *Event) bool { return e.Bytes > smallEventBytes })
}

func scanEvents(events *[]*Event) func(pgx.Rows) error {
	return func(rows pgx.Rows) error {
		var (
			e     Event
			block []Event
			bytes byteBlock
			topic pgtype.DriverBytes
		)
		_, err := pgx.ForEachRow(rows, []any{
			&e.Seq, &e.CreatedAt, &e.ID, bytes.into(&e.Type), &topic, bytes.into(&e.Key), bytes.into(&e.Value), &e.Headers,
			bytes.into(&e.Source), bytes.into(&e.ContentType), bytes.into(&e.TraceParent), &e.InboxBatch, &e.InboxSlot, &e.Bytes,
		}, func() error {
			if e.Topic != string(topic) {
				e.Topic = string(topic)
			}
			if len(block) == cap(block) {
				block = make([]Event, 0, min(2*cap(block)+1, 128))
			}
			block, e.Headers = append(block, e), nil
			*events = append(*events, &block[len(block)-1])
			return nil
		})
		return err
	}
}

// byteBlock has room for many short fields, which is far less work for the garbage collector than an object for each.
type byteBlock []byte

func (b *byteBlock) into(field *[]byte) *blockScanner { return &blockScanner{b, field} }

type blockScanner struct {
	block *byteBlock
	field *[]byte
}

// ScanBytes keeps null apart from empty, since an event with a null value is a tombstone.
func (s *blockScanner) ScanBytes(value []byte) error {
	const blockBytes = 32 << 10
	block := *s.block
	if len(value) == 0 || len(value) > blockBytes/8 {
		*s.field = slices.Clone(value)
		return nil
	}
	if len(value) > cap(block)-len(block) {
		block = make(byteBlock, 0, min(2*(cap(block)+len(value)), blockBytes))
	}
	start := len(block)
	block = append(block, value...)
	*s.block, *s.field = block, slices.Clip(block[start:])
	return nil
}

// readLimit is how many rows the next read measures. To measure headers, PostgreSQL
// has to load them, even of the rows that are then left out for lack of room. So the
// limit starts low, and follows how many events fit. The zero value is ready to use.
type readLimit int

func (l *readLimit) rows() int { return max(int(*l), minReadRows) }

// adjust takes the outcome of a read.
func (l *readLimit) adjust(events []*Event, err error) {
	switch {
	case err != nil:
		*l = 0
	case bytesOf(events) >= batchBytes:
		*l = readLimit(min(2*len(events), BatchEvents))
	case len(events) == l.rows():
		*l = readLimit(min(8*len(events), BatchEvents))
	}
}

func bytesOf(events []*Event) (bytes int) {
	for _, event := range events {
		bytes += event.Bytes
	}
	return bytes
}
