// Package inboxstore is the inbox's SQL, shared by the consumer, requests and the
// operator's command. Its statements are queued, so that callers choose the
// round trips.
package inboxstore

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/fingerprint"
	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
)

// MaxResult is the most bytes that a stored result may have.
const MaxResult = 1 << 20

// Hash is the payload_hash of a fingerprint.
type Hash = [sha256.Size]byte

// anyContent is the payload_hash of a message that was erased from quarantine. Only
// its consumer could have made its fingerprint, so all that has its identity is a repeat.
var anyContent Hash

// HashOf digests a fingerprint: the bytes that a repeat of a message must match.
func HashOf(fingerprint []byte) Hash { return sha256.Sum256(fingerprint) }

// Status is the result of claiming an identity.
type Status int

// An entry that already had a receipt is Uncompared until [ReceiptBatch.QueueCompare] has run.
const (
	Uncompared Status = iota
	New
	Duplicate
	Conflict
)

// Entry is one identity to claim, with what the claim finds.
type Entry struct {
	Identity identity.Identity
	Hash     Hash
	// HashV1 is set if schema version 1 made another fingerprint of this content.
	HashV1 *Hash
	// untyped is what Hash was before [Entry.SetTypes], or zero.
	untyped Hash
	// Offset is the record's, for a message from Kafka.
	Offset int64

	// The claim sets these. Slot is the entry's place in its batch, from 1, and Stored the hash that the receipt has.
	Status Status
	Slot   int32
	Stored Hash
	// StoredTopic is where an earlier receipt came from. It is empty for a request.
	StoredTopic string
	storedByV1  bool

	// The caller sets the rest before [ReceiptBatch.QueueResults].
	Refused bool
	Result  []byte
	// Key is the record's, and OtherKeys are those of the events, timers and effects that the message made.
	Key       []byte
	OtherKeys []identity.KeyHash
}

// SetContent sets the hashes from a fingerprint.
func (e *Entry) SetContent(content []byte) {
	e.Hash, e.HashV1, e.untyped = HashOf(content), nil, Hash{}
	if v1 := fingerprint.V1(content); len(v1) != len(content) {
		e.HashV1 = new(HashOf(v1))
	}
}

// SetTypes follows [Entry.SetContent], and makes the names that the message was routed by part
// of its content. A receipt that was stored without them, as before the consumer had routes, still matches.
func (e *Entry) SetTypes(types []string) {
	if len(types) == 0 {
		return
	}
	// This is a stored format.
	input := append(make([]byte, 0, 128), e.Hash[:]...)
	for _, name := range types {
		input = append(binary.BigEndian.AppendUint64(input, uint64(len(name))), name...)
	}
	e.untyped, e.Hash = e.Hash, HashOf(input)
}

// ContentHash is the hash of the fingerprint alone, without any types.
func (e *Entry) ContentHash() Hash { return cmp.Or(e.untyped, e.Hash) }

// Store is one consumer's receipts.
type Store struct {
	schema   pg.Schema
	consumer string

	claim, compare, release, results, lastSeq string
}

// NewStore takes a consumer name that has been checked.
func NewStore(schema pg.Schema, consumer string) *Store {
	return &Store{
		schema: schema, consumer: consumer,
		// Claiming in key order keeps two batches from deadlocking on receipts.
		// The sub-selects hide the arrays' length from the planner, which would otherwise
		// plan the statement again for every small batch.
		claim: schema.SQL(`
			with batch as (select nextval('{schema}.inbox_batch_id') as id),
			claimed as (
				insert into {schema}.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash)
				select (select id from batch), slot, $1, tenant, source, message_id, substring($5::bytea from slot::int * 32 - 31 for 32)
				from unnest((select $2::text[]), (select $3::text[]), (select $4::text[])) with ordinality m(tenant, source, message_id, slot)
				order by message_id collate "C"
				on conflict do nothing
				returning slot)
			select id, array(select slot from claimed) from batch`),
		compare: schema.SQL(`
			select payload_hash, coalesce(topic, ''), content_hash is null
			from unnest((select $2::text[]), (select $3::text[]), (select $4::text[])) with ordinality m(tenant, source, message_id, n)
			left join lateral (
				select payload_hash, batch from {schema}.consumer_inbox i
				where (i.message_id, i.consumer, i.tenant, i.source) = (m.message_id, $1, m.tenant, m.source) limit 1) stored on true
			left join lateral (select topic, content_hash from {schema}.inbox_batch where id = batch limit 1) b on true
			order by n`),
		release: schema.SQL(`delete from {schema}.consumer_inbox where batch = $1 and slot > $2`),
		results: schema.SQL(`
			insert into {schema}.inbox_batch (id, consumer, topic, partition, offsets, refused, results, content_hash,
				key_tags, key_checks, key_slots, after_seq, last_seq)
			values ($1, $2, $3, $4, $5, $6, $7, '', $8, $9, $10, $11, case when $11::bigint is not null then {schema}.last_event_seq() end)`),
		lastSeq: schema.SQL(`select {schema}.last_event_seq()`),
	}
}

// ReceiptBatch is the receipts that one transaction claims.
type ReceiptBatch struct {
	store   *Store
	entries []*Entry
	// ID is that of the inbox_batch row that will have their results.
	ID int64
	// afterSeq is below the seq of each event that its messages enqueue. It is nil for a small batch.
	afterSeq *int64
}

// QueueClaim inserts a receipt for each entry, whose identities must differ,
// and marks those inserted as New. It waits for a transaction that is claiming
// the same identity. Follow it with [ReceiptBatch.QueueCompare].
func (s *Store) QueueClaim(batch *pgx.Batch, entries []*Entry) *ReceiptBatch {
	r := &ReceiptBatch{store: s, entries: entries}
	if len(entries) == 0 {
		return r
	}
	tenants, sources, ids := columns(entries)
	hashes := make([]byte, 0, len(entries)*sha256.Size)
	for i, entry := range entries {
		entry.Status, entry.Slot = Uncompared, int32(i+1)
		hashes = append(hashes, entry.Hash[:]...)
		if failpoint.Sabotaged(failpoint.NoInbox) {
			sources[i] = rand.Text()
		}
	}
	batch.Queue(s.claim, s.consumer, tenants, sources, ids, hashes).QueryRow(func(row pgx.Row) error {
		var slots []int32
		err := row.Scan(&r.ID, &slots)
		for _, slot := range slots {
			entry := entries[slot-1]
			entry.Status, entry.Stored, entry.storedByV1 = New, entry.Hash, false
		}
		return err
	})
	if len(entries) > indexedBatch && !failpoint.Sabotaged(failpoint.NoKeys) {
		batch.Queue(s.lastSeq).QueryRow(func(row pgx.Row) error { return row.Scan(&r.afterSeq) })
	}
	return r
}

// ErrPruned means that the receipt which blocked a claim has gone, so the claim must be made again.
var ErrPruned = pg.Blame(pg.Contention, errors.New("a receipt was pruned while it was being compared"))

// QueueCompare sorts the entries that had a receipt into duplicates and
// conflicts. It queues nothing if all were new.
func (r *ReceiptBatch) QueueCompare(batch *pgx.Batch) {
	existing := slices.DeleteFunc(slices.Clone(r.entries), func(e *Entry) bool { return e.Status == New })
	if len(existing) == 0 {
		return
	}
	tenants, sources, ids := columns(existing)
	pg.Indexed(batch, func() {
		batch.Queue(r.store.compare, r.store.consumer, tenants, sources, ids).Query(func(rows pgx.Rows) error {
			var hash []byte
			var topic string
			var byV1 bool
			_, err := pgx.ForEachRow(rows, []any{&hash, &topic, &byV1}, func() error {
				if hash == nil {
					return ErrPruned
				}
				entry := existing[0]
				copy(entry.Stored[:], hash)
				entry.StoredTopic, entry.storedByV1 = topic, byV1
				entry.Status, existing = entry.StatusOfRepeat(entry), existing[1:]
				return nil
			})
			return err
		})
	})
}

// StatusOfRepeat says whether repeat is a Duplicate or a Conflict of the receipt that e's claim made or found.
func (e *Entry) StatusOfRepeat(repeat *Entry) Status {
	if e.Stored == anyContent || repeat.Hash == e.Stored || repeat.ContentHash() == e.Stored ||
		e.storedByV1 && repeat.HashV1 != nil && *repeat.HashV1 == e.Stored {
		return Duplicate
	}
	return Conflict
}

// QueueReleaseFrom deletes the receipts that were claimed for an entry's slot and all later ones.
func (r *ReceiptBatch) QueueReleaseFrom(batch *pgx.Batch, slot int32) {
	kept := int(slot) - 1
	r.entries = r.entries[:kept]
	pg.Indexed(batch, func() { batch.Queue(r.store.release, r.ID, kept) })
}

// Origin is the partition that a batch of messages came from.
type Origin struct {
	Topic     string
	Partition int32
}

// QueueResults stores the results of the new entries. A transaction that
// claimed any must do this once. The origin is nil for a request.
func (r *ReceiptBatch) QueueResults(batch *pgx.Batch, origin *Origin) {
	if !slices.ContainsFunc(r.entries, func(e *Entry) bool { return e.Status == New }) {
		return
	}
	n := len(r.entries)
	offsets, refused, results := make([]int64, n), make([]bool, n), make([][]byte, n)
	keys := newKeyColumns(n)
	for i, entry := range r.entries {
		offsets[i], refused[i], results[i] = entry.Offset, entry.Refused, entry.Result
		if !failpoint.Sabotaged(failpoint.NoKeys) {
			keys.add(entry.Slot, entry.Key, entry.OtherKeys)
		}
	}
	from := []any{nil, nil, nil}
	if origin != nil {
		from = []any{origin.Topic, origin.Partition, offsets}
	}
	batch.Queue(r.store.results, r.ID, r.store.consumer, from[0], from[1], from[2], refused, results, keys.tags, keys.checks, keys.storedSlots(), r.afterSeq)
}

func columns(entries []*Entry) (tenants, sources, ids []string) {
	n := len(entries)
	tenants, sources, ids = make([]string, n), make([]string, n), make([]string, n)
	for i, entry := range entries {
		tenants[i], sources[i], ids[i] = entry.Identity.Tenant, entry.Identity.Source, entry.Identity.MessageID
	}
	return tenants, sources, ids
}
