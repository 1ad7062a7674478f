package storystore

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/identity"
)

// SearchedWaiting is how many pending events, held events and timers a search by event ID reads, of each.
// An index on the ID would be paid for by every event, though hardly anyone knows an ID before it is delivered.
const SearchedWaiting = 100_000

const (
	firstWaiting = `(
		(select` + waitingRow + `from {schema}.outbox where not held order by seq limit @searched)
		union all (select` + waitingRow + `from {schema}.outbox where held order by seq limit @searched))`
	selectUnsearched = `
		select exists (select from {schema}.outbox where not held order by seq offset @searched)
			or exists (select from {schema}.outbox where held order by seq offset @searched)
			or exists (select from {schema}.timer order by due_at, scheduled_at offset @searched)`
)

var (
	selectDeliveredWithID = `
		select ` + deliveredColumns + ` from ` + newestDeliveries(`@tag = any(tags)`) + `,
			lateral (select n from unnest(array_positions(d.event_ids, @id::text)) n order by n desc) event` + deliveredOrigin + ` limit @limit`
	selectWaitingWithID = `select ` + waitingColumns + ` from (select * from ` + firstWaiting + ` o where id = @id limit @limit) o` + waitingOrigin
	selectTimersWithID  = `
		select ` + timerColumns + ` from (
			select * from (select * from {schema}.timer order by due_at, scheduled_at limit @searched) earliest where id = @id limit @limit) t` + timerOrigin
	selectEffectWithKey = `select ` + effectColumns + ` from {schema}.effect e` + effectOrigin + ` where e.key = @id`
)

// WithID returns the events and the timers that have the event ID, up to limit in each state, and the effect that has it as its key.
func (s Snapshot) WithID(ctx context.Context, id string, limit int) (found []Entry, err error) {
	tag := identity.EventTag(id)
	arguments := pgx.NamedArgs{"id": id, "tag": tag, "entries": []int32{tag, manyTags}, "major": newest.Major, "limit": limit, "searched": SearchedWaiting}
	for _, read := range []source{
		sourceOf(selectDeliveredWithID, scanEvent), sourceOf(selectWaitingWithID, scanEvent), sourceOf(selectTimersWithID, scanTimer), effectSource(selectEffectWithKey),
	} {
		entries, err := read(ctx, s, arguments)
		if err != nil {
			return nil, err
		}
		found = append(found, entries...)
	}
	return found, nil
}

// HasUnsearched reports whether more events or timers wait than [Snapshot.WithID] reads.
func (s Snapshot) HasUnsearched(ctx context.Context) (more bool, err error) {
	err = s.Tx.QueryRow(ctx, s.schema.SQL(selectUnsearched), pgx.NamedArgs{"searched": SearchedWaiting}).Scan(&more)
	return more, err
}
