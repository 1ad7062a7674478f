package inboxhttp_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/migrations"
)

// shop is a database with a table of orders. Its pool never goes through a proxy.
type shop struct {
	t    *testing.T
	url  string
	pool *pgxpool.Pool
}

func newShop(t *testing.T) *shop {
	s := &shop{t: t, url: testenv.DatabaseURL(t)}
	s.pool = testenv.Pool(t, s.url)
	require.NoError(t, migrations.Apply(t.Context(), s.pool, ""))
	_, err := s.pool.Exec(t.Context(), `create table orders (id uuid primary key default gen_random_uuid(), key text)`)
	require.NoError(t, err)
	return s
}

// tenantHeader stands in for the host's authentication.
const tenantHeader = "Test-Tenant"

func (s *shop) middleware() *inboxhttp.Middleware {
	return s.middlewareOn(s.pool, inbox.Config{}, inboxhttp.Config{})
}

func (s *shop) middlewareOn(pool *pgxpool.Pool, boxConfig inbox.Config, config inboxhttp.Config) *inboxhttp.Middleware {
	boxConfig.Consumer, boxConfig.Logger = "shop", testenv.Logger(s.t)
	box, err := inbox.New(pool, boxConfig)
	require.NoError(s.t, err)
	config.Tenant = func(r *http.Request) string { return r.Header.Get(tenantHeader) }
	config.Location = func(key string) string { return "/operations/" + url.PathEscape(key) }
	if config.Logger == nil {
		config.Logger = boxConfig.Logger
	}
	m, err := inboxhttp.New(box, config)
	require.NoError(s.t, err)
	return m
}

func (s *shop) count(from string) int {
	s.t.Helper()
	return testenv.Value[int](s.t, s.pool, `select count(*) from `+from)
}

func (s *shop) requireState(orders, receipts int) {
	s.t.Helper()
	require.Equal(s.t, orders, s.count("orders"), "orders")
	require.Equal(s.t, receipts, s.count("oncepost.consumer_inbox"), "receipts")
}

type querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

func insertOrder(w http.ResponseWriter, r *http.Request, db querier) error {
	var id string
	if err := db.QueryRow(r.Context(), `insert into orders (key) values ($1) returning id`, r.Header.Get("Idempotency-Key")).Scan(&id); err != nil {
		return err
	}
	w.Header().Set("Location", "/orders/"+id)
	w.Header().Set("Content-Type", "application/json")
	_, err := fmt.Fprintf(w, `{"id":%q}`, id)
	return err
}

func placeOrder(w http.ResponseWriter, r *http.Request, tx pgx.Tx) error {
	return insertOrder(w, r, tx)
}

func order(key, body string, changes ...func(*http.Request)) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/orders", strings.NewReader(body))
	r.Header = http.Header{"Idempotency-Key": {key}, tenantHeader: {"a"}, "Content-Type": {"application/json"}}
	for _, change := range changes {
		change(r)
	}
	return r
}

func header(name string, values ...string) func(*http.Request) {
	return func(r *http.Request) { r.Header[name] = values }
}

func to(method, target string) func(*http.Request) {
	return func(r *http.Request) { r.Method, r.RequestURI = method, target }
}

func send(handler http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, r)
	return w
}

func expect(t *testing.T, status int, handler http.Handler, r *http.Request) *httptest.ResponseRecorder {
	t.Helper()
	w := send(handler, r)
	require.Equal(t, status, w.Code, "%.500s", w.Body)
	return w
}

func lookup(m *inboxhttp.Middleware, key string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { m.Lookup(w, r, key) })
}

func problemIn(t *testing.T, w *httptest.ResponseRecorder) (problem inboxhttp.Problem) {
	t.Helper()
	require.Equal(t, "application/problem+json", w.Header().Get("Content-Type"))
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &problem))
	require.Equal(t, w.Code, problem.Status)
	return problem
}
