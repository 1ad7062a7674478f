package migrations

import (
	"fmt"
	"slices"
	"strings"
)

const (
	versionHeading = "-- oncepost schema version %d\n\n"

	// The drop comes first because it fails inside a transaction, while nothing has changed yet.
	// It also frees the name, if an earlier run stopped between renaming an index and dropping it.
	concurrentPreamble = `-- Do not run this in a transaction: it changes indexes concurrently.
-- Send one statement at a time and stop at an error, as this does: psql --set ON_ERROR_STOP=1 --file FILE
-- If it stops, print it again from the version that is then installed, and run that.
` + dropRenamedIndex + "\n"

	blockingPreamble = `-- This stops writes to some of oncepost's tables while it builds indexes on them.
-- If they are large, print it with --concurrently instead, or run oncepost migrate.
`

	// This keeps a tool that goes on after an error from recording a later version.
	requireVersion = `do $$ begin
    if (select version from {schema}.installation) <> %[1]d then
        raise 'this step needs schema {schema} to be at version %[1]d';
    end if;
end $$;
`
)

func (m migrator) scriptInOneTransaction(installed int) string {
	pending, preamble := m.versions[installed:], ""
	if installed == 0 {
		preamble = "create schema if not exists {schema};\n\n"
	} else if slices.ContainsFunc(pending, hasConcurrentStep) {
		preamble = blockingPreamble
	}
	return m.schema.SQL(preamble + oneTransaction(pending...))
}

// script returns the printed form of what [migrator.apply] does.
func (m migrator) script(installed int) string {
	pending := m.versions[installed:]
	if installed == 0 || !slices.ContainsFunc(pending, hasConcurrentStep) {
		return m.scriptInOneTransaction(installed)
	}
	var out strings.Builder
	out.WriteString(concurrentPreamble)
	for _, v := range pending {
		fmt.Fprintf(&out, versionHeading, v.number)
		for i, s := range v.steps {
			if s.concurrent {
				fmt.Fprintln(&out, strings.Join(s.concurrentStatements(), ""))
			} else {
				fmt.Fprintf(&out, "begin;\n%s%s\ncommit;\n\n", fmt.Sprintf(requireVersion, v.number-1), v.transaction(i))
			}
		}
	}
	return m.schema.SQL(out.String())
}
