package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/cli"
	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

const (
	discardAction  = "quarantine discard"
	quarantinePage = 2000
)

var reasons = []positionstore.Reason{positionstore.Failed, positionstore.Held, positionstore.Undecodable, positionstore.NoIdentity, positionstore.Conflict}

type quarantineFilter struct {
	Consumer   string   `placeholder:"NAME" help:"Of this consumer."`
	Topic      string   `placeholder:"NAME" help:"From this topic."`
	Partition  *int32   `placeholder:"N" help:"From this partition."`
	Key        string   `placeholder:"TEXT" help:"With this key."`
	Tenant     string   `placeholder:"NAME" help:"Of this tenant."`
	MessageID  string   `placeholder:"ID" help:"With this message ID."`
	WithReason []string `placeholder:"REASON" help:"failed, held, undecodable, no_identity or conflict."`
	Cause      string   `placeholder:"TEXT" help:"Whose cause contains this."`
	Since      moment   `placeholder:"TIME" help:"Quarantined since an RFC 3339 time, or within a duration such as 2h."`
	Until      moment   `placeholder:"TIME" help:"Quarantined before that."`
}

func (f quarantineFilter) empty() bool {
	return f.Consumer+f.Topic+f.Key+f.Tenant+f.MessageID+f.Cause == "" && f.Partition == nil &&
		len(f.WithReason) == 0 && f.Since.at == nil && f.Until.at == nil
}

func (f quarantineFilter) reasons() (wanted []string, err error) {
	for _, written := range f.WithReason {
		reason := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(written)), "-", "_")
		if !slices.Contains(reasons, positionstore.Reason(reason)) {
			return nil, fmt.Errorf("--with-reason %q is not one of %v", written, reasons)
		}
		wanted = append(wanted, reason)
	}
	return wanted, nil
}

// quarantined is a record without its value and headers.
type quarantined struct {
	ID            int64                `json:"id"`
	Consumer      string               `json:"consumer"`
	Topic         string               `json:"topic"`
	Partition     int32                `json:"partition"`
	Offset        int64                `json:"offset"`
	Key           nullBytes            `json:"key_base64"`
	Tenant        string               `json:"tenant,omitzero"`
	Source        string               `json:"source,omitzero"`
	MessageID     string               `json:"message_id,omitzero"`
	Reason        positionstore.Reason `json:"reason"`
	Cause         string               `json:"cause"`
	Attempts      int                  `json:"attempts"`
	Retry         bool                 `json:"marked_for_retry"`
	QuarantinedAt time.Time            `json:"quarantined_at"`
}

const (
	quarantinedColumns = `
		id, consumer, topic, partition, "offset", key, coalesce(tenant, ''), coalesce(source, ''), coalesce(message_id, ''),
		reason, cause, attempts, retry, quarantined_at `
	selectQuarantined = `select` + quarantinedColumns + `from {schema}.quarantine
		where id > $1 and ($2::bigint[] is null or id = any($2))
		  and ($3 = '' or consumer = $3) and ($4 = '' or topic = $4) and ($5::integer is null or partition = $5)
		  and ($6 = ''::bytea or key = $6) and ($7 = '' or tenant = $7) and ($8 = '' or message_id = $8)
		  and ($9::text[] is null or reason = any($9)) and strpos(lower(cause), lower($10)) > 0
		  and ($11::timestamptz is null or quarantined_at >= $11) and ($12::timestamptz is null or quarantined_at < $12)
		order by id limit $13`
	selectQuarantinedDetail = `select` + quarantinedColumns + `, value, headers, timestamp_ms,
			(select count(*) from {schema}.quarantine o where ` + sameLine + ` and o.id > q.id),
			(select coalesce(min(id), 0) from {schema}.quarantine o where ` + sameLine + ` and o.id < q.id)
		from {schema}.quarantine q where id = $1`
	sameLine = `(o.consumer, o.topic, o.partition, o.holds) = (q.consumer, q.topic, q.partition, q.holds)`
)

// records yields the matches in order, from among ids if there are any. It
// reads in pages, so that a slow reader holds no snapshot open.
func (f quarantineFilter) records(ctx context.Context, db positionstore.Querier, schema pg.Schema, ids []int64) iter.Seq2[quarantined, error] {
	return func(yield func(quarantined, error) bool) {
		wanted, err := f.reasons()
		if len(ids) == 0 {
			ids = nil
		}
		for after := int64(0); err == nil; {
			// Unprepared, so that it is planned for the filters that are set.
			rows, _ := db.Query(ctx, schema.SQL(selectQuarantined), pgx.QueryExecModeExec, after, ids, f.Consumer, f.Topic, f.Partition,
				append([]byte{}, f.Key...), f.Tenant, f.MessageID, wanted, f.Cause, f.Since.at, f.Until.at, quarantinePage)
			var page []quarantined
			if page, err = pgx.CollectRows(rows, pgx.RowToStructByPos[quarantined]); err != nil {
				break
			}
			for _, q := range page {
				if after = q.ID; !yield(q, nil) {
					return
				}
			}
			if len(page) < quarantinePage {
				return
			}
		}
		yield(quarantined{}, err)
	}
}

func (q quarantined) place() string { return fmt.Sprintf("%s/%d@%d", q.Topic, q.Partition, q.Offset) }

func (q quarantined) state() string {
	if q.Retry {
		return string(q.Reason) + ", to be retried"
	}
	return string(q.Reason)
}

func (q quarantined) identity() identity.Identity {
	return identity.Identity{Consumer: q.Consumer, Tenant: q.Tenant, Source: q.Source, MessageID: q.MessageID}
}

// A discard's audit entry ends in the identity, quoted so that inspect can read it back.
const (
	messageLabel  = " message=%q"
	identityLabel = "consumer=%q tenant=%q source=%q" + messageLabel
)

func (q quarantined) auditSubject() string {
	return fmt.Sprintf("record %d (%s) at %s: "+identityLabel, q.ID, q.Reason, q.place(), q.Consumer, q.Tenant, q.Source, q.MessageID)
}

func discardedIdentity(subject string) (id identity.Identity, ok bool) {
	_, label, _ := strings.Cut(subject, ": ")
	_, err := fmt.Sscanf(label, identityLabel, &id.Consumer, &id.Tenant, &id.Source, &id.MessageID)
	return id, err == nil
}

// nextStep takes the ID of the first record in q's line, or 0 if that is not known.
func (q quarantined) nextStep(app *cli.App, waitsFor int64) string {
	retry, discard := suggest(app, "quarantine retry %d", q.ID), suggest(app, "quarantine discard %d", q.ID)
	switch {
	case waitsFor != 0:
		return "an earlier record of its key goes first: " + suggest(app, "quarantine show %d", waitsFor)
	case q.Retry, q.Reason == positionstore.Held:
		return "a running worker will replay it in its turn"
	case q.Reason == positionstore.Conflict:
		return "its ID was used for other content; have it sent under a new ID if it is wanted, then: " + discard
	}
	return "after a fix: " + retry + "; to give it up: " + discard
}

type quarantinedDetail struct {
	quarantined
	Value     nullBytes `json:"value_base64"`
	Headers   []header  `json:"headers"`
	Timestamp time.Time `json:"timestamp"`
	Behind    int64     `json:"holds"`
	WaitsFor  int64     `json:"waits_for,omitzero"`
}

type header struct {
	Name  string    `json:"name"`
	Value nullBytes `json:"value_base64"`
}

func readQuarantined(ctx context.Context, pool *pgxpool.Pool, schema pg.Schema, id int64) (q quarantinedDetail, err error) {
	var headers [][]byte
	var timestamp int64
	err = pool.QueryRow(ctx, schema.SQL(selectQuarantinedDetail), id).Scan(
		&q.ID, &q.Consumer, &q.Topic, &q.Partition, &q.Offset, &q.Key, &q.Tenant, &q.Source, &q.MessageID,
		&q.Reason, &q.Cause, &q.Attempts, &q.Retry, &q.QuarantinedAt, &q.Value, &headers, &timestamp, &q.Behind, &q.WaitsFor)
	if errors.Is(err, pgx.ErrNoRows) {
		return q, errNotQuarantined(id)
	}
	// JSON has no form for a year past 9999, which a producer can write.
	if q.Timestamp = time.UnixMilli(timestamp).UTC(); q.Timestamp.Year() < 0 || q.Timestamp.Year() > 9999 {
		q.Timestamp = time.Time{}
	}
	for pair := range slices.Chunk(headers, 2) {
		q.Headers = append(q.Headers, header{Name: string(pair[0]), Value: pair[len(pair)-1]})
	}
	return q, err
}

func errNotQuarantined(id int64) error {
	return fmt.Errorf("no record in quarantine matches ID %d; it may have been replayed or discarded: see oncepost quarantine list", id)
}
