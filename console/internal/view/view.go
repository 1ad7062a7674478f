// Package view is all that the API and the pages can read. Each call checks the
// viewer's role, has a timeout, and returns only what that viewer may see.
package view

import (
	"context"
	"time"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/console/internal/backend"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/pg"
)

// Source makes views. It is safe for concurrent use.
type Source struct {
	backend *backend.Backend
	limits  admin.Limits
	timeout time.Duration
}

// NewSource takes the timeout of one read.
func NewSource(b *backend.Backend, limits admin.Limits, timeout time.Duration) *Source {
	return &Source{b, limits, timeout}
}

// View is the installation as one viewer sees it.
type View struct {
	source *Source
	viewer access.Viewer
}

// For does no I/O.
func (s *Source) For(viewer access.Viewer) View { return View{s, viewer} }

// HasKafka reports whether the console was given any brokers.
func (v View) HasKafka() bool { return v.source.backend.HasKafka() }

// read is the one way from the admin to a viewer.
func read[T any](ctx context.Context, v View, query func(context.Context, *admin.Admin) (T, error)) (result T, err error) {
	if err := v.viewer.Require(access.Read); err != nil {
		return result, err
	}
	var found T
	err = pg.Bounded(ctx, v.source.backend.Pool, v.source.timeout, func(ctx context.Context) (err error) {
		found, err = query(ctx, v.source.backend.Admin)
		return err
	})
	if err != nil {
		return result, err
	}
	return access.Redact(v.viewer, found), nil
}
