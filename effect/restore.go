package effect

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/location"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	locationstore "github.com/oncepost/oncepost/internal/store/location"
	"github.com/oncepost/oncepost/internal/txn"
)

const (
	// No claim is made on an older registration, so one that is three times as old is not awaited after a promotion.
	registerEvery     = 5 * time.Second
	deregisterTimeout = time.Second
)

// checkForRestore comes before the first claim, and again whenever the database may be another than
// before. It reads the server's identity first, so that the next claim notices a failover during the check.
func (r *Runner) checkForRestore(ctx context.Context) error {
	standing, err := locationstore.New(r.pool, r.schema).Check(ctx)
	if err != nil {
		return err
	}
	if standing.CopyCause != "" {
		return location.CopyError(r.schema, standing.CopyCause)
	}
	retention, err := r.syncRetention(ctx)
	if err == nil && r.registration.Server != "" {
		err = r.reregister(ctx, standing.Server, retention)
	}
	if err == nil {
		err = r.weighEvidence(ctx)
	}
	if err == nil && r.config.Check != nil {
		err = r.config.Check(ctx)
	}
	if err == nil && r.registration.Server == "" {
		err = r.register(ctx, standing.Server)
	}
	if err == nil {
		r.checkedServer.Store(&standing.Server)
	}
	return err
}

// reregister first looks for the last attempt and the last registration that this runner committed.
func (r *Runner) reregister(ctx context.Context, server string, retention time.Duration) error {
	registration := r.registration
	if time.Since(r.registeredAt) > effectstore.RunnerKeptFor/2 { // it may have been pruned
		registration.Renewals = 0
	}
	var resumed, lostAttempt bool
	var renewals int64
	err := txn.RunInternal(ctx, r.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
		// What it committed on an earlier server was lost in the restore that the operator has dealt with.
		if registration.Server != server {
			if resumed, err = r.store.JustResumed(ctx, tx); err != nil {
				return err
			}
		}
		if resumed {
			renewals, err = r.store.Renewals(ctx, tx, registration.ID)
			return err
		}
		if renewals, err = r.store.PauseIfRenewalLost(ctx, tx, registration); err != nil {
			return err
		}
		if time.Since(r.lastClaimedAt) < retention { // or else there was no claim, or it may have been pruned
			lostAttempt, err = r.store.PauseIfForgotten(ctx, tx, r.lastClaimed)
		}
		return err
	})
	if err != nil {
		return err
	}
	switch {
	case resumed:
		r.lastClaimedAt = time.Time{}
	case lostAttempt:
		r.lastClaimedAt = time.Time{}
		r.instruments.logLostAttempt(r.lastClaimed.Key)
	case renewals < registration.Renewals:
		r.instruments.logger.Warn("the database went back in time. Effects are paused until: " + r.schema.Command("effect resume"))
	}
	// A higher count is from a commit of unknown outcome, which a failover may still lose.
	r.registration.Renewals = min(r.registration.Renewals, renewals)
	return r.register(ctx, server)
}

// register says that the runner is running, and that the server has all its attempts or has effects paused.
func (r *Runner) register(ctx context.Context, server string) error {
	next := r.registration
	next.Server = server
	next.Renewals++
	var stored bool
	if err := txn.Transact(ctx, r.pool, func(batch *pgx.Batch) { r.store.QueueRegister(batch, next, &stored) }); err != nil {
		return err
	}
	if !stored {
		return locationstore.ErrUnconfirmed
	}
	r.registration, r.registeredAt = next, time.Now()
	return nil
}

// deregister spares the next promotion a wait for this runner.
func (r *Runner) deregister(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), deregisterTimeout)
	defer cancel()
	_ = txn.Transact(ctx, r.pool, func(batch *pgx.Batch) { r.store.QueueStop(batch, r.registration.ID) })
}
