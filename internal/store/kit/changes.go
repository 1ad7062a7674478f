package kitstore

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	effectstore "github.com/oncepost/oncepost/internal/store/effect"
)

// Mark is the state of the tables at one moment, for [Store.Since].
type Mark struct {
	// Event is the outbox's highest seq.
	Event              int64
	batch, quarantined int64
	at                 time.Time
	// An effect has no ID that rises, and its times are moved. So each is listed, with its effectVersion.
	effectKeys, effectVersions []string
}

// effectVersion changes when the effect is tried, ends, is cancelled, or is replaced after a cancel.
const effectVersion = `concat_ws(' ', key, state, attempts, cancelled_at is null, inbox_batch, inbox_slot, md5(payload))`

// Mark reads the present state.
func (s *Store) Mark(ctx context.Context) (m Mark, err error) {
	err = s.pool.QueryRow(ctx, s.schema.SQL(`select
		(select coalesce(max(id), 0) from {schema}.inbox_batch),
		(select coalesce(max(seq), 0) from {schema}.outbox),
		(select coalesce(max(id), 0) from {schema}.quarantine), now(),
		array(select key from {schema}.effect), array(select `+effectVersion+` from {schema}.effect)`),
	).Scan(&m.batch, &m.Event, &m.quarantined, &m.at, &m.effectKeys, &m.effectVersions)
	return m, err
}

// Changes is what has been added since a [Mark], each list in order.
type Changes struct {
	Receipts               []Receipt
	Events                 []Event
	Quarantined, Postponed []Quarantined
	Timers                 []Timer
	Effects                []Effect
}

// Receipt is a stored outcome.
type Receipt struct {
	MessageID, Tenant string
	Refused           bool
	Result            []byte
}

// Event is a row of the outbox, or a timer's.
type Event struct {
	ID, Type, Topic string
	Key, Value      []byte
	ContentType     string
	Headers         [][]byte // name, value, name, value...
}

// Quarantined is a row of quarantine.
type Quarantined struct{ MessageID, Reason, Cause string }

// Timer is one that waits.
type Timer struct {
	Name, Tenant string
	In           time.Duration
	Event
}

// Effect is one that was recorded or has changed.
type Effect struct {
	Kind, Key, Name, Tenant string
	Payload                 []byte
	State                   effectstore.State
	In                      time.Duration
	Attempts                int
	Answer                  []byte
	Detail                  string
}

const (
	eventColumns      = `id, type, topic, key, value, coalesce(content_type, ''), headers`
	selectQuarantined = `select coalesce(message_id, ''), reason, cause from {schema}.quarantine where consumer = $1 and id > $2 and reason `
	selectEffects     = `
		select kind, key, coalesce(name, ''), coalesce(tenant, ''), payload, ` + effectstore.ShownState + `,
			case when state in ('pending', 'answered') then greatest(due_at - now(), '0') else '0' end, attempts, answer,
			coalesce((select detail from {schema}.effect_attempt a where a.key = e.key and ended_at is not null order by number desc limit 1), '')
		from {schema}.effect e where ` + effectVersion + ` not in (select unnest($1::text[]))
		order by inbox_batch, inbox_slot, kind, name, key`
)

// Since lists the consumer's receipts, or everyone's if allReceipts is set, since an inbox has a name of its own.
func (s *Store) Since(ctx context.Context, m Mark, allReceipts bool) (c Changes, err error) {
	return c, errors.Join(
		collect(ctx, s, &c.Receipts, `select message_id, tenant, refused, result from {schema}.receipt
			where (consumer = $1 or $2) and batch > $3 order by batch, slot`, s.consumer, allReceipts, m.batch),
		collect(ctx, s, &c.Events, `select `+eventColumns+` from {schema}.outbox where seq > $1 order by seq`, m.Event),
		collect(ctx, s, &c.Quarantined, selectQuarantined+`<> 'postponed' order by id`, s.consumer, m.quarantined),
		collect(ctx, s, &c.Postponed, selectQuarantined+`= 'postponed' order by id`, s.consumer, m.quarantined),
		collect(ctx, s, &c.Timers, `select name, tenant, due_at - now(), `+eventColumns+`
			from {schema}.timer where scheduled_at >= $1 order by due_at, scheduled_at`, m.at),
		collect(ctx, s, &c.Effects, selectEffects, m.effectVersions),
	)
}

func collect[T any](ctx context.Context, s *Store, into *[]T, query string, args ...any) (err error) {
	rows, _ := s.pool.Query(ctx, s.schema.SQL(query), args...)
	*into, err = pgx.CollectRows(rows, pgx.RowToStructByPos[T])
	return err
}

// Installation returns the ID that is the source of events that name none.
func (s *Store) Installation(ctx context.Context) (id string, err error) {
	err = s.pool.QueryRow(ctx, s.schema.SQL(`select id::text from {schema}.installation`)).Scan(&id)
	return id, err
}
