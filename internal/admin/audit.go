package admin

import (
	"context"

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

// Audit passes the latest entries that match to visit, oldest first.
func (a *Admin) Audit(ctx context.Context, filter AuditFilter, visit func(AuditEntry) error) error {
	return installstore.EachEntry(ctx, a.pool, a.schema, filter, visit)
}
