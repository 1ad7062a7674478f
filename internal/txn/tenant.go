package txn

import (
	"cmp"
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/safetext"
	"github.com/oncepost/oncepost/internal/sqlscan"
)

// The schema's functions for timers and effects read this setting, so that a handler's SQL and its triggers act for the message's tenant.
const setTenant = `select pg_catalog.set_config('oncepost.tenant', case $1::text when '' then '?' else '=' || $1 end, true)`

// ChooseTenant returns the tenant of a timer or an effect: the one that was stated, or else the operation's. Either may be nil.
func ChooseTenant(stated *string, operation *Operation) (string, error) {
	switch {
	case stated != nil:
		return *stated, safetext.Check("the tenant", *stated, identity.MaxName)
	case operation != nil:
		return operation.ActsFor(), nil
	}
	return identity.DefaultTenant, nil
}

// commonTenant is empty if the operations have several.
func commonTenant(operations []*Operation) string {
	if len(operations) == 0 || slices.ContainsFunc(operations, func(o *Operation) bool { return o.ActsFor() != operations[0].ActsFor() }) {
		return ""
	}
	return operations[0].ActsFor()
}

func (t *Tx) queueFirstTenant(batch *pgx.Batch) {
	if t.tenant = cmp.Or(t.options.Tenant, identity.DefaultTenant); t.tenant != identity.DefaultTenant {
		batch.Queue(setTenant, t.tenant)
	}
}

// showTenant sets the tenant for a call. A shared transaction spends that round trip only on code
// that is known to need it, and starts again if it finds out later.
func (t *Tx) showTenant(ctx context.Context, tenant string) error {
	switch {
	case tenant == t.tenant:
		return nil
	case !t.alone && !t.findings.usesTenant:
		t.wrongTenant = true
		return nil
	}
	t.tenant = tenant
	return t.Send(ctx, func(batch *pgx.Batch) { batch.Queue(setTenant, tenant) })
}

// keepTenant comes before a statement with these changes. It sets the tenant again if the last one was like RESET ALL.
func (t *Tx) keepTenant(ctx context.Context, changes []sqlscan.Setting) (err error) {
	if t.tenantReset && !t.aborted() {
		t.tenantReset = false
		err = t.noteInternal(t.flush(ctx, func(batch *pgx.Batch) { batch.Queue(setTenant, t.tenant) }))
	}
	t.tenantReset = t.tenantReset || t.tenant != identity.DefaultTenant && slices.Contains(changes, sqlscan.Setting{Session: true})
	return err
}
