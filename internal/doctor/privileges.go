package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Job is something that a database role is used for.
type Job string

const (
	read   = "SELECT"
	add    = "SELECT INSERT"
	change = "SELECT INSERT UPDATE"
	all    = "SELECT INSERT UPDATE DELETE"
	remove = "SELECT UPDATE DELETE" // locking a row takes UPDATE
	update = "SELECT UPDATE"
)

// grants gives, for each job, the privileges that it needs on each relation.
var grants = map[Job]map[string]string{
	"enqueue": {"outbox": "INSERT"},
	"requests": {
		"installation": read, "inbox_batch_id": "USAGE", "consumer_inbox": add, "inbox_batch": add, "consumer_name": read,
	},
	"worker": {
		"installation": update, "inbox_batch_id": "USAGE", "consumer_inbox": add + " DELETE", "inbox_batch": all,
		"consumer_retention": change, "consumer_position": change, "quarantine": all,
		"consumer_name": read, "consumer_group": add, "consumer_topic": add,
	},
	"relay": {
		"installation": read, "outbox": remove, "outbox_hold": all, "outbox_delivery": all,
		"relay_lease": update, "relay_unsettled": add + " DELETE",
	},
	"effects": {
		"installation": update, "audit": "INSERT", "effect": remove, "effect_attempt": all, "effect_restore": read,
		"effect_retention": change,
	},
	"read": {
		"installation": read, "audit": read, "consumer_inbox": read, "inbox_batch": read, "consumer_retention": read,
		"consumer_position": read, "quarantine": read, "outbox": read, "outbox_hold": read, "outbox_delivery": read,
		"relay_lease": read, "effect": read, "effect_attempt": read, "consumer_name": read,
	},
	"operator": {
		"installation": update, "audit": add, "consumer_inbox": remove, "inbox_batch": remove, "consumer_retention": all,
		"consumer_position": update, "quarantine": remove, "outbox": "SELECT DELETE", "outbox_hold": remove, "outbox_delivery": remove,
		"relay_lease": read, "effect": remove, "effect_attempt": add + " DELETE", "effect_restore": add,
		"consumer_name": change, "consumer_group": change, "consumer_topic": update, "last_rename": "UPDATE",
	},
}

// UnmarshalText accepts the name of a job.
func (j *Job) UnmarshalText(text []byte) error {
	*j = Job(strings.ToLower(strings.TrimSpace(string(text))))
	if grants[*j] == nil {
		return fmt.Errorf("%q is not one of %v", text, slices.Sorted(maps.Keys(grants)))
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
	union all select 'USAGE on the schema' from pg_namespace where nspname = $1 and not has_schema_privilege(oid, 'USAGE')
	order by 1`

func (d Database) privileges(ctx context.Context, report *Report) error {
	var role string
	var installed bool
	err := d.Pool.QueryRow(ctx, `select current_user, exists (select from pg_tables where schemaname = $1 and tablename = 'installation')`,
		unprepared, d.Schema.String()).Scan(&role, &installed)
	if err != nil || !installed {
		return err
	}
	jobs := d.Jobs
	if len(jobs) == 0 {
		jobs = slices.Sorted(maps.Keys(grants))
	}
	var able, unable []string
	for _, job := range jobs {
		lacking, err := d.lacking(ctx, job)
		switch {
		case err != nil:
			return err
		case len(lacking) == 0:
			able = append(able, string(job))
		case len(d.Jobs) == 0:
			unable = append(unable, string(job))
		default:
			report.add(Fail, "privileges", fmt.Sprintf("role %s lacks what the job %q needs", role, job),
				fmt.Sprintf("in schema %s, grant it %s", d.Schema, strings.Join(lacking, "; ")))
		}
	}
	switch {
	case len(able) > 0 && len(unable) > 0:
		report.ok("privileges", "role %s can do: %s; not: %s (--for JOB lists what is missing)", role, strings.Join(able, ", "), strings.Join(unable, ", "))
	case len(able) > 0:
		report.ok("privileges", "role %s can do: %s", role, strings.Join(able, ", "))
	case len(unable) > 0:
		report.add(Fail, "privileges", fmt.Sprintf("role %s can do none of: %s", role, strings.Join(unable, ", ")), "run this with --for JOB to list what to grant")
	}
	return nil
}

func (d Database) lacking(ctx context.Context, job Job) ([]string, error) {
	var relations, privileges []string
	for relation, needed := range grants[job] {
		relations, privileges = append(relations, relation), append(privileges, needed)
	}
	rows, _ := d.Pool.Query(ctx, selectLacking, unprepared, d.Schema.String(), relations, privileges)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}
