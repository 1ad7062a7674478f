package storystore

import (
	"context"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/identity"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// Each statement here reads one source of a key's entries: the newest @limit, from the place (@major, @minor) back.

const (
	// hasKey uses the indexes on a key's first bytes.
	hasKey = ` substring(key for 200) = substring(@key::bytea for 200) and key = @key `

	// An event belongs to a consumer and a tenant only through its receipt. One with no receipt could be anyone's.
	ofConsumer = ` (origin.consumer is null or @consumer in ('', origin.consumer)) `
	ofOrigin   = ofConsumer + ` and (origin.tenant is null or @tenant in ('', origin.tenant)) `

	// effectHasKey is for the effect e. While it has a receipt, that leads to it instead of origin_keys.
	effectHasKey = ` (e.key = @text or e.name = @text or e.origin_keys @> array[decode(@hash::text, 'hex')]) `

	// slotsWithKey are those of the batch b.
	slotsWithKey = `array(
		select least(coalesce(slot, n::integer), cardinality(b.refused)) from unnest(b.key_tags, b.key_slots) with ordinality k(tag, slot, n)
		where tag = @tag and substring(b.key_checks from n::integer * 8 - 7 for 8) = @check)`
	// A delivery's odd tags are its keys'.
	placesWithKey = `
		select (at + 1) / 2 as n from unnest(array_positions(d.tags, @tag::integer)) at
		where at % 2 = 1 and substring(d.key_checks from at * 4 - 3 for 8) = @check`
)

var (
	receiptsWithKey = newestBatches(`@tag = any(key_tags) and @consumer in ('', consumer)`) + `,
		lateral (
			select * from {schema}.consumer_inbox
			where batch = b.id and slot = any(` + slotsWithKey + `) and (b.id < @major or slot <= @minor::bigint) and @tenant in ('', tenant)
			order by slot desc) i`
	selectReceipts = `select ` + receiptColumns + ` from ` + receiptsWithKey + ` limit @limit`

	deliveredWithKey = newestDeliveries(`@tag = any(tags)`) + `,
		lateral (select n from (` + placesWithKey + `) places where d.id < @major or n <= @minor::bigint order by n desc) event` + deliveredOrigin
	selectDelivered = `select ` + deliveredColumns + ` from ` + deliveredWithKey + ` where ` + ofOrigin + ` limit @limit`

	// A large batch's pending events are looked for in the range of seqs that it noted.
	selectWaiting = `
		(select ` + waitingColumns + ` from (
			select` + waitingRow + `from {schema}.outbox where` + hasIndexEntries + `and` + hasKey + `and seq <= @major order by seq desc
		) o` + waitingOrigin + ` where ` + ofOrigin + ` limit @limit)
		union all
		(select ` + waitingColumns + ` from (
			select seqs from unnest((
				select range_agg(int8range(after_seq, least(last_seq, @major), '(]')) from {schema}.inbox_batch
				where last_seq >= (select min(seq) from {schema}.outbox where not held) and after_seq < least(last_seq, @major) and @tag = any(key_tags)
			)) seqs order by seqs desc
		) ranges, lateral (
			select` + waitingRow + `from {schema}.outbox
			where not held and seq >= lower(seqs) and seq < upper(seqs) and in_batch_range and key = @key order by seq desc
		) o` + waitingOrigin + ` where ` + ofOrigin + ` limit @limit)
		order by 1 desc limit @limit`

	selectTimers = `
		select ` + timerColumns + ` from (
			select * from {schema}.timer t where` + hasKey + `and (` + timerPlace + `) <= (@major::bigint, @minor::bigint)
			order by scheduled_at desc, hashtextextended(tenant || ' ' || name, 0) desc
		) t` + timerOrigin + ` where` + timerOfTenant + `and` + ofConsumer + `limit @limit`

	selectEffects = `
		select ` + effectColumns + ` from {schema}.effect e` + effectOrigin + `
		where` + effectHasKey + `and` + effectOfTenant + `and ` + ofConsumer + `
			and (` + effectPlace + `) <= (@major::bigint, @minor::bigint)
		order by 1 desc, 2 desc limit @limit`
)

const (
	selectRecordIDs = `
		select id from {schema}.quarantine
		where` + hasKey + `and id <= @major and @consumer in ('', consumer) and (tenant is null or @tenant in ('', tenant)) order by id desc limit @limit`

	// An entry has the consumer's name at the time of the discard.
	selectDiscards = `
		select a.id, a.at, named.consumer, coalesce(r.tenant, ''), coalesce(r.source, ''), coalesce(r.message_id, ''),
			r.id, r.topic, r.partition, r."offset", a.actor, a.reason
		from {schema}.audit a,
			jsonb_to_record(facts->'record') r(id bigint, consumer text, tenant text, source text, message_id text, topic text, partition integer, "offset" bigint),
			lateral (select coalesce((select renamed_to from {schema}.consumer_name where name = r.consumer), r.consumer) as consumer) named
		where facts->'record'->>'key_hash' = @hash and a.id <= @major and @consumer in ('', named.consumer) and (r.tenant is null or @tenant in ('', r.tenant))
		order by a.id desc limit @limit`
)

// Query names a key. An empty Consumer or Tenant matches all.
type Query struct{ Key, Consumer, Tenant string }

// newest is the place that a source starts from.
var newest = place{math.MaxInt64, math.MaxInt64}

func (q Query) arguments(from place, limit int) pgx.NamedArgs {
	hash := identity.HashKey([]byte(q.Key))
	return pgx.NamedArgs{
		"key": []byte(q.Key), "text": asText(q.Key), "hash": hash.String(), "tag": hash.Tag(), "check": hash.Check(), "entries": []int32{hash.Tag(), manyTags},
		"consumer": q.Consumer, "tenant": q.Tenant, "major": from.Major, "minor": from.Minor, "limit": limit,
	}
}

// asText is empty, and so matches no name, for a key that PostgreSQL would refuse as text.
func asText(key string) string {
	if !utf8.ValidString(key) || strings.Contains(key, "\x00") {
		return ""
	}
	return key
}

// source reads entries of one kind.
type source func(context.Context, Snapshot, pgx.NamedArgs) ([]Entry, error)

func sourceOf(statement string, scan pgx.RowToFunc[Entry]) source {
	return func(ctx context.Context, s Snapshot, arguments pgx.NamedArgs) ([]Entry, error) {
		return collect(ctx, s, statement, arguments, scan)
	}
}

func effectSource(statement string) source {
	return func(ctx context.Context, s Snapshot, arguments pgx.NamedArgs) ([]Entry, error) {
		return s.readEffects(ctx, statement, arguments)
	}
}

// sources are a key's, in the order of a [Cursor]'s places.
var sources = [...]source{
	sourceOf(selectReceipts, scanReceipt), readRecords, sourceOf(selectDiscards, scanDiscard),
	sourceOf(selectWaiting, scanEvent), sourceOf(selectDelivered, scanEvent), sourceOf(selectTimers, scanTimer), effectSource(selectEffects),
}

func readRecords(ctx context.Context, s Snapshot, arguments pgx.NamedArgs) ([]Entry, error) {
	ids, err := collect(ctx, s, selectRecordIDs, arguments, pgx.RowTo[int64])
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	entries, last := make([]Entry, len(ids)), len(ids)
	for record, err := range s.positions.Records(ctx, s.Tx, positionstore.RecordFilter{IDs: ids}, 0) {
		if err != nil {
			return nil, err
		}
		last--
		entries[last] = Entry{At: record.QuarantinedAt, Kind: Quarantine, Record: &record, place: place{Major: record.ID}}
	}
	return entries, nil
}

func scanDiscard(row pgx.CollectableRow) (Entry, error) {
	d := &Discard{}
	e := Entry{Kind: Discarded, Discard: d}
	err := row.Scan(&e.place.Major, &e.At, &d.Consumer, &d.Tenant, &d.Source, &d.MessageID, &d.RecordID, &d.Topic, &d.Partition, &d.Offset, &d.Actor, &d.Reason)
	return e, err
}
