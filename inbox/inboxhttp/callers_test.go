package inboxhttp_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
	"github.com/oncepost/oncepost/internal/harness/pgproxy"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/outbox"
)

const callerHeader = "Test-Caller"

var namesCallers = inboxhttp.Config{Caller: func(r *http.Request) string { return r.Header.Get(callerHeader) }}

func (s *shop) namingCallers() *inboxhttp.Middleware {
	return s.middlewareOn(s.pool, inbox.Config{}, namesCallers)
}

func by(caller string) func(*http.Request) { return header(callerHeader, caller) }

func token(value string) func(*http.Request) { return header("Authorization", "Bearer "+value) }

func TestCallersWithOneKeyEachGetTheirOwnOperation(t *testing.T) {
	s := newShop(t)
	m := s.namingCallers()
	events, err := outbox.New(outbox.Config{})
	require.NoError(t, err)
	orders := m.Handle(func(w http.ResponseWriter, r *http.Request, tx pgx.Tx) error {
		if err := events.Enqueue(r.Context(), tx, outbox.Event{Topic: "orders", Type: "Placed"}); err != nil {
			return err
		}
		return placeOrder(w, r, tx)
	})
	bodies, answers := map[string]string{"ada": `{"n":1}`, "bob": `{"n":1}`, "eve": `{"n":2}`}, map[string]string{}
	for caller, body := range bodies {
		expect(t, 404, lookup(m, "k"), order("", "", by(caller)))
		answers[caller] = expect(t, 201, orders, order("k", body, by(caller), token("first"))).Body.String()
	}
	for caller, body := range bodies {
		for _, route := range []http.Handler{orders, lookup(m, "k")} {
			require.Equal(t, answers[caller], expect(t, 200, route, order("k", body, by(caller), token("refreshed"))).Body.String())
		}
		expect(t, 409, orders, order("k", `{"n":3}`, by(caller)))
	}
	expect(t, 401, orders, order("k", `{}`))
	expect(t, 401, lookup(m, "k"), order("", ""))
	s.requireState(3, 3)
	require.Equal(t, 3, s.count("(select distinct id from oncepost.outbox) events"))
}

func TestASecondCallersRacersOrderOnce(t *testing.T) {
	s := newShop(t)
	orders := s.namingCallers().Handle(placeOrder)
	expect(t, 201, orders, order("k", `{}`, by("ada")))
	require.ElementsMatch(t, []int{201, 200}, s.race(inFront(by("bob"), orders)))
	s.requireState(2, 2)
}

func TestASecondCallersKeyOutlivesTheFirstCallers(t *testing.T) {
	s := newShop(t)
	orders := s.namingCallers().Handle(placeOrder)
	expect(t, 201, orders, order("k", `{}`, by("ada")))
	answer := expect(t, 201, orders, order("k", `{}`, by("bob"))).Body.String()
	_, err := s.pool.Exec(t.Context(), `delete from oncepost.consumer_inbox where source = ''`)
	require.NoError(t, err)
	require.Equal(t, answer, expect(t, 200, orders, order("k", `{}`, by("bob"))).Body.String())
	s.requireState(2, 1)
	require.Equal(t, 1, s.count(`oncepost.receipt where source = 'oncepost:caller:bob'`), "stored receipts depend on this source")
}

func TestARetryAppliesOnceWhileARouteStartsToNameCallers(t *testing.T) {
	s := newShop(t)
	before, after := s.middleware().Handle(placeOrder), s.namingCallers().Handle(placeOrder)
	answer := expect(t, 201, before, order("old", `{}`, by("ada"), token("ada"))).Body.String()
	require.Equal(t, answer, expect(t, 200, after, order("old", `{}`, by("ada"), token("ada"))).Body.String())
	expect(t, 409, after, order("old", `{}`, by("ada"), token("refreshed")))
	expect(t, 409, after, order("old", `{}`, by("bob"), token("bob")))

	expect(t, 201, after, order("new", `{}`, by("ada"), token("ada")))
	expect(t, 409, before, order("new", `{}`, by("bob"), token("bob")))
	s.requireState(2, 2)

	// One attempt at each kind of process, at the same time.
	routes := make(chan http.Handler, 2)
	routes <- before
	routes <- after
	statuses := s.race(inFront(by("ada"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (<-routes).ServeHTTP(w, r) })))
	require.Contains(t, statuses, 201)
	s.requireState(3, 3)
}

func TestAnOperationsKeyRunsOnceForAllCallersAndAnswersOnlyTheFirst(t *testing.T) {
	s := newShop(t)
	m := s.namingCallers()
	route := m.HandleOperation(func(*http.Request, []byte) (inboxhttp.Operation, error) {
		return inboxhttp.Operation{Key: "intent", Run: func(ctx context.Context, tx pgx.Tx) (result inbox.Result, err error) {
			err = tx.QueryRow(ctx, `insert into orders default values returning id::text`).Scan(&result.Value)
			return result, err
		}}, nil
	})
	expect(t, 201, route, order("", "", by("ada")))
	expect(t, 409, route, order("", "", by("bob")))
	expect(t, 404, lookup(m, "intent"), order("", "", by("bob")))
	expect(t, 200, route, order("", "", by("ada")))
	s.requireState(1, 1)
}

func TestASettledCommitStillGivesASecondCallerItsCookie(t *testing.T) {
	s := newShop(t)
	expect(t, 201, s.namingCallers().Handle(placeOrder), order("k", `{}`, by("ada")))
	proxy, err := pgproxy.Start(s.url)
	require.NoError(t, err)
	defer proxy.Close()
	fault := proxy.LoseCommitReply("insert into orders")
	m := s.middlewareOn(testenv.Pool(t, proxy.URL()), inbox.Config{Wait: 20 * time.Second, Timeout: time.Minute}, namesCallers)
	w := expect(t, 201, m.Handle(func(w http.ResponseWriter, r *http.Request, tx pgx.Tx) error {
		w.Header().Set("Set-Cookie", "session=1")
		return placeOrder(w, r, tx)
	}), order("k", `{}`, by("bob")))
	require.True(t, fault.Fired())
	require.Equal(t, "session=1", w.Header().Get("Set-Cookie"))
	s.requireState(2, 2)
}
