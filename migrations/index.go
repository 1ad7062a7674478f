package migrations

import (
	"fmt"
	"strings"
)

// An interrupted concurrent build leaves an invalid index, which "if not exists"
// would take for a finished one. Plain SQL cannot drop an index concurrently on a
// condition, and an ordinary drop would block the table. So an invalid index is
// renamed, which blocks nothing, and whatever has the new name is dropped.
const (
	renameInvalidIndex = `do $$ begin
    if exists (select from pg_index where indexrelid = to_regclass('{schema}.%[1]s') and not indisvalid) then
        alter index {schema}.%[1]s rename to oncepost_invalid_index;
    end if;
end $$;
`
	dropRenamedIndex = "drop index concurrently if exists {schema}.oncepost_invalid_index;\n"

	requireValidIndex = `do $$ begin
    if not exists (select from pg_index where indexrelid = to_regclass('{schema}.%[1]s') and indisvalid) then
        raise 'index {schema}.%[1]s was not built; run this migration again';
    end if;
end $$;
`
)

// concurrentStatements returns what to send for a concurrent step, one at a time.
func (s step) concurrentStatements() []string {
	if s.index == "" {
		return []string{s.sql}
	}
	return []string{fmt.Sprintf(renameInvalidIndex, s.index), dropRenamedIndex, s.sql}
}

// transaction returns the statements of step i. They fail unless the indexes of
// the earlier steps are valid, so that the version is never recorded without them.
func (v *version) transaction(i int) string {
	var out strings.Builder
	for _, earlier := range v.steps[:i] {
		if earlier.index != "" {
			fmt.Fprintf(&out, requireValidIndex, earlier.index)
		}
	}
	return out.String() + v.steps[i].sql
}
