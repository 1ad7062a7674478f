package installstore

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
)

// By is who took an action, and their reason.
type By struct{ Actor, Reason string }

// Action is what an entry records. An operator's is named as its command is.
type Action string

// The operator's actions.
const (
	QuarantineRetry   Action = "quarantine retry"
	QuarantineDiscard Action = "quarantine discard"
	QuarantineEdit    Action = "quarantine edit"
	ConsumerReset     Action = "consumer reset"
	ConsumerRemove    Action = "consumer remove"
	ConsumerSeek      Action = "consumer seek"
	ConsumerAcceptGap Action = "consumer accept-gap"
	ConsumerResume    Action = "consumer resume"
	ConsumerRename    Action = "consumer rename"
	ConsumerBind      Action = "consumer bind"
	OutboxRetry       Action = "outbox retry"
	OutboxDiscard     Action = "outbox discard"
	OutboxRepublish   Action = "outbox republish"
	OutboxAcceptLoss  Action = "outbox accept-loss"
	TimerCancel       Action = "timer cancel"
	TimerFire         Action = "timer fire"
	EffectRetry       Action = "effect retry"
	EffectResolve     Action = "effect resolve"
	EffectPause       Action = "effect pause"
	EffectResume      Action = "effect resume"
	DatabaseReplace   Action = "database replace"
	DatabaseDetach    Action = "database detach"
	Prune             Action = "prune"
)

// Entry is a row of the audit trail.
type Entry struct {
	At     time.Time `json:"at"`
	Actor  string    `json:"actor"`
	Action Action    `json:"action"`
	// Subject is for people. Programs read Facts.
	Subject string `json:"subject"`
	Reason  string `json:"reason"`
	// Facts is zero if only a subject was stored, except for a discarded record.
	Facts Facts `json:"-"`
}

const (
	insertEntry  = `insert into {schema}.audit (actor, action, subject, reason, facts) values ($1, $2, $3, $4, nullif($5, '')::jsonb)`
	entryColumns = ` at, actor, action, subject, reason, facts::text `

	selectDiscards = `select` + entryColumns + `from {schema}.audit
		where action = $1 and (facts->'record'->>'message_id' = $2 or facts is null and right(subject, length($3)) = $3)
		order by id limit $4`
)

// Record writes an entry in the transaction that takes the action. Its subject
// is made from the facts, so the two cannot disagree.
func Record(ctx context.Context, tx pgx.Tx, schema pg.Schema, by By, action Action, facts Facts) error {
	encoded, err := json.Marshal(facts, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	return insert(ctx, tx, schema, by, action, facts.subject(), string(encoded))
}

// Audit is [Record] for an entry that has a subject and no facts.
func Audit(ctx context.Context, tx pgx.Tx, schema pg.Schema, by By, action Action, subject string) error {
	return insert(ctx, tx, schema, by, action, subject, "")
}

func insert(ctx context.Context, tx pgx.Tx, schema pg.Schema, by By, action Action, subject, facts string) error {
	_, err := tx.Exec(ctx, schema.SQL(insertEntry),
		safetext.Escape(by.Actor), string(action), safetext.Escape(subject), safetext.Escape(by.Reason), facts)
	return err
}

// Filter chooses entries.
type Filter struct {
	// Text must occur in the actor, action, subject or reason, in any case.
	Text  string
	Since *time.Time
	Limit int64
}

// Discards returns the entries of discarded records that had the message ID,
// oldest first. Each has its Facts.Record.
func Discards(ctx context.Context, db pg.Querier, schema pg.Schema, messageID string, limit int) (discards []Entry, err error) {
	rows, _ := db.Query(ctx, schema.SQL(selectDiscards), string(QuarantineDiscard), messageID, subjectEnding(messageID), limit)
	entries, err := pgx.CollectRows(rows, scanEntry)
	for _, entry := range entries {
		if entry.Facts.Record != nil {
			discards = append(discards, entry)
		}
	}
	return discards, err
}

func scanEntry(row pgx.CollectableRow) (e Entry, err error) {
	var facts *string
	if err := row.Scan(&e.At, &e.Actor, &e.Action, &e.Subject, &e.Reason, &facts); err != nil {
		return e, err
	}
	if facts != nil {
		err = json.Unmarshal([]byte(*facts), &e.Facts, jsontext.AllowInvalidUTF8(true))
	} else if e.Action == QuarantineDiscard {
		e.Facts.Record = parseDiscardedRecord(e.Subject)
	}
	return e, err
}
