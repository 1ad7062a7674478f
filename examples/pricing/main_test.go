package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/oncepost/oncepost/consumer/registry/registrytest"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/migrations"
	"github.com/oncepost/oncepost/test/kit"
)

// sent has the fields of all three messages, as their producer might.
type sent struct {
	EventID string `avro:"event_id"`
	OrderID string `avro:"order_id"`
	SKU     string `avro:"sku"`
	Amount  int64  `avro:"amount"`
}

var ownFields = map[string]string{
	"OrderPlaced":    `, {"name": "sku", "type": "string"}`,
	"OrderPaid":      `, {"name": "amount", "type": "long"}`,
	"OrderCancelled": ``,
}

type fixture struct {
	t        *testing.T
	pool     *pgxpool.Pool
	registry *registrytest.Registry
	env      map[string]string
	// outage is how many more requests the price service will fail.
	outage atomic.Int32
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{t: t, registry: registrytest.New(t)}
	prices := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case f.outage.Add(-1) >= 0:
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Query().Get("sku") == "book & pen":
			fmt.Fprint(w, 30)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	t.Cleanup(prices.Close)
	f.env = map[string]string{
		"DATABASE_URL": testenv.DatabaseURL(t), "KAFKA_BROKERS": strings.Join(testenv.Brokers(t), ","),
		"TOPIC": testenv.Topic(t, 1), "GROUP": testenv.Name(t, "pricing"), "REGISTRY_URL": f.registry.URL(), "PRICES_URL": prices.URL,
	}
	f.pool = testenv.Pool(t, f.env["DATABASE_URL"])
	return f
}

// record writes the message under its type's schema, with any fields that a later version adds.
func (f *fixture) record(kind string, message sent, laterFields ...string) *kgo.Record {
	schema := fmt.Sprintf(`{"type": "record", "namespace": "shop", "name": %q, "fields": [
		{"name": "event_id", "type": "string"}, {"name": "order_id", "type": "string"}%s%s]}`, kind, ownFields[kind], strings.Join(laterFields, ""))
	id, _, err := f.registry.RegisterSchema(kind, sr.Schema{Schema: schema})
	require.NoError(f.t, err)
	value, err := avro.MustParse(schema).AppendEncode(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), message)
	require.NoError(f.t, err)
	return &kgo.Record{Topic: f.env["TOPIC"], Key: []byte(message.OrderID), Value: value}
}

// twoOrders pays for the first in two parts, and cancels the second.
func (f *fixture) twoOrders(id string) []*kgo.Record {
	return []*kgo.Record{
		f.record("OrderPlaced", sent{EventID: id + "-1", OrderID: id + "-a", SKU: "book & pen"}),
		f.record("OrderPlaced", sent{EventID: id + "-2", OrderID: id + "-b", SKU: "book & pen"}),
		f.record("OrderPaid", sent{EventID: id + "-3", OrderID: id + "-a", Amount: 10}),
		f.record("OrderCancelled", sent{EventID: id + "-4", OrderID: id + "-b"}),
		f.record("OrderPaid", sent{EventID: id + "-5", OrderID: id + "-a", Amount: 20}),
	}
}

func (f *fixture) orders(id string) (string, error) {
	rows, _ := f.pool.Query(f.t.Context(), `select concat_ws(' ', id, price, paid) from orders where starts_with(id, $1 || '-') order by id`, id)
	orders, err := pgx.CollectRows(rows, pgx.RowTo[string])
	return strings.Join(orders, ", "), err
}

func TestPricingWithstandsTheKitsFaults(t *testing.T) {
	f := newFixture(t)
	k := kit.NewOnKafka(t, f.pool, configure(f.pool, func(name string) string { return f.env[name] }))
	require.NoError(t, k.Withstand(func(unique string) kit.Trial {
		return kit.Trial{Records: f.twoOrders(unique), Invariant: func(result kit.Result) error {
			orders, err := f.orders(unique)
			if err == nil && (orders != unique+"-a 30 30" || len(result.Receipts) != 5 || len(result.Quarantined) > 0) {
				err = fmt.Errorf("the orders are %q, with %d receipts and %d records in quarantine", orders, len(result.Receipts), len(result.Quarantined))
			}
			return err
		}}
	}))
}

func TestPricingRunsThroughAnOutageAndANewSchema(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, migrations.Apply(t.Context(), f.pool, ""))
	f.outage.Store(4)
	testenv.Produce(t, f.twoOrders("o")...)
	testenv.Produce(t,
		f.record("OrderPaid", sent{EventID: "o-3", OrderID: "o-a", Amount: 10}, `, {"name": "sku", "type": "string", "default": ""}`),
		f.record("OrderPlaced", sent{EventID: "o-6", OrderID: "o-c", SKU: "unknown"}),
		f.record("OrderPlaced", sent{EventID: "o-7", OrderID: "o-d", SKU: "book & pen"}))

	service := f.start()
	testenv.Eventually(t, "the last order", func() bool {
		orders, _ := f.orders("o") // the service makes the table
		return strings.Contains(orders, "o-d")
	})
	orders, err := f.orders("o")
	require.NoError(t, err)
	require.Equal(t, "o-a 30 30, o-d 30 0", orders)
	require.Equal(t, []string{"o-6: lookup: the price service says 404 Not Found"},
		testenv.Column[string](t, f.pool, `select message_id || ': ' || cause from oncepost.quarantine`))

	for _, path := range []string{"/healthz", "/readyz"} {
		answer, err := http.Get("http://" + f.env["HEALTH_LISTEN"] + path)
		require.NoError(t, err)
		body, _ := io.ReadAll(answer.Body)
		require.NoError(t, answer.Body.Close())
		require.Equal(t, http.StatusOK, answer.StatusCode, string(body))
	}
	require.NoError(t, service.Process.Signal(syscall.SIGTERM))
	require.NoError(t, service.Wait())
}

// TestMain lets the test's own program stand in for the service's.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "pricing" {
		main()
		return
	}
	os.Exit(m.Run())
}

func (f *fixture) start() *exec.Cmd {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(f.t, err)
	f.env["HEALTH_LISTEN"] = listener.Addr().String()
	require.NoError(f.t, listener.Close())

	program, err := os.Executable()
	require.NoError(f.t, err)
	service := exec.CommandContext(f.t.Context(), program)
	service.Args, service.Stderr = []string{"pricing"}, f.t.Output()
	for name, value := range f.env {
		service.Env = append(service.Env, name+"="+value)
	}
	require.NoError(f.t, service.Start())
	f.t.Cleanup(func() { _ = service.Wait() })
	return service
}

func TestPricingIsUnder120Lines(t *testing.T) {
	source, err := os.ReadFile("main.go")
	require.NoError(t, err)
	require.Less(t, strings.Count(string(source), "\n"), 120)
}
