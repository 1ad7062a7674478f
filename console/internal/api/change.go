package api

import (
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/console/internal/repair"
)

// patience is how long a request waits for its repair. It is below the timeouts that proxies have by default.
const patience = 20 * time.Second

// change gives the route that starts a repair, and the one below it that plans it.
func change(path, id, summary string, kind repair.Kind) []Route {
	definition := repair.Definitions[slices.IndexFunc(repair.Definitions, func(d repair.Definition) bool { return d.Kind == kind })]
	start := Route{
		Method: http.MethodPost, Path: path, ID: id, Summary: summary, Roles: kind.Roles(), Input: definition.Arguments, Output: definition.Result, Starts: kind,
		serve: func(a *API, w http.ResponseWriter, r *http.Request) error { return a.start(w, r, kind) },
	}
	if kind.ChangesNothing() {
		return []Route{start}
	}
	return []Route{start, {
		Method: http.MethodPost, Path: path + "/plan", ID: id + "Plan", Summary: "Say what " + id + " would do", Roles: kind.Roles(),
		Input: definition.Arguments, Output: reflect.TypeFor[repair.Plan](),
		serve: func(a *API, w http.ResponseWriter, r *http.Request) error { return a.plan(w, r, kind) },
	}}
}

func (a *API) plan(w http.ResponseWriter, r *http.Request, kind repair.Kind) error {
	request, _, err := decodeRepair(r, kind)
	if err != nil {
		return err
	}
	plan, err := a.repairs.Plan(r.Context(), access.ViewerOf(r), request)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, plan)
}

// start answers with the repair's result, or with its run if that goes on for longer.
func (a *API) start(w http.ResponseWriter, r *http.Request, kind repair.Kind) error {
	request, submission, err := decodeRepair(r, kind)
	if err != nil {
		return err
	}
	viewer := access.ViewerOf(r)
	submission.IdempotencyKey = strings.Trim(r.Header.Get("Idempotency-Key"), `"`)
	run, err := a.repairs.Start(r.Context(), viewer, request, submission)
	if err != nil {
		return err
	}
	w.Header().Set("Location", access.Base(r)+Root+"/repairs/"+run.ID)
	if run.State == repair.Running && !strings.Contains(strings.ToLower(r.Header.Get("Prefer")), "respond-async") {
		// If it cannot be read now it is still under way, as far as anyone knows.
		if ended, err := a.repairs.Wait(r.Context(), viewer, run.ID, patience); err == nil {
			run = ended
		}
	}
	switch {
	case run.Problem != nil:
		return run.Problem
	case run.State == repair.Running:
		return writeJSON(w, http.StatusAccepted, run)
	}
	return writeJSON(w, http.StatusOK, run.Result)
}
