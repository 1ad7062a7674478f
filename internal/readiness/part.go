// Package readiness answers /healthz and /readyz, for the commands and for package
// health. It knows no Kafka client: a part that has one brings its own check.
package readiness

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/pg"
)

// Subject is what one part of a program needs, and what it has to report.
type Subject struct {
	// Name starts the part's lines.
	Name   string
	Pool   *pgxpool.Pool
	Schema pg.Schema
	// Kafka, if set, makes a check whose connections close when ctx ends.
	Kafka func(ctx context.Context) (ping func(context.Context) error)
	// Running is nil for a part that needs no Run.
	Running func() bool
	// Notes, if set, gives lines that do not fail the check. They are served to
	// anyone, so they must quote no message and no error from the user's code.
	Notes func(ctx context.Context, db *pgxpool.Pool) []string
}

// Part is a type that embeds a [Source].
type Part interface{ subject() Subject }

// Source makes the type that embeds it a [Part], and adds nothing to its exported methods.
type Source struct{ of *Subject }

// NewSource does no I/O.
func NewSource(subject Subject) Source { return Source{&subject} }

func (s Source) subject() Subject { return *cmp.Or(s.of, &Subject{}) }
