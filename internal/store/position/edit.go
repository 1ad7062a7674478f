package positionstore

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
)

// Content is the part of a record that an operator can edit. A nil Value is Kafka's null.
type Content struct {
	Value   NullBytes     `json:"value_base64"`
	Headers []ShownHeader `json:"headers"`
}

func (c Content) storedHeaders() [][]byte {
	stored := make([][]byte, 0, 2*len(c.Headers))
	for _, h := range c.Headers {
		stored = append(stored, []byte(h.Name), h.Value)
	}
	return stored
}

// Editable is a quarantined record with what an edit has to know of it.
type Editable struct {
	RecordDetail
	// HoldsKey is false if later records of its key do not wait for it.
	HoldsKey bool
	// Original describes it as it is now. OnlyThisOffset is what an earlier edit chose.
	Original Original
}

const (
	selectEditable = `
		select holds is not null, payload_hash,
			exists (select from {schema}.quarantine_edit e where (e.record_id, e."offset") = (q.id, q."offset") and only_this_offset)
		from {schema}.quarantine q where id = $1`

	// A repeat can arrive on any partition, so every worker has to read the originals again.
	touchConsumersOf = `
		update {schema}.consumer_position set updated_at = now() where (consumer, topic, partition) in (
			select consumer, topic, partition from {schema}.consumer_position
			where consumer in (select consumer from {schema}.quarantine where id = any($1) and edits >= $2) order by 1, 2, 3 for update)`

	insertEdit = `
		insert into {schema}.quarantine_edit (record_id, number, consumer, topic, partition, "offset", key, value_before, headers_before,
			value_after, headers_after, tenant, source, message_id, stops_repeats, only_this_offset, content_digest, headers_digest, payload_hash)
		select id, edits + 1, consumer, topic, partition, "offset", key, value, headers, $2, $3, tenant, source, message_id, edits = 0, $4, $5, $6, payload_hash
		from {schema}.quarantine where id = $1 returning id`
	updateContent = `update {schema}.quarantine set value = $2, headers = $3, edits = edits + 1 where id = $1`
	narrowEdits   = `update {schema}.quarantine_edit set only_this_offset = true where record_id = $1 and "offset" = $2`
	withdrawEdits = `
		update {schema}.quarantine_edit set stops_repeats = false
		where stops_repeats and (record_id, "offset") in (select id, "offset" from {schema}.quarantine where id = any($1))`

	// Those with no identity are compared in full only if they hold a key, since MaxHeld bounds how many do.
	selectPossibleCopies = `
		select id, topic, partition, "offset", key, value, headers, coalesce(tenant, ''), coalesce(source, ''), coalesce(message_id, ''), payload_hash
		from {schema}.quarantine where consumer = $1 and topic = $2 and id <> $3 and edits = 0 and ($4 <> '' and message_id = $4 or
			$4 = '' and reason in ('no_identity', 'undecodable') and message_id is null and key is not distinct from $5
			and (holds is not null or value is not distinct from $6))`
)

// Editable reads a record. To edit it, call this after [Store.LockForEdit].
func (s *Store) Editable(ctx context.Context, db pg.Querier, id int64) (e Editable, found bool, err error) {
	if e.RecordDetail, found, err = s.Detail(ctx, db, id); !found {
		return e, false, err
	}
	record := Record{Key: e.Key, Value: e.Value, Headers: recordHeaders(Content{Headers: e.Headers}.storedHeaders())}
	e.Original = Original{
		RecordID: id, Topic: e.Topic, Partition: e.Partition, Offset: e.Offset, Tenant: e.Tenant, Source: e.Source, MessageID: e.MessageID,
		ContentDigest: record.ContentDigest(), HeadersDigest: record.HeadersDigest(),
	}
	rows, _ := db.Query(ctx, s.schema.SQL(selectEditable), id)
	tag, err := pgx.ForEachRow(rows, []any{&e.HoldsKey, &e.Original.PayloadHash, &e.Original.OnlyThisOffset}, func() error { return nil })
	return e, err == nil && tag.RowsAffected() == 1, err
}

func recordHeaders(stored [][]byte) (headers []RecordHeader) {
	for pair := range slices.Chunk(stored, 2) {
		headers = append(headers, RecordHeader{Key: string(pair[0]), Value: pair[len(pair)-1]})
	}
	return headers
}

// Copies returns the other rows of the record's topic that repeat its Original.
func (s *Store) Copies(ctx context.Context, db pg.Querier, e *Editable) (ids []int64, err error) {
	if e.Original.OnlyThisOffset {
		return nil, nil
	}
	var q Quarantined
	var from Key
	var headers [][]byte
	r, id := &q.Record, &q.Identity
	rows, _ := db.Query(ctx, s.schema.SQL(selectPossibleCopies), pgx.QueryExecModeExec, e.Consumer, e.Topic, e.ID, e.MessageID, []byte(e.Key), []byte(e.Value))
	_, err = pgx.ForEachRow(rows, []any{&q.ID, &from.Topic, &from.Partition, &r.Offset, &r.Key, &r.Value, &headers, &id.Tenant, &id.Source, &id.MessageID, &q.PayloadHash},
		func() error {
			if r.Headers = recordHeaders(headers); e.Original.IsRepeatedBy(from, &q, false) {
				ids = append(ids, q.ID)
			}
			return nil
		})
	return ids, err
}

// EditedAs returns the ID of an edited record whose original this one repeats, or 0.
func (s *Store) EditedAs(ctx context.Context, db pg.Querier, e *Editable) (int64, error) {
	if e.Original.OnlyThisOffset {
		return 0, nil
	}
	q := Quarantined{
		Record:   Record{Offset: e.Offset, Key: e.Key, Value: e.Value, Headers: recordHeaders(Content{Headers: e.Headers}.storedHeaders())},
		Identity: identity.Identity{Tenant: e.Tenant, Source: e.Source, MessageID: e.MessageID}, PayloadHash: e.Original.PayloadHash,
	}
	originals, err := s.Originals(ctx, db, e.Consumer)
	for _, o := range originals {
		// The digests are compared first, since IsRepeatedBy would read a large value for each original.
		isLike := o.MessageID != "" || bytes.Equal(o.ContentDigest, e.Original.ContentDigest)
		if isLike && o.IsRepeatedBy(Key{Topic: e.Topic, Partition: e.Partition}, &q, false) {
			return o.RecordID, err
		}
	}
	return 0, err
}

// LockForEdit waits for the batches of the record's consumer, so that none is replaying it, and has its workers read their positions again.
func (s *Store) LockForEdit(ctx context.Context, tx pgx.Tx, id int64) error {
	_, err := tx.Exec(ctx, s.schema.SQL(touchConsumersOf), []int64{id}, 0)
	return err
}

// Edit keeps the record's content and replaces it. It returns the edit's ID.
func (s *Store) Edit(ctx context.Context, tx pgx.Tx, e *Editable, after Content) (editID int64, err error) {
	o, value, headers := &e.Original, []byte(after.Value), after.storedHeaders()
	var batch pgx.Batch
	batch.Queue(s.schema.SQL(insertEdit), e.ID, value, headers, o.OnlyThisOffset, o.ContentDigest, o.HeadersDigest).
		QueryRow(func(row pgx.Row) error { return row.Scan(&editID) })
	batch.Queue(s.schema.SQL(updateContent), e.ID, value, headers)
	if o.OnlyThisOffset {
		batch.Queue(s.schema.SQL(narrowEdits), e.ID, e.Offset)
	}
	err = tx.SendBatch(ctx, &batch).Close()
	return editID, err
}

// WithdrawEdits is for rows that are about to be discarded. Nothing will stand for their originals, so a repeat of one is new again.
func (s *Store) WithdrawEdits(ctx context.Context, tx pgx.Tx, ids []int64) error {
	var batch pgx.Batch
	batch.Queue(s.schema.SQL(touchConsumersOf), ids, 1)
	batch.Queue(s.schema.SQL(withdrawEdits), ids)
	return tx.SendBatch(ctx, &batch).Close()
}

// Edit is one change that an operator made to a quarantined record.
type Edit struct {
	ID       int64 `json:"id"`
	RecordID int64 `json:"record_id"`
	// Number counts the record's edits from 1. The first one's Before is the record as it was sent.
	Number    int       `json:"number"`
	At        time.Time `json:"at"`
	Consumer  string    `json:"consumer"`
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Key       NullBytes `json:"key_base64"`
	// Tenant, Source and MessageID are from before the edit.
	Tenant    string  `json:"tenant,omitzero"`
	Source    string  `json:"source,omitzero"`
	MessageID string  `json:"message_id,omitzero"`
	Before    Content `json:"before"`
	After     Content `json:"after"`
	// Erased says that Key, Before and After are empty because they were erased.
	Erased bool `json:"erased,omitzero"`
}

// EditFilter chooses edits. A zero field matches all.
type EditFilter struct {
	ID, RecordID int64
	Consumer     string
	// MessageID is the record's, before or after the edit.
	MessageID string
	Key       string
}

const selectNextEdit = `
	select id, record_id, number, edited_at, consumer, topic, partition, "offset", key, coalesce(tenant, ''), coalesce(source, ''), coalesce(message_id, ''),
		value_before, headers_before, value_after, headers_after, erased
	from {schema}.quarantine_edit
	where id > $1 and $2::bigint in (0, id) and $3::bigint in (0, record_id) and $4 in ('', consumer)
	  and $5 in ('', message_id, message_id_after) and $6 in (''::bytea, key)
	order by id limit 1`

// Edits yields the matches that have an ID above after, in order. It reads one at a time, since each can be large.
func (s *Store) Edits(ctx context.Context, db pg.Querier, f EditFilter, after int64) iter.Seq2[Edit, error] {
	return func(yield func(Edit, error) bool) {
		for last := after; ; {
			rows, _ := db.Query(ctx, s.schema.SQL(selectNextEdit), pgx.QueryExecModeExec, last, f.ID, f.RecordID, f.Consumer, f.MessageID, append([]byte{}, f.Key...))
			e, err := pgx.CollectOneRow(rows, scanEdit)
			if errors.Is(err, pgx.ErrNoRows) || !yield(e, err) || err != nil {
				return
			}
			last = e.ID
		}
	}
}

func scanEdit(row pgx.CollectableRow) (e Edit, err error) {
	var before, after [][]byte
	err = row.Scan(&e.ID, &e.RecordID, &e.Number, &e.At, &e.Consumer, &e.Topic, &e.Partition, &e.Offset, &e.Key, &e.Tenant, &e.Source, &e.MessageID,
		&e.Before.Value, &before, &e.After.Value, &after, &e.Erased)
	e.Before.Headers, e.After.Headers = AppendShownHeaders(nil, before), AppendShownHeaders(nil, after)
	return e, err
}
