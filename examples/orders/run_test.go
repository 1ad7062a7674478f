package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/kit"
)

func TestRepeatedOrdersAreChargedAndAnnouncedOnce(t *testing.T) {
	t.Parallel()
	provider := kit.NewProvider(t, kit.ProviderConfig{Decline: func(p kit.Payout) bool { return p.Destination == "bob" }})
	provider.Script(kit.Fault{DropReply: true})
	s := newSettings(t, provider, time.Hour)
	url := start(t, s)

	first := record(s.Topics.Checkouts, "m-1", "o-1", orderJSON("o-1", "ada", false))
	repeat := *first
	testenv.Produce(t, first, &repeat, record(s.Topics.Checkouts, "m-2", "o-2", orderJSON("o-2", "bob", false)))

	body := orderJSON("o-3", "eve", false)
	post(t, url, "eve", "k-1", `{"id": "o-3"}`, http.StatusBadRequest)
	answer := post(t, url, "eve", "k-1", body, http.StatusCreated)
	require.Equal(t, answer, post(t, url, "eve", "k-1", body, http.StatusOK))
	post(t, url, "eve", "k-1", strings.Replace(body, "30", "31", 1), http.StatusConflict)
	post(t, url, "eve", "k-2", body, http.StatusUnprocessableEntity)
	post(t, url, "bob", "k-1", body, http.StatusUnprocessableEntity) // his own operation, and not eve's answer

	awaitOrders(t, s, "o-1 paid", "o-2 declined", "o-3 paid")
	require.Equal(t, map[string][]string{
		"o-1": {"OrderPlaced", "OrderPaid"}, "o-2": {"OrderPlaced", "OrderDeclined"}, "o-3": {"OrderPlaced", "OrderPaid"},
	}, announced(t, s))
	require.Equal(t, 1, provider.Counts().Dropped)
	require.Len(t, provider.Charges(), 2)
	require.NoError(t, provider.CheckOnce())
}

func TestAnOrderExpiresByTheRealClockAndItsLatePaymentIsRefunded(t *testing.T) {
	t.Parallel()
	provider := kit.NewProvider(t, kit.ProviderConfig{})
	s := newSettings(t, provider, 100*time.Millisecond)
	post(t, start(t, s), "ada", "k-1", orderJSON("o-1", "ada", true), http.StatusCreated)
	awaitOrders(t, s, "o-1 expired")

	testenv.Produce(t, record(s.Topics.Payments, "p-1", "o-1", `{"order": "o-1", "amount": 30}`))

	awaitOrders(t, s, "o-1 expired, refund sent")
	require.Equal(t, map[string][]string{"o-1": {"OrderPlaced", "OrderExpired", "PaymentRefunded"}}, announced(t, s))
	require.Equal(t, []int64{30}, amounts(provider))
}

func newSettings(t *testing.T, provider *kit.Provider, payWithin time.Duration) settings {
	return settings{
		DatabaseURL: testenv.DatabaseURL(t), Brokers: testenv.Brokers(t), Group: testenv.Name(t, "orders"),
		ChargesURL: provider.URL + "/payouts", RefundsURL: provider.URL + "/payouts", PayWithin: payWithin,
		Topics: topics{Checkouts: testenv.Topic(t, 1), Payments: testenv.Topic(t, 1), Timeouts: testenv.Topic(t, 1), Events: testenv.Topic(t, 1)},
	}
}

// awaitOrders waits until the orders are as wanted, and all events are published.
func awaitOrders(t *testing.T, s settings, want ...string) {
	pool := testenv.Pool(t, s.DatabaseURL)
	testenv.Eventually(t, strings.Join(want, "; "), func() bool {
		return slices.Equal(want, testenv.Column[string](t, pool, `
			select id || ' ' || o.status || coalesce(', refund ' || r.status, '') from orders o left join refund r on order_id = id
			where not exists (select from oncepost.outbox) order by id`))
	})
}

// announced lists each order's events. The relay may repeat one, under the same ID.
func announced(t *testing.T, s settings) map[string][]string {
	types, seen := map[string][]string{}, map[string]bool{}
	for _, r := range testenv.ConsumeAll(t, s.Topics.Events) {
		if id := header(r, "ce_id"); !seen[id] {
			seen[id] = true
			types[string(r.Key)] = append(types[string(r.Key)], header(r, "ce_type"))
		}
	}
	return types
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
