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

// Single is the SQL for one receipt at a time, alone in its batch at slot 1.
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
		named = ` where (i.consumer, tenant, source, message_id) = ($1, $2, $3, $4)`
	)
	return &Single{
		claim: schema.SQL(claim + `, coalesce((select first_name from {schema}.consumer_name where name = $1), '')`),
		claimWithBatch: schema.SQL(`
			with claimed as (` + claim + `)
			insert into {schema}.inbox_batch (id, consumer, refused, results, content_hash)
			select batch, $1, '{f}', '{null}', $5 from claimed returning id`),
		release: schema.SQL(`delete from {schema}.consumer_inbox i` + named),
		// The credentials come as text, since database/sql cannot scan an array.
		read: schema.SQL(`
			select batch, payload_hash, content_hash, coalesce(refused[slot], false), results[slot],
			       coalesce(caller, ''), to_json(credentials)::text, current_setting('synchronous_standby_names') <> ''
			from {schema}.consumer_inbox i left join {schema}.inbox_batch b on b.id = batch` + named),
		// The weakest lock there is: repeats do not wait for each other.
		lock: schema.SQL(`select from {schema}.consumer_inbox i` + named + ` for key share`),
		result: schema.SQL(`
			insert into {schema}.inbox_batch (id, consumer, refused, results, content_hash, caller, credentials)
			values ($1, $2, array[$3::boolean], array[$4::bytea], $5, nullif($6, ''), $7)`),
		// Unlike an update, this has no plan that could be a scan of the table.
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
	Owner   request.Sender
	// Mirrored says that commits here wait for a synchronous standby. A commit
	// whose wait was cut short is visible although the standby may lack it, so
	// whoever acknowledges this receipt must first write and commit.
	Mirrored bool

	// contentHash is nil if schema version 1 stored the receipt, and empty if payloadHash serves as it.
	payloadHash, contentHash []byte
}

// Matches reports whether the receipt is for this content. The fingerprints of
// schema version 1 tell less apart, so they count only for a receipt that has
// nothing better; v1 is nil unless the caller knows one.
func (s *Stored) Matches(content, v1 []byte) bool {
	hashesTo := func(stored, content []byte) bool {
		hash := HashOf(content)
		return bytes.Equal(stored, hash[:])
	}
	switch {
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
	err := row.Scan(&s.Batch, &s.payloadHash, &s.contentHash, &s.Refused, &s.Result, &s.Owner.Caller, &credentials, &s.Mirrored)
	if err == nil && credentials != nil {
		err = json.Unmarshal(credentials, &s.Owner.Credentials)
	}
	s.Found = err == nil
	return unlessAbsent(err)
}

func unlessAbsent(err error) error {
	if errors.Is(err, sql.ErrNoRows) { // pgx.ErrNoRows is one too
		return nil
	}
	return err
}

func key(id identity.Identity) []any { return []any{id.Consumer, id.Tenant, id.Source, id.MessageID} }

func claimArguments(id identity.Identity, hash Hash) []any {
	if failpoint.Sabotaged(failpoint.NoInbox) {
		id.Source = rand.Text()
	}
	return append(key(id), hash[:])
}

// QueueClaim sets *batchID if the identity was new, and [Single.QueueResult]
// must then follow. It waits for a transaction that is claiming the same identity.
// For a consumer that was renamed it also sets *firstName, for [identity.Identity.Under].
func (s *Single) QueueClaim(batch *pgx.Batch, id identity.Identity, hash Hash, batchID *int64, firstName *string) {
	batch.Queue(s.claim, claimArguments(id, hash)...).QueryRow(func(row pgx.Row) error { return unlessAbsent(row.Scan(batchID, firstName)) })
}

// QueueRelease takes back a claim that this transaction made.
func (s *Single) QueueRelease(batch *pgx.Batch, id identity.Identity) {
	pg.Indexed(batch, func() { batch.Queue(s.release, key(id)...) })
}

// Outcome is what a new receipt stores after its work.
type Outcome struct {
	Refused bool
	Result  []byte
	Content Hash
	Owner   request.Sender
}

// QueueResult stores the outcome of a new receipt.
func (s *Single) QueueResult(batch *pgx.Batch, batchID int64, consumer string, o Outcome) {
	batch.Queue(s.result, batchID, consumer, o.Refused, o.Result, o.Content[:], o.Owner.Caller, o.Owner.Credentials)
}

// QueueRead fills in stored.
func (s *Single) QueueRead(batch *pgx.Batch, id identity.Identity, stored *Stored) {
	pg.Indexed(batch, func() { batch.Queue(s.read, key(id)...).QueryRow(stored.scan) })
}

// QueueWrite locks the receipt. That is a write, so the commit waits for a
// synchronous standby, which by then has the receipt too. A replica refuses it.
func (s *Single) QueueWrite(batch *pgx.Batch, id identity.Identity) {
	pg.Indexed(batch, func() { batch.Queue(s.lock, key(id)...) })
}

// Caller is a transaction that somebody else will commit, from any driver.
type Caller struct {
	Exec     func(ctx context.Context, statement string, arguments ...any) error
	QueryRow func(ctx context.Context, statement string, arguments ...any) pgx.Row
}

// Claim returns the batch ID if the identity was new, and otherwise its
// receipt. A new receipt gets its batch at once, since no result may follow.
func (s *Single) Claim(ctx context.Context, tx Caller, id identity.Identity, hash Hash) (batchID int64, stored Stored, err error) {
	for range 2 { // the receipt that was in the way may be pruned before it is read
		if err = unlessAbsent(tx.QueryRow(ctx, s.claimWithBatch, claimArguments(id, hash)...).Scan(&batchID)); err != nil || batchID != 0 {
			return batchID, stored, err
		}
		if stored, err = s.readIn(ctx, tx, id); err != nil || stored.Found {
			return 0, stored, err
		}
	}
	return 0, stored, ErrPruned
}

// readIn forces an index for the reason that [pg.Indexed] gives.
func (s *Single) readIn(ctx context.Context, tx Caller, id identity.Identity) (stored Stored, err error) {
	if err := tx.Exec(ctx, `set local enable_seqscan = off`); err != nil {
		return stored, err
	}
	if err = stored.scan(tx.QueryRow(ctx, s.read, key(id)...)); err == nil && stored.Mirrored {
		err = tx.Exec(ctx, s.lock, key(id)...)
	}
	if err != nil {
		return stored, err
	}
	return stored, tx.Exec(ctx, `set local enable_seqscan to default`)
}

// SetResult replaces the result of a receipt that [Single.Claim] made.
func (s *Single) SetResult(ctx context.Context, tx Caller, batchID int64, consumer string, refused bool, result []byte) error {
	return tx.Exec(ctx, s.replaceResult, batchID, consumer, refused, result)
}
