package storystore

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	timerstore "github.com/oncepost/oncepost/internal/store/timer"
)

// This file has the columns that make each kind of entry, whichever way its rows were found.

// joinOrigin joins the receipt that made a row, as "origin".
func joinOrigin(batch, slot string) string {
	return `
		left join lateral (
			select consumer, tenant, source, message_id from {schema}.consumer_inbox where batch = ` + batch + ` and slot = ` + slot + ` limit 1
		) origin on true`
}

const originColumn = `case when origin.consumer is not null then to_jsonb(origin) end`

const receiptColumns = `
	i.batch, i.slot, b.received_at, i.consumer, i.tenant, i.source, i.message_id, b.topic, b.partition, b.offsets[i.slot],
	substring(b.results[i.slot] for 4097), coalesce(b.refused[i.slot], false), ` + inboxstore.ErasedColumns

func scanReceipt(row pgx.CollectableRow) (Entry, error) {
	r := &Receipt{}
	e := Entry{Kind: Message, Message: r}
	var result []byte
	var refused, neverApplied bool
	err := row.Scan(&e.place.Major, &e.place.Minor, &e.At, &r.Consumer, &r.Tenant, &r.Source, &r.MessageID, &r.Topic, &r.Partition, &r.Offset,
		&result, &refused, &r.Erased, &neverApplied)
	r.Outcome = OutcomeOf(refused, neverApplied)
	if r.Result, r.ResultBytes, r.ResultTruncated = shown(result); r.Topic == nil {
		e.Kind = Request
	}
	return e, err
}

// deliveredColumns are for the nth event of the delivery record d, and waitingColumns for the outbox's row o.
const (
	deliveredColumns = `
		d.id, n, d.event_ids[n], 'delivered', d.topics[n], d.partitions[n], d.offsets[n], d.delivered_at, '', coalesce(n = any(d.erased), false), 0, ` + originColumn
	waitingColumns = `
		o.seq, 0, o.id, case when o.held then 'held' else 'pending' end, o.topic, null::integer, null::bigint, o.created_at,
		coalesce((select reason from {schema}.outbox_hold where id = o.hold), ''), false, coalesce(o.hold, 0), ` + originColumn
	// waitingRow is what waitingColumns and their joins need of the outbox.
	waitingRow = ` seq, id, held, hold, topic, created_at, inbox_batch, inbox_slot `
	// hasIndexEntries is the condition of the outbox's indexes on key and receipt.
	hasIndexEntries = ` (held or in_batch_range is null) `
)

var (
	deliveredOrigin = joinOrigin(`d.inbox_batches[n]`, `d.inbox_slots[n]`)
	waitingOrigin   = joinOrigin(`o.inbox_batch`, `o.inbox_slot`)
	timerOrigin     = joinOrigin(`t.inbox_batch`, `t.inbox_slot`)
	effectOrigin    = joinOrigin(`e.inbox_batch`, `e.inbox_slot`)
)

func scanEvent(row pgx.CollectableRow) (Entry, error) {
	v := &outboxstore.EventState{}
	e := Entry{Kind: Event, Event: v}
	err := row.Scan(&e.place.Major, &e.place.Minor, &v.ID, &v.State, &v.Topic, &v.Partition, &v.Offset, &v.At, &v.Reason, &v.Erased, &e.hold, &e.Origin)
	e.At = v.At
	return e, err
}

// Timers and effects have no number, so their place is their time in microseconds, and a hash that breaks ties.
const (
	timerPlace   = `(extract(epoch from t.scheduled_at) * 1000000)::bigint, hashtextextended(t.tenant || ' ' || t.name, 0)`
	timerColumns = timerPlace + `,` + timerstore.SummaryColumns + `,` + originColumn

	effectPlace   = `(extract(epoch from coalesce(e.finished_at, e.recorded_at, e.created_at)) * 1000000)::bigint, hashtextextended(e.key, 0)`
	effectColumns = effectPlace + `, coalesce(e.finished_at, e.recorded_at, e.created_at), e.key, substring(e.answer for 4097), ` + originColumn

	// An effect of schema version 1 has no tenant, and one made in the user's own transaction has the default. Its receipt knows better.
	effectOfTenant = ` @tenant in ('', coalesce(nullif(e.tenant, 'default'), origin.tenant, e.origin_tenant, 'default')) `
	timerOfTenant  = ` @tenant in ('', coalesce(nullif(t.tenant, 'default'), origin.tenant, 'default')) `
)

func scanTimer(row pgx.CollectableRow) (Entry, error) {
	t := &timerstore.Summary{}
	e := Entry{Kind: Timer, Timer: t}
	err := row.Scan(&e.place.Major, &e.place.Minor, &t.Tenant, &t.Name, &t.DueAt, &t.ScheduledAt, &t.EventID, &t.Type, &t.Topic, &t.Key, &t.KeyTruncated, &e.Origin)
	e.At = t.ScheduledAt
	return e, err
}

// readEffects runs a statement that selects effectColumns.
func (s Snapshot) readEffects(ctx context.Context, statement string, arguments pgx.NamedArgs) ([]Entry, error) {
	byKey := map[string]*EffectOutcome{}
	var keys []string
	entries, err := collect(ctx, s, statement, arguments, func(row pgx.CollectableRow) (Entry, error) {
		o := &EffectOutcome{}
		e := Entry{Kind: Effect, Effect: o}
		var answer []byte
		err := row.Scan(&e.place.Major, &e.place.Minor, &e.At, &o.Key, &answer, &e.Origin)
		o.Answer, o.AnswerBytes, o.AnswerTruncated = shown(answer)
		byKey[o.Key], keys = o, append(keys, o.Key)
		return e, err
	})
	if err != nil || len(entries) == 0 {
		return nil, err
	}
	summaries, err := s.effects.Summaries(ctx, s.Tx, keys)
	for _, summary := range summaries {
		byKey[summary.Key].Summary = summary
	}
	return entries, err
}

const selectHolds = `select id, topic, scope, reason, held_at from {schema}.outbox_hold where id = any(@holds)`

// holdsOf returns an entry for each hold that one of the events waits in.
func (s Snapshot) holdsOf(ctx context.Context, entries []Entry) ([]Entry, error) {
	var holds []int64
	for _, e := range entries {
		if e.hold != 0 && !slices.Contains(holds, e.hold) {
			holds = append(holds, e.hold)
		}
	}
	if holds == nil {
		return nil, nil
	}
	return collect(ctx, s, selectHolds, pgx.NamedArgs{"holds": holds}, func(row pgx.CollectableRow) (Entry, error) {
		hold, err := pgx.RowToAddrOfStructByPos[KeyHold](row)
		return Entry{At: hold.Since, Kind: Hold, Hold: hold}, err
	})
}
