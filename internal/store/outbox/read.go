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

	"github.com/oncepost/oncepost/internal/pg"
)

const (
	// Raising the floor takes a look at pg_locks, which is costly. So the reader
	// looks only once it is this many seqs behind, and at most this often.
	floorLag      = 500
	floorInterval = 50 * time.Millisecond
	// With the first gap this far behind, a read looks only into the gaps.
	gapsLag = 4 * BatchEvents
)

const (
	checkLease = `select exists (select from {schema}.relay_lease where ` + leaseIsOurs + `), ` + pg.HasSyncStandby + `, ` + pg.ByIndex
	probe      = `
		select (select min(seq) from {schema}.outbox where not held and seq > $2) is not null
			or not exists (select from {schema}.relay_lease where ` + leaseIsOurs + `), ` + nextTimerColumns + `
		from {schema}.next_timer($3, $4)`

	// The open transactions that have written to the outbox. An insert takes this
	// lock before it draws a seq, and keeps it until its rows are visible or rolled back.
	selectWriters = `
		select coalesce(array_agg(case when pid is null then '` + prepared + `' else virtualtransaction end), '{}') from pg_locks
		where relation = '{schema}.outbox'::regclass and mode = 'RowExclusiveLock'
			and database = (select oid from pg_database where datname = current_database())`
	// PREPARE TRANSACTION can change a transaction's ID in pg_locks, so a prepared
	// one could be any writer seen earlier. While there is one, no writer counts as ended.
	prepared = "prepared"
)

const notReserved = `not held and not seq <@ (select $4::text::int8multirange)`

var (
	selectPending      = selectEvents(notReserved + ` and seq > $3`)
	selectPendingSmall = selectSmallEvents(notReserved + ` and seq > $3`)
	// This starts at the first event in any gap, or else above $3, the highest seq read. It is
	// one statement with one snapshot, so it returns just what a read from the floor would.
	selectPendingFromGaps = selectEvents(notReserved + ` and seq > (
		select coalesce(min((select seq from {schema}.outbox where ` + notReserved + ` and seq between gap.first and gap.last order by seq limit 1)) - 1, $3)
		from unnest($5::bigint[], $6::bigint[]) gap(first, last))`)
)

// Reservation keeps the events of one read out of later reads while they are being sent.
type Reservation struct {
	ranges   string // their seqs, as PostgreSQL ranges
	last     int64
	released atomic.Bool
}

// Release says that every one of the events has been removed or held.
func (r *Reservation) Release() { r.released.Store(true) }

func reserve(events []*Event) *Reservation {
	var ranges []string
	first := 0
	for i, event := range events {
		if i+1 == len(events) || events[i+1].Seq != event.Seq+1 {
			ranges = append(ranges, fmt.Sprintf("[%d,%d]", events[first].Seq, event.Seq))
			first = i + 1
		}
	}
	return &Reservation{ranges: strings.Join(ranges, ","), last: events[len(events)-1].Seq}
}

// Reader hands out each pending event once, oldest first.
//
// A seq is drawn at the insert, so a transaction can commit a low one after higher
// ones were read, and a cursor would skip it. So every read asks for the oldest
// pending events. To avoid walking the index entries of all the rows removed so
// far, it starts above a floor. The floor passes a seq only after every transaction
// that could have drawn it has ended, and a later read has seen the result.
// Above the floor it keeps the gaps between the seqs that it has read. A read starts
// at the first gap, or looks only into the gaps if that is far behind.
// docs/architecture.md gives the full argument.
type Reader struct {
	lease               *Lease
	checkLease, pending string
	reservations        []*Reservation
	limit               readLimit
	sending             *Reservation // the last that had a very large event
	behind              bool
	expectSmall         bool // the last read was a whole batch of small events
	timers              timerSearch
	awaiter             awaiter

	// These are seqs, with floor <= final <= highest.
	highest int64 // the highest that has been read
	final   int64 // no event up to this one can still commit
	floor   int64 // every event up to this one has been read
	gaps    gaps  // between floor and highest

	// candidate was highest when these writers were open. It becomes final once all have ended.
	candidate        int64
	writers          []string
	writersCheckedAt time.Time
}

// NewReader starts from the oldest pending event.
func (l *Lease) NewReader() *Reader {
	return &Reader{
		lease:      l,
		checkLease: l.schema.SQL(checkLease),
		pending:    l.schema.SQL(selectPending),
	}
}

// Behind reports whether the last read had no room for more events.
func (r *Reader) Behind() bool { return r.behind }

// mustRead reports whether a probe will not do. Only a read raises the floor, and with the first gap far behind a read is the cheaper.
func (r *Reader) mustRead() bool {
	return r.floor < r.highest-floorLag && time.Since(r.writersCheckedAt) > time.Second || r.readAbove() < r.highest-gapsLag
}

// Probe reports, in one cheap statement, whether a read could find anything.
func (r *Reader) Probe(ctx context.Context) (worthReading bool, err error) {
	if r.mustRead() {
		return true, nil
	}
	l := r.lease
	err = l.bounded(ctx, func(ctx context.Context) error {
		// This mode plans each time. A plan cached while the table was empty would scan all of it later.
		from := r.timers.begin(0)
		return r.timers.scan(l.pool.QueryRow(ctx, l.schema.SQL(probe), pgx.QueryExecModeExec, l.token, r.readAbove(), from.DueAt, from.ScheduledAt), &worthReading)
	})
	r.behind = r.behind && worthReading
	return worthReading, err
}

// Read returns the oldest events that it has not returned yet, once they are durable. It
// returns none while a very large event is being sent, so that two are never in memory.
func (r *Reader) Read(ctx context.Context, wait Wait) ([]*Event, *Reservation, error) {
	if r.isSendingLarge() {
		return nil, nil, nil
	}
	var (
		batch              pgx.Batch
		active, hasStandby bool
		events             []*Event
		writers            []string
	)
	waits := wait.Longest > 0
	if waits {
		batch.Queue(`begin isolation level read committed`) // so that each look sees what has committed since the last
		batch.Queue(r.lease.schema.SQL(awaitEvent), r.readAbove(), r.reservedSeqs(), wait.Quiet, wait.Longest)
	}
	// After the wait, during which a synchronous standby may have been added.
	batch.Queue(r.checkLease, r.lease.token).QueryRow(scanInto(&active, &hasStandby, nil, nil, nil, nil, nil))
	read, onlySmall := r.queueRead(&batch)
	read.Query(scanEvents(&events))
	checkWriters := r.final < r.highest-floorLag && time.Since(r.writersCheckedAt) >= floorInterval
	if checkWriters {
		// After the events, so that whoever drew a lower seq than theirs has either ended or is listed.
		batch.Queue(r.lease.schema.SQL(selectWriters)).QueryRow(scanInto(&writers))
	}
	r.queueTimerSearch(&batch, wait.Longest)
	send := r.lease.send
	if waits {
		send = r.sendWaiting
	}
	err := send(ctx, &batch)
	small := allSmall(events)
	r.expectSmall = small && len(events) == BatchEvents
	if err == nil && onlySmall && !small {
		return r.Read(ctx, Wait{})
	}
	r.behind = len(events) == r.limit.rows() || bytesOf(events) >= batchBytes
	if r.limit.adjust(events, err); err != nil {
		return nil, nil, err
	}
	if !active {
		return nil, nil, ErrDeposed
	}
	if hasStandby && len(events) > 0 {
		if err := r.lease.awaitStandby(ctx); err != nil {
			return nil, nil, err
		}
	}
	var reservation *Reservation
	readUpTo, highestBefore := int64(math.MaxInt64), r.highest
	if len(events) > 0 {
		reservation = reserve(events)
		r.reservations = append(r.reservations, reservation)
		if bytesOf(events) > 2*batchBytes {
			r.sending = reservation
		}
		readUpTo, r.highest = reservation.last, max(r.highest, reservation.last)
	}
	// The floor moves before final does. A writer that ended during this read may have
	// committed after its snapshot, and only the next read is sure to see those events.
	r.floor = max(r.floor, min(r.final, readUpTo))
	r.gaps = r.gaps.after(events, highestBefore, r.floor)
	if checkWriters {
		r.advanceFinal(writers)
	}
	return events, reservation, nil
}

func (r *Reader) isSendingLarge() bool { return r.sending != nil && !r.sending.released.Load() }

func (r *Reader) queueRead(batch *pgx.Batch) (read *pgx.QueuedQuery, onlySmall bool) {
	after := r.readAbove()
	switch {
	case after < r.highest-gapsLag:
		firsts, lasts := r.gaps.ends()
		return batch.Queue(r.lease.schema.SQL(selectPendingFromGaps), r.limit.rows(), batchBytes, r.highest, r.reservedSeqs(), firsts, lasts), false
	case r.expectSmall:
		return batch.Queue(r.lease.schema.SQL(selectPendingSmall), r.limit.rows(), smallEventBytes, after, r.reservedSeqs()), true
	}
	return batch.Queue(r.pending, r.limit.rows(), batchBytes, after, r.reservedSeqs()), false
}

// readAbove is the seq up to which every event has been read. It is above the floor if no seq in between is missing.
func (r *Reader) readAbove() int64 {
	if len(r.gaps) == 0 {
		return r.highest
	}
	return r.gaps[0].first - 1
}

// reservedSeqs drops the reservations that are no longer needed, and returns the rest as a multirange.
func (r *Reader) reservedSeqs() string {
	r.reservations = slices.DeleteFunc(r.reservations, func(c *Reservation) bool { return c.released.Load() || c.last <= r.readAbove() })
	ranges := make([]string, len(r.reservations))
	for i, reservation := range r.reservations {
		ranges[i] = reservation.ranges
	}
	return "{" + strings.Join(ranges, ",") + "}"
}

// advanceFinal takes the writers that are open now. If none of them was open when
// the candidate was chosen, that becomes final and a new one is chosen.
func (r *Reader) advanceFinal(writers []string) {
	r.writersCheckedAt = time.Now()
	if slices.ContainsFunc(writers, func(writer string) bool { return writer == prepared || slices.Contains(r.writers, writer) }) {
		return
	}
	r.final = r.candidate
	r.candidate, r.writers = r.highest, writers
	if len(writers) == 0 {
		r.final = r.highest
	}
}
