// Package api is the console's JSON API.
package api

import (
	_ "embed"
	"log/slog"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/console/internal/repair"
	"github.com/oncepost/oncepost/console/internal/view"
	"github.com/oncepost/oncepost/internal/prose"
	"github.com/oncepost/oncepost/internal/reportjson"
)

// Root is where the routes are, below the console's prefix.
const Root = "/api/v1"

// document is written from [Routes] by: go test ./console/internal/api -update
//
//go:embed openapi.json
var document jsontext.Value

// API serves requests that have passed the [access.Gate].
type API struct {
	views   *view.Source
	repairs *repair.Runner
	logger  *slog.Logger
	mux     *http.ServeMux
}

// Route is one operation.
type Route struct {
	Method, Path string
	// ID and Summary are for the OpenAPI document.
	ID, Summary string
	// Roles are needed all together. With none, any viewer who is signed in gets as far as the handler.
	Roles []access.Role
	// Input is the struct that the path fills, and then the query or, for a POST, the body.
	Input, Output reflect.Type
	// Starts is the repair that it starts, if any.
	Starts repair.Kind

	serve func(*API, http.ResponseWriter, *http.Request) error
}

// New does no I/O.
func New(views *view.Source, repairs *repair.Runner, logger *slog.Logger) *API {
	a := &API{views: views, repairs: repairs, logger: logger, mux: http.NewServeMux()}
	for _, route := range Routes() {
		a.mux.Handle(route.Method+" "+Root+route.Path, a.handler(route.Roles, route.serve))
	}
	a.mux.Handle("/", a.handler(nil, (*API).noRoute))
	return a
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) { a.mux.ServeHTTP(w, r) }

func (a *API) handler(roles []access.Role, serve func(*API, http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		viewer := access.ViewerOf(r)
		err := viewer.Require(roles...)
		if err == nil {
			err = serve(a, w, r)
		}
		if err == nil {
			return
		}
		problem := access.Explain(viewer, err)
		if problem.Status >= http.StatusInternalServerError && r.Context().Err() == nil {
			a.logger.ErrorContext(r.Context(), "console request failed", "route", r.Pattern, "error", prose.Explain(err))
		}
		problem.ServeHTTP(w, r)
	}
}

func (a *API) noRoute(w http.ResponseWriter, r *http.Request) error {
	allowed := slices.DeleteFunc([]string{http.MethodGet, http.MethodHead, http.MethodPost}, func(method string) bool {
		_, pattern := a.mux.Handler(&http.Request{Method: method, URL: r.URL})
		return pattern == "/"
	})
	if len(allowed) == 0 {
		return access.Problemf(http.StatusNotFound, "There is no such route; %s%s/openapi.json lists them.", access.Base(r), Root)
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return access.Problemf(http.StatusMethodNotAllowed, "This route takes %s.", strings.Join(allowed, " or "))
}

func writeJSON(w http.ResponseWriter, status int, value any) error {
	body, err := reportjson.Marshal(value, jsontext.EscapeForHTML(true))
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n'))
	return nil
}
