package storystore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/outage"
)

const (
	// relayPatience is how long an active relay is given to deliver pending events, before they are taken from under it.
	relayPatience = time.Second
	relayPoll     = 20 * time.Millisecond
)

const (
	// An event that has a key belongs to that key, whichever message made it.
	selectWaitingMade   = `select seq, id, topic, created_at, true from ` + waitingByWanted + ` where @key::bytea = '' or coalesce(key, '') = '' order by seq`
	isUnerased          = ` n <> all(coalesce(d.erased, '{}')) and exists (select from {schema}.outbox_archive where (delivered_at, delivery) = (d.delivered_at, d.id)) `
	selectDeliveredMade = `
		select d.delivered_at, d.id, n, true from ` + deliveredByWanted + `
		where (@key::bytea = '' or ` + deliveredKeyCheck + ` = '\x0000000000000000') and` + isUnerased

	// This reads the whole outbox, since a large batch's events have no index entry, and their receipts may have expired.
	// It is one snapshot of both halves, so an event that is being held or released is in one of them.
	selectWaitingPage = `
		select seq, id, topic, created_at, case when key is distinct from @key then false when @tenant::text = '' then true
			else @tenant = (select tenant from {schema}.consumer_inbox where batch = inbox_batch and slot = inbox_slot limit 1) end
		from (
			(select * from {schema}.outbox where held and seq > @major order by seq limit @limit)
			union all (select * from {schema}.outbox where not held and seq > @major order by seq limit @limit)) o
		order by seq limit @limit`

	selectBeingRelayed = `
		select exists (select from {schema}.relay_lease where token is not null and expires_at > now())
			and exists (select from {schema}.outbox where not held and seq = any(@seqs))`
	// This waits for the relay's transactions, and keeps out its next.
	lockLease = `select from {schema}.relay_lease for update`
	// A relay that has read one of the events would put it in the archive. So its term is ended, after which it can write nothing.
	deleteEvents = `
		with gone as (delete from {schema}.outbox where held = any('{t,f}') and seq = any($1) returning held, hold),
		deposed as (
			update {schema}.relay_lease l set token = null
			where token is not null and exists (select from gone left join {schema}.outbox_hold h on h.id = hold where not held or h.sender = l.token))
		select count(*), array_agg(distinct hold) filter (where hold is not null) from gone`
	retryHolds     = `update {schema}.outbox_hold set retry_at = least(retry_at, now()) where id = any($1)`
	dropEmptyHolds = `delete from {schema}.outbox_hold h where id = any($1) and (select seq from {schema}.outbox where hold = h.id order by seq limit 1) is null`

	// The unsettled batch becomes a delivery record if Kafka turns out to have committed it.
	selectUnsettled = `
		select records, cardinality(seqs), array(select n::integer from unnest(seqs) with ordinality e(seq, n) where seq = any($1))
		from {schema}.relay_unsettled where records is not null and seqs && $1::bigint[]`
	updateUnsettled = `update {schema}.relay_unsettled set records = $1, erased = erased || $2::integer[]`

	lockDelivery = `
		select cardinality(partitions), array(select n from unnest($3::integer[]) n where n <> all(coalesce(erased, '{}')))
		from {schema}.outbox_delivery where (delivered_at, id) = ($1, $2) for no key update`
	// This is a statement of its own, so that it sees what another erase committed during the wait for the lock.
	selectArchive = `select records from {schema}.outbox_archive where (delivered_at, delivery) = ($1, $2)`
	// The row keeps its size, since each row of the archive starts where the last one ended.
	updateArchive = `
		with marked as (update {schema}.outbox_delivery set erased = erased || $4::integer[] where (delivered_at, id) = ($1, $2))
		update {schema}.outbox_archive set records = $3 where (delivered_at, delivery) = ($1, $2)`
)

var selectDeliveredPage = `
	select d.delivered_at, d.id, n,` + isUnerased + `and (@tenant::text = '' or origin.tenant = @tenant) from ` + deliveredWithKey + ` limit @limit`

type waitingEvent struct {
	Seq       int64
	ID, Topic string
	CreatedAt time.Time
	Scoped
}

func (w waitingEvent) waitingSince() time.Time { return w.CreatedAt }
func (w waitingEvent) describe() PendingWork   { return PendingWork{Event, w.ID, "for " + w.Topic} }

func (e *eraser) eraseWaitingWithKey(ctx context.Context) error {
	if e.Key == "" {
		return nil
	}
	arguments := e.arguments(place{}, scanStep)
	return eachPage(ctx, e, selectWaitingPage, arguments, func(last waitingEvent) { arguments["major"] = last.Seq },
		func(page []waitingEvent) error { return e.eraseWaiting(ctx, inScope(e, page)) })
}

func (e *eraser) eraseWaitingBy(ctx context.Context, receipts pgx.NamedArgs) error {
	events, err := find[waitingEvent](ctx, e, selectWaitingMade, receipts)
	if err != nil {
		return err
	}
	return e.eraseWaiting(ctx, events)
}

func (e *eraser) eraseWaiting(ctx context.Context, events []waitingEvent) error {
	return dropPending(e, events, &e.Counts.WaitingEvents, func(step []waitingEvent) error {
		seqs := column(step, func(w waitingEvent) int64 { return w.Seq })
		if err := e.awaitRelay(ctx, seqs); err != nil {
			return err
		}
		count, err := change(ctx, e, func(ctx context.Context, tx pgx.Tx) (int64, error) { return e.deleteEvents(ctx, tx, seqs) })
		if err == nil {
			e.Counts.WaitingEvents += count
		}
		return err
	})
}

// awaitRelay lets a healthy relay finish with events that it has probably sent already. Ending its term would have it send other keys' events twice.
func (e *eraser) awaitRelay(ctx context.Context, seqs []int64) error {
	for began := time.Now(); !e.relayIsSlow; e.relayIsSlow = time.Since(began) > relayPatience {
		rows, err := find[struct{ BeingRelayed bool }](ctx, e, selectBeingRelayed, pgx.NamedArgs{"seqs": seqs})
		if err != nil || !rows[0].BeingRelayed {
			return err
		}
		if err := outage.Sleep(ctx, relayPoll); err != nil {
			return err
		}
	}
	return nil
}

func (e *eraser) deleteEvents(ctx context.Context, tx pgx.Tx, seqs []int64) (count int64, err error) {
	var holds []int64
	var batch pgx.Batch
	batch.Queue(e.schema.SQL(lockLease))
	batch.Queue(e.schema.SQL(deleteEvents), seqs).QueryRow(func(row pgx.Row) error { return row.Scan(&count, &holds) })
	if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
		return 0, err
	}
	for _, statement := range []string{retryHolds, dropEmptyHolds} {
		if _, err := tx.Exec(ctx, e.schema.SQL(statement), holds); err != nil {
			return 0, err
		}
	}
	return count, e.eraseUnsettled(ctx, tx, seqs)
}

func (e *eraser) eraseUnsettled(ctx context.Context, tx pgx.Tx, seqs []int64) error {
	var archive []byte
	var events int
	var places []int32
	err := tx.QueryRow(ctx, e.schema.SQL(selectUnsettled), seqs).Scan(&archive, &events, &places)
	if err == nil {
		archive, err = e.Rewrite(archive, events, places)
	}
	if err == nil {
		_, err = tx.Exec(ctx, e.schema.SQL(updateUnsettled), archive, places)
	}
	return ignoreNoRows(err)
}

type archivedEvent struct {
	DeliveredAt time.Time
	Delivery    int64
	Place       int32
	Scoped
}

func (e *eraser) eraseDeliveredWithKey(ctx context.Context) error {
	if e.Key == "" {
		return nil
	}
	arguments := e.arguments(newest, eraseStep)
	return eachPage(ctx, e, selectDeliveredPage, arguments, func(last archivedEvent) { arguments["major"], arguments["minor"] = last.Delivery, last.Place-1 },
		func(page []archivedEvent) error { return e.eraseArchived(ctx, inScope(e, page)) })
}

func (e *eraser) eraseDeliveredBy(ctx context.Context, receipts pgx.NamedArgs) error {
	events, err := find[archivedEvent](ctx, e, selectDeliveredMade, receipts)
	if err != nil {
		return err
	}
	return e.eraseArchived(ctx, events)
}

// eraseArchived rewrites each row of the archive in a transaction of its own.
func (e *eraser) eraseArchived(ctx context.Context, events []archivedEvent) error {
	if e.DryRun {
		e.Counts.ArchivedEvents += int64(len(events))
		return nil
	}
	for len(events) > 0 {
		size := slices.IndexFunc(events, func(other archivedEvent) bool { return other.Delivery != events[0].Delivery })
		if size < 0 {
			size = len(events)
		}
		count, err := change(ctx, e, func(ctx context.Context, tx pgx.Tx) (int64, error) { return e.rewriteArchive(ctx, tx, events[:size]) })
		if err != nil {
			return err
		}
		e.Counts.ArchivedEvents, events = e.Counts.ArchivedEvents+count, events[size:]
	}
	return nil
}

// rewriteArchive takes events of one delivery. If that has been pruned meanwhile, there is nothing to do.
func (e *eraser) rewriteArchive(ctx context.Context, tx pgx.Tx, events []archivedEvent) (int64, error) {
	at, id, places := events[0].DeliveredAt, events[0].Delivery, column(events, func(a archivedEvent) int32 { return a.Place })
	var count int
	var archive []byte
	err := tx.QueryRow(ctx, e.schema.SQL(lockDelivery), at, id, places).Scan(&count, &places)
	if err == nil {
		err = tx.QueryRow(ctx, e.schema.SQL(selectArchive), at, id).Scan(&archive)
	}
	if err != nil {
		return 0, ignoreNoRows(err)
	}
	if archive, err = e.Rewrite(archive, count, places); err != nil {
		return 0, err
	}
	_, err = tx.Exec(ctx, e.schema.SQL(updateArchive), at, id, archive, places)
	return int64(len(places)), err
}

func ignoreNoRows(err error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	return err
}
