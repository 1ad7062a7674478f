package txn

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/sqlscan"
)

// selectDefinitions lists the code that the transaction may have run, less the
// versions in $2: functions with a name in $1, and what is attached to the
// relations that it has locked. The locks name every relation that it used, also
// through a view, a cascade or dynamic SQL. Object IDs below 16384 are PostgreSQL's own.
//
// A row without a version is something that only a commit ends.
const selectDefinitions = `
	with locked as materialized (
		select relation, mode not in ('AccessShareLock', 'RowShareLock') as written from pg_catalog.pg_locks
		where pid = pg_catalog.pg_backend_pid() and locktype = 'relation' and relation >= 16384),
	relations as materialized (
		select array(select relation from locked) as used, array(select relation from locked where written) as written),
	triggers as materialized (
		select oid, xmin, tgname, tgrelid, tgfoid, tginitdeferred, tgconstraint, tgqual is not null as conditional from pg_catalog.pg_trigger
		where tgrelid = any((select written from relations)::oid[]) and tgenabled <> 'D'),
	code as (
		select oid, xmin, 'the function ' || proname as name, prolang, coalesce(pg_catalog.pg_get_function_sqlbody(oid), prosrc) as text
		from pg_catalog.pg_proc where oid >= 16384 and (proname = any($1::text[]::name[]) or oid = any(array(select tgfoid from triggers)))
		union all
		select oid, xmin, 'the trigger ' || tgname, null, split_part(pg_catalog.pg_get_triggerdef(oid), ' EXECUTE FUNCTION ', 1)
		from triggers where conditional
		union all
		select oid, xmin, 'a view or rule of ' || ev_class::regclass, null, pg_catalog.pg_get_ruledef(oid)
		from pg_catalog.pg_rewrite where ev_class = any((select used from relations)::oid[])
		union all
		select oid, xmin, 'the policy ' || polname, null, concat(pg_catalog.pg_get_expr(polqual, polrelid), ' ', pg_catalog.pg_get_expr(polwithcheck, polrelid))
		from pg_catalog.pg_policy where polrelid = any((select used from relations)::oid[])
		union all
		select oid, xmin, 'a default of ' || adrelid::regclass, null, pg_catalog.pg_get_expr(adbin, adrelid)
		from pg_catalog.pg_attrdef where adrelid = any((select written from relations)::oid[])
		union all
		select oid, xmin, 'the check ' || conname, null, pg_catalog.pg_get_expr(conbin, conrelid)
		from pg_catalog.pg_constraint where conrelid = any((select written from relations)::oid[]) and contype = 'c')
	select oid::bigint << 32 | xmin::text::bigint, name, coalesce((select lanname::text from pg_catalog.pg_language l where l.oid = prolang), 'sql'), text
	from code where oid::bigint << 32 | xmin::text::bigint <> all($2::bigint[])
	union all
	select 0, format('the handler writes to %s, whose constraint or trigger %s is deferred', tgrelid::regclass,
	                 (select conname from pg_catalog.pg_constraint where oid = tgconstraint)), '', ''
	from triggers where tginitdeferred
	union all
	select 0, 'the handler uses the temporary table ' || relname, '', ''
	from pg_catalog.pg_class where oid = any((select used from relations)::oid[]) and relpersistence = 't' and relkind in ('r', 'p')
	union all
	select 0, 'the handler leaves a cursor open', '', ''
	from pg_catalog.pg_cursors where name not in ('', 'oncepost_guard') and creation_time >= now()`

type definition struct {
	// version is made of the row's ID and the transaction that last wrote it.
	version              int64
	name, language, text string
}

func (d definition) effects() sqlscan.Effects {
	switch d.language {
	case "sql", "plpgsql":
		return sqlscan.Scan(d.text)
	case "c", "internal": // an extension's, such as pgcrypto's
		return sqlscan.Effects{}
	}
	return sqlscan.Unreadable("is written in " + d.language + ", which oncepost cannot read")
}

// inspect reads the catalogue for all that the transaction has run so far. It is
// done inside the transaction, so a migration while the consumer runs is never missed.
func (t *Tx) inspect(ctx context.Context) error {
	err := t.runShielded(ctx, func(ctx context.Context) error {
		// A function that is new may call others.
		for more := true; more; {
			calls, versions := t.known.scanned()
			rows, _ := t.raw.Query(ctx, selectDefinitions, calls, versions)
			var d definition
			more = false
			_, err := pgx.ForEachRow(rows, []any{&d.version, &d.name, &d.language, &d.text}, func() error {
				if d.version == 0 {
					t.known.stopSharing(d.name)
				} else {
					t.known.addDefinition(d, d.effects())
					more = true
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	if strings.HasPrefix(pg.Code(err), "42") {
		t.known.addDefinition(definition{name: "the catalogue"}, sqlscan.Unreadable("cannot be read: "+err.Error()))
		return ErrRestart
	}
	if err == nil {
		for _, s := range t.uninspected {
			s.inspected.Store(true)
		}
		t.uninspected = nil
	}
	return err
}

// scan returns the effects of what the handler passes as SQL, which may be a prepared statement's name.
func (t *Tx) scan(ctx context.Context, text string) (*statement, error) {
	if s := t.known.statement(text); s != nil {
		return s, nil
	}
	if t.aborted() { // it could not be looked up
		return &statement{Effects: sqlscan.Scan(text)}, nil
	}
	if sqlscan.IsStatement(text) {
		return t.known.addStatement(text, &statement{Effects: sqlscan.Scan(text)}), nil
	}
	var prepared []string
	err := t.bounded(ctx, func(ctx context.Context) error {
		return t.raw.QueryRow(ctx, `select array(select statement from pg_catalog.pg_prepared_statements where name = $1)`, text).Scan(&prepared)
	})
	if err != nil {
		return nil, err
	}
	effects := sqlscan.Unreadable("runs a statement that oncepost cannot read")
	if len(prepared) > 0 {
		effects = sqlscan.Scan(prepared[0])
	}
	return t.known.addStatement(text, &statement{Effects: effects}), nil
}
