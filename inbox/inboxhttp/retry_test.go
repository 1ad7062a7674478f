package inboxhttp_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
	"github.com/oncepost/oncepost/internal/harness/pgproxy"
	"github.com/oncepost/oncepost/internal/harness/testenv"
)

// loseFirstReply sends a request twice over real connections. The server breaks
// the first connection after the handler has answered.
func loseFirstReply(t *testing.T, handler http.Handler) (lost *httptest.ResponseRecorder, status int, body string) {
	var struck atomic.Bool
	lostReply := make(chan *httptest.ResponseRecorder, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !struck.Swap(true) {
			lostReply <- send(handler, r)
			panic(http.ErrAbortHandler)
		}
		handler.ServeHTTP(w, r)
	}))
	defer server.Close()
	post := func() (int, string, error) {
		r := order("k", `{"item":"tea"}`)
		r.RequestURI, r.URL.Scheme, r.URL.Host = "", "http", server.Listener.Addr().String()
		response, err := server.Client().Do(r)
		if err != nil {
			return 0, "", err
		}
		defer response.Body.Close()
		read, err := io.ReadAll(response.Body)
		return response.StatusCode, string(read), err
	}
	_, _, err := post()
	require.ErrorIs(t, err, io.EOF)
	status, body, err = post()
	require.NoError(t, err)
	return <-lostReply, status, body
}

func TestARetryAfterALostReplyGetsTheOriginalResult(t *testing.T) {
	s := newShop(t)
	orders := s.middleware().Handle(placeOrder)
	lost, status, body := loseFirstReply(t, orders)
	require.Equal(t, http.StatusCreated, lost.Code)
	require.Equal(t, http.StatusOK, status)
	require.Equal(t, lost.Body.String(), body)

	problem := problemIn(t, expect(t, http.StatusConflict, orders, order("k", `{"item":"coffee"}`)))
	require.Equal(t, "conflict", problem.Outcome)
	s.requireState(1, 1)
}

func TestControlWithNoUniqueKeyARetryOrdersTwice(t *testing.T) {
	s := newShop(t)
	_, err := s.pool.Exec(t.Context(), `alter table oncepost.consumer_inbox drop constraint consumer_inbox_pkey`)
	require.NoError(t, err)
	_, status, _ := loseFirstReply(t, s.middleware().Handle(placeOrder))
	require.Equal(t, http.StatusCreated, status)
	s.requireState(2, 2)
}

// race sends two requests for one key while orders is locked, and unlocks it
// once PostgreSQL shows both waiting.
func (s *shop) race(handler http.Handler) (statuses [2]int) {
	tx, err := s.pool.Begin(s.t.Context())
	require.NoError(s.t, err)
	defer tx.Rollback(s.t.Context())
	_, err = tx.Exec(s.t.Context(), `lock table orders in exclusive mode`)
	require.NoError(s.t, err)
	var racers sync.WaitGroup
	for i := range statuses {
		racers.Go(func() { statuses[i] = send(handler, order("k", `{}`)).Code })
	}
	testenv.Eventually(s.t, "both racers wait", func() bool {
		return s.count(`pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`) == 2
	})
	require.NoError(s.t, tx.Rollback(s.t.Context()))
	racers.Wait()
	return statuses
}

func TestTwoRacersOrderOnce(t *testing.T) {
	s := newShop(t)
	require.ElementsMatch(t, []int{http.StatusCreated, http.StatusOK}, s.race(s.middleware().Handle(placeOrder)))
	s.requireState(1, 1)
}

func TestControlSelectThenInsertLetsBothRacersIn(t *testing.T) {
	s := newShop(t)
	naive := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var seen bool
		err := s.pool.QueryRow(r.Context(), `select exists (select from orders where key = 'k')`).Scan(&seen)
		if err == nil && !seen {
			err = insertOrder(w, r, s.pool)
		}
		if err != nil {
			t.Error(err)
		}
	})
	s.race(naive)
	s.requireState(2, 0)
	send(naive, order("k", `{}`)) // with no race, its check works
	s.requireState(2, 0)
}

func TestAFailureBeforeTheCommitLetsTheRetryCreate(t *testing.T) {
	s := newShop(t)
	m := s.middleware()
	answer := func(status int) func(http.ResponseWriter) error {
		return func(w http.ResponseWriter) error {
			w.WriteHeader(status)
			return nil
		}
	}
	for name, c := range map[string]struct {
		status int
		fail   func(http.ResponseWriter) error
	}{
		"error":      {500, func(http.ResponseWriter) error { return errors.New("a secret") }},
		"panic":      {500, func(http.ResponseWriter) error { panic("a secret") }},
		"5xx":        {502, answer(502)},
		"rate limit": {429, answer(429)},
		"problem":    {400, func(http.ResponseWriter) error { return &inboxhttp.Problem{Status: 400, Detail: "no item"} }},
		"ignored overflow": {500, func(w http.ResponseWriter) error {
			_, _ = w.Write(make([]byte, 1<<20+1))
			return nil
		}},
	} {
		w := expect(t, c.status, m.Handle(func(w http.ResponseWriter, r *http.Request, tx pgx.Tx) error {
			require.NoError(t, placeOrder(httptest.NewRecorder(), r, tx))
			return c.fail(w)
		}), order("k", `{}`))
		require.NotContains(t, w.Body.String(), "secret", name)
		if c.status == 500 {
			require.Equal(t, "rolled_back", problemIn(t, w).Outcome, name)
		}
		s.requireState(0, 0)
	}
	expect(t, http.StatusCreated, m.Handle(placeOrder), order("k", `{}`))
	s.requireState(1, 1)
}

func TestAResponseIsNotSentIfItsCommitFails(t *testing.T) {
	s := newShop(t)
	_, err := s.pool.Exec(t.Context(), `alter table orders add unique (key) deferrable initially deferred; insert into orders (key) values ('k')`)
	require.NoError(t, err)
	w := expect(t, http.StatusInternalServerError, s.middleware().Handle(placeOrder), order("k", `{}`))
	require.Equal(t, "rolled_back", problemIn(t, w).Outcome)
	require.Empty(t, w.Header().Get("Location"))
	s.requireState(1, 0)
}

func TestAnUnknownCommitSaysWhereToLook(t *testing.T) {
	s := newShop(t)
	proxy, err := pgproxy.Start(s.url)
	require.NoError(t, err)
	defer proxy.Close()
	fault := proxy.LoseCommitReply("insert into orders")
	cutOff := s.middlewareOn(testenv.Pool(t, proxy.URL()), inbox.Config{Wait: time.Second}, inboxhttp.Config{})
	w := expect(t, http.StatusServiceUnavailable, cutOff.Handle(func(w http.ResponseWriter, r *http.Request, tx pgx.Tx) error {
		proxy.Refuse(true)
		return placeOrder(w, r, tx)
	}), order("a/b c", `{}`))
	require.True(t, fault.Fired())
	problem := problemIn(t, w)
	require.Equal(t, "unknown", problem.Outcome)
	require.Equal(t, "a/b c", problem.Key)
	require.Equal(t, "/operations/a%2Fb%20c", w.Header().Get("Location"))
	require.Equal(t, "1", w.Header().Get("Retry-After"))
	expect(t, http.StatusServiceUnavailable, lookup(cutOff, "a/b c"), order("", ""))

	m := s.middleware()
	found := expect(t, http.StatusOK, lookup(m, "a/b c"), order("", ""))
	require.Equal(t, found.Body.String(), expect(t, http.StatusOK, m.Handle(placeOrder), order("a/b c", `{}`)).Body.String())
	s.requireState(1, 1)
}
