package migrations

import (
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
)

// version is the steps that lead to one version of the schema from the one before.
type version struct {
	number int
	steps  []step
}

// step is one transaction's statements, or one statement that cannot run in a transaction.
type step struct {
	sql        string
	concurrent bool
	// index is the name of the index that a concurrent step builds, and empty if it drops one.
	index string
}

// concurrentStatement matches a whole file. Its groups are the statement and the name of a new index.
var concurrentStatement = regexp.MustCompile(`^(?:--.*\n|\s)*(` +
	`create (?:unique )?index concurrently if not exists ([a-z_0-9]+)\s+on \{schema\}\.[^;]+;|` +
	`drop index concurrently if exists \{schema\}\.[a-z_0-9]+;)\s*$`)

// readVersions reads the directories sql/0001, sql/0002 and so on. A version's
// files run in name order, in one transaction.
//
// A file named *.concurrently.sql instead runs outside a transaction, and the
// files before and after it get a transaction each. It holds one of:
//
//	create [unique] index concurrently if not exists NAME on {schema}.TABLE ...;
//	drop index concurrently if exists {schema}.NAME;
//
// Only the last transaction records the version. An interrupted version starts
// again from its first file, so every earlier transaction must be safe to
// repeat ("add column if not exists") and must leave the previous release working.
func readVersions(files fs.FS) (versions []version, err error) {
	for number := 1; ; number++ {
		names, err := fs.Glob(files, fmt.Sprintf("sql/%04d/*.sql", number))
		if err != nil || len(names) == 0 {
			return versions, err
		}
		v := version{number: number}
		for _, name := range names {
			if err := v.addFile(files, name); err != nil {
				return nil, err
			}
		}
		if number > 1 && slices.IndexFunc(v.steps, v.isRecordedBy) != len(v.steps)-1 {
			return nil, fmt.Errorf("sql/%04d: the last transaction, and no earlier one, must have %q", number, v.recordStatement())
		}
		versions = append(versions, v)
	}
}

func (v *version) addFile(files fs.FS, name string) error {
	text, err := fs.ReadFile(files, name)
	if err != nil {
		return err
	}
	switch last := len(v.steps) - 1; {
	case strings.HasSuffix(name, ".concurrently.sql"):
		match := concurrentStatement.FindStringSubmatch(string(text))
		if match == nil {
			return fmt.Errorf(`%s must hold one "create index concurrently if not exists" or "drop index concurrently if exists"`, name)
		}
		v.steps = append(v.steps, step{sql: match[1] + "\n", concurrent: true, index: match[2]})
	case last >= 0 && !v.steps[last].concurrent:
		v.steps[last].sql += "\n" + string(text)
	default:
		v.steps = append(v.steps, step{sql: string(text)})
	}
	return nil
}

func (v *version) recordStatement() string {
	return fmt.Sprintf("update {schema}.installation set version = %d", v.number)
}

func (v *version) isRecordedBy(s step) bool { return strings.Contains(s.sql, v.recordStatement()) }

func hasConcurrentStep(v version) bool { return len(v.steps) > 1 }

// oneTransaction returns the versions' statements in a form that can run in a
// single transaction. It builds indexes in the ordinary way, which blocks writes.
func oneTransaction(versions ...version) string {
	var out strings.Builder
	for _, v := range versions {
		fmt.Fprintf(&out, versionHeading, v.number)
		for _, s := range v.steps {
			if s.concurrent {
				s.sql = strings.Replace(s.sql, "index concurrently", "index", 1)
			}
			out.WriteString(s.sql)
		}
	}
	return out.String()
}
