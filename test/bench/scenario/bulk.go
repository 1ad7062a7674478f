package scenario

import (
	"context"
	"fmt"

	"github.com/oncepost/oncepost/test/bench/lab"
)

// indexStatements selects the statements that drop a table's indexes, and those that build them again.
const indexStatements = `
	select string_agg(coalesce(format('alter table %s drop constraint ', i.indrelid::regclass) || quote_ident(c.conname), 'drop index ' || i.indexrelid::regclass), ';'),
	       string_agg(coalesce(format('alter table %s add constraint %s ', i.indrelid::regclass, quote_ident(c.conname)) || pg_get_constraintdef(c.oid), pg_get_indexdef(i.indexrelid)), ';')
	from pg_index i left join pg_constraint c on c.conindid = i.indexrelid and c.conrelid = i.indrelid
	where i.indrelid = $1::text::regclass`

// bulkLoad runs an insert while the table has no indexes, since building them afterwards is many times faster than filling them.
func bulkLoad(ctx context.Context, db *lab.Database, table, insert string, args ...any) error {
	var drop, build string
	if err := db.QueryRow(ctx, indexStatements, table).Scan(&drop, &build); err != nil {
		return fmt.Errorf("read the indexes of %s: %w", table, err)
	}
	if _, err := db.Exec(ctx, drop); err != nil {
		return err
	}
	if _, err := db.Exec(ctx, insert, args...); err != nil {
		return err
	}
	_, err := db.Exec(ctx, build)
	return err
}
