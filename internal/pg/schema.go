// Package pg holds what all of oncepost's SQL shares: the schema's name and
// version, and the one place where errors are sorted by whose fault they are.
package pg

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const (
	// DefaultSchema holds the tables unless the user names another.
	DefaultSchema = "oncepost"
	// SchemaVersion is the version that this release is written for.
	SchemaVersion = 2
)

// ErrIncompatible marks a database that no amount of waiting will make usable.
var ErrIncompatible = errors.New("the database is not ready for oncepost")

// Schema is a validated schema name.
type Schema struct{ name string }

var schemaName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,62}$`)

// ParseSchema folds case as SQL does. An empty name gives the default.
func ParseSchema(name string) (Schema, error) {
	folded := cmp.Or(strings.ToLower(strings.TrimSpace(name)), DefaultSchema)
	if !schemaName.MatchString(folded) {
		return Schema{}, fmt.Errorf("schema %q must be 1 to 63 ASCII letters, digits and underscores, and not start with a digit", name)
	}
	return Schema{folded}, nil
}

func (s Schema) String() string { return s.name }

// Command is the command line that a hint shows, such as "oncepost effect resume",
// with this schema named unless it is the default.
func (s Schema) Command(arguments string) string {
	if s.name == DefaultSchema {
		return "oncepost " + arguments
	}
	return "oncepost " + arguments + " --schema " + s.name
}

// SQL puts the quoted name in place of each {schema}.
func (s Schema) SQL(statement string) string {
	return strings.ReplaceAll(statement, "{schema}", `"`+s.name+`"`)
}
