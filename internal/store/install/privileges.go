package installstore

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/pg"
)

// Job is something that a database role is used for.
type Job string

const (
	canRead   = "SELECT"
	canInsert = "SELECT INSERT"
	canUpsert = "SELECT INSERT UPDATE"
	canWrite  = "SELECT INSERT UPDATE DELETE"
	canDelete = "SELECT UPDATE DELETE" // locking a row takes UPDATE
	canUpdate = "SELECT UPDATE"
)

// grants gives, for each job, the privileges that it needs on each relation or function.
var grants = map[Job]map[string]string{
	"enqueue": {"outbox": "INSERT"},
	"timers":  {"timer": canWrite},
	"requests": {
		"installation": canRead, "inbox_batch_id": "USAGE", "consumer_inbox": canInsert, "inbox_batch": canInsert, "consumer_name": canRead,
	},
	"sql-claims": {
		"installation": canRead, "inbox_batch_id": "USAGE", "consumer_inbox": canInsert, "inbox_batch": canUpsert, "consumer_name": canRead,
		"open_claim": canInsert + " DELETE",
	},
	"sql-effects": {"effect": "INSERT", "stop_effect": "EXECUTE", "replace_cancelled_effect": "EXECUTE"},
	"worker": {
		"installation": canUpdate, "inbox_batch_id": "USAGE", "consumer_inbox": canInsert + " DELETE", "inbox_batch": canWrite,
		"consumer_retention": canUpsert, "consumer_position": canUpsert, "quarantine": canWrite,
		"consumer_name": canRead, "consumer_group": canInsert, "consumer_topic": canInsert, "consumer_owner": canUpsert,
		"heartbeat": canUpsert, "audit": "INSERT", "quarantine_edit": canUpdate, "consumer_reset": canRead,
	},
	"relay": {
		"installation": canUpdate, "heartbeat": canUpsert, "audit": "INSERT",
		"outbox": canDelete, "outbox_hold": canWrite, "outbox_delivery": canWrite,
		"relay_lease": canUpdate, "relay_unsettled": canInsert + " DELETE", "fire_timers": "EXECUTE",
		"outbox_archive": canInsert + " DELETE", "outbox_mark": canWrite, "outbox_republish": canDelete,
	},
	"effects": {
		"installation": canUpdate, "audit": "INSERT", "effect": canDelete, "effect_attempt": canWrite, "effect_restore": canInsert,
		"effect_retention": canUpsert, "effect_runner": canWrite, "heartbeat": canRead, "consumer_inbox": canRead,
		"stop_effect": "EXECUTE", "replace_cancelled_effect": "EXECUTE", "add_follow_up_keys": "EXECUTE",
	},
	"read": {
		"installation": canRead, "audit": canRead, "consumer_inbox": canRead, "inbox_batch": canRead, "consumer_retention": canRead,
		"consumer_position": canRead, "quarantine": canRead, "outbox": canRead, "outbox_hold": canRead, "outbox_delivery": canRead,
		"relay_lease": canRead, "effect": canRead, "effect_attempt": canRead, "consumer_name": canRead,
		"outbox_archive": canRead, "outbox_mark": canRead, "outbox_republish": canRead,
		"location": canRead, "heartbeat": canRead, "effect_runner": canRead, "effect_restore": canRead, "timer": canRead,
		"quarantine_edit": canRead, "consumer_reset": canRead,
	},
	"operator": {
		"installation": canUpdate, "audit": canInsert, "consumer_inbox": canDelete, "inbox_batch": canDelete, "consumer_retention": canWrite,
		"consumer_position": canDelete, "quarantine": canDelete, "outbox": "SELECT DELETE", "outbox_hold": canDelete, "outbox_delivery": canDelete,
		"outbox_archive": canDelete, "outbox_mark": canWrite, "outbox_republish": canWrite, "timer": canDelete,
		"relay_lease": canUpdate, "effect": canDelete, "effect_attempt": canInsert + " DELETE", "effect_restore": canInsert,
		"consumer_name": canWrite, "consumer_group": canWrite, "consumer_topic": canDelete, "consumer_owner": canDelete, "last_rename": "UPDATE",
		"relay_unsettled": canUpdate, "erase_results": "EXECUTE", "erase_quarantined": "EXECUTE", "erase_effects": "EXECUTE", "erase_reasons": "EXECUTE",
		"quarantine_edit": canWrite, "consumer_reset": canWrite, "heartbeat": "SELECT DELETE",
		"console_repair": canWrite,
	},
}

// UnmarshalText accepts the name of a job.
func (j *Job) UnmarshalText(text []byte) error {
	*j = Job(strings.ToLower(strings.TrimSpace(string(text))))
	if grants[*j] == nil {
		return fmt.Errorf("%q is not one of %v", text, Jobs())
	}
	return nil
}

// Relations are found through the catalog, since naming one takes USAGE on its
// schema. A grant on some columns counts: a role may be given no more than it writes.
const selectLacking = `
	select format('%s on %s', string_agg(privilege, ', '), c.relname)
	from unnest($2::text[], $3::text[]) need(relation, privileges)
	cross join string_to_table(privileges, ' ') privilege
	join pg_class c on c.relname = relation join pg_namespace n on n.oid = c.relnamespace and n.nspname = $1
	where not case privilege
		when 'USAGE' then has_sequence_privilege(c.oid, 'USAGE')
		when 'DELETE' then has_table_privilege(c.oid, 'DELETE')
		else has_any_column_privilege(c.oid, privilege) end
	group by c.relname
	union all select 'EXECUTE on ' || proname from pg_proc p join pg_namespace n on n.oid = p.pronamespace and n.nspname = $1
	where proname = any($2::text[]) and not has_function_privilege(p.oid, 'EXECUTE')
	union all select 'USAGE on the schema' from pg_namespace where nspname = $1 and not has_schema_privilege(oid, 'USAGE')
	order by 1`

const selectRole = `select current_user, exists (select from pg_tables where schemaname = $1 and tablename = 'installation')`

// Jobs returns them all, in order.
func Jobs() []Job { return slices.Sorted(maps.Keys(grants)) }

// Role returns the connection's role, and whether the schema has oncepost's tables.
// It needs no right on the schema.
func Role(ctx context.Context, pool *pgxpool.Pool, schema pg.Schema) (role string, installed bool, err error) {
	err = pool.QueryRow(ctx, selectRole, unprepared, schema.String()).Scan(&role, &installed)
	return role, installed, err
}

// MissingGrants lists what the connection's role lacks for the job, each as "INSERT on outbox".
func MissingGrants(ctx context.Context, db pg.Querier, schema pg.Schema, job Job) ([]string, error) {
	var relations, privileges []string
	for relation, needed := range grants[job] {
		relations, privileges = append(relations, relation), append(privileges, needed)
	}
	rows, _ := db.Query(ctx, selectLacking, unprepared, schema.String(), relations, privileges)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// VersionGrants says what a role needs in order to read the schema's version.
func VersionGrants(schema pg.Schema) string {
	return fmt.Sprintf("USAGE on schema %[1]s and SELECT on %[1]s.installation", schema)
}
