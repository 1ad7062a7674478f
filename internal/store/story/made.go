package storystore

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
)

// MadeLimit bounds each kind of entry that [Snapshot.MadeBy] returns.
const MadeLimit = 1000

// Ref locates a receipt.
type Ref struct {
	Batch int64
	Slot  int32
}

// These find what the receipts in @batches and @slots made.
const (
	wantedReceipts = `(select * from unnest(@batches::bigint[], @slots::integer[]))`
	madeByWanted   = ` inbox_batch = any(@batches) and ((inbox_batch, inbox_slot) in ` + wantedReceipts + `) is true `

	// deliveredByWanted joins the delivery record d and the place n in it.
	deliveredByWanted = `
		(select * from {schema}.outbox_delivery where inbox_batches && @batches::bigint[] order by delivered_at, id) d,
		lateral (
			select n::integer from unnest(d.inbox_batches, d.inbox_slots) with ordinality e(batch, slot, n)
			where ((batch, slot) in ` + wantedReceipts + `) is true order by n) event`
	// deliveredKeyCheck is zero for an event with no key, and null in a record of schema version 1.
	deliveredKeyCheck = `substring(d.key_checks from n * 8 - 7 for 8)`

	waitingByWanted = `(
		select * from {schema}.outbox where` + hasIndexEntries + `and` + madeByWanted + `
		union all
		select o.* from unnest((
			select range_agg(int8range(after_seq, last_seq, '(]')) from {schema}.inbox_batch where id = any(@batches) and after_seq < last_seq
		)) seqs, lateral (
			select * from {schema}.outbox
			where not held and seq >= lower(seqs) and seq < upper(seqs) and in_batch_range and ((inbox_batch, inbox_slot) in ` + wantedReceipts + `) is true
			offset 0) o) o`

	// An empty @key leaves nothing out.
	underOtherKey = ` (@key::bytea = '' or key is distinct from @key) `
)

var (
	selectDeliveredBy = `
		select ` + deliveredColumns + ` from ` + deliveredByWanted + deliveredOrigin + `
		where @key::bytea = '' or ` + deliveredKeyCheck + ` is distinct from @check limit @limit`
	selectWaitingBy = `
		select ` + waitingColumns + ` from (select` + waitingRow + `from ` + waitingByWanted + ` where` + underOtherKey + `order by seq limit @limit) o` + waitingOrigin
	selectTimersBy = `
		select ` + timerColumns + ` from (select * from {schema}.timer where` + madeByWanted + `and` + underOtherKey + `limit @limit) t` + timerOrigin
	selectEffectsBy = `
		select ` + effectColumns + ` from (
			select * from {schema}.effect e where` + madeByWanted + `and` + effectHasKey + `is not true limit @limit) e` + effectOrigin
)

func withReceipts(arguments pgx.NamedArgs, receipts []Ref) pgx.NamedArgs {
	batches, slots := make([]int64, len(receipts)), make([]int32, len(receipts))
	for i, r := range receipts {
		batches[i], slots[i] = r.Batch, r.Slot
	}
	arguments["batches"], arguments["slots"] = batches, slots
	return arguments
}

// MadeBy returns the receipts' events, timers and effects, oldest first, leaving out those that have
// exceptKey. It reports whether there were more than [MadeLimit] of one kind.
func (s Snapshot) MadeBy(ctx context.Context, receipts []Ref, exceptKey string) (made []Entry, cut bool, err error) {
	if len(receipts) == 0 {
		return nil, false, nil
	}
	arguments := withReceipts(Query{Key: exceptKey}.arguments(newest, MadeLimit+1), receipts)
	for _, read := range []source{
		sourceOf(selectDeliveredBy, scanEvent), sourceOf(selectWaitingBy, scanEvent), sourceOf(selectTimersBy, scanTimer), effectSource(selectEffectsBy),
	} {
		entries, err := read(ctx, s, arguments)
		if err != nil {
			return nil, false, err
		}
		made, cut = append(made, entries[:min(len(entries), MadeLimit)]...), cut || len(entries) > MadeLimit
	}
	slices.SortFunc(made, byTime)
	return made, cut, nil
}
