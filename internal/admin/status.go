package admin

import (
	"context"
	"slices"
	"time"

	"github.com/oncepost/oncepost/internal/pg"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	namestore "github.com/oncepost/oncepost/internal/store/name"
)

// Limits say how long things may wait before they need attention.
type Limits struct {
	// Stale is for work that is due, and Postponed for a message since its first postponement.
	Stale, Postponed time.Duration
}

// Status is the installation at a glance.
type Status struct {
	// At is by the database's clock, from which all ages are measured.
	At time.Time `json:"at"`
	// Attention needs a person. Healing has stopped too, but is expected to go on by itself.
	Attention []Attention `json:"attention"`
	Healing   []Attention `json:"healing"`
	Location  Location    `json:"installation"`
	Positions
	Quarantine    []QuarantineCount `json:"quarantine"`
	Outbox        OutboxStatus      `json:"outbox"`
	Timers        TimerStatus       `json:"timers"`
	Effects       []EffectCount     `json:"effects"`
	EffectsPaused *EffectsPause     `json:"effects_paused"`

	limits Limits
	// unconfirmed are the senders of heartbeats that effects are waiting for.
	unconfirmed []string
	resets      []namestore.UnfinishedReset
}

func (s Status) hasPendingEffects() bool {
	return slices.ContainsFunc(s.Effects, func(c EffectCount) bool { return c.State == effectstore.Pending && c.Count > 0 })
}

// BacklogAge is how long the oldest pending event has waited.
func (s Status) BacklogAge() time.Duration {
	return time.Duration(s.Outbox.OldestSeconds * float64(time.Second))
}

// Status takes a bounded time, however large the tables.
func (a *Admin) Status(ctx context.Context, limits Limits) (s Status, err error) {
	s.limits = limits
	err = pg.Bounded(ctx, a.pool, kafkaTimeout+2*pg.Timeout, func(ctx context.Context) (err error) {
		if s.Positions, err = a.Positions(ctx, PositionFilter{}); err != nil {
			return err
		}
		if s.At, err = installstore.Now(ctx, a.pool); err != nil {
			return err
		}
		if s.Quarantine, err = a.positions.CountByReason(ctx, a.pool); err != nil {
			return err
		}
		if s.Outbox, err = a.outbox.Status(ctx); err != nil {
			return err
		}
		if s.Timers, err = a.timers.Status(ctx, a.pool); err != nil {
			return err
		}
		if s.Effects, err = a.effects.Counts(ctx, a.pool); err != nil {
			return err
		}
		if s.Location, err = a.Location(ctx); err != nil {
			return err
		}
		if s.unconfirmed, err = a.unconfirmedSenders(ctx, limits.Stale); err != nil {
			return err
		}
		if s.resets, err = a.names.UnfinishedResets(ctx, a.pool); err != nil {
			return err
		}
		s.EffectsPaused, err = a.EffectsPaused(ctx)
		return err
	})
	if err != nil {
		return Status{}, err
	}
	return a.Assess(s), nil
}

// Assess works out Attention and Healing from the rest of a status, whose texts they quote.
func (a *Admin) Assess(s Status) Status {
	found := a.check(s, s.limits.Stale)
	s.Attention, s.Healing = found.attention, found.healing
	return s
}
