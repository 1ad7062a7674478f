package repair

import (
	"context"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/console/internal/view"
	"github.com/oncepost/oncepost/internal/outage"
	repairstore "github.com/oncepost/oncepost/internal/store/repair"
)

// State is where a run stands.
type State string

// The states. An interrupted run's console died or lost the database, so how far it came is known only from the audit trail.
const (
	Running     State = "running"
	Succeeded   State = "succeeded"
	Failed      State = "failed"
	Interrupted State = "interrupted"
)

// Run is a repair that was started. It has no stored content.
type Run struct {
	ID         string     `json:"id"`
	Kind       Kind       `json:"kind"`
	Actor      string     `json:"actor"`
	Reason     string     `json:"reason"`
	State      State      `json:"state"`
	StartedAt  time.Time  `json:"started_at"`
	FinishedAt *time.Time `json:"finished_at"`
	// Stage says what Done counts, such as "records discarded". Total is 0 if it is not known.
	Stage string `json:"stage"`
	Done  int64  `json:"done"`
	Total int64  `json:"total"`
	// Summary and Result, which is the command's --json, are set once it has succeeded.
	Summary string         `json:"summary,omitzero"`
	Result  jsontext.Value `json:"result,omitzero"`
	// Problem is set if it failed or was interrupted.
	Problem *access.Problem `json:"problem,omitzero"`
}

func runOf(s repairstore.Repair) Run {
	run := Run{
		ID: s.ID, Kind: Kind(s.Kind), Actor: s.Actor, Reason: s.Reason, State: Running, StartedAt: s.StartedAt, FinishedAt: s.FinishedAt,
		Stage: s.Stage, Done: s.Done, Total: s.Total,
	}
	switch {
	case s.Abandoned:
		run.State, run.Problem = Interrupted, access.Problemf(http.StatusConflict,
			"The console that ran this has stopped or lost the database. The audit trail shows what was done; make a new plan for the rest.")
	case s.Failure != 0:
		run.State, run.Problem = Failed, access.Problemf(s.Failure, "%s", s.Summary)
	case s.FinishedAt != nil:
		run.State, run.Summary, run.Result = Succeeded, s.Summary, jsontext.Value(s.Result)
	}
	return run
}

// mayFollow lets a viewer who can only repair see what became of it.
func mayFollow(viewer access.Viewer) error {
	if viewer.Has(access.Repair) {
		return nil
	}
	return viewer.Require(access.Read)
}

// Wait returns the run when it has ended, or as it is when patience has passed. Any console can answer for any run.
func (r *Runner) Wait(ctx context.Context, viewer access.Viewer, id string, patience time.Duration) (Run, error) {
	if err := mayFollow(viewer); err != nil {
		return Run{}, err
	}
	deadline := time.Now().Add(patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, renewInterval) {
		stored, found, err := r.store.Find(ctx, id)
		if err != nil {
			return Run{}, err
		}
		if !found {
			return Run{}, access.Problemf(http.StatusNotFound, "There is no repair %.100q. They are kept for a week, and the audit trail for good.", id)
		}
		run, left := runOf(stored), time.Until(deadline)
		if run.State != Running || left <= 0 || outage.Sleep(ctx, min(pause, left)) != nil {
			return run, nil
		}
	}
}

// Runs lists those of every console, newest first.
func (r *Runner) Runs(ctx context.Context, viewer access.Viewer, paging view.Paging) (view.Page[Run], error) {
	if err := mayFollow(viewer); err != nil {
		return view.Page[Run]{}, err
	}
	return view.Paginate(paging, func(from repairstore.Place, limit int) (runs []Run, next *repairstore.Place, err error) {
		stored, err := r.store.Before(ctx, from, limit+1)
		if len(stored) > limit {
			stored, next = stored[:limit], &repairstore.Place{StartedAt: stored[limit-1].StartedAt, ID: stored[limit-1].ID}
		}
		for _, s := range stored {
			runs = append(runs, runOf(s))
		}
		return runs, next, err
	})
}
