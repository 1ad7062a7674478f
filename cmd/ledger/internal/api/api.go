// Package api is the ledger over HTTP, as openapi.yaml describes it. Like any
// user of oncepost, it needs nothing but the public API.
package api

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/oncepost/oncepost/cmd/ledger/internal/books"
	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
)

//go:embed openapi.yaml
var document []byte

// API serves the ledger's routes.
type API struct {
	pool   *pgxpool.Pool
	books  *books.Books
	logger *slog.Logger
	wait   time.Duration

	inboxes []*inbox.Inbox
	mux     *http.ServeMux
}

// New takes the settings of the inbox that the API shares with the Kafka worker.
func New(pool *pgxpool.Pool, ledger *books.Books, tokens Tokens, config inbox.Config) (*API, error) {
	a := &API{
		pool: pool, books: ledger, mux: http.NewServeMux(),
		logger: cmp.Or(config.Logger, slog.Default()), wait: cmp.Or(config.Wait, 5*time.Second),
	}
	byKey, err := a.middleware(config)
	if err != nil {
		return nil, err
	}
	// Executions keep their receipts under another consumer name, so no caller's key can collide with one.
	config.Consumer += ".intents"
	byIntent, err := a.middleware(config)
	if err != nil {
		return nil, err
	}
	lookup := func(w http.ResponseWriter, r *http.Request) { byKey.Lookup(w, r, r.PathValue("key")) }

	allowed := map[string][]string{}
	for _, route := range []struct {
		method, path string
		role         role
		handler      http.Handler
	}{
		{"PUT", "/v1/accounts/{id}", write, a.plain(a.openAccount)},
		{"GET", "/v1/accounts/{id}", anyRole, a.plain(a.getAccount)},
		{"POST", "/v1/accounts/{id}/changes", write, byKey.HandleOperation(a.change)},
		{"GET", "/v1/operations/{key}", anyRole, http.HandlerFunc(lookup)},
		{"POST", "/v1/intents", approve, byKey.HandleOperation(a.approve)},
		{"GET", "/v1/intents/{id}", anyRole, a.plain(a.getIntent)},
		{"POST", "/v1/intents/{id}/execute", execute, byIntent.HandleOperation(a.execute)},
	} {
		a.mux.Handle(route.method+" "+route.path, tokens.require(route.role, route.handler))
		allowed[route.path] = append(allowed[route.path], route.method)
	}
	// The router's own 404 and 405 would be plain text.
	for pattern, methods := range allowed {
		a.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Allow", strings.Join(methods, ", "))
			problem(http.StatusMethodNotAllowed, "Use %s.", strings.Join(methods, " or ")).ServeHTTP(w, r)
		})
	}
	a.mux.Handle("/", errNoRoute)
	a.mux.HandleFunc("GET /openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(document)
	})
	return a, nil
}

func (a *API) middleware(config inbox.Config) (*inboxhttp.Middleware, error) {
	box, err := inbox.New(a.pool, config)
	if err != nil {
		return nil, err
	}
	a.inboxes = append(a.inboxes, box)
	tenant := func(r *http.Request) string { return callerOf(r).Tenant }
	return inboxhttp.New(box, inboxhttp.Config{
		// A tenant's tokens are one caller: each may read every result, two may
		// execute one intent, and a key is also a Kafka command's message ID.
		Tenant: tenant, Caller: tenant,
		Location: func(key string) string { return "/v1/operations/" + url.PathEscape(key) },
		Logger:   config.Logger, MeterProvider: config.MeterProvider,
	})
}

var errNoRoute = problem(http.StatusNotFound, "There is no such route; see /openapi.yaml.")

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The router would redirect a path with an empty ID to some other resource.
	if sent := r.URL.EscapedPath(); sent != path.Clean(sent) {
		errNoRoute.ServeHTTP(w, r)
		return
	}
	a.mux.ServeHTTP(w, r)
}

// Prune removes expired receipts until ctx ends.
func (a *API) Prune(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, box := range a.inboxes {
		group.Go(func() error { return box.Run(ctx) })
	}
	return group.Wait()
}

// plain serves a route that is safe to repeat as it is, and so needs no receipt.
func (a *API) plain(handler func(r *http.Request) (status int, body any, err error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), a.wait)
		defer cancel()
		status, body, err := handler(r.WithContext(ctx))
		if err != nil {
			a.problemOf(r, err).ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.MarshalWrite(w, body)
	})
}

// problemOf treats any error that is not already a problem as a failure of the database.
func (a *API) problemOf(r *http.Request, err error) *inboxhttp.Problem {
	if p, ok := errors.AsType[*inboxhttp.Problem](err); ok {
		return p
	}
	a.logger.WarnContext(r.Context(), "the database failed a request", "route", r.Pattern, "error", err)
	return problem(http.StatusServiceUnavailable, "The database is busy or unreachable. Send the same request again.")
}
