package outboxstore

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// BatchEvents bounds the events of one read.
	BatchEvents = 5000
	// A read stops at the event that passes this many bytes.
	batchBytes = 4 << 20

	// The floor is raised when this many rows lie above it, and at most this often.
	floorSlack    = 500
	floorInterval = 50 * time.Millisecond
)

// selectEvents reads the oldest events that match, up to $1 rows and $2 bytes.
func selectEvents(where string) string {
	return `
		select seq, created_at, id, type, topic, key, value, headers, source, content_type, trace_parent,
			coalesce(inbox_batch, 0), coalesce(inbox_slot, 0)
		from (
			select *, sum(coalesce(octet_length(key), 0) + coalesce(octet_length(value), 0) + coalesce(octet_length(array_send(headers)), 0))
				over (order by seq rows between unbounded preceding and 1 preceding) as bytes_before
			from {schema}.outbox where ` + where + ` order by seq limit $1
		) oldest
		where coalesce(bytes_before, 0) < $2 order by seq`
}

const (
	checkLease = `select exists (select from {schema}.relay_lease where ` + ours + `), ` + byIndex
	probe      = `
		select (select min(seq) from {schema}.outbox where not held and seq > $2) is not null
			or not exists (select from {schema}.relay_lease where ` + ours + `)`

	// A writer takes this lock before it draws a seq, and keeps it until its rows are visible.
	selectWriters = `
		select coalesce(array_agg(case when pid is null then '` + prepared + `' else virtualtransaction end), '{}') from pg_locks
		where relation = '{schema}.outbox'::regclass and mode = 'RowExclusiveLock'
			and database = (select oid from pg_database where datname = current_database())`
	// A transaction changes its name when it is prepared, so any of the writers could be this one.
	prepared = "prepared"
)

// Event is a row of the outbox. Text that goes into headers is kept as bytes.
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
}

func scanEvents(events *[]*Event) func(pgx.Rows) error {
	return func(rows pgx.Rows) error {
		var e Event
		_, err := pgx.ForEachRow(rows, []any{
			&e.Seq, &e.CreatedAt, &e.ID, &e.Type, &e.Topic, &e.Key, &e.Value, &e.Headers,
			&e.Source, &e.ContentType, &e.TraceParent, &e.InboxBatch, &e.InboxSlot,
		}, func() error {
			*events = append(*events, new(e))
			e = Event{}
			return nil
		})
		return err
	}
}

// Claim keeps the events of one read out of later reads.
type Claim struct {
	ranges string
	last   int64
	done   atomic.Bool
}

// Done says that every one of the events has been removed or held.
func (c *Claim) Done() { c.done.Store(true) }

func newClaim(events []*Event) *Claim {
	var ranges []string
	first := 0
	for i, event := range events {
		if i+1 == len(events) || events[i+1].Seq != event.Seq+1 {
			ranges = append(ranges, fmt.Sprintf("[%d,%d]", events[first].Seq, event.Seq))
			first = i + 1
		}
	}
	return &Claim{ranges: strings.Join(ranges, ","), last: events[len(events)-1].Seq}
}

// Reader hands out each pending event once, oldest first.
//
// A transaction can commit a low seq late, so there is no cursor: every read
// starts from the bottom. To keep it from walking the rows already removed, the
// bottom is a floor, which passes a seq only once every transaction that could
// have drawn it has ended.
type Reader struct {
	lease               *Lease
	checkLease, pending string
	claims              []*Claim

	highest int64 // of the events read
	settled int64 // no seq up to this one is still to commit
	floor   int64 // every event up to this one has been read

	// settled rises to candidate when these writers have ended.
	candidate int64
	writers   []string
	checked   time.Time
}

// NewReader starts from the oldest pending event.
func (l *Lease) NewReader() *Reader {
	return &Reader{
		lease:      l,
		checkLease: l.schema.SQL(checkLease),
		pending:    l.schema.SQL(selectEvents(`not held and seq > $3 and not seq <@ (select $4::text::int8multirange)`)),
	}
}

// Probe reports, in one cheap statement, whether a read could find anything.
func (r *Reader) Probe(ctx context.Context) (worthReading bool, err error) {
	if r.floor < r.highest-floorSlack && time.Since(r.checked) > time.Second {
		return true, nil
	}
	l := r.lease
	err = l.bounded(ctx, func(ctx context.Context) error {
		// This mode plans each time, so no plan outlives an empty table.
		return l.pool.QueryRow(ctx, l.schema.SQL(probe), pgx.QueryExecModeExec, l.token, r.floor).Scan(&worthReading)
	})
	return worthReading, err
}

// Read returns the oldest events that it has not returned yet, if there are any.
func (r *Reader) Read(ctx context.Context) ([]*Event, *Claim, error) {
	var (
		batch   pgx.Batch
		active  bool
		events  []*Event
		writers []string
	)
	batch.Queue(r.checkLease, r.lease.token).QueryRow(scanInto(&active, nil, nil, nil, nil, nil))
	batch.Queue(r.pending, BatchEvents, batchBytes, r.floor, r.claimed()).Query(scanEvents(&events))
	checking := r.settled < r.highest-floorSlack && time.Since(r.checked) >= floorInterval
	if checking {
		batch.Queue(r.lease.schema.SQL(selectWriters)).QueryRow(scanInto(&writers))
	}
	if err := r.lease.send(ctx, &batch); err != nil {
		return nil, nil, err
	}
	if !active {
		return nil, nil, ErrDeposed
	}
	var claim *Claim
	readUpTo := int64(math.MaxInt64)
	if len(events) > 0 {
		claim = newClaim(events)
		r.claims = append(r.claims, claim)
		readUpTo, r.highest = claim.last, max(r.highest, claim.last)
	}
	// Only what was settled before this read's snapshot counts.
	r.floor = max(r.floor, min(r.settled, readUpTo))
	if checking {
		r.settle(writers)
	}
	return events, claim, nil
}

func (r *Reader) claimed() string {
	r.claims = slices.DeleteFunc(r.claims, func(c *Claim) bool { return c.done.Load() || c.last <= r.floor })
	ranges := make([]string, len(r.claims))
	for i, claim := range r.claims {
		ranges[i] = claim.ranges
	}
	return "{" + strings.Join(ranges, ",") + "}"
}

func (r *Reader) settle(writers []string) {
	r.checked = time.Now()
	if slices.ContainsFunc(writers, func(writer string) bool { return writer == prepared || slices.Contains(r.writers, writer) }) {
		return
	}
	r.settled = r.candidate
	r.candidate, r.writers = r.highest, writers
	if len(writers) == 0 {
		r.settled = r.highest
	}
}
