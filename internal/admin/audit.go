package admin

import (
	"context"
	"slices"

	installstore "github.com/oncepost/oncepost/internal/store/install"
)

type (
	// By is who takes an action, and their reason.
	By = installstore.By
	// AuditEntry is one action that was taken.
	AuditEntry = installstore.Entry
	// AuditFilter chooses entries.
	AuditFilter = installstore.Filter
)

// Audit returns the latest entries that match, oldest first.
func (a *Admin) Audit(ctx context.Context, filter AuditFilter) ([]AuditEntry, error) {
	entries, err := installstore.Search(ctx, a.pool, a.schema, filter)
	slices.Reverse(entries)
	return entries, err
}
