package scenario

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	mathrand "math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/oncepost/oncepost/inbox"
	"github.com/oncepost/oncepost/inbox/inboxhttp"
	"github.com/oncepost/oncepost/migrations"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/test/bench/lab"
	"github.com/oncepost/oncepost/test/bench/load"
	"github.com/oncepost/oncepost/test/bench/measure"
)

const (
	httpClients  = 16
	httpWarmUp   = 500
	httpRequests = 10_000
)

var (
	replayRate = measure.Figure{Name: "replays", Unit: "/s"}

	bareRequests    = &measure.Trial{Name: "an HTTP handler in a plain transaction", Run: requests{}.run}
	guardedRequests = &measure.Trial{Name: "the same behind inboxhttp", Run: requests{guarded: true}.run}
)

var requestsScenario = measure.Scenario{
	Name: "requests",
	Rows: []measure.Row{
		{Label: "requests through inboxhttp / the same handler without it", Of: guardedRequests.Rate(), Over: bareRequests.Rate(), Target: measure.AtLeast(0.7)},
		{Label: "replayed requests / first requests", Of: guardedRequests.Get(replayRate), Over: guardedRequests.Rate(), Target: measure.AtLeast(1)},
	},
}

// requests sends changes over loopback to a handler that updates a balance and
// enqueues an event. The clients and the server share this process.
type requests struct{ guarded bool }

type httpChange struct {
	Account int64 `json:"account"`
	Delta   int64 `json:"delta"`
	Balance int64 `json:"balance"`
}

func changeHandler(events *outbox.Outbox) inboxhttp.Handler {
	return func(w http.ResponseWriter, r *http.Request, tx pgx.Tx) error {
		var c httpChange
		if err := json.UnmarshalRead(r.Body, &c); err != nil {
			return err
		}
		err := tx.QueryRow(r.Context(), `update account set balance = balance + $2 where id = $1 returning balance`, c.Account, c.Delta).Scan(&c.Balance)
		if err != nil {
			return err
		}
		value, err := json.Marshal(c)
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusCreated)
		if _, err := w.Write(value); err != nil {
			return err
		}
		return events.Enqueue(r.Context(), tx, outbox.Event{Type: "Changed", Topic: "events", Key: strconv.AppendInt(nil, c.Account, 10), Value: value})
	}
}

func (q requests) handler(db *lab.Database) (http.Handler, error) {
	events, err := outbox.New(outbox.Config{})
	if err != nil {
		return nil, err
	}
	handler := changeHandler(events)
	if !q.guarded {
		// The small answer stays in the server's buffer until this returns, after the commit.
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if err := pgx.BeginFunc(r.Context(), db, func(tx pgx.Tx) error { return handler(w, r, tx) }); err != nil {
				panic(err)
			}
		}), nil
	}
	box, err := inbox.New(db.Pool, inbox.Config{Consumer: "bench"})
	if err != nil {
		return nil, err
	}
	once, err := inboxhttp.New(box, inboxhttp.Config{
		Tenant: func(*http.Request) string { return "default" },
		Logger: slog.New(slog.NewTextHandler(io.Discard, nil)), // each line is still formatted
	})
	if err != nil {
		return nil, err
	}
	return once.Handle(handler), nil
}

func (q requests) run(ctx context.Context, l *lab.Lab) (measure.Figures, error) {
	db, err := l.Database(ctx, lab.Server{}, nil)
	if err != nil {
		return nil, err
	}
	if err := migrations.Apply(ctx, db.Pool, ""); err != nil {
		return nil, err
	}
	if _, err := db.Exec(ctx, ceilingTables); err != nil {
		return nil, err
	}
	handler, err := q.handler(db)
	if err != nil {
		return nil, err
	}
	server := httptest.NewServer(handler)
	defer server.Close()
	server.Client().Transport.(*http.Transport).MaxIdleConnsPerHost = httpClients

	if _, err := postAll(ctx, server, makeUpPosts(httpWarmUp), http.StatusCreated); err != nil {
		return nil, err
	}
	posts, figures := makeUpPosts(l.Scaled(httpRequests)), measure.Figures{}
	if figures[measure.Rate], err = postAll(ctx, server, posts, http.StatusCreated); err == nil && q.guarded {
		figures[replayRate], err = postAll(ctx, server, posts, http.StatusOK)
	}
	if err != nil {
		return nil, err
	}
	sent := httpWarmUp + len(posts)
	exact, err := lab.Value[bool](ctx, db, `
		select $1::bigint = all (array[(select sum(balance) from account), (select count(*) from oncepost.outbox)])`, sent)
	if err == nil && !exact {
		err = fmt.Errorf("the balances and events do not add up to the %d changes sent", sent)
	}
	return figures, err
}

type httpPost struct{ key, body string }

func makeUpPosts(n int) []httpPost {
	posts := make([]httpPost, n)
	for i := range posts {
		posts[i] = httpPost{rand.Text(), fmt.Sprintf(`{"account": %d, "delta": 1}`, mathrand.IntN(load.Accounts))}
	}
	return posts
}

func postAll(ctx context.Context, server *httptest.Server, posts []httpPost, status int) (rate float64, err error) {
	var taken atomic.Int64
	began := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for range httpClients {
		group.Go(func() (err error) {
			for n := taken.Add(1); n <= int64(len(posts)) && err == nil; n = taken.Add(1) {
				err = posts[n-1].send(ctx, server, status)
			}
			return err
		})
	}
	err = group.Wait()
	return float64(len(posts)) / time.Since(began).Seconds(), err
}

func (p httpPost) send(ctx context.Context, server *httptest.Server, status int) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, server.URL+"/changes", strings.NewReader(p.body))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Idempotency-Key": {p.key}, "Content-Type": {"application/json"}}
	response, err := server.Client().Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != status {
		err = fmt.Errorf("status %d in place of %d: %s", response.StatusCode, status, body)
	}
	return err
}
