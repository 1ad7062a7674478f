package storystore

import (
	"context"
	"fmt"
	"regexp"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/safetext"
	installstore "github.com/oncepost/oncepost/internal/store/install"
)

// An entry of the audit trail has no stored content, but the reason that an operator typed can quote some.

const (
	wholeReason = `^.+$`

	discardMatches = `(@key::bytea = '' or facts->'record'->>'key_hash' = @hash) and @tenant in ('', facts->'record'->>'tenant')`
	timerMatches   = `(@key::bytea = '' or facts->'timer'->>'key_hash' = @hash) and @tenant in ('', facts->'timer'->>'tenant')`

	eraseReasons = `select cardinality($1::bigint[]) from {schema}.erase_reasons($1, $2)`
	// A console has stored the erase's own reason by now.
	eraseOwnReason = `select regexp_replace($1, $2, '[erased]', 'g') from {schema}.erase_reasons(null, $2)`
)

// The second column says that the entry is about something that is being erased, and the third that it only names the key.
var selectAuditPage = `
	select id, reason not in ('', '[erased]') and (case
		when facts->'record' is not null then ` + discardMatches + `
		when facts->'timer' is not null then ` + timerMatches + `
		when facts->'retried_ids' is not null then exists (
			select from {schema}.quarantine
			where id = any(array(select jsonb_array_elements(facts->'retried_ids')::bigint)) and` + keyMatches + `and` + tenantMatches + `)
		when facts->'edit' is not null then exists (select from {schema}.quarantine_edit where id = (facts->'edit'->'edit')::bigint and ` + editMatches + `)
		when facts->'effect' is not null then exists (
			select from {schema}.effect e` + effectOrigin + `
			where e.key = facts->'effect'->>'key' and` + effectOfTenant + `and (@key::bytea = '' or` + effectHasKey + `
				or exists (select from {schema}.inbox_batch b where b.id = e.inbox_batch and e.inbox_slot = any(` + slotsWithKey + `))))
		when facts is null then @key::bytea = '' and strpos(subject, @tenant_label) > 0
		end) is true,
		@mention::text <> '' and replace(reason, '[erased]', ' ') ~ @mention
	from (select * from {schema}.audit where id > @major order by id limit @limit) a order by id`

// mentionOf is a pattern for the key as a word of its own, so that "acc-1" does not match in "acc-10". It is empty for a key that nobody would type.
func mentionOf(key string) string {
	if key == "" || len(key) > identity.MaxID {
		return ""
	}
	return `(?<![[:alnum:]_@-]|[[:alnum:]]\.)` + regexp.QuoteMeta(safetext.Escape(key)) + `(?![[:alnum:]_@-]|\.[[:alnum:]])`
}

func (e *eraser) eraseAudit(ctx context.Context) error {
	type entry struct {
		ID              int64
		About, Mentions bool
	}
	mention, arguments := mentionOf(e.Key), e.arguments(place{}, eraseStep)
	arguments["mention"], arguments["tenant_label"] = mention, fmt.Sprintf(" tenant=%q source=", e.Tenant)
	return eachPage(ctx, e, selectAuditPage, arguments, func(last entry) { arguments["major"] = last.ID }, func(page []entry) error {
		byPattern := map[string][]int64{}
		for _, row := range page {
			if row.About {
				byPattern[wholeReason] = append(byPattern[wholeReason], row.ID)
			} else if row.Mentions {
				byPattern[mention] = append(byPattern[mention], row.ID)
			}
		}
		for pattern, ids := range byPattern {
			if e.DryRun {
				e.Counts.AuditEntries += int64(len(ids))
			} else if err := e.changeCounting(ctx, &e.Counts.AuditEntries, eraseReasons, ids, pattern); err != nil {
				return err
			}
		}
		return nil
	})
}

// RecordErasure writes the audit entry of an erase, with the key taken out of its reason.
func (s *Store) RecordErasure(ctx context.Context, tx pgx.Tx, by installstore.By, key string, facts installstore.Erasure) error {
	if mention := mentionOf(key); mention != "" {
		if err := tx.QueryRow(ctx, s.schema.SQL(eraseOwnReason), safetext.Escape(by.Reason), mention).Scan(&by.Reason); err != nil {
			return err
		}
	}
	return installstore.Record(ctx, tx, s.schema, by, installstore.Erase, installstore.Facts{Erasure: &facts})
}
