package compat

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// describeSchema gives a line for each object, column and setting of oncepost's schema.
const describeSchema = `
	with relation as (select oid as id, * from pg_class where relnamespace = 'oncepost'::regnamespace)
	select concat_ws(' ', relname, relkind, relpersistence, array(select unnest(reloptions) order by 1),
		pg_get_indexdef(id), pg_get_viewdef(id))
	from relation
	union all
	select concat_ws(' ', relname, attname, format_type(atttypid, atttypmod), attcollation::regcollation,
		attnotnull, attidentity, attgenerated, attstorage, pg_get_expr(adbin, adrelid))
	from relation join pg_attribute on attrelid = id left join pg_attrdef on (adrelid, adnum) = (attrelid, attnum)
	where attnum > 0 and not attisdropped and relkind <> 'i'
	union all
	select concat_ws(' ', relname, conname, pg_get_constraintdef(c.oid)) from relation join pg_constraint c on conrelid = id
	union all
	select concat_ws(' ', relname, seqtypid::regtype, seqincrement, seqcache, seqcycle) from relation join pg_sequence on seqrelid = id
	union all
	select pg_get_triggerdef(t.oid) from relation join pg_trigger t on tgrelid = id where not tgisinternal
	union all
	select pg_get_functiondef(oid) from pg_proc where pronamespace = 'oncepost'::regnamespace
	order by 1`

// findStates gives a query for each value that a CHECK lists for one column.
const findStates = `
	select format('select from %s where %I = %L', conrelid::regclass, attname, state[1])
	from pg_constraint
	join pg_attribute on attrelid = conrelid and array[attnum] = conkey,
	regexp_matches(pg_get_constraintdef(pg_constraint.oid), '''(\w+)''::text', 'g') as state
	where connamespace = 'oncepost'::regnamespace and contype = 'c' and pg_get_constraintdef(pg_constraint.oid) like '%= ANY (ARRAY[%'`

// requireEveryTableAndState keeps a dump from passing because it holds too little.
func requireEveryTableAndState(t *testing.T, pool *pgxpool.Pool) {
	tables := testenv.Column[string](t, pool, `select format('select from oncepost.%I', tablename) from pg_tables
		where schemaname = 'oncepost' and tablename <> 'open_claim' -- no row of it can commit`)
	states := testenv.Column[string](t, pool, findStates)
	require.NotEmpty(t, tables)
	require.NotEmpty(t, states)
	var empty []string
	for _, query := range append(tables, states...) {
		if !testenv.Column[bool](t, pool, fmt.Sprintf("select exists (%s)", query))[0] {
			empty = append(empty, query)
		}
	}
	require.Empty(t, empty, "these find no row in the dump")
}
