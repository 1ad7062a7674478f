package outboxstore

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	"github.com/oncepost/oncepost/internal/txn"
)

// RepublishLease is how long after a republish dies another can go on from where it was.
const RepublishLease = 5 * time.Second

// ErrOtherRepublish means that another republish of the same topics has the lease.
var ErrOtherRepublish = errors.New("another republish of this topic is running")

const (
	selectRepublishes = `
		select topic, to_topic, actor, expires_at > now(), token::text, expires_at, progress from {schema}.outbox_republish
		where $1 = '' or (topic, to_topic) = ($1, $2) order by topic, to_topic limit $3`
	selectOldRelay = `select exists (select from {schema}.relay_lease where token is distinct from token_v2 and token is not null and expires_at > now())`

	claimRepublish = `
		insert into {schema}.outbox_republish as old (topic, to_topic, actor, token, expires_at, progress)
		values ($1, $2, $3, $4, now() + $5::interval, $6::text::jsonb)
		on conflict (topic, to_topic) do update
		set actor = excluded.actor, token = excluded.token, expires_at = excluded.expires_at, progress = excluded.progress
		where old.token::text = $7 and old.expires_at <= now()`
	// Without the lease this divides by zero, as the relay's fence does.
	renewRepublish = `
		with renewed as (
			update {schema}.outbox_republish set expires_at = now() + $2::interval, progress = coalesce($3::text::jsonb, progress)
			where token = $1 returning 1)
		select 1 / count(*), ` + pg.ByIndex + ` from renewed`

	// A republish of another topic may be changing the same record, so this leaves the other topics' events as they are.
	moveEvents = `
		update {schema}.outbox_delivery d set
			(partitions, offsets) = (
				select array_agg(case when topic = $3 then new_partition else partition end order by n),
					array_agg(case when topic = $3 then new_offset else "offset" end order by n)
				from unnest(d.topics, d.partitions, d.offsets, $4::integer[], $5::bigint[])
					with ordinality e(topic, partition, "offset", new_partition, new_offset, n)),
			marks = (
				select coalesce(jsonb_agg(old), '[]') from jsonb_array_elements(d.marks) old
				where not $6::text::jsonb @> jsonb_build_array(jsonb_build_object('topic', old->'topic', 'partition', old->'partition'))
			) || $6::text::jsonb
		where (delivered_at, id) = ($1, $2)`
	givenMarks = `select m.*, $2::timestamptz as delivered_at from jsonb_to_recordset($1::text::jsonb) m` + markTypes
	addMarks   = `with found as (` + givenMarks + `)` + upsertMarks

	// An event stays in the outbox until its delivery is recorded. So the relay has recorded all that it has
	// sent to the topic if the outbox has none of its events, if the relay has paused, or if there is no relay.
	finishRepublish = `
		delete from {schema}.outbox_republish r where token = $1 and ($2 or
			not exists (select from {schema}.outbox_delivery where (delivered_at, id) >= ($3, $4) and r.to_topic = any(topics)) and (
				(select count(*) < 5000 and count(*) filter (where topic = r.to_topic) = 0
					from (select topic from {schema}.outbox order by held, seq limit 5000) waiting)
				or exists (
					select from {schema}.relay_lease l where l.token = r.paused_relay
						or l.token is null and not exists (select from {schema}.relay_unsettled where r.to_topic = any(topics)))))`
	repairMarks = `
		insert into {schema}.outbox_mark as old (` + markColumns + `, delivered_at, repaired)
		select *, true from (` + givenMarks + `) given where not exists (select from {schema}.outbox_republish where token = $3)
		order by ` + markKey + `
		on conflict (` + markKey + `) do update set repaired = true, "offset" = excluded."offset" where excluded."offset" >= old."offset"`

	askForPause = `
		update {schema}.outbox_republish set pause_wanted = true
		where token = $1 and not pause_wanted and not exists (select from {schema}.relay_lease where token = paused_relay)`
	// A relay whose lease has run out may only be frozen. Once deposed it records nothing, and its successor sends its last events again.
	deposeExpired = `update {schema}.relay_lease set token = null where token is not null and expires_at < now()`

	selectPauseWanted = `select count(*) > 0, count(*) filter (where pause_wanted) > 0 from {schema}.outbox_republish where expires_at > now()`
	beginPause        = `update {schema}.outbox_republish set pause_wanted = false, paused_relay = $1 where pause_wanted and expires_at > now()`
	selectPaused      = `select exists (select from {schema}.outbox_republish where paused_relay = $1 and expires_at > now())`
	endPause          = `update {schema}.outbox_republish set paused_relay = null where paused_relay = $1`
)

// RepublishProgress says what a republish has left to send. Its JSON is stored.
type RepublishProgress struct {
	// All is where every partition starts, if it is set, and From is where each of some partitions does.
	All  *Place          `json:"all,omitempty"`
	From map[int32]Place `json:"from,omitempty"`
	// Since is the time that was asked for, if one was.
	Since *time.Time `json:"since,omitempty"`
	// These describe the topic that is written to.
	TopicID    uuid.UUID `json:"topic_id"`
	Partitions int32     `json:"partitions"`
}

func (p RepublishProgress) json() string {
	encoded, _ := json.Marshal(p) // none of its types can fail
	return string(encoded)
}

// UnfinishedRepublish is one that is running, or was interrupted.
type UnfinishedRepublish struct {
	Topic     string            `json:"topic"`
	ToTopic   string            `json:"to_topic"`
	Actor     string            `json:"actor"`
	Running   bool              `json:"running"`
	Token     string            `json:"-"`
	ExpiresAt time.Time         `json:"-"`
	Progress  RepublishProgress `json:"-"`
}

// UnfinishedRepublish returns the one for these topics, or the zero value. It also reports
// whether a relay of schema version 1 is active, which neither archives nor pauses.
func (q *Queue) UnfinishedRepublish(ctx context.Context, topic, toTopic string) (found UnfinishedRepublish, oldRelay bool, err error) {
	var all []UnfinishedRepublish
	err = q.queryByIndex(ctx, func(batch *pgx.Batch) {
		batch.Queue(q.schema.SQL(selectRepublishes), topic, toTopic, 1).Query(collectInto(&all, pgx.RowToStructByPos[UnfinishedRepublish]))
		batch.Queue(q.schema.SQL(selectOldRelay)).QueryRow(scanInto(&oldRelay))
	})
	if len(all) > 0 {
		found = all[0]
	}
	return found, oldRelay, err
}

// Republish is the lease on sending one topic's archived events to a topic.
type Republish struct {
	*Queue
	token, topic, toTopic string
}

// StartRepublish writes the audit entry, and takes over from the interrupted republish that had the token, if any.
func (q *Queue) StartRepublish(
	ctx context.Context, by installstore.By, facts installstore.Republished, progress RepublishProgress, interrupted string,
) (*Republish, error) {
	r := &Republish{Queue: q, token: uuid.NewString(), topic: facts.Topic, toTopic: facts.ToTopic}
	return r, txn.RunInternal(ctx, q.pool, func(ctx context.Context, tx pgx.Tx) error {
		tag, err := tx.Exec(ctx, q.schema.SQL(claimRepublish),
			facts.Topic, facts.ToTopic, safetext.Escape(by.Actor), r.token, RepublishLease, progress.json(), interrupted)
		if err != nil {
			return err
		}
		if tag.RowsAffected() == 0 {
			return ErrOtherRepublish
		}
		return installstore.Record(ctx, tx, q.schema, by, installstore.OutboxRepublish, installstore.Facts{Republished: &facts})
	})
}

// fenced runs a transaction that commits only while the lease is ours, and extends that by the duration.
// The statements must be safe to repeat.
func (r *Republish) fenced(ctx context.Context, duration time.Duration, progress *string, statements func(*pgx.Batch)) error {
	err := throughOutage(ctx, func() error {
		return r.transact(ctx, func(batch *pgx.Batch) {
			batch.Queue(r.schema.SQL(renewRepublish), r.token, duration, progress)
			statements(batch)
		})
	})
	if pg.Code(err) == divisionByZero {
		return ErrOtherRepublish
	}
	return err
}

// Renew extends the lease.
func (r *Republish) Renew(ctx context.Context) error {
	return r.fenced(ctx, RepublishLease, nil, func(*pgx.Batch) {})
}

// Release lets another go on at once.
func (r *Republish) Release(ctx context.Context) error {
	return r.fenced(ctx, 0, nil, func(*pgx.Batch) {})
}

// Moved is a delivery record whose Partitions and Offsets have been set to where its events were sent again.
type Moved struct {
	*Delivered
	// NewMarks are those of the new places.
	NewMarks Marks
}

// Save stores the progress, and where the events of the topic written to now are.
func (r *Republish) Save(ctx context.Context, progress RepublishProgress, moved []Moved) error {
	return r.fenced(ctx, RepublishLease, new(progress.json()), func(batch *pgx.Batch) {
		var all Marks
		for _, d := range moved {
			batch.Queue(r.schema.SQL(moveEvents), d.At, d.ID, r.toTopic, d.Partitions, d.Offsets, d.NewMarks.json())
			for _, mark := range d.NewMarks {
				all.Add(mark)
			}
		}
		if len(moved) > 0 {
			batch.Queue(r.schema.SQL(addMarks), all.json(), moved[len(moved)-1].At)
		}
	})
}

// Finish ends the republish if the relay has sent no event to the topic from the place on, so that
// none can have been overtaken. A nil place says that nothing was sent. If it ends, the marks' losses
// count as dealt with.
func (r *Republish) Finish(ctx context.Context, next *Place, repaired Marks, lastDelivery time.Time) (finished bool, err error) {
	var from Place
	if next != nil {
		from = *next
	}
	err = r.fenced(ctx, RepublishLease, nil, func(batch *pgx.Batch) {
		noteMatched(batch.Queue(r.schema.SQL(finishRepublish), r.token, next == nil, from.DeliveredAt, from.Delivery), &finished)
		batch.Queue(r.schema.SQL(repairMarks), repaired.json(), lastDelivery, r.token)
	})
	if errors.Is(err, ErrOtherRepublish) {
		// With no row left, either the reply to the commit was lost, or a successor has done the rest.
		if other, _, lookUpErr := r.UnfinishedRepublish(ctx, r.topic, r.toTopic); lookUpErr == nil && other.Token == "" {
			return true, nil
		}
	}
	return finished && err == nil, err
}

// AskForPause has the active relay record all that it has sent, and wait a moment.
func (r *Republish) AskForPause(ctx context.Context) error {
	// Two transactions, since the relay locks its lease before it locks the republish.
	err := throughOutage(ctx, func() error {
		return r.transact(ctx, func(batch *pgx.Batch) { batch.Queue(r.schema.SQL(deposeExpired)) })
	})
	if err != nil {
		return err
	}
	return r.fenced(ctx, RepublishLease, nil, func(batch *pgx.Batch) { batch.Queue(r.schema.SQL(askForPause), r.token) })
}

// PauseWanted reports whether a republish is running, and whether it asks the relay to pause.
func (l *Lease) PauseWanted(ctx context.Context) (running, wanted bool, err error) {
	err = l.bounded(ctx, func(ctx context.Context) error {
		return l.pool.QueryRow(ctx, l.schema.SQL(selectPauseWanted)).Scan(&running, &wanted)
	})
	return running, wanted, err
}

// BeginPause tells each republish that asked that the relay has recorded all that it has sent.
// It must send nothing more until [Lease.EndPause] has succeeded.
func (l *Lease) BeginPause(ctx context.Context) error {
	return l.fenced(ctx, func(batch *pgx.Batch) { batch.Queue(l.schema.SQL(beginPause), l.token) })
}

// Paused reports whether a republish still makes use of the pause.
func (l *Lease) Paused(ctx context.Context) (paused bool, err error) {
	err = l.bounded(ctx, func(ctx context.Context) error {
		return l.pool.QueryRow(ctx, l.schema.SQL(selectPaused), l.token).Scan(&paused)
	})
	return paused, err
}

// EndPause takes back what [Lease.BeginPause] said.
func (l *Lease) EndPause(ctx context.Context) error {
	return l.fenced(ctx, func(batch *pgx.Batch) { batch.Queue(l.schema.SQL(endPause), l.token) })
}
