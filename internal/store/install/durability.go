package installstore

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/pg"
)

// CommitScope is where a value of synchronous_commit is set.
type CommitScope string

// The scopes. Each overrides those before it.
const (
	ForServer         CommitScope = "server"
	ForAllRoles       CommitScope = "all roles"
	ForDatabase       CommitScope = "database"
	ForRole           CommitScope = "role"
	ForRoleInDatabase CommitScope = "role in database"
	ForConnection     CommitScope = "connection"
)

// WeakCommit is a value of synchronous_commit with which sessions in this
// database commit less durably than the server can.
type WeakCommit struct {
	Scope CommitScope
	// Value is "off", or "local" on a server that has a synchronous standby.
	Value string
	// Role and Database are quoted for SQL. Role is empty unless the scope has one.
	Role, Database string
	// Writes is false for a role that is not this session's, and can change nothing in the schema.
	Writes bool
}

// A stored value keeps the spelling that it was given. It applies at login, so it
// does not follow SET ROLE or membership, though the right to write does.
const selectWeakCommits = `
	with stored as (
		select setrole, setdatabase, lower(split_part(setting, '=', 2)) as value
		from pg_db_role_setting, unnest(setconfig) setting
		where setting ilike 'synchronous\_commit=%' and setdatabase in (0, (select oid from pg_database where datname = current_database()))
	), in_force as (
		select distinct on (setrole) * from stored order by setrole, setdatabase desc
	), settings as (
		select setrole, value, case
			when setrole = 0 then case when setdatabase = 0 then 'all roles' else 'database' end
			else case when setdatabase = 0 then 'role' else 'role in database' end end as scope
		from in_force
		union all
		select 0, setting, case when source in ('client', 'session') then 'connection' else 'server' end
		from pg_settings where name = 'synchronous_commit' and source not in ('global', 'database', 'user', 'database user')
		union all
		select 0, lower($2), 'server' where not exists (select from stored where setrole = 0)
	)
	select scope, case when value = 'local' then value else 'off' end, coalesce(quote_ident(rolname), ''), quote_ident(current_database()),
		setrole = 0 or rolname = session_user or rolsuper or exists (
			select from pg_roles assumed, pg_class c join pg_namespace n on n.oid = c.relnamespace
			where n.nspname = $1 and c.relkind in ('r', 'p', 'v') and pg_has_role(setrole, assumed.oid, 'member')
				and (has_any_column_privilege(assumed.oid, c.oid, 'insert, update') or has_table_privilege(assumed.oid, c.oid, 'delete')))
	from settings left join pg_roles r on r.oid = setrole
	where (setrole = 0 or rolcanlogin)
		and (value in ('off', 'false', 'no', '0') or value = 'local' and current_setting('synchronous_standby_names') <> '')
	order by 3, 1`

const (
	// The session's own value hides the server's, which then shows only in its files.
	selectServerValueIsInFiles = `
		select source in ('user', 'database user', 'client', 'session')
			and has_table_privilege('pg_file_settings', 'select') and has_function_privilege('pg_show_all_file_settings()', 'execute')
		from pg_settings where name = 'synchronous_commit'`
	selectServerValue = `select coalesce(max(setting), '') from pg_file_settings where lower(name) = 'synchronous_commit' and applied`
)

// WeakCommits finds them for every role, not only this session's. It needs no grant.
func WeakCommits(ctx context.Context, pool *pgxpool.Pool, schema pg.Schema) ([]WeakCommit, error) {
	var inFiles bool
	var hiddenServerValue string
	err := pool.QueryRow(ctx, selectServerValueIsInFiles, unprepared).Scan(&inFiles)
	if err == nil && inFiles {
		err = pool.QueryRow(ctx, selectServerValue, unprepared).Scan(&hiddenServerValue)
	}
	if err != nil {
		return nil, err
	}
	rows, _ := pool.Query(ctx, selectWeakCommits, unprepared, schema.String(), hiddenServerValue)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[WeakCommit])
}

const selectOutboxCache = `
	select coalesce(max(s.seqcache), 1)
	from pg_sequence s
		join pg_depend d on d.classid = 'pg_class'::regclass and d.objid = s.seqrelid and d.refclassid = 'pg_class'::regclass
		join pg_class c on c.oid = d.refobjid
		join pg_namespace n on n.oid = c.relnamespace
	where n.nspname = $1 and c.relname = 'outbox'`

// OutboxSequenceCache is how many of the outbox's sequence numbers a session
// draws at once. It needs no grant, and is 1 for a schema that is not installed.
func OutboxSequenceCache(ctx context.Context, pool *pgxpool.Pool, schema pg.Schema) (cache int64, err error) {
	err = pool.QueryRow(ctx, selectOutboxCache, unprepared, schema.String()).Scan(&cache)
	return cache, err
}
