package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/kit"
)

func TestRepeatedOrdersAreChargedAndAnnouncedOnce(t *testing.T) {
	provider := kit.NewProvider(t, kit.ProviderConfig{Decline: func(p kit.Payout) bool { return p.Destination == "bob" }})
	provider.Script(kit.Fault{DropReply: true})
	s := settings{
		DatabaseURL: testenv.DatabaseURL(t), Brokers: testenv.Brokers(t), PaymentsURL: provider.URL + "/payouts",
		Group: testenv.Name(t, "orders"), Topic: testenv.Topic(t, 1), EventsTopic: testenv.Topic(t, 1),
	}
	url := start(t, s)

	records := []*kgo.Record{checkout("m-1", "o-1", "ada", 30), checkout("m-1", "o-1", "ada", 30), checkout("m-2", "o-2", "bob", 12)}
	for _, r := range records {
		r.Topic = s.Topic
	}
	testenv.Produce(t, records...)

	const body = `{"id": "o-3", "customer": "eve", "total": 7}`
	post(t, url, "eve", "k-1", `{"id": "o-3"}`, http.StatusBadRequest)
	first := post(t, url, "eve", "k-1", body, http.StatusCreated)
	require.Equal(t, first, post(t, url, "eve", "k-1", body, http.StatusOK))
	post(t, url, "eve", "k-1", strings.Replace(body, "7", "8", 1), http.StatusConflict)
	post(t, url, "eve", "k-2", body, http.StatusUnprocessableEntity)
	post(t, url, "bob", "k-1", body, http.StatusUnprocessableEntity) // his own operation, and not eve's answer

	pool := testenv.Pool(t, s.DatabaseURL)
	testenv.Eventually(t, "every order to be settled and announced", func() bool {
		rows, _ := pool.Query(t.Context(), `select id || ' ' || status from orders where not exists (select from oncepost.outbox) order by id`)
		settled, err := pgx.CollectRows(rows, pgx.RowTo[string])
		require.NoError(t, err)
		return slices.Equal(settled, []string{"o-1 paid", "o-2 declined", "o-3 paid"})
	})

	// The relay may repeat an event, under the same ID.
	announced, seen := map[string][]string{}, map[string]bool{}
	for _, r := range testenv.ConsumeAll(t, s.EventsTopic) {
		if id := header(r, "ce_id"); !seen[id] {
			seen[id] = true
			announced[string(r.Key)] = append(announced[string(r.Key)], header(r, "ce_type"))
		}
	}
	require.Equal(t, map[string][]string{
		"o-1": {"OrderPlaced", "OrderPaid"}, "o-2": {"OrderPlaced", "OrderDeclined"}, "o-3": {"OrderPlaced", "OrderPaid"},
	}, announced)
	require.Equal(t, 1, provider.Counts().Dropped)
	require.Len(t, provider.Charges(), 2)
	require.NoError(t, provider.CheckOnce())
}

// start runs the service until the test ends, and returns the URL of its orders.
func start(t *testing.T, s settings) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		defer listener.Close()
		ended <- run(ctx, s, listener)
	}()
	t.Cleanup(func() {
		stop()
		require.NoError(t, <-ended)
	})
	return "http://" + listener.Addr().String() + "/orders"
}

// post is a well-behaved client: after a 503 it sends the same key again.
func post(t *testing.T, url, user, key, body string, want int) string {
	var status int
	var answer []byte
	testenv.Eventually(t, "a final answer", func() bool {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
		require.NoError(t, err)
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("X-Forwarded-User", user)
		request.Header.Set("Idempotency-Key", key)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		answer, err = io.ReadAll(response.Body)
		require.NoError(t, err)
		status = response.StatusCode
		return status != http.StatusServiceUnavailable
	})
	require.Equal(t, want, status, "%s", answer)
	return string(answer)
}

func header(r *kgo.Record, name string) string {
	for _, h := range r.Headers {
		if h.Key == name {
			return string(h.Value)
		}
	}
	return ""
}
