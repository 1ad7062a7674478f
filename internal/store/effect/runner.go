package effectstore

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
	installstore "github.com/oncepost/oncepost/internal/store/install"
)

// RunnerKeptFor is how long a runner's row outlasts its last renewal.
const RunnerKeptFor = 24 * time.Hour

// Registration is what a runner says of itself.
type Registration struct {
	ID          uuid.UUID
	HonoursKeys bool
	// LocalKinds are those that it runs as local jobs.
	LocalKinds []string
	// Server is the one on which it has found its attempts.
	Server string
	// Renewals counts the times that it has been stored.
	Renewals int64
}

const (
	registerRunner = `
		insert into {schema}.effect_runner as r (id, honours_keys, server, renewals, local_kinds, synchronous)
		select $1, $2, $3, $4, $5::text[], ` + pg.HasSyncStandby + `
		where {schema}.server_key() = $3 and ($4::bigint = 1 or exists (select from {schema}.effect_runner where id = $1))
		on conflict (id) do update set server = excluded.server, renewals = excluded.renewals, synchronous = excluded.synchronous, renewed_at = now(),
			state = case when r.server <> excluded.server then 'survived' else r.state end
		where r.renewals >= excluded.renewals - 1
		returning 1`
	selectRenewals = `select coalesce((select renewals from {schema}.effect_runner where id = $1), 0)`
	stopRunner     = `update {schema}.effect_runner set state = 'stopped' where id = $1 and server = {schema}.server_key()`
	pruneRunners   = `
		delete from {schema}.effect_runner where renewed_at < now() - $1::interval and (select promoted_at is null from {schema}.installation)`
)

// QueueRegister stores the registration. It sets stored to false if the server is another, or has lost a renewal.
func (s *Store) QueueRegister(batch *pgx.Batch, r Registration, stored *bool) {
	batch.Queue(s.schema.SQL(registerRunner), r.ID, r.HonoursKeys, r.Server, r.Renewals, r.LocalKinds).Query(func(rows pgx.Rows) error {
		*stored = rows.Next()
		return nil
	})
}

// Renewals returns how many of the runner's renewals the database has.
func (s *Store) Renewals(ctx context.Context, tx pgx.Tx, id uuid.UUID) (renewals int64, err error) {
	err = tx.QueryRow(ctx, s.schema.SQL(selectRenewals), id).Scan(&renewals)
	return renewals, err
}

// PauseIfRenewalLost pauses as for a restore if the database has fewer of the runner's renewals than it committed.
func (s *Store) PauseIfRenewalLost(ctx context.Context, tx pgx.Tx, r Registration) (renewals int64, err error) {
	if renewals, err = s.Renewals(ctx, tx, r.ID); err != nil || renewals >= r.Renewals {
		return renewals, err
	}
	return renewals, s.PauseAsRestored(ctx, tx, "the database went back in time: it has lost what an effect runner had committed")
}

// QueueStop records that the runner has ended all its attempts, and will begin no more.
func (s *Store) QueueStop(batch *pgx.Batch, id uuid.UUID) { batch.Queue(s.schema.SQL(stopRunner), id) }

// PruneRunners removes the rows that are older than [RunnerKeptFor].
func (s *Store) PruneRunners(ctx context.Context, db Querier) error {
	return exec(ctx, db, s.schema.SQL(pruneRunners), RunnerKeptFor)
}

// PauseAsRestored is oncepost's own pause, on finding that attempts may have been lost.
func (s *Store) PauseAsRestored(ctx context.Context, tx pgx.Tx, why string) error {
	return s.Pause(ctx, tx, installstore.By{Actor: "oncepost", Reason: why}, true)
}
