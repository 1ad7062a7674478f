package admin

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/location"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	locationstore "github.com/oncepost/oncepost/internal/store/location"
)

// Location is the installation's ID, and whether this database is taken for a copy.
type Location = locationstore.Report

// LocationPlan is what [Admin.ReplaceOriginal] or [Admin.Detach] would act on.
type LocationPlan struct {
	Location
	locationstore.Outgoing
}

// Location changes nothing.
func (a *Admin) Location(ctx context.Context) (Location, error) {
	return a.location.Report(ctx, a.pool)
}

// requireOriginal is for a repair that sends something out of the database.
func (a *Admin) requireOriginal(ctx context.Context) error {
	found, err := a.Location(ctx)
	if err == nil && found.CopyCause != "" {
		return location.CopyError(a.schema, found.CopyCause)
	}
	return err
}

func (a *Admin) planLocation(ctx context.Context) (plan LocationPlan, err error) {
	if plan.Location, err = a.Location(ctx); err == nil {
		plan.Outgoing, err = a.location.Outgoing(ctx, a.pool)
	}
	return plan, err
}

// PlanReplaceOriginal fails unless the database is taken for a copy.
func (a *Admin) PlanReplaceOriginal(ctx context.Context) (LocationPlan, error) {
	plan, err := a.planLocation(ctx)
	if err == nil && plan.CopyCause == "" {
		err = invalidf("this database is not taken for a copy, so there is nothing to replace; see %s", a.command("status"))
	}
	return plan, err
}

// ReplaceOriginal lets a copy work in its original's name. Unless the operator
// vouches that it has all that the original committed, effects pause as after a restore.
func (a *Admin) ReplaceOriginal(ctx context.Context, by By, plan LocationPlan, nothingLost bool) error {
	return a.changeLocation(ctx, plan, func(ctx context.Context, tx pgx.Tx) error {
		if err := a.location.Replace(ctx, tx); err != nil {
			return err
		}
		if !nothingLost {
			if err := a.effects.PauseAsRestored(ctx, tx, "a copy of the database has replaced the original, and may lack its latest attempts"); err != nil {
				return err
			}
		}
		facts := installstore.Replacement{Cause: plan.CopyCause, NothingLost: nothingLost}
		return installstore.Record(ctx, tx, a.schema, by, installstore.DatabaseReplace, installstore.Facts{Replacement: &facts})
	})
}

// PlanDetach also takes a database that is not known to be a copy, since a clone of
// the files is not until a process has run on it. It refuses one that is at work.
func (a *Admin) PlanDetach(ctx context.Context) (LocationPlan, error) {
	plan, err := a.planLocation(ctx)
	if err == nil && plan.CopyCause == "" && len(plan.Working) > 0 {
		err = invalidf("this database is not taken for a copy, and has been in use within seconds, by %s; check that it is the one you mean, and stop those first",
			strings.Join(plan.Working, " and "))
	}
	return plan, err
}

// Detach makes the database a new installation, and returns its location.
func (a *Admin) Detach(ctx context.Context, by By, plan LocationPlan) (detached Location, err error) {
	err = a.changeLocation(ctx, plan, func(ctx context.Context, tx pgx.Tx) (err error) {
		if err := a.location.Detach(ctx, tx); err != nil {
			return err
		}
		if detached, err = a.location.Report(ctx, tx); err != nil {
			return err
		}
		facts := installstore.Detachment{From: plan.ID.String(), To: detached.ID.String(), Events: plan.Events, Timers: plan.Timers, Effects: plan.Effects}
		return installstore.Record(ctx, tx, a.schema, by, installstore.DatabaseDetach, installstore.Facts{Detachment: &facts})
	})
	return detached, err
}

// changeLocation refuses if the address now leads to another database than the plan's, or someone else has decided.
func (a *Admin) changeLocation(ctx context.Context, plan LocationPlan, change func(context.Context, pgx.Tx) error) error {
	return a.transact(ctx, func(ctx context.Context, tx pgx.Tx) error {
		now, err := a.location.Report(ctx, tx)
		if err != nil {
			return err
		}
		if now.ID != plan.ID || now.Server != plan.Server || plan.CopyCause != "" && now.CopyCause == "" {
			return fmt.Errorf("the database has changed since the plan was made, so nothing was done; see %s", a.command("status"))
		}
		return change(ctx, tx)
	})
}

// unconfirmedSenders returns those that effects have been waiting for since the server changed, for longer than stale.
func (a *Admin) unconfirmedSenders(ctx context.Context, stale time.Duration) ([]string, error) {
	evidence, err := a.effects.Evidence(ctx, a.pool)
	if err != nil || !evidence.AwaitsSenders() || evidence.Since <= stale {
		return nil, err
	}
	return evidence.Unconfirmed, nil
}

func (a *Admin) checkLocation(f *findings, s Status) {
	if cause := s.Location.CopyCause; cause != "" {
		f.add(false, Attention{"database-copied", "This database is a copy, so nothing leaves it: " + cause, location.CopyRemedy(a.schema), Subject{}})
	} else if len(s.unconfirmed) > 0 && s.hasPendingEffects() {
		f.add(false, Attention{"database-unconfirmed", "PostgreSQL has restarted or changed, and effects wait until " +
			strings.Join(s.unconfirmed, " or ") + " has compared it with Kafka", "start that, and see that it reaches Kafka", Subject{}})
	}
}
