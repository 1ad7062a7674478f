package inboxstore

import (
	"bytes"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/fingerprint"
	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/request"
)

// Single is the SQL for a request's receipt, which is written alone: it has a row of
// inbox_batch to itself, and takes slot 1 of that row's arrays.
// The parameters of [Single.Claim] and [Single.SetResult] are scalars, so that any
// database/sql driver can send them.
type Single struct {
	claim, claimWithBatch, release, read, lock, result, replaceResult string
}

// SingleSlot is the slot of every receipt that [Single] claims.
const SingleSlot = 1

// NewSingle prepares the statements for a schema.
func NewSingle(schema pg.Schema) *Single {
	const (
		claim = `
			insert into {schema}.consumer_inbox (batch, slot, consumer, tenant, source, message_id, payload_hash)
			values (nextval('{schema}.inbox_batch_id'), 1, $1, $2, $3, $4, $5)
			on conflict do nothing returning batch`
		// These tell the function link_to_request of a new receipt. With several claims in the user's
		// transaction, what follows could belong to any of them, so it is linked to none.
		noteRequest = `set_config('oncepost.request', '{schema} ' || batch || ' false', true)`
		noteClaim   = `set_config('oncepost.request', case when current_setting('oncepost.request', true) <> '' then '?' else '{schema} ' || id || ' true' end, true),
			set_config('oncepost.key_tags', '', true), set_config('oncepost.key_checks', '', true)`
		byIdentity = ` where (i.consumer, tenant, source, message_id) = ($1, $2, $3, $4)`
	)
	return &Single{
		claim: schema.SQL(claim + `, coalesce((select first_name from {schema}.consumer_name where name = $1), ''), ` + noteRequest),
		claimWithBatch: schema.SQL(`
			with claimed as (` + claim + `)
			insert into {schema}.inbox_batch (id, consumer, refused, results, content_hash, key_tags)
			select batch, $1, '{f}', '{null}', $5, '{}' from claimed returning id, ` + noteClaim),
		release: schema.SQL(`delete from {schema}.consumer_inbox i` + byIdentity),
		// The credentials come as text, since database/sql cannot scan an array.
		read: schema.SQL(`
			select batch, payload_hash, content_hash, coalesce(refused[slot], false), results[slot], coalesce(slot = any(erased), false),
			       coalesce(caller, ''), to_json(credentials)::text, ` + pg.HasSyncStandby + `
			from {schema}.consumer_inbox i left join {schema}.inbox_batch b on b.id = batch` + byIdentity),
		// FOR KEY SHARE is the weakest row lock, so repeats do not wait for each other.
		lock: schema.SQL(`select ` + pg.WaitForSyncStandby + ` from {schema}.consumer_inbox i` + byIdentity + ` for key share`),
		result: schema.SQL(`
			insert into {schema}.inbox_batch (id, consumer, refused, results, content_hash, caller, credentials, key_tags, key_checks)
			values ($1, $2, array[$3::boolean], array[$4::bytea], $5, nullif($6, ''), $7, $8::integer[] || {schema}.noted_tags(), $9::bytea || {schema}.noted_checks())`),
		// An upsert always uses the index. An UPDATE planned while the table was empty would go on scanning it.
		replaceResult: schema.SQL(`
			insert into {schema}.inbox_batch (id, consumer, refused, results) values ($1, $2, array[$3::boolean], array[$4::bytea])
			on conflict (id) do update set refused = excluded.refused, results = excluded.results`),
	}
}

// Stored is what a receipt says.
type Stored struct {
	Found   bool
	Batch   int64
	Refused bool
	Result  []byte
	// Erased says that an operator has erased the result.
	Erased bool
	Owner  request.Sender
	// SyncStandby says that commits here wait for a synchronous standby. A commit
	// whose wait was cut short is visible although the standby may lack it, so
	// whoever acknowledges this receipt must first write and commit.
	SyncStandby bool

	// contentHash is nil if schema version 1 stored the receipt, and empty if payloadHash serves as it.
	payloadHash, contentHash []byte
}

// Matches reports whether the receipt is for this content. Schema version 1 gave
// some different contents the same fingerprint, so its form is compared only for a
// receipt that it stored. v1 is that form of content, or nil if the caller knows none.
func (s *Stored) Matches(content, v1 []byte) bool {
	hashesTo := func(stored, content []byte) bool {
		hash := HashOf(content)
		return bytes.Equal(stored, hash[:])
	}
	switch {
	case bytes.Equal(s.payloadHash, anyContent[:]):
		return true
	case len(s.contentHash) > 0:
		return hashesTo(s.contentHash, content)
	case s.contentHash != nil:
		return hashesTo(s.payloadHash, content)
	}
	return hashesTo(s.payloadHash, content) || hashesTo(s.payloadHash, fingerprint.V1(content)) ||
		v1 != nil && hashesTo(s.payloadHash, fingerprint.V1(v1))
}

func (s *Stored) scan(row pgx.Row) error {
	var credentials []byte
	err := row.Scan(&s.Batch, &s.payloadHash, &s.contentHash, &s.Refused, &s.Result, &s.Erased, &s.Owner.Caller, &credentials, &s.SyncStandby)
	if err == nil && credentials != nil {
		err = json.Unmarshal(credentials, &s.Owner.Credentials)
	}
	s.Found = err == nil
	return ignoreNoRows(err)
}

func ignoreNoRows(err error) error {
	if errors.Is(err, sql.ErrNoRows) { // pgx.ErrNoRows is one too
		return nil
	}
	return err
}

func keyArguments(id identity.Identity) []any {
	return []any{id.Consumer, id.Tenant, id.Source, id.MessageID}
}

func claimArguments(id identity.Identity, hash Hash) []any {
	if failpoint.Sabotaged(failpoint.NoInbox) {
		id.Source = rand.Text()
	}
	return append(keyArguments(id), hash[:])
}

// QueueClaim sets *batchID if the identity was new, and [Single.QueueResult]
// must then follow. It waits for a transaction that is claiming the same identity.
// For a consumer that was renamed it also sets *firstName, for [identity.Identity.Under].
func (s *Single) QueueClaim(batch *pgx.Batch, id identity.Identity, hash Hash, batchID *int64, firstName *string) {
	batch.Queue(s.claim, claimArguments(id, hash)...).QueryRow(func(row pgx.Row) error { return ignoreNoRows(row.Scan(batchID, firstName, new(string))) })
}

// QueueRelease takes back a claim that this transaction made.
func (s *Single) QueueRelease(batch *pgx.Batch, id identity.Identity) {
	pg.Indexed(batch, func() { batch.Queue(s.release, keyArguments(id)...) })
}

// Outcome is what a new receipt stores after its work.
type Outcome struct {
	Refused bool
	Result  []byte
	Content Hash
	Owner   request.Sender
	// Keys are those of the events, timers and effects that the work made.
	Keys []identity.KeyHash
}

// QueueResult stores the outcome of a new receipt.
func (s *Single) QueueResult(batch *pgx.Batch, batchID int64, consumer string, o Outcome) {
	keys := newKeyColumns(1)
	keys.add(SingleSlot, nil, o.Keys)
	batch.Queue(s.result, batchID, consumer, o.Refused, o.Result, o.Content[:], o.Owner.Caller, o.Owner.Credentials, keys.tags, keys.checks)
}

// QueueRead fills in stored.
func (s *Single) QueueRead(batch *pgx.Batch, id identity.Identity, stored *Stored) {
	pg.Indexed(batch, func() { batch.Queue(s.read, keyArguments(id)...).QueryRow(stored.scan) })
}

// QueueLock locks the receipt. That is a write, so the commit waits for a synchronous standby,
// which by then has the receipt too. It waits even if this session's commits do not, since
// the receipt's writer may have been told that its commit is unknown. A replica refuses it.
func (s *Single) QueueLock(batch *pgx.Batch, id identity.Identity) {
	pg.Indexed(batch, func() { batch.Queue(s.lock, keyArguments(id)...) })
}

// UserTx is a transaction that the library's user began and will commit, from any driver.
type UserTx struct {
	Exec     func(ctx context.Context, statement string, arguments ...any) error
	QueryRow func(ctx context.Context, statement string, arguments ...any) pgx.Row
}

// Claim returns the batch ID if the identity was new, and otherwise its
// receipt. A new receipt gets its inbox_batch row at once, since the user may never call SetResult.
func (s *Single) Claim(ctx context.Context, tx UserTx, id identity.Identity, hash Hash) (batchID int64, stored Stored, err error) {
	for range 2 { // the receipt that the claim collided with may be pruned before it is read
		if err = ignoreNoRows(tx.QueryRow(ctx, s.claimWithBatch, claimArguments(id, hash)...).Scan(&batchID, new(string), new(string), new(string))); err != nil || batchID != 0 {
			return batchID, stored, err
		}
		if stored, err = s.readInUserTx(ctx, tx, id); err != nil || stored.Found {
			return 0, stored, err
		}
	}
	return 0, stored, ErrPruned
}

// readInUserTx forces an index for the reason that [pg.Indexed] gives.
func (s *Single) readInUserTx(ctx context.Context, tx UserTx, id identity.Identity) (stored Stored, err error) {
	if err := tx.Exec(ctx, `set local enable_seqscan = off`); err != nil {
		return stored, err
	}
	if err = stored.scan(tx.QueryRow(ctx, s.read, keyArguments(id)...)); err == nil && stored.SyncStandby {
		err = tx.Exec(ctx, s.lock, keyArguments(id)...)
	}
	if err != nil {
		return stored, err
	}
	return stored, tx.Exec(ctx, `set local enable_seqscan to default`)
}

// SetResult replaces the result of a receipt that [Single.Claim] made.
func (s *Single) SetResult(ctx context.Context, tx UserTx, batchID int64, consumer string, refused bool, result []byte) error {
	return tx.Exec(ctx, s.replaceResult, batchID, consumer, refused, result)
}
