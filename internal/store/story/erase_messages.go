package storystore

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
)

// An empty @key or @tenant matches all, and one of them is set.
const (
	keyMatches    = ` (@key::bytea = '' or` + hasKey + `) `
	tenantMatches = ` (@tenant::text = '' or tenant = @tenant) `

	// Newest first, or a worker would replay the held records that one step released before the next could erase them.
	selectRecordPage = `
		select id, coalesce(message_id, ''), reason, topic, partition, "offset", quarantined_at,` + tenantMatches + `
		from {schema}.quarantine where` + keyMatches + `and id <= @major order by id desc limit @limit`
	eraseQuarantined = `select {schema}.erase_quarantined($1)`

	// All the edits of one record go together, though only some may have its tenant.
	editMatches = `(@key::bytea = '' or key = @key) and (@tenant::text = '' or record_id in (
		select record_id from {schema}.quarantine_edit named
		where @tenant in (named.tenant, named.tenant_after, (select tenant from {schema}.quarantine where id = named.record_id))))`
	selectEditPage = `select id from {schema}.quarantine_edit where not erased and ` + editMatches + ` and id <= @major order by id desc limit @limit`
	eraseEdits     = `
		with changed as (
			update {schema}.quarantine_edit set key = null, value_before = null, headers_before = '{}', value_after = null, headers_after = '{}', erased = true
			where id = any($1) and not erased returning 1)
		select count(*) from changed`

	// This takes whole batches, as many as have about @limit receipts. The last row has the last of those batches, and may be another tenant's.
	selectTenantReceipts = `
		with page as (select max(batch) as last from (select batch from {schema}.consumer_inbox where batch > @major order by batch limit @limit) next)
		select batch, slot from {schema}.consumer_inbox where batch > @major and batch <= (select last from page) and tenant = @tenant
		union all select last, 0 from page where last is not null order by 1, 2 desc`
	countResults = `
		select count(*) from {schema}.inbox_batch b, unnest(results) with ordinality r(result, slot)
		where id = any(@batches) and result is not null and ((id, slot::integer) in ` + wantedReceipts + `) is true`
	eraseResults = `select {schema}.erase_results($1, $2)`
)

var selectKeyReceipts = `select i.batch, i.slot from ` + receiptsWithKey + ` limit @limit`

type quarantined struct {
	ID                       int64
	MessageID, Reason, Topic string
	Partition                int32
	Offset                   int64
	At                       time.Time
	Scoped
}

func (q quarantined) waitingSince() time.Time { return q.At }

func (q quarantined) describe() PendingWork {
	detail := fmt.Sprintf("message %s at %s/%d@%d (%s)", q.MessageID, q.Topic, q.Partition, q.Offset, q.Reason)
	if q.MessageID == "" {
		detail = fmt.Sprintf("%s/%d@%d, which has no ID by which to stop a repeat", q.Topic, q.Partition, q.Offset)
	}
	return PendingWork{Quarantine, strconv.FormatInt(q.ID, 10), detail}
}

func (e *eraser) eraseQuarantine(ctx context.Context) error {
	arguments := e.arguments(newest, scanStep)
	return eachPage(ctx, e, selectRecordPage, arguments, func(last quarantined) { arguments["major"] = last.ID - 1 }, func(page []quarantined) error {
		return dropPending(e, inScope(e, page), &e.Counts.Quarantined, func(records []quarantined) error {
			return e.changeCounting(ctx, &e.Counts.Quarantined, eraseQuarantined, column(records, func(q quarantined) int64 { return q.ID }))
		})
	})
}

func (e *eraser) eraseEdits(ctx context.Context) error {
	type edit struct{ ID int64 }
	arguments := e.arguments(newest, eraseStep)
	return eachPage(ctx, e, selectEditPage, arguments, func(last edit) { arguments["major"] = last.ID - 1 }, func(page []edit) error {
		if e.DryRun {
			e.Counts.Originals += int64(len(page))
			return nil
		}
		return e.changeCounting(ctx, &e.Counts.Originals, eraseEdits, column(page, func(row edit) int64 { return row.ID }))
	})
}

func (e *eraser) eraseReceipts(ctx context.Context) error {
	if e.Key != "" {
		arguments := e.arguments(newest, eraseStep)
		return eachPage(ctx, e, selectKeyReceipts, arguments, func(last Ref) { arguments["major"], arguments["minor"] = last.Batch, last.Slot-1 },
			func(page []Ref) error { return e.eraseMadeBy(ctx, page) })
	}
	for after := int64(0); ; {
		page, err := find[Ref](ctx, e, selectTenantReceipts, e.arguments(place{Major: after}, scanStep))
		if err != nil || len(page) == 0 {
			return err
		}
		after = page[len(page)-1].Batch
		for receipts := range slices.Chunk(page[:len(page)-1], scanStep) {
			if err := e.eraseMadeBy(ctx, receipts); err != nil {
				return err
			}
		}
	}
}

// eraseMadeBy erases the receipts' results, and what their messages made that is no other key's or tenant's.
func (e *eraser) eraseMadeBy(ctx context.Context, receipts []Ref) error {
	arguments := withReceipts(e.arguments(newest, 0), receipts)
	for _, stage := range []func(context.Context, pgx.NamedArgs) error{e.eraseEffectsBy, e.eraseTimersBy, e.eraseWaitingBy, e.eraseDeliveredBy} {
		if err := stage(ctx, arguments); err != nil {
			return err
		}
	}
	// A batch's results are one value, which is written again whole. So a step takes only a few batches, and each of them once.
	for len(receipts) > 0 {
		size := inFirstBatches(receipts, resultsStep)
		if err := e.eraseResults(ctx, withReceipts(pgx.NamedArgs{}, receipts[:size])); err != nil {
			return err
		}
		receipts = receipts[size:]
	}
	return nil
}

// resultsStep is how many batches one transaction erases results in.
const resultsStep = 50

// inFirstBatches counts the receipts of the first so many batches. Those of one batch must be together.
func inFirstBatches(receipts []Ref, batches int) int {
	for i := 1; i < len(receipts); i++ {
		if receipts[i].Batch != receipts[i-1].Batch {
			if batches--; batches == 0 {
				return i
			}
		}
	}
	return len(receipts)
}

func (e *eraser) eraseResults(ctx context.Context, receipts pgx.NamedArgs) error {
	if !e.DryRun {
		return e.changeCounting(ctx, &e.Counts.Results, eraseResults, receipts["batches"], receipts["slots"])
	}
	counts, err := find[struct{ Count int64 }](ctx, e, countResults, receipts)
	if err == nil {
		e.Counts.Results += counts[0].Count
	}
	return err
}
